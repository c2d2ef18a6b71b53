//! What users write: the types, their JSON Schema, and loading them from text with every error located.

mod diagnostic;
pub mod form;
pub mod load;
pub mod schema;
pub mod secret;
mod types;
mod usage;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

pub use diagnostic::{Diagnostic, Severity};
pub use types::*;
pub use usage::{CheckHead, Usage, Used};
pub use write::{to_inline_yaml, to_yaml};

pub const API_VERSION: &str = "tallyline/v1";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Kind {
    Resource,
    Notifier,
    Template,
    DataCheck,
    TableCheck,
    AggregationComparison,
    Checklist,
}

/// Definitions of one family share one set of names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Resource,
    Notifier,
    Template,
    Task,
}

/// What a definition is known by.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub family: Family,
    pub name: String,
}

/// One document, with its template and environment applied.
#[derive(Debug, Clone)]
pub enum Definition {
    Resource(Arc<Resource>),
    Notifier(Arc<Notifier>),
    Template(Arc<Template>),
    Task(Arc<Task>),
}

/// The one spelling of a definition: formatting, comments, key order and defaults have left no trace in it.
#[derive(Debug, Clone, PartialEq)]
pub struct Content {
    pub json: String,
    pub hash: String,
}

/// Resources by name.
pub type Resources = BTreeMap<String, Arc<Resource>>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document<M, S> {
    api_version: String,
    kind: Kind,
    metadata: M,
    spec: S,
}

impl Kind {
    pub const ALL: [Self; 7] = [
        Self::Resource,
        Self::Notifier,
        Self::Template,
        Self::DataCheck,
        Self::TableCheck,
        Self::AggregationComparison,
        Self::Checklist,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Resource => "Resource",
            Self::Notifier => "Notifier",
            Self::Template => "Template",
            Self::DataCheck => "DataCheck",
            Self::TableCheck => "TableCheck",
            Self::AggregationComparison => "AggregationComparison",
            Self::Checklist => "Checklist",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str() == name)
    }

    pub fn family(self) -> Family {
        match self {
            Self::Resource => Family::Resource,
            Self::Notifier => Family::Notifier,
            Self::Template => Family::Template,
            _ => Family::Task,
        }
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.as_str())
    }
}

impl Key {
    pub fn new(family: Family, name: &str) -> Self {
        Self { family, name: name.to_owned() }
    }
}

impl Content {
    pub fn new(json: String) -> Self {
        Self { hash: Self::hash_of(&json), json }
    }

    pub fn hash_of(text: &str) -> String {
        hex::encode(Sha256::digest(text))
    }
}

impl Definition {
    /// Reads JSON that has passed the schema, such as a stored [`Content`].
    pub fn from_json(json: &str) -> serde_json::Result<Self> {
        let Document { kind, metadata, spec, .. }: Document<Metadata, &RawValue> = serde_json::from_str(json)?;
        let spec = spec.get();
        let body = match kind {
            Kind::Resource => {
                return Ok(Self::Resource(Arc::new(Resource { metadata, spec: serde_json::from_str(spec)? })));
            }
            Kind::Notifier => {
                return Ok(Self::Notifier(Arc::new(Notifier { metadata, spec: serde_json::from_str(spec)? })));
            }
            Kind::Template => {
                let spec = serde_json::from_str::<TemplateSpec>(spec)?.normalized();
                return Ok(Self::Template(Arc::new(Template { metadata, spec })));
            }
            Kind::DataCheck => Body::DataCheck(serde_json::from_str(spec)?),
            Kind::TableCheck => Body::TableCheck(serde_json::from_str::<TableCheck>(spec)?.normalized()),
            Kind::Checklist => Body::Checklist(serde_json::from_str(spec)?),
            Kind::AggregationComparison => {
                Body::AggregationComparison(Box::new(serde_json::from_str::<AggregationComparison>(spec)?.normalized()))
            }
        };
        Ok(Self::Task(Arc::new(Task { metadata, settings: serde_json::from_str(spec)?, body })))
    }

    pub fn content(&self) -> Content {
        fn spell(definition: &Definition, spec: impl Serialize) -> String {
            let (kind, metadata) = (definition.kind(), definition.metadata());
            serde_json::to_string(&Document { api_version: API_VERSION.to_owned(), kind, metadata, spec })
                .expect("a definition has only text keys, so it can be written as JSON")
        }
        Content::new(match self {
            Self::Resource(resource) => spell(self, &resource.spec),
            Self::Notifier(notifier) => spell(self, &notifier.spec),
            Self::Template(template) => spell(self, &template.spec),
            Self::Task(task) => spell(self, TaskSpec { body: &task.body, settings: &task.settings }),
        })
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Resource(_) => Kind::Resource,
            Self::Notifier(_) => Kind::Notifier,
            Self::Template(_) => Kind::Template,
            Self::Task(task) => task.kind(),
        }
    }

    pub fn metadata(&self) -> &Metadata {
        match self {
            Self::Resource(resource) => &resource.metadata,
            Self::Notifier(notifier) => &notifier.metadata,
            Self::Template(template) => &template.metadata,
            Self::Task(task) => &task.metadata,
        }
    }

    pub fn key(&self) -> Key {
        Key::new(self.kind().family(), &self.metadata().name)
    }

    pub fn as_task(&self) -> Option<&Arc<Task>> {
        if let Self::Task(task) = self { Some(task) } else { None }
    }

    pub fn as_notifier(&self) -> Option<&Arc<Notifier>> {
        if let Self::Notifier(notifier) = self { Some(notifier) } else { None }
    }

    pub fn as_resource(&self) -> Option<&Arc<Resource>> {
        if let Self::Resource(resource) = self { Some(resource) } else { None }
    }
}
