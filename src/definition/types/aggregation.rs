use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{CompareType, Expectation, Level, Parsed, Trimmed, is_default};
use crate::definition::schema::without_value;
use crate::value::Tolerance;

/// Two aggregates, in one datastore or in two. Its one check bears the task's name.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules)]
pub struct AggregationComparison {
    /// The aggregate under test. Once published, its resource and table are locked.
    ///
    /// Example: `{resourceId: shop, table: invoice, aggregation: SUM(total)}`
    pub target: AggregateSide,

    /// How the target is held against the reference.
    ///
    /// Example: `LE`. Default: `EQ`
    #[serde(default, skip_serializing_if = "is_default")]
    pub compare_type: CompareType,

    /// The aggregate that it is compared with.
    ///
    /// Example: `{table: invoice_line, aggregation: SUM(unit_price * quantity)}`
    pub reference: AggregateSide,

    /// How far from the reference `EQ` still holds: a number, a share (`1%`) or a duration (`5m`).
    ///
    /// Example: `0.01`
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerance: Option<Parsed<Tolerance>>,

    /// What a finding does to the run's verdict.
    ///
    /// Example: `WARN`. Default: `ERROR`
    #[serde(default, skip_serializing_if = "is_default")]
    pub level: Level,

    /// Accepted without effect: it describes a breach by rows, and this kind has none.
    ///
    /// Example: `The totals differ.`
    #[serde(default, skip_serializing_if = "is_default")]
    pub anomaly_description: Option<Trimmed>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AggregateSide {
    /// The name of the Resource that holds the table. The reference's defaults to the target's.
    ///
    /// Example: `shop`
    #[serde(default)]
    pub resource_id: String,

    /// On a database, `[catalog.][schema.]name`. Among files, a file's name, its stem or a glob.
    ///
    /// Example: `invoice`
    pub table: Trimmed,

    /// An SQL expression that gives one value for all rows.
    ///
    /// Example: `SUM(total)`
    pub aggregation: Trimmed,

    /// An SQL condition that limits this side to some rows.
    ///
    /// Example: `invoice_id >= 100`
    #[serde(default, skip_serializing_if = "is_default")]
    pub filter: Option<Trimmed>,
}

fn rules(schema: &mut Schema) {
    if let Some(compare_type) = schema.pointer_mut("/properties/compareType") {
        without_value(compare_type, "NE");
        without_value(compare_type, "BETWEEN");
    }
    if let Some(required) = schema.pointer_mut("/properties/target/required") {
        *required = json!(["resourceId", "table", "aggregation"]);
    }
    schema.insert("allOf".to_owned(), json!([Expectation::tolerance_rule()]));
}

impl AggregationComparison {
    pub(in crate::definition) fn normalized(mut self) -> Self {
        if self.reference.resource_id.is_empty() {
            self.reference.resource_id.clone_from(&self.target.resource_id);
        }
        self
    }
}
