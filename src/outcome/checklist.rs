//! What a Checklist adds to a run.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{LONGEST_KEPT_TEXT, Outcome, cut_short, kept, stored_size};
use crate::definition::{Comparison, Level, Parsed, Zone};
use crate::value::{Value, ValueType};

/// The number of findings that a run shows.
pub const SHOWN_FINDINGS: usize = 25;
const SHOWN_BYTES: usize = 1 << 20;

/// The way by which a run left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Port {
    /// There was no finding, or each was corrected.
    Approved,
    /// There were findings and no review, or the reviewer said no.
    Rejected,
    /// The findings were accepted or approved.
    Bypassed,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RowCounts {
    pub paired: u64,
    /// The pairs with a finding.
    pub differing: u64,
    pub left_only: u64,
    pub right_only: u64,
    /// The distinct keys that are repeated on either side.
    pub duplicate_keys: u64,
    /// The rows with a blank key.
    pub blank_keys: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Differing,
    LeftOnly,
    RightOnly,
    DuplicateKey,
    BlankKey,
    MissingColumn,
    Empty,
}

/// One row that is wrong, or one thing that is wrong with the lists as a whole.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// What `review` knows it by: the parts of its key, with commas between them.
    pub row: String,
    pub key: Vec<Json>,
    pub kind: FindingKind,
    pub level: Level,
    pub message: Option<String>,
    /// The checks that did not match.
    pub differences: Vec<Difference>,
    /// It changes when the row's values or those checks do.
    pub fingerprint: String,
    pub resolution: Option<Resolution>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub check: String,
    /// After a correction, that of the corrected value.
    pub outcome: Outcome,
    pub observed: Json,
    pub observed_type: Option<ValueType>,
    pub expected: Json,
    pub expected_type: Option<ValueType>,
    pub message: String,
    /// What a reviewer put in place of the observed value.
    pub corrected: Option<Json>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Corrected,
    Accepted,
    Approved,
    Rejected,
}

/// Which compared items a stored run keeps for `show --results`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kept {
    EveryItem,
    /// The items were past the limit of 10,000 and 16 MiB.
    EveryFinding,
    /// The first findings in key order, up to that limit.
    FirstFindings,
}

/// What a Checklist's run hands to the store, apart from its own document.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Evidence {
    /// The results file: a header, then a line for each kept item.
    pub lines: Vec<Vec<Json>>,
    /// Every finding, if they are to be reviewed.
    pub findings: Vec<Finding>,
    pub correctable: BTreeMap<String, Correctable>,
}

/// All that it takes to run a check again on a corrected value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Correctable {
    pub check: Comparison,
    /// Of the observed and the expected side.
    pub zones: [Parsed<Zone>; 2],
    pub allows_float_noise: bool,
    pub empty_is_null: bool,
}

impl Finding {
    /// The first findings as a run shows them, with long text cut short. Of very wide rows there are fewer.
    pub fn shown<'a>(findings: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut size = 0;
        let has_room = |finding: &Self| {
            size += stored_size(finding);
            size < SHOWN_BYTES
        };
        findings.into_iter().take(SHOWN_FINDINGS).cloned().map(Self::cut_short).take_while_inclusive(has_room).collect()
    }

    fn cut_short(mut self) -> Self {
        self.differences.iter_mut().for_each(Difference::cut_short);
        self.key.iter_mut().for_each(|value| *value = kept(&Value::from_json(value)));
        Self { row: cut_short(self.row, LONGEST_KEPT_TEXT), ..self }
    }
}

impl Difference {
    /// After this it is only fit to be shown.
    pub fn cut_short(&mut self) {
        for value in [&mut self.observed, &mut self.expected] {
            *value = kept(&Value::from_json(value));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_finding_shown_is_the_25th_or_the_one_that_reaches_a_mebibyte() {
        let saying = |length| Finding {
            row: String::new(),
            key: Vec::new(),
            kind: FindingKind::Differing,
            level: Level::Error,
            message: Some("x".repeat(length)),
            differences: Vec::new(),
            fingerprint: String::new(),
            resolution: None,
        };
        assert_eq!([24, 25, 26].map(|count| Finding::shown(&vec![saying(0); count]).len()), [24, 25, 25]);
        let shown_from = |bytes: usize| Finding::shown(&[saying(bytes - stored_size(&saying(0))), saying(0)]).len();
        assert_eq!([(1 << 20) - 1, 1 << 20].map(shown_from), [2, 1]);
    }
}
