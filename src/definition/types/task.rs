use std::collections::BTreeMap;
use std::time::Duration;

use jiff::tz::TimeZone;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use super::{
    AggregationComparison, Checklist, DataCheck, Metadata, NotifyParams, Parsed, Scalar, TableCheck, VARIABLE_NAME,
    VARIABLE_RULE, Zone, is_default, is_number, is_yes, number, yes,
};
use crate::definition::Kind;
use crate::definition::schema::{Variant, by_type};
use crate::schedule::{Period, Schedule};

#[derive(Debug, Clone)]
pub struct Task {
    pub metadata: Metadata,
    pub settings: Settings,
    pub body: Body,
}

/// The part of a task's spec that is particular to its kind.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Body {
    DataCheck(DataCheck),
    TableCheck(TableCheck),
    AggregationComparison(Box<AggregationComparison>),
    Checklist(Box<Checklist>),
}

/// A task's whole spec, as it is written.
#[derive(Serialize, JsonSchema)]
pub struct TaskSpec<B, S> {
    #[serde(flatten)]
    pub body: B,
    #[serde(flatten)]
    pub settings: S,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// When the controller runs the task: five cron fields, or an interval down to `every 1s`.
    ///
    /// Example: `"*/15 * * * *"`
    #[serde(default, skip_serializing_if = "is_default")]
    pub schedule: Option<Parsed<Schedule>>,

    /// The zone of the cron schedule, of `${run.date}` and of periods.
    ///
    /// Example: `Europe/Berlin`. Default: `UTC`
    #[serde(default, skip_serializing_if = "is_default")]
    pub timezone: Parsed<Zone>,

    /// Whether the controller runs the task.
    ///
    /// Example: `DRAFT`. Default: `ACTIVE`
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: Status,

    /// Whether a new version runs as soon as it is published.
    ///
    /// Example: `false`. Default: `true`
    #[serde(default = "yes", skip_serializing_if = "is_yes")]
    pub run_on_publish: bool,

    /// Makes each run check the last complete period, from `${period.start}` up to `${period.end}`.
    ///
    /// Example: `DAY`
    #[serde(default, skip_serializing_if = "is_default")]
    pub period: Option<Period>,

    /// How long one query may take before it is stopped on the server.
    ///
    /// Example: `300`. Default: `30`
    #[serde(default = "number::<30>", skip_serializing_if = "is_number::<30>")]
    #[schemars(range(min = 1, max = 3600))]
    pub query_timeout_seconds: u32,

    /// How long a whole run may take, its retries included.
    ///
    /// Example: `600`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 604_800))]
    pub timeout_seconds: Option<u32>,

    /// How often a check that could not execute is tried again. A verdict is never retried.
    ///
    /// Example: `2`. Default: `0`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = 10))]
    pub retries: u32,

    /// The wait before each retry.
    ///
    /// Example: `60`. Default: `10`
    #[serde(default = "number::<10>", skip_serializing_if = "is_number::<10>")]
    #[schemars(range(max = 3600))]
    pub retry_delay_seconds: u32,

    /// Values for `${name}` in SQL, filters and expected values. `--var name=value` overrides one.
    ///
    /// Example: `{first: 100, region: north}`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("propertyNames" = {"pattern": VARIABLE_NAME, "patternErrorMessage": VARIABLE_RULE}))]
    pub variables: BTreeMap<String, Scalar>,

    /// What happens after a run.
    ///
    /// Example: `[{type: VARIABLE}]`
    #[serde(default, skip_serializing_if = "is_default")]
    pub handlers: Vec<Handler>,

    /// The Template whose properties this task takes.
    ///
    /// Example: `no-fewer-rows`
    #[serde(default, skip_serializing_if = "is_default")]
    pub template: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    /// The controller runs it, and it counts towards `tallyline/results`.
    #[default]
    Active,
    /// It is published, but runs only by `run` or `trigger`, and fires no handler.
    Draft,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = keys_by_handler)]
pub struct Handler {
    /// What the handler does.
    ///
    /// Example: `VARIABLE`
    #[serde(rename = "type")]
    pub action: HandlerType,

    /// The Notifier, and when it is sent to.
    ///
    /// Example: `{notifyConfigId: data-team, notifyOnRecovery: true}`
    #[serde(default, skip_serializing_if = "is_default")]
    pub params: Option<NotifyParams>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum HandlerType {
    /// Exports the actual value of each check that names a `variable`.
    Variable,
    /// Sends new findings, faults and waiting reviews to a Notifier.
    Notify,
}

fn keys_by_handler(schema: &mut Schema) {
    by_type(schema, "a handler", None, [Variant::new("VARIABLE", &[], &[]), Variant::new("NOTIFY", &["params"], &[])]);
}

impl Task {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn kind(&self) -> Kind {
        match self.body {
            Body::DataCheck(_) => Kind::DataCheck,
            Body::TableCheck(_) => Kind::TableCheck,
            Body::AggregationComparison(_) => Kind::AggregationComparison,
            Body::Checklist(_) => Kind::Checklist,
        }
    }

    pub fn zone(&self) -> &TimeZone {
        &self.settings.timezone.0.0
    }

    pub fn is_draft(&self) -> bool {
        self.settings.status == Status::Draft
    }

    pub fn query_timeout(&self) -> Duration {
        Duration::from_secs(self.settings.query_timeout_seconds.into())
    }

    /// Whether the controller ever starts a run of it unasked.
    pub fn runs_by_itself(&self) -> bool {
        !self.is_draft() && (self.settings.run_on_publish || self.settings.schedule.is_some())
    }

    /// Each exported variable, with the check whose actual value it takes.
    pub fn exports(&self) -> Vec<(&str, &str)> {
        if !self.settings.handlers.iter().any(|handler| handler.action == HandlerType::Variable) {
            return Vec::new();
        }
        self.check_heads().into_iter().filter_map(|check| Some((check.variable?, check.name))).collect()
    }
}
