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
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", tag = "scope", content = "name")]
pub enum Target {
    Task(String),
    Tag(String),
    Resource(String),
}

impl Target {
    /// Every target that covers a task.
    pub fn covering(task: &Task) -> impl Iterator<Item = Self> {
        let resources = task.resource_names().into_iter().map(|name| Self::Resource(name.to_owned()));
        let tags = task.metadata.tags.iter().cloned().map(Self::Tag);
        [Self::Task(task.name().to_owned())].into_iter().chain(tags).chain(resources)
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
