//! The questions that make a definition, for `new` and for the page. They follow from the schema and the answers so far.

mod annotate;
mod answers;
mod build;
mod describe;
mod hints;
mod password;
mod pending;
mod rules;
mod text;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value as Json;

pub use self::answers::Answers;
pub use self::password::TypedPassword;
use super::{Definition, Family, Key, Kind, Resources, Template};

/// What a form can make.
pub const KINDS: [Kind; 5] =
    [Kind::TableCheck, Kind::DataCheck, Kind::AggregationComparison, Kind::Checklist, Kind::Resource];

/// The definitions that the new one will stand among.
#[derive(Debug, Default)]
pub struct Known {
    pub resources: Resources,
    templates: BTreeMap<String, Arc<Template>>,
    keys: BTreeSet<Key>,
}

#[derive(Debug)]
pub struct Form {
    pub kind: Option<Kind>,
    pub steps: Vec<Step>,
    /// The definition, as far as it is answered.
    pub document: Json,
    /// Every answer, by its field's path and without a password. They give this form again.
    pub answers: Answers,
    /// The answers that no field takes as things stand, with why.
    pub strays: BTreeMap<String, String>,
    pub typed_password: Option<TypedPassword>,
}

#[derive(Debug)]
pub struct Step {
    pub title: &'static str,
    pub help: &'static str,
    pub fields: Vec<Field>,
}

#[derive(Debug, Clone, Default)]
pub struct Field {
    /// As in `checks.0.column`. The keys of `metadata` and of `spec` both stand at the top.
    pub path: String,
    pub label: String,
    pub help: String,
    pub input: Input,
    pub is_required: bool,
    /// Whether it is asked without being asked for.
    pub is_main: bool,
    pub text: String,
    /// What holds if there is no answer.
    pub default: Option<String>,
    pub example: Option<String>,
    /// An answer that follows from the others.
    pub suggested: Option<String>,
    /// What is wrong with the answer.
    pub problem: Option<String>,
    /// A JSON pointer to its value in the document.
    pointer: String,
}

#[derive(Debug, Clone, Default)]
pub enum Input {
    #[default]
    Line,
    /// SQL, a script or YAML.
    Code,
    Markdown,
    Choice(Vec<Choice>),
    /// Names that a datastore can offer, though any other may be typed.
    Names {
        lookup: Lookup,
        takes_several: bool,
    },
    Group(Vec<Field>),
    /// Of groups.
    List {
        noun: &'static str,
        items: Vec<Field>,
        can_add: bool,
    },
}

#[derive(Debug, Clone)]
pub struct Choice {
    pub value: String,
    pub help: String,
}

/// A resource's tables, or one table's columns.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lookup {
    pub resource: String,
    pub table: Option<String>,
}

impl Known {
    pub fn of<'a>(definitions: impl IntoIterator<Item = &'a Definition>) -> Self {
        let mut known = Self::default();
        for definition in definitions {
            let key = definition.key();
            match definition {
                Definition::Resource(resource) => drop(known.resources.insert(key.name.clone(), resource.clone())),
                Definition::Template(template) => drop(known.templates.insert(key.name.clone(), template.clone())),
                _ => {}
            }
            known.keys.insert(key);
        }
        known
    }

    pub fn task_names(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().filter(|key| key.family == Family::Task).map(|key| key.name.as_str())
    }

    /// Also knows these tasks, by their names alone.
    pub fn with_tasks<'a>(mut self, names: impl IntoIterator<Item = &'a String>) -> Self {
        self.keys.extend(names.into_iter().map(|name| Key::new(Family::Task, name)));
        self
    }
}

impl Form {
    pub fn new(answers: Answers, known: &Known) -> Self {
        build::form(answers, BTreeMap::new(), known)
    }

    /// The form that gives this definition.
    pub fn of_document(document: &Json, known: &Known) -> Self {
        let answers = document["kind"].as_str().map(|kind| ("kind".to_owned(), kind.to_owned()));
        let values = ["metadata", "spec"].into_iter().filter_map(|part| document[part].as_object()).flatten();
        build::form(answers.into_iter().collect(), values.map(|(key, it)| (key.clone(), it.clone())).collect(), known)
    }

    /// Every field, each after those inside it.
    pub fn fields(&self) -> Vec<&Field> {
        self.steps.iter().flat_map(|step| &step.fields).flat_map(Field::with_inner).collect()
    }

    pub fn field(&self, path: &str) -> Option<&Field> {
        self.fields().into_iter().find(|field| field.path == path)
    }

    /// The fields that must be seen to before the definition can be tried, with what each lacks.
    pub fn faults(&self) -> Vec<(&Field, &str)> {
        self.fields().into_iter().filter_map(|field| Some((field, field.fault()?))).collect()
    }

    pub fn name(&self) -> &str {
        self.document["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// Where its file goes, from the folder of definitions.
    pub fn file(&self) -> String {
        format!("{}{}.yaml", if self.kind == Some(Kind::Resource) { "" } else { "checks/" }, self.name())
    }

    /// The labels that lead to a field, as in `Check 1 › Column`.
    pub fn title_of(&self, field: &Field) -> String {
        let mut outer = self.fields();
        outer.retain(|it| matches!(it.input, Input::Group(_)) && answers::is_below(&field.path, &it.path));
        outer.iter().rev().map(|outer| format!("{} › ", outer.label)).chain([field.label.clone()]).collect()
    }
}

impl Field {
    pub fn inner(&self) -> &[Field] {
        match &self.input {
            Input::Group(fields) | Input::List { items: fields, .. } => fields,
            _ => &[],
        }
    }

    /// The fields inside it, and then itself.
    pub fn with_inner(&self) -> Vec<&Field> {
        self.inner().iter().flat_map(Self::with_inner).chain([self]).collect()
    }

    pub fn takes_text(&self) -> bool {
        !matches!(self.input, Input::Group(_) | Input::List { .. })
    }

    pub fn fault(&self) -> Option<&str> {
        let is_missing = self.is_required && self.takes_text() && self.text.is_empty();
        self.problem.as_deref().or(is_missing.then_some("this needs an answer"))
    }
}
