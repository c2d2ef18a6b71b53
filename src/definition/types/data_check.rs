use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Expectation, Level, Trimmed, VARIABLE_NAME, VARIABLE_RULE, is_default};
use crate::definition::schema::{Variant, by_type};

/// Your own SQL, against an expected value.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DataCheck {
    /// The name of the Resource that the queries run on.
    ///
    /// Example: `shop`
    pub resource_id: String,

    /// The checks, each with a name of its own.
    ///
    /// Example: `[{name: three-orders, sql: SELECT COUNT(*) FROM orders, expected: 3}]`
    #[schemars(length(min = 1, max = 100))]
    pub checks: Vec<SqlCheck>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = keys_by_type)]
pub struct SqlCheck {
    /// What the check is known by, in results and in its history.
    ///
    /// Example: `three-orders`
    #[schemars(length(max = 200))]
    pub name: Trimmed,

    /// One read-only query.
    ///
    /// Example: `SELECT COUNT(*) FROM orders`
    pub sql: Trimmed,

    /// What is taken from the query's result.
    ///
    /// Example: `EMPTY`. Default: `NORMAL`
    #[serde(rename = "type", default, skip_serializing_if = "is_default")]
    pub check_type: CheckType,

    #[serde(flatten)]
    pub expectation: Expectation,

    /// What a finding does to the run's verdict.
    ///
    /// Example: `WARN`. Default: `ERROR`
    #[serde(default, skip_serializing_if = "is_default")]
    pub level: Level,

    /// The name under which the `VARIABLE` handler exports the actual value.
    ///
    /// Example: `order_count`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("pattern" = VARIABLE_NAME, "patternErrorMessage" = VARIABLE_RULE))]
    pub variable: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum CheckType {
    /// The first value of the first row.
    #[default]
    Normal,
    /// The number of rows returned.
    Count,
    /// Whether a row came back.
    Exists,
    /// No row may come back. The rows that do are shown.
    Empty,
}

fn keys_by_type(schema: &mut Schema) {
    let exists = json!({"properties": {
        "compareType": {"enum": ["EQ", "NE"], "examples": ["NE"], "errorMessage": "EXISTS compares by EQ or NE alone"},
        "expected": {
            "type": ["boolean", "string"],
            "pattern": "^\\$\\{.+\\}$",
            "examples": [true],
            "errorMessage": "EXISTS expects `true` or `false`",
        },
    }});
    let variants = [
        Variant::new("NORMAL", &[], Expectation::KEYS).and(Expectation::rules()),
        Variant::new("COUNT", &[], Expectation::KEYS).and(Expectation::rules()),
        Variant::new("EXISTS", &["expected"], &["compareType"]).and(exists),
        Variant::new("EMPTY", &[], &[]),
    ];
    by_type(schema, "a check", Some("NORMAL"), variants);
}
