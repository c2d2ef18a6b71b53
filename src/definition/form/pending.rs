//! The answers while a form is built. Each field takes its own, and what is left over is a stray.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::answers::{below, indexes, join};
use super::{Answers, password};
use crate::definition::load::read_value;
use crate::definition::to_inline_yaml;

pub struct Pending {
    /// What no field has taken yet: as it was typed, and as parts of a larger value.
    pub texts: BTreeMap<String, String>,
    pub values: BTreeMap<String, Json>,
    pub taken: Answers,
    strays: BTreeMap<String, String>,
}

impl Pending {
    pub fn new(answers: Answers, values: BTreeMap<String, Json>) -> Self {
        Self { texts: answers.0, values, taken: Answers::default(), strays: BTreeMap::new() }
    }

    /// Hands an answer to a whole list on to its items, and gives the numbers of all that have one.
    pub fn items(&mut self, list: &str) -> BTreeSet<u32> {
        if let Some(whole) = self.take_whole(list, true) {
            let items = if let Json::Array(items) = whole { items } else { vec![whole] };
            self.spread(list, items.into_iter().enumerate().map(|(index, item)| (index.to_string(), item)));
        }
        &indexes(&self.texts, list) | &indexes(&self.values, list)
    }

    pub fn has_answer(&self, path: &str) -> bool {
        let mut typed = self.texts.get(path).into_iter().chain(below(&self.texts, path).map(|(_, text)| text));
        typed.any(|text| !text.trim().is_empty())
            || self.values.contains_key(path)
            || below(&self.values, path).next().is_some()
    }

    /// An answer to a whole map or list, in YAML. A list may go without its brackets.
    fn take_whole(&mut self, path: &str, is_list: bool) -> Option<Json> {
        let Some(typed) = self.texts.remove(path).filter(|typed| !typed.trim().is_empty()) else {
            return self.values.remove(path);
        };
        let lacks_brackets = is_list && !typed.trim_start().starts_with(['[', '-']);
        let read = read_value(&if lacks_brackets { format!("[{typed}]") } else { typed.clone() });
        read.map_err(|problem| self.refuse(path, typed, &problem)).ok()
    }

    /// Hands an answer to a whole map on to its keys. A bare name stands for each of `named_alike`.
    pub fn spread_map(&mut self, path: &str, named_alike: &[&str]) {
        match self.take_whole(path, false) {
            Some(Json::Object(map)) => self.spread(path, map),
            Some(name) if !named_alike.is_empty() => {
                self.spread(path, named_alike.iter().map(|key| ((*key).to_owned(), name.clone())));
            }
            Some(other) => self.refuse(path, to_inline_yaml(&other), "it takes a map, as in `{key: value}`"),
            None => {}
        }
    }

    fn spread(&mut self, path: &str, parts: impl IntoIterator<Item = (String, Json)>) {
        self.values.extend(parts.into_iter().map(|(key, value)| (join(path, &key), value)));
    }

    fn refuse(&mut self, path: &str, typed: String, reason: &str) {
        self.taken.0.insert(path.to_owned(), typed);
        self.strays.insert(path.to_owned(), reason.to_owned());
    }

    /// All answers, and those of them that no field took.
    pub fn finish(mut self, is_controlled: impl Fn(&str) -> bool) -> (Answers, BTreeMap<String, String>) {
        let spelt =
            |(path, value): (String, Json)| (path, value.as_str().map_or_else(|| to_inline_yaml(&value), Into::into));
        let left: Vec<_> =
            std::mem::take(&mut self.values).into_iter().map(spelt).chain(std::mem::take(&mut self.texts)).collect();
        for (path, typed) in left.into_iter().filter(|(_, typed)| !typed.trim().is_empty()) {
            let reason = if is_controlled(&path) {
                "the template controls it"
            } else {
                "the other answers leave no such question"
            };
            let is_safe = path == "url" || !password::is_in(&typed);
            self.refuse(&path, if is_safe { typed } else { String::new() }, reason);
        }
        (self.taken, self.strays)
    }
}
