//! What came of a check, of a run, and of all runs on a commit.

pub mod alert;
pub mod anomaly;
mod checklist;
pub mod mute;
pub mod review;
mod role;
mod run;
pub mod status;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub use checklist::{
    Correctable, Difference, Evidence, Finding, FindingKind, Kept, Port, Resolution, RowCounts, SHOWN_FINDINGS,
};
pub use role::Role;
pub use run::{Request, Run, RunResult, Span, State, Trigger, Verdict};

use crate::definition::{CompareType, Level};
use crate::value::{Value, ValueType};

/// Longer text is cut short before it is kept with a result.
const LONGEST_KEPT_TEXT: usize = 10_000;
pub const SAMPLE_ROWS: usize = 10;
const SAMPLE_BYTES: usize = 128 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Match,
    Discrepancy,
    /// There was nothing to compare, or no way to compare it.
    Unable,
    Error,
}

/// Why a check did not execute.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Failed,
    TimedOut,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckResult {
    pub name: String,
    pub level: Level,
    pub outcome: Outcome,
    pub actual: Json,
    /// Tells a date from text, which JSON can't.
    pub actual_type: Option<ValueType>,
    pub compare_type: Option<CompareType>,
    /// For `BETWEEN`, the two bounds.
    pub expected: Json,
    /// It may quote data and the engine's own words.
    pub message: Option<String>,
    pub fault: Option<Fault>,
    /// The number of rows that a row rule tested.
    pub rows_in_scope: Option<u64>,
    /// The first rows that are wrong.
    pub sample: Option<Sample>,
    pub anomaly_description: Option<String>,
    /// For the run's log, which is stored apart.
    #[serde(skip)]
    pub sent: Vec<Sent>,
}

/// A query for one check, with its variables filled in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sent {
    pub resource: String,
    pub sql: String,
    /// Whether a shared scan gave its answer.
    pub shared: bool,
    /// From asking to the answer, the wait for a connection included.
    pub milliseconds: u64,
    pub error: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Json>>,
}

impl Sample {
    /// Adds a row, and says whether there is room for another. In a very wide row, each value gets less room.
    pub fn add(&mut self, row: &[Value]) -> bool {
        let longest = (SAMPLE_BYTES / row.len().max(1)).clamp(80, LONGEST_KEPT_TEXT);
        self.rows.push(row.iter().map(|value| kept_within(value, longest)).collect());
        self.rows.len() < SAMPLE_ROWS && stored_size(&self.rows) < SAMPLE_BYTES
    }
}

impl CheckResult {
    pub fn new(name: &str, level: Level, outcome: Outcome) -> Self {
        Self {
            name: name.to_owned(),
            level,
            outcome,
            actual: Json::Null,
            actual_type: None,
            compare_type: None,
            expected: Json::Null,
            message: None,
            fault: None,
            rows_in_scope: None,
            sample: None,
            anomaly_description: None,
            sent: Vec::new(),
        }
    }

    /// A check that did not execute.
    pub fn faulty(name: &str, level: Level, fault: Fault, message: impl ToString) -> Self {
        Self { fault: Some(fault), message: Some(message.to_string()), ..Self::new(name, level, Outcome::Error) }
    }

    pub fn with_actual(self, actual: &Value) -> Self {
        Self { actual: kept(actual), actual_type: actual.value_type(), ..self }
    }

    /// Whether the check found something wrong with the data. A query that fails finds nothing.
    pub fn is_finding(&self) -> bool {
        self.outcome != Outcome::Match && self.fault.is_none()
    }
}

/// A value as it is kept with a result.
pub fn kept(value: &Value) -> Json {
    kept_within(value, LONGEST_KEPT_TEXT)
}

fn kept_within(value: &Value, longest: usize) -> Json {
    match value.to_json() {
        Json::String(text) => cut_short(text, longest).into(),
        Json::Number(number) if number.as_str().len() > longest => cut_short(number.to_string(), longest).into(),
        whole => whole,
    }
}

/// The first bytes of a text, and `…` if there are more.
pub fn cut_short(text: String, longest: usize) -> String {
    if text.len() > longest { format!("{}…", &text[..text.floor_char_boundary(longest)]) } else { text }
}

/// The length of something as JSON.
pub fn stored_size(content: &impl Serialize) -> usize {
    serde_json::to_vec(content).map_or(0, |json| json.len())
}

pub fn is_cut_short(kept: &Json) -> bool {
    kept.as_str().is_some_and(|text| text.len() >= LONGEST_KEPT_TEXT && text.ends_with('…'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_ends_with_its_tenth_row_or_the_one_that_reaches_128_kibibytes() {
        let mut sample = Sample::default();
        assert_eq!((1..20).find(|_| !sample.add(&[Value::Null])), Some(10));
        let has_room_after = |bytes: usize| {
            let row = |first: usize| [first, 8_000].map(|length| Value::Text("x".repeat(length)));
            let mut sample = Sample::default();
            (0..7).for_each(|_| assert!(sample.add(&row(8_500))));
            let has_room = sample.add(&row(bytes - stored_size(&sample.rows) - 8_008));
            assert_eq!(stored_size(&sample.rows), bytes);
            has_room
        };
        assert_eq!([(128 << 10) - 1, 128 << 10].map(has_room_after), [true, false]);
    }
}
