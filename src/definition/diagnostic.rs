use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::secret::mask;

/// Past this many errors of one sort in a document, the rest wait for the next try.
pub(super) const MOST_REPORTED: usize = 1_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// Something wrong at one place in a file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Diagnostic {
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    /// Counted from 1, in characters.
    pub column: usize,
    pub severity: Severity,
    /// The cause, and what to do about it.
    pub message: String,
    /// The line itself, with passwords masked.
    pub source: Option<String>,
}

impl Diagnostic {
    /// A diagnostic about a file as a whole.
    pub fn of_file(severity: Severity, file: &str, message: impl fmt::Display) -> Self {
        let message = mask(&message.to_string()).into_owned();
        Self { file: file.to_owned(), line: 1, column: 1, severity, message, source: None }
    }

    /// One that belongs to no file. In JSON its `file` is the folder, `.`.
    pub fn general(severity: Severity, message: impl fmt::Display) -> Self {
        Self::of_file(severity, ".", message)
    }

    /// The file and the line, if it has any.
    pub fn place(&self) -> Option<(&str, usize)> {
        (self.file != ".").then_some((&self.file, self.line))
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place().iter().try_for_each(|(file, line)| write!(f, "{file}:{line}: "))?;
        f.write_str(&self.message)
    }
}
