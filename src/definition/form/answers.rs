use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// What was typed, by each field's path. An item of a list exists once any path starts with its own, as `checks.0` does.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Answers(pub(super) BTreeMap<String, String>);

impl Answers {
    pub fn get(&self, path: &str) -> Option<&str> {
        self.0.get(path).map(String::as_str).filter(|text| !text.is_empty())
    }

    pub fn set(&mut self, path: &str, text: &str) {
        self.0.insert(path.to_owned(), text.to_owned());
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Adds an empty item to a list, and returns its path.
    pub fn add_item(&mut self, list: &str) -> String {
        let path = format!("{list}.{}", indexes(&self.0, list).last().map_or(0, |last| last.saturating_add(1)));
        self.set(&path, "");
        path
    }

    /// Forgets a field's answer, and those inside it.
    pub fn remove(&mut self, path: &str) {
        self.0.retain(|other, _| other != path && !is_below(other, path));
    }
}

impl FromIterator<(String, String)> for Answers {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

pub(super) fn is_below(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.starts_with('.'))
}

pub(super) fn join(outer: &str, key: &str) -> String {
    if outer.is_empty() { key.to_owned() } else { format!("{outer}.{key}") }
}

/// The entries whose paths go on from `outer`.
pub(super) fn below<'a, T>(map: &'a BTreeMap<String, T>, outer: &str) -> impl Iterator<Item = (&'a String, &'a T)> {
    // In ASCII, `/` follows `.`.
    map.range(format!("{outer}.")..format!("{outer}/"))
}

/// The numbers of a list's items. Removing an item leaves a gap, so that the others keep their paths.
pub(super) fn indexes<T>(map: &BTreeMap<String, T>, list: &str) -> BTreeSet<u32> {
    below(map, list).filter_map(|(path, _)| path[list.len() + 1..].split('.').next()?.parse().ok()).collect()
}
