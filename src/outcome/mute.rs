//! Planned silence. Checks still run and keep their verdicts.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::definition::Task;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mute {
    #[serde(flatten)]
    pub target: Target,
    #[schemars(with = "String")]
    pub until: Timestamp,
    pub reason: String,
    pub by: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Set if it was ended before its time.
    pub lifted: Option<Lifting>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lifting {
    pub by: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub reason: Option<String>,
}

/// The tasks that a mute covers, those published later included.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", tag = "scope", content = "name")]
pub enum Target {
    Task(String),
    Tag(String),
    Resource(String),
}

impl Target {
    pub fn covers(&self, task: &Task) -> bool {
        match self {
            Self::Task(name) => task.name() == name,
            Self::Tag(tag) => task.metadata.tags.contains(tag),
            Self::Resource(name) => task.resource_names().contains(name.as_str()),
        }
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Task(name) => write!(f, "the task `{name}`"),
            Self::Tag(tag) => write!(f, "the tag `{tag}`"),
            Self::Resource(name) => write!(f, "the Resource `{name}`"),
        }
    }
}
