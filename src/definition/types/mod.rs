//! The types are the reference: their comments become the schema's descriptions, examples and defaults.
//!
//! A value that equals its default is left out when written, so spelling a default out makes no new version.

mod aggregation;
mod checklist;
mod checklist_rules;
mod data_check;
mod expectation;
mod metadata;
mod notifier;
mod resource;
mod scalar;
mod table_check;
mod task;
mod template;

pub use aggregation::{AggregateSide, AggregationComparison};
pub use checklist::{
    BothMissing, Checklist, Comparison, Duplicates, KeyPair, KeySettings, List, Lists, MOST_HELD_BYTES, MOST_HELD_ROWS,
    Operand, Operator, Unmatched,
};
pub use data_check::{CheckType, DataCheck, SqlCheck};
pub use expectation::{CompareType, Expectation, Level};
pub use metadata::Metadata;
pub use notifier::{Audience, Channel, Notifier, NotifierSpec, NotifyParams, Policy, Recipients};
pub use resource::{AccessRules, ColumnType, Engine, FileTable, Pick, Resource, ResourceSpec, TotalRows};
pub(super) use scalar::{FORMATS, Syntax};
pub use scalar::{Parsed, Scalar, Trimmed, Zone};
pub use table_check::{Parent, Rule, RuleType, TableCheck};
pub(super) use task::TaskSpec;
pub use task::{Body, Handler, HandlerType, Settings, Status, Task};
pub use template::{Template, TemplateSpec};

/// The names of definitions. They also name files and appear in URLs.
const NAME: &str = "^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$";
const NAME_RULE: &str = "a name is 1 to 128 letters, digits, `.`, `_` or `-`, and starts with a letter or digit";
const VARIABLE_NAME: &str = "^[A-Za-z_][A-Za-z0-9_]*$";
const VARIABLE_RULE: &str = "a variable's name is letters, digits and `_`, and doesn't start with a digit";

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn yes() -> bool {
    true
}

fn is_yes(value: &bool) -> bool {
    *value
}

fn number<const DEFAULT: u32>() -> u32 {
    DEFAULT
}

fn is_number<const DEFAULT: u32>(value: &u32) -> bool {
    *value == DEFAULT
}

/// How an enum's value is written in YAML.
pub fn spelling(value: &impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|json| json.as_str().map(Into::into)).unwrap_or_default()
}
