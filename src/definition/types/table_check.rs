use bigdecimal::BigDecimal;
use itertools::Itertools;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Expectation, Level, Parsed, Scalar, Trimmed, VARIABLE_NAME, VARIABLE_RULE, is_default, spelling};
use crate::definition::schema::{Variant, by_type};
use crate::value::{Duration, Value};

/// Rules for one table, without SQL.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TableCheck {
    /// The name of the Resource that holds the table.
    ///
    /// Example: `shop`
    pub resource_id: String,

    /// On a database, `[catalog.][schema.]name`. Among files, a file's name, its stem or a glob.
    ///
    /// Example: `invoice`
    pub table: Trimmed,

    /// An SQL condition that limits every rule to some rows.
    ///
    /// Example: `total > 0`
    #[serde(default, skip_serializing_if = "is_default")]
    pub filter: Option<Trimmed>,

    /// Lets row rules match when no row is in scope. Otherwise they are `unable`.
    ///
    /// Example: `true`. Default: `false`
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_empty: bool,

    /// The rules.
    ///
    /// Example: `[{type: NOT_NULL, column: customer_id}]`
    #[schemars(length(min = 1, max = 1000))]
    pub checks: Vec<Rule>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = keys_by_type)]
pub struct Rule {
    /// What the check is known by. Without one it is named for its content, as in `not-null-customer_id`.
    ///
    /// Example: `has-customer`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 200))]
    name: Option<Trimmed>,

    /// The rule.
    ///
    /// Example: `NOT_NULL`
    #[serde(rename = "type")]
    pub rule_type: RuleType,

    /// The column that the rule is about.
    ///
    /// Example: `customer_id`
    #[serde(default, skip_serializing_if = "is_default")]
    pub column: Option<String>,

    /// The columns that are unique together, or that the table must have.
    ///
    /// Example: `[invoice_id, line]`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 2000))]
    pub columns: Vec<String>,

    /// The values that the column may hold. Letter case and spaces count.
    ///
    /// Example: `[open, paid]`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 10_000))]
    pub values: Vec<Scalar>,

    /// A regular expression that the text must hold. Anchor it with `^` and `$` to match the whole text.
    ///
    /// Example: `"^[0-9]{5}$"`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 10_000))]
    pub pattern: Option<String>,

    /// Where each value must be found, on the same resource.
    ///
    /// Example: `{table: customer, column: customer_id}`
    #[serde(default, skip_serializing_if = "is_default")]
    pub to: Option<Parent>,

    /// An SQL condition that must be true of each row. NULL breaks the rule.
    ///
    /// Example: `paid_at >= created_at`
    #[serde(default, skip_serializing_if = "is_default")]
    pub sql: Option<Trimmed>,

    /// An SQL expression that gives one value for all rows.
    ///
    /// Example: `AVG(total)`
    #[serde(default, skip_serializing_if = "is_default")]
    pub aggregation: Option<Trimmed>,

    /// How old the newest value may be when the run starts.
    ///
    /// Example: `6h`
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_age: Option<Parsed<Duration>>,

    #[serde(flatten)]
    pub expectation: Expectation,

    /// The share of the rows in scope that must comply. It is never rounded.
    ///
    /// Example: `0.99`. Default: `1`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("type" = "number", "exclusiveMinimum" = 0, "maximum" = 1))]
    coverage: Option<Scalar>,

    /// An SQL condition that limits this rule to some rows, on top of the task's filter.
    ///
    /// Example: `status = 'paid'`
    #[serde(default, skip_serializing_if = "is_default")]
    pub filter: Option<Trimmed>,

    /// Whether the rule matches when no row is in scope. Without it, the task's setting holds.
    ///
    /// Example: `true`
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_empty: Option<bool>,

    /// Your own words for a breach of this rule, shown with its finding.
    ///
    /// Example: `An invoice has lost its customer.`
    #[serde(default, skip_serializing_if = "is_default")]
    pub anomaly_description: Option<Trimmed>,

    /// What a finding does to the run's verdict.
    ///
    /// Example: `WARN`. Default: `ERROR`
    #[serde(default, skip_serializing_if = "is_default")]
    pub level: Level,

    /// The name under which the `VARIABLE` handler exports the actual value.
    ///
    /// Example: `invoice_count`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("pattern" = VARIABLE_NAME, "patternErrorMessage" = VARIABLE_RULE))]
    pub variable: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parent {
    /// The table that is referred to.
    ///
    /// Example: `customer`
    pub table: Trimmed,

    /// Its column.
    ///
    /// Example: `customer_id`
    pub column: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum RuleType {
    /// The column is never NULL.
    NotNull,
    /// No two rows have the same values in these columns.
    Unique,
    /// The column's numbers or dates lie within bounds.
    Range,
    /// The column holds only the listed values.
    AcceptedValues,
    /// The column's text matches a regular expression.
    Pattern,
    /// The number of characters in the column lies within bounds.
    Length,
    /// Each value of the column is found in another table.
    References,
    /// An SQL condition is true of each row.
    Expression,
    /// The number of rows is as expected.
    RowCount,
    /// An aggregate is as expected.
    Metric,
    /// The column's newest time is recent.
    Freshness,
    /// The table has these columns.
    Schema,
}

fn keys_by_type(schema: &mut Schema) {
    let row_rule = |name, required, more: &[&'static str]| {
        Variant::new(name, required, &[more, &["coverage", "filter", "allowEmpty"]].concat())
    };
    let bounds = &["minValue", "maxValue"];
    let some_bound = |each| {
        let either = json!([{"required": ["minValue"]}, {"required": ["maxValue"]}]);
        json!({"allOf": [
            {"anyOf": either, "errorMessage": "this rule needs `minValue`, `maxValue` or both"},
            {"properties": {"minValue": each, "maxValue": each}},
        ]})
    };
    let compared = [Expectation::KEYS, &["filter"]].concat();
    let variants = [
        row_rule("NOT_NULL", &["column"], &[]),
        row_rule("UNIQUE", &["columns"], &[]),
        row_rule("RANGE", &["column"], bounds).and(some_bound(json!({"type": ["number", "string"]}))),
        row_rule("ACCEPTED_VALUES", &["column", "values"], &[]),
        row_rule("PATTERN", &["column", "pattern"], &[]),
        row_rule("LENGTH", &["column"], bounds).and(some_bound(json!({"type": ["integer", "string"], "minimum": 0}))),
        row_rule("REFERENCES", &["column", "to"], &[]),
        row_rule("EXPRESSION", &["sql"], &[]),
        Variant::new("ROW_COUNT", &[], &compared).and(Expectation::rules()),
        Variant::new("METRIC", &["aggregation"], &compared).and(Expectation::rules()),
        Variant::new("FRESHNESS", &["column", "maxAge"], &["filter"]),
        Variant::new("SCHEMA", &["columns"], &["filter"]),
    ];
    by_type(schema, "a rule", None, variants);
}

impl TableCheck {
    /// Gives every rule its name, and drops what only repeats a default.
    pub(in crate::definition) fn normalized(mut self) -> Self {
        for rule in &mut self.checks {
            rule.name = rule.name.take().or_else(|| Some(rule.name_from_content().into()));
            rule.coverage.take_if(|coverage| coverage.0 == Value::integer(1));
            rule.allow_empty.take_if(|allowed| *allowed == self.allow_empty);
        }
        self
    }
}

impl Rule {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    pub fn coverage(&self) -> BigDecimal {
        match &self.coverage {
            Some(Scalar(Value::Number(share))) => share.clone(),
            _ => 1.into(),
        }
    }

    /// Thresholds are left out, so that tightening one keeps the check's history.
    fn name_from_content(&self) -> String {
        const LONGEST: usize = 100;
        let rule = spelling(&self.rule_type).to_lowercase().replace('_', "-");
        let columns = self.column.iter().chain(self.columns.iter().filter(|_| self.rule_type != RuleType::Schema));
        let sql = self.sql.iter().chain(&self.aggregation).map(|sql| sql.to_lowercase());
        let subjects: Vec<String> = columns.cloned().chain(sql).collect();
        let words = subjects.iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
        [rule.as_str()]
            .into_iter()
            .chain(words.filter(|word| !word.is_empty()))
            .join("-")
            .chars()
            .take(LONGEST)
            .collect()
    }
}
