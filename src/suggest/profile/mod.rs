//! Rules from a table's catalog, names and figures.
//!
//! `measure` reads the figures, `names` and `keys` say what each column is, `rules` has the ideas, and `draft` writes
//! down those that held.

mod draft;
mod keys;
mod measure;
mod names;
mod rules;

pub use draft::{Draft, file};
pub use keys::{Parent, Parents};
pub use measure::Profile;
pub use names::place;
pub use rules::ideas;

use serde_json::Value as Json;

/// A rule that is yet to be tried.
#[derive(Debug, Clone)]
pub struct Idea {
    rule: Json,
    /// For the comment above it. It never quotes a value or a name.
    why: String,
    /// Whether its failure would be news about the data, and not just a wrong guess.
    is_expected: bool,
}

impl Idea {
    fn guess(rule: Json, why: impl Into<String>) -> Self {
        Self { rule, why: why.into(), is_expected: false }
    }

    fn expected(rule: Json, why: impl Into<String>) -> Self {
        Self { is_expected: true, ..Self::guess(rule, why) }
    }

    fn with_if(mut self, is_wanted: bool, key: &str, value: impl Into<Json>) -> Self {
        if is_wanted {
            self.rule[key] = value.into();
        }
        self
    }
}
