//! Results go to standard output, as text or JSON. The JSON shapes here are a public contract.

use std::io::{ErrorKind, Write};

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;

use super::Exit;
use super::args::Format;
use crate::operation::Validation;
use crate::operation::calls::admin::NewToken;
use crate::outcome::anomaly::Anomaly;
use crate::outcome::mute::Mute;
use crate::outcome::review::Review;
use crate::outcome::{Finding, Run};
use crate::plan::Change;
use crate::plan::drift::{Findings, Override};
use crate::report::diagnostics;
use crate::store::{AuditRow, Copied, Sync, TaskRow, TokenRow, VersionRow};

/// What a command prints with `--format json`.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(title = "Tallyline output")]
pub enum Output<'a> {
    /// `validate`, and any command that meets invalid definitions.
    Validation(&'a Validation),
    /// `plan` and `apply`.
    Plan { revision: &'a str, changes: &'a [Change] },
    /// `drift`.
    Drift(&'a Findings),
    /// `rollback`, `suspend` and `resume`.
    Override { task: &'a str, r#override: &'a Override },
    /// `tasks`.
    Tasks { tasks: &'a [TaskRow] },
    /// `versions`.
    Versions { versions: &'a [VersionRow], overrides: &'a [Override] },
    /// `run`, `trigger`, `runs` and `show`.
    Runs { runs: &'a [Run] },
    /// `review`.
    Reviews { reviews: &'a [Review] },
    /// A decision that is refused, with the findings that the reviewer has not seen.
    Stale { error: &'a str, findings: &'a [Finding] },
    /// `anomalies`.
    Anomalies { anomalies: &'a [Anomaly] },
    /// `mute`, `unmute` and `mutes`.
    Mutes { mutes: &'a [Mute] },
    /// `notifier test`, once the receiver has taken the trial.
    Trial { notifier: &'a str },
    /// `drift --server`.
    Sync(&'a Sync),
    /// `token create`.
    Token(&'a NewToken),
    /// `token list` and `token revoke`.
    Tokens { tokens: &'a [TokenRow] },
    /// `audit`.
    Audit { audit: &'a [AuditRow] },
    /// `suggest`.
    Suggestions(&'a crate::operation::suggest::Suggestions),
    /// `state copy`.
    Copy { to: &'a str, rows: &'a Copied },
    /// `new`, with the run that tried the task.
    New { file: &'a str, kind: crate::definition::Kind, name: &'a str, run: Option<&'a Run> },
    /// `init`.
    Init { folder: &'a str, committed: bool },
    /// Any command that could not do its work.
    Error { error: &'a str },
}

impl Output<'_> {
    pub fn schema() -> serde_json::Value {
        SchemaSettings::draft07().for_serialize().into_generator().into_root_schema_for::<Output>().to_value()
    }

    pub fn print(&self, format: Format, text: impl FnOnce() -> String) {
        match (format.for_ci(), self) {
            (Some(style), Self::Validation(found)) => print(&style.validation(found.definitions, &found.diagnostics)),
            (Some(style), Self::Plan { changes, .. }) => print(&style.plan(changes)),
            (Some(style), Self::Error { error }) => print(&style.error(error)),
            // JSON escapes what a terminal would obey, and must reach a pipe byte for byte.
            _ if format == Format::Json => {
                deliver(std::io::stdout(), &(serde_json::to_string_pretty(self).unwrap_or_default() + "\n"));
            }
            _ => print(&text()),
        }
    }
}

pub fn print(text: &str) {
    deliver(anstream::stdout(), text);
}

/// A reader that has gone, such as `head`, is no fault, and the exit code still tells the result. A full disk is one.
fn deliver(mut out: impl Write, text: &str) {
    if let Err(error) = out.write_all(text.as_bytes()).and_then(|()| out.flush())
        && error.kind() != ErrorKind::BrokenPipe
    {
        print_aside(&diagnostics::error(&format!("the output could not be written: {error}")));
        std::process::exit(Exit::Fault as i32);
    }
}

pub fn print_aside(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}
