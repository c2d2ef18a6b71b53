//! The JSON Schema of definitions: generated from the types, committed, and used to validate every file.

mod editor;
mod generate;
mod tidy;
mod validate;
mod variant;

pub use editor::{Names, add_names, for_editors};
pub use generate::{described_properties, generate};
pub(super) use tidy::without_value;
pub(super) use validate::{committed, spec_keys, violations};
pub(super) use variant::{Variant, by_type, forbidden};

/// The keys of a task's spec that are the task's own.
pub(super) const NOT_FOR_TEMPLATES: [&str; 4] = ["template", "with", "extraChecks", "environments"];
