use std::cmp::Ordering;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::{Parsed, Scalar, is_default};
use crate::definition::schema::forbidden;
use crate::value::Tolerance;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Level {
    /// A finding fails the run.
    #[default]
    Error,
    /// A finding is reported, and the run is `warned`.
    Warn,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum CompareType {
    /// Equal.
    #[default]
    Eq,
    /// Not equal.
    Ne,
    /// Greater than.
    Gt,
    /// Greater than or equal.
    Ge,
    /// Less than.
    Lt,
    /// Less than or equal.
    Le,
    /// From `minValue` to `maxValue`, both included.
    Between,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Expectation {
    /// How the actual value is held against the expected one.
    ///
    /// Example: `GE`. Default: `EQ`
    #[serde(skip_serializing_if = "is_default")]
    pub compare_type: CompareType,

    /// The value to compare with: a number, text, a boolean, a date, or a variable.
    ///
    /// Example: `3`
    #[serde(skip_serializing_if = "is_default")]
    pub expected: Option<Scalar>,

    /// The lowest value that is right.
    ///
    /// Example: `0`
    #[serde(skip_serializing_if = "is_default")]
    pub min_value: Option<Scalar>,

    /// The highest value that is right.
    ///
    /// Example: `100`
    #[serde(skip_serializing_if = "is_default")]
    pub max_value: Option<Scalar>,

    /// How far from the expected value `EQ` still holds: a number, a share (`1%`) or a duration (`5m`).
    ///
    /// Example: `0.01`
    #[serde(skip_serializing_if = "is_default")]
    pub tolerance: Option<Parsed<Tolerance>>,
}

impl CompareType {
    /// Whether an actual value with this order to the expected one is right. `BETWEEN` is `GE` and `LE` together.
    pub fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::Eq | Self::Between => order.is_eq(),
            Self::Ne => order.is_ne(),
            Self::Gt => order.is_gt(),
            Self::Ge => order.is_ge(),
            Self::Lt => order.is_lt(),
            Self::Le => order.is_le(),
        }
    }

    /// The words that go before the expected value.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Eq => "",
            Self::Ne => "other than ",
            Self::Gt => "more than ",
            Self::Ge => "at least ",
            Self::Lt => "less than ",
            Self::Le => "at most ",
            Self::Between => "between ",
        }
    }
}

impl Expectation {
    pub(super) const KEYS: &[&str] = &["compareType", "expected", "minValue", "maxValue", "tolerance"];

    /// Which keys each `compareType` needs and refuses.
    pub(super) fn rules() -> Json {
        let bound = forbidden("`minValue` and `maxValue` go with `compareType: BETWEEN`");
        json!({"allOf": [
            {
                "if": {"properties": {"compareType": {"const": "BETWEEN"}}, "required": ["compareType"]},
                "then": {
                    "title": "BETWEEN",
                    "required": ["minValue", "maxValue"],
                    "properties": {"expected": forbidden("BETWEEN takes `minValue` and `maxValue` in place of `expected`")},
                },
            },
            {
                "if": {"properties": {"compareType": {"enum": ["EQ", "NE", "GT", "GE", "LT", "LE"]}}},
                "then": {"required": ["expected"], "properties": {"minValue": bound, "maxValue": bound}},
            },
            Self::tolerance_rule(),
        ]})
    }

    pub(super) fn tolerance_rule() -> Json {
        json!({
            "if": {"properties": {"compareType": {"const": "EQ"}}},
            "else": {"properties": {"tolerance": forbidden("`tolerance` goes with `compareType: EQ` alone")}},
        })
    }

    /// Each value that is set, with its key.
    pub fn values(&self) -> impl Iterator<Item = (&'static str, &Scalar)> {
        [("expected", &self.expected), ("minValue", &self.min_value), ("maxValue", &self.max_value)]
            .into_iter()
            .filter_map(|(key, value)| Some((key, value.as_ref()?)))
    }
}
