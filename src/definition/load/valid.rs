//! Definitions that have passed validation.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use super::fault::error;
use super::known::Ties;
use super::node::{Node, Position};
use super::text::Text;
use crate::definition::{Content, Definition, Diagnostic, Key, Resources, Severity, Task};

/// A set of definitions that is valid as a whole.
#[derive(Debug, Default)]
pub struct Definitions {
    /// In the order of their keys.
    pub(super) valid: Vec<Valid>,
    pub(super) resources: Resources,
    pub(super) texts: Vec<Text>,
    pub(super) ties: Ties,
}

#[derive(Debug)]
pub struct Valid {
    pub key: Key,
    pub definition: Definition,
    content: OnceLock<Arc<Content>>,
    /// The expanded document and its start, kept for their positions.
    written: Option<(Node, Position)>,
}

impl Valid {
    pub(super) fn written(definition: Definition, root: Node, start: Position) -> Self {
        Self { key: definition.key(), definition, content: OnceLock::new(), written: Some((root, start)) }
    }

    pub(super) fn known(definition: Definition, content: Arc<Content>) -> Self {
        Self { key: definition.key(), definition, content: content.into(), written: None }
    }

    pub fn content(&self) -> &Content {
        self.content.get_or_init(|| Arc::new(self.definition.content()))
    }
}

impl Definitions {
    /// Resources, then Notifiers, Templates and tasks, each by name.
    pub fn all(&self) -> &[Valid] {
        &self.valid
    }

    pub fn iter(&self) -> impl Iterator<Item = &Definition> {
        self.valid.iter().map(|valid| &valid.definition)
    }

    pub fn find(&self, key: &Key) -> Option<&Valid> {
        self.valid.binary_search_by(|valid| valid.key.cmp(key)).ok().map(|index| &self.valid[index])
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.iter().filter_map(Definition::as_task)
    }

    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    pub fn is_empty(&self) -> bool {
        self.valid.is_empty()
    }

    /// An error at a JSON pointer from a definition's `spec`. One that is not here, or was not read, gives it no place.
    pub fn error_at(&self, key: &Key, at: &str, message: impl Display) -> Diagnostic {
        match self.find(key).and_then(|valid| valid.written.as_ref()) {
            Some((root, start)) => error(at, message).located(root, *start, &self.texts),
            None => Diagnostic::general(Severity::Error, message),
        }
    }

    /// For definitions that are kept for long: the positions take most of their memory.
    pub fn forget_positions(&mut self) {
        self.valid.iter_mut().for_each(|valid| valid.written = None);
        self.texts = Vec::new();
    }
}
