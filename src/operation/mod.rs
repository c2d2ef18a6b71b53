//! What users can have done. Every entry point calls these, and draws the values that they return.

pub mod agenda;
pub mod ask;
mod backtest;
pub mod calls;
pub mod changed;
pub mod demo;
pub mod deploy;
pub mod drift;
pub mod form;
pub mod inputs;
pub mod local;
pub mod names;
pub mod notifiers;
mod overrides;
pub mod preview;
pub mod project;
pub mod pull;
mod review;
pub mod starter;
pub mod suggest;
pub mod trigger;
pub mod worker;

use crate::definition::Diagnostic;
use crate::definition::load::{Definitions, Loaded};
use crate::forge::ForgeError;
use crate::plan::Refusal;
use crate::source::SourceError;
use crate::store::{Store, StoreError};
use crate::words::{closest, did_you_mean};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request makes no sense, and nothing was done.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("the definitions are invalid")]
    Invalid(Validation),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Undecided(#[from] crate::outcome::review::Refusal),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error("the forge could not be asked: {0}")]
    Forge(#[from] ForgeError),
    /// Something on this machine got in the way, such as a port that is taken.
    #[error("{0}")]
    Environment(String),
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Whether the request was at fault, rather than something that it needed.
    pub fn is_callers_fault(&self) -> bool {
        match self {
            Self::Usage(_) | Self::NotFound(_) | Self::Invalid(_) | Self::Refused(_) | Self::Undecided(_) => true,
            Self::Store(error) => matches!(error, StoreError::Foreign(_) | StoreError::NotEmpty(_)),
            Self::Source(error) => matches!(error, SourceError::BadPath(_)),
            _ => false,
        }
    }
}

/// What validation found.
#[derive(Debug, Clone, serde::Serialize, schemars::JsonSchema)]
pub struct Validation {
    /// The number of definitions, valid or not.
    pub definitions: usize,
    pub diagnostics: Vec<Diagnostic>,
}

/// The definitions if they are valid, with the warnings about them.
fn valid(loaded: Loaded) -> Result<(Definitions, Validation), Error> {
    let validation = Validation { definitions: loaded.documents, diagnostics: loaded.diagnostics };
    match loaded.definitions {
        Some(definitions) => Ok((definitions, validation)),
        None => Err(Error::Invalid(validation)),
    }
}

fn unknown_task<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    Error::NotFound(format!("there is no task `{name}`{}", did_you_mean(closest(name, known))))
}

async fn require_task(store: &Store, name: &str) -> Result<(), Error> {
    let known = store.task_names().await?;
    if known.iter().any(|task| task == name) {
        Ok(())
    } else {
        Err(unknown_task(name, known.iter().map(String::as_str)))
    }
}
