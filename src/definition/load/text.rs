//! The text of the loaded files, and turning a position in it into a diagnostic.

use std::fmt::Display;
use std::sync::OnceLock;

use super::node::Position;
use crate::definition::diagnostic::MOST_REPORTED;
use crate::definition::secret::{mask, mask_receivers};
use crate::definition::{Diagnostic, Severity};

/// A longer line was written by a program, and is of no use in a message.
const LONGEST_SHOWN_LINE: usize = 2_000;

#[derive(Debug)]
pub struct Text {
    pub path: String,
    pub content: String,
    /// Where the white space at its end starts.
    end: usize,
    line_starts: OnceLock<Vec<usize>>,
    names_a_notifier: OnceLock<bool>,
}

impl Text {
    pub fn new(path: String, content: String) -> Self {
        Self {
            end: content.trim_end().len(),
            path,
            content,
            line_starts: OnceLock::new(),
            names_a_notifier: OnceLock::new(),
        }
    }

    /// The line, counted from 1, and the offset at which it starts.
    pub fn line_of(&self, offset: usize) -> (usize, usize) {
        let breaks = || memchr::memchr_iter(b'\n', self.content.as_bytes()).map(|at| at + 1);
        let starts = self.line_starts.get_or_init(|| [0].into_iter().chain(breaks()).collect());
        let line = starts.partition_point(|start| *start <= offset);
        (line, starts[line - 1])
    }

    pub fn diagnostic(&self, severity: Severity, offset: usize, message: impl Display) -> Diagnostic {
        // An error at the very end belongs to the last line that has text.
        let offset = self.content.floor_char_boundary(offset.min(self.end));
        let (line, start) = self.line_of(offset);
        let near = &self.content[start..self.content.ceil_char_boundary(start + LONGEST_SHOWN_LINE + 2)];
        let source = near.lines().next().filter(|source| source.len() <= LONGEST_SHOWN_LINE);
        // A file that doesn't parse has no kinds, so its text decides.
        let has_receivers = *self.names_a_notifier.get_or_init(|| {
            let text = self.content.to_lowercase();
            ["notif", "slack", "webhook"].iter().any(|word| text.contains(word))
        });
        let guarded = |text: &str| if has_receivers { mask_receivers(text).into_owned() } else { text.to_owned() };
        Diagnostic {
            line,
            column: self.content[start..offset].chars().count() + 1,
            source: source.map(|source| guarded(&mask(source))),
            ..Diagnostic::of_file(severity, &self.path, guarded(&message.to_string()))
        }
    }
}

/// Collects the diagnostics about one document.
pub struct Report<'a> {
    pub texts: &'a [Text],
    /// Where the document starts, for a fault whose own position is unknown.
    pub start: Position,
    pub diagnostics: Vec<Diagnostic>,
}

impl Report<'_> {
    pub fn error(&mut self, at: Option<Position>, message: impl Display) {
        let at = at.unwrap_or(self.start);
        if self.diagnostics.len() < MOST_REPORTED {
            self.diagnostics.push(self.texts[at.file].diagnostic(Severity::Error, at.offset, message));
        }
    }
}
