//! The JSON Schema of definitions: generated from the types, committed, and used to validate every file.

mod generate;
mod tidy;
mod validate;
mod variant;

pub use generate::{described_properties, generate};
pub(super) use tidy::without_value;
pub(super) use validate::{spec_keys, violations};
pub(super) use variant::{Variant, by_type, forbidden};
