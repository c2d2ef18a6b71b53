//! What is wrong with a definition, before it is known where that was written.

use std::collections::BTreeSet;

use super::node::{Node, Position};
use super::text::Text;
use crate::definition::{Diagnostic, Severity};
use crate::words::{closest, did_you_mean};

pub struct Fault {
    pub severity: Severity,
    /// A JSON pointer from the definition's `spec`.
    pub at: String,
    pub message: String,
    /// Whether it is only that another definition was not found.
    pub is_unknown_name: bool,
}

impl Fault {
    pub fn located(&self, root: &Node, start: Position, texts: &[Text]) -> Diagnostic {
        let at = root.locate(&format!("/spec{}", self.at), true).unwrap_or(start);
        texts[at.file].diagnostic(self.severity, at.offset, &self.message)
    }
}

pub fn error(at: impl Into<String>, message: impl ToString) -> Fault {
    Fault { severity: Severity::Error, at: at.into(), message: message.to_string(), is_unknown_name: false }
}

pub fn warning(at: impl Into<String>, message: impl ToString) -> Fault {
    Fault { severity: Severity::Warning, ..error(at, message) }
}

pub fn unknown<'a>(at: &str, what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Fault {
    Fault { is_unknown_name: true, ..error(at, unknown_name(what, name, known)) }
}

pub fn unknown_name<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    // Each wrong name is held against all the right ones, and both can be many.
    const MOST_COMPARED: usize = 1_000;
    let known = known.into_iter();
    let known: BTreeSet<&str> = if known.size_hint().0 > MOST_COMPARED { BTreeSet::new() } else { known.collect() };
    let remedy = match closest(name, known.iter().copied()) {
        meant @ Some(_) => did_you_mean(meant),
        None if (1..=5).contains(&known.len()) => format!("; use {}, or define it", Vec::from_iter(known).join(" or ")),
        None => ": define it, or correct the name".to_owned(),
    };
    format!("there is no {what} `{name}`{remedy}")
}
