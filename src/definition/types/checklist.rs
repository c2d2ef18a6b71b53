use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::{
    CompareType, Level, Parsed, Scalar, Trimmed, VARIABLE_NAME, VARIABLE_RULE, checklist_rules, is_default, is_number,
    is_yes, number, yes,
};
use crate::value::{Duration, Tolerance};

/// The most rows, and bytes, that inline records or the findings of one review may have.
pub const MOST_HELD_ROWS: usize = 10_000;
pub const MOST_HELD_BYTES: usize = 10 << 20;

/// Values, or two lists row by row, with a review of what differs.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Checklist {
    /// The two lists. Without them, each check compares two single values.
    ///
    /// Example: `{left: {resourceId: shop, table: invoice}, right: {resourceId: exports, table: ledger.csv}, keys: [id]}`
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lists: Option<Lists>,

    /// The checks: at most 20 for lists, and 100 for values. Only `compareAll` can do without.
    ///
    /// Example: `[{name: total, observed: {column: total}, expected: {column: amount}}]`
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub checks: Vec<Comparison>,

    /// Makes findings wait for a person, instead of failing the run.
    ///
    /// Example: `{timeout: 48h}`
    #[serde(default, skip_serializing_if = "is_default")]
    pub review: Option<ReviewSettings>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lists {
    /// The list that `observed` reads.
    ///
    /// Example: `{resourceId: shop, table: invoice}`
    pub left: List,

    /// The list that `expected` reads.
    ///
    /// Example: `{resourceId: exports, table: ledger.csv}`
    pub right: List,

    /// The columns by which rows are paired. A bare name stands for both sides.
    ///
    /// Example: `[{left: invoice_id, right: id}]`
    #[schemars(length(min = 1, max = 3))]
    pub keys: Vec<KeyPair>,

    /// How keys that are text are compared.
    ///
    /// Example: `{ignoreCase: false}`
    #[serde(default, skip_serializing_if = "is_default")]
    pub key_settings: KeySettings,

    /// What a row without a partner is.
    ///
    /// Example: `NOTE`. Default: `FINDING`
    #[serde(default, skip_serializing_if = "is_default")]
    pub unmatched: Unmatched,

    /// What a repeated key does.
    ///
    /// Example: `FAIL`. Default: `FINDING`
    #[serde(default, skip_serializing_if = "is_default")]
    pub duplicates: Duplicates,

    /// Whether every other column is compared too, by name.
    ///
    /// Example: `true`. Default: `false`
    #[serde(default, skip_serializing_if = "is_default")]
    pub compare_all: bool,

    /// The columns that `compareAll` leaves out.
    ///
    /// Example: `[updated_at]`
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_columns: Vec<String>,

    /// The level of findings about keys, and of `compareAll`.
    ///
    /// Example: `WARN`. Default: `ERROR`
    #[serde(default, skip_serializing_if = "is_default")]
    pub level: Level,

    /// Whether two empty lists match. Otherwise they are `unable`.
    ///
    /// Example: `true`. Default: `false`
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_empty: bool,

    /// The run fails as soon as a side has more rows than this.
    ///
    /// Example: `5000000`. Default: `100000000`
    #[serde(default = "number::<100_000_000>", skip_serializing_if = "is_number::<100_000_000>")]
    #[schemars(range(min = 1, max = 4_000_000_000_u32))]
    pub max_rows: u32,
}

/// A table, a query, or inline records.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = checklist_rules::for_list)]
#[serde(rename_all = "camelCase")]
pub struct List {
    /// The name of the Resource that `table` or `sql` reads.
    ///
    /// Example: `shop`
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_id: Option<String>,

    /// On a database, `[catalog.][schema.]name`. Among files, a file's name, its stem or a glob.
    ///
    /// Example: `invoice`
    #[serde(default, skip_serializing_if = "is_default")]
    pub table: Option<Trimmed>,

    /// An SQL condition that limits `table` to some rows.
    ///
    /// Example: `total > 0`
    #[serde(default, skip_serializing_if = "is_default")]
    pub filter: Option<Trimmed>,

    /// One read-only query.
    ///
    /// Example: `SELECT id, total FROM invoice`
    #[serde(default, skip_serializing_if = "is_default")]
    pub sql: Option<Trimmed>,

    /// The rows themselves: at most 10,000, and 10 MiB. A column that a record leaves out is NULL.
    ///
    /// Example: `[{id: 1, total: 9.5}]`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("items" = {"type": "object", "additionalProperties": {"type": ["null", "number", "string", "boolean"]}}))]
    pub records: Option<Vec<BTreeMap<String, Option<Scalar>>>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "Json")]
pub struct KeyPair {
    pub left: String,
    pub right: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeySettings {
    /// Whether `ab` and `AB` are one key.
    ///
    /// Example: `false`. Default: `true`
    #[serde(default = "yes", skip_serializing_if = "is_yes")]
    pub ignore_case: bool,

    /// Whether white space around a key is dropped.
    ///
    /// Example: `false`. Default: `true`
    #[serde(default = "yes", skip_serializing_if = "is_yes")]
    pub trim_spaces: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Unmatched {
    /// It is a finding.
    #[default]
    Finding,
    /// It is counted, and that is all.
    Note,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Duplicates {
    /// It is a finding.
    #[default]
    Finding,
    /// It fails the run.
    Fail,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "a check", transform = checklist_rules::for_comparison)]
pub struct Comparison {
    /// What the check is known by, in results and in a review.
    ///
    /// Example: `total`
    #[schemars(length(max = 200))]
    pub name: Trimmed,

    /// The value under test. For lists, a column of the left one.
    ///
    /// Example: `{column: total}`
    pub observed: Operand,

    /// The value that it is held against. For lists, a column of the right one.
    ///
    /// Example: `{column: amount}`
    pub expected: Operand,

    /// How the observed value is held against the expected one.
    ///
    /// Example: `STARTS_WITH`. Default: `EQ`
    #[serde(default, skip_serializing_if = "is_default")]
    pub compare_type: Operator,

    /// How far from the expected value `EQ` still holds: a number, a share (`1%`) or a duration (`5m`).
    ///
    /// Example: `0.01`
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerance: Option<Parsed<Tolerance>>,

    /// JavaScript that gives `true` for a match: an expression, or a body with `return`.
    ///
    /// Example: `observed.toLowerCase() === expected.toLowerCase()`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 65_536))]
    pub script: Option<Trimmed>,

    /// What it is if both values are missing.
    ///
    /// Example: `MATCH`. Default: `UNABLE`
    #[serde(default, skip_serializing_if = "is_default")]
    pub both_missing: BothMissing,

    /// Whether a reviewer may correct the observed value. The source data is never changed.
    ///
    /// Example: `true`. Default: `false`
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_correction: bool,

    /// What a finding does to the run's verdict.
    ///
    /// Example: `WARN`. Default: `ERROR`
    #[serde(default, skip_serializing_if = "is_default")]
    pub level: Level,

    /// The name under which the `VARIABLE` handler exports the observed value, or for lists the number of findings.
    ///
    /// Example: `ledger_total`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("pattern" = VARIABLE_NAME, "patternErrorMessage" = VARIABLE_RULE))]
    pub variable: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(transform = checklist_rules::for_operand)]
pub struct Operand {
    /// For lists: the column.
    ///
    /// Example: `total`
    #[serde(skip_serializing_if = "is_default")]
    pub column: Option<String>,

    /// A number, text, a boolean, a date, or a variable.
    ///
    /// Example: `10`
    #[serde(skip_serializing_if = "is_default")]
    pub value: Option<Scalar>,

    /// The name of the Resource that `sql` runs on.
    ///
    /// Example: `shop`
    #[serde(skip_serializing_if = "is_default")]
    pub resource_id: Option<String>,

    /// One read-only query, whose first value is taken.
    ///
    /// Example: `SELECT SUM(total) FROM invoice`
    #[serde(skip_serializing_if = "is_default")]
    pub sql: Option<Trimmed>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Operator {
    /// Equal.
    #[default]
    Eq,
    /// Not equal.
    Ne,
    /// A greater number, or a later time.
    Gt,
    /// Greater, later or equal.
    Ge,
    /// A smaller number, or an earlier time.
    Lt,
    /// Smaller, earlier or equal.
    Le,
    /// The observed text holds the expected text.
    Contains,
    /// The observed text starts with the expected text.
    StartsWith,
    /// The observed text ends with the expected text.
    EndsWith,
    /// The observed text holds a match of the expected regular expression.
    Matches,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum BothMissing {
    /// A finding, as one missing value is.
    #[default]
    Unable,
    /// A match.
    Match,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReviewSettings {
    /// How long a review may stay open before its runs fail.
    ///
    /// Example: `4h`. Default: `48h`
    #[serde(default = "two_days", skip_serializing_if = "is_two_days")]
    pub timeout: Parsed<Duration>,
}

fn two_days() -> Parsed<Duration> {
    Parsed(Duration::seconds(48 * 3600))
}

fn is_two_days(timeout: &Parsed<Duration>) -> bool {
    *timeout == two_days()
}

impl Default for KeySettings {
    fn default() -> Self {
        Self { ignore_case: true, trim_spaces: true }
    }
}

impl From<Json> for KeyPair {
    fn from(json: Json) -> Self {
        let name = |side| json.get(side).unwrap_or(&json).as_str().unwrap_or_default().to_owned();
        Self { left: name("left"), right: name("right") }
    }
}

impl JsonSchema for KeyPair {
    fn schema_name() -> Cow<'static, str> {
        "KeyPair".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let column =
            |side| json!({"type": "string", "description": format!("The column of the {side} list.\n\nExample: `id`")});
        json_schema!({
            "title": "a key",
            "type": ["string", "object"],
            "properties": {"left": column("left"), "right": column("right")},
            "required": ["left", "right"],
            "additionalProperties": false,
        })
    }
}

impl Lists {
    /// Each list, with a JSON pointer to it from the task's `spec`.
    pub fn sides(&self) -> [(&'static str, &List); 2] {
        [("/lists/left", &self.left), ("/lists/right", &self.right)]
    }
}

impl Comparison {
    /// Each operand, with its key.
    pub fn operands(&self) -> [(&'static str, &Operand); 2] {
        [("observed", &self.observed), ("expected", &self.expected)]
    }
}

impl Operator {
    /// The same operator as other kinds have it, unless it is one for text.
    pub fn by_order(self) -> Option<CompareType> {
        match self {
            Self::Eq => Some(CompareType::Eq),
            Self::Ne => Some(CompareType::Ne),
            Self::Gt => Some(CompareType::Gt),
            Self::Ge => Some(CompareType::Ge),
            Self::Lt => Some(CompareType::Lt),
            Self::Le => Some(CompareType::Le),
            Self::Contains | Self::StartsWith | Self::EndsWith | Self::Matches => None,
        }
    }

    /// The words that go before the expected value.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Contains => "text that contains ",
            Self::StartsWith => "text that starts with ",
            Self::EndsWith => "text that ends with ",
            Self::Matches => "text that matches ",
            _ => self.by_order().unwrap_or_default().phrase(),
        }
    }
}
