//! What a single value is held against.

use jiff::tz::TimeZone;

use super::judge::finding;
use super::prepared::{Obstacle, filled};
use crate::definition::{AggregationComparison, CompareType, Expectation};
use crate::outcome::{CheckResult, Outcome, kept};
use crate::sql::variable::Scope;
use crate::value::{Comparer, Tolerance, Unable, Value};

pub struct Expected {
    compare_type: CompareType,
    /// One value, or for `BETWEEN` two.
    values: Vec<Value>,
    tolerance: Option<Tolerance>,
    comparer: Comparer,
}

impl Expected {
    pub fn of(expectation: &Expectation, scope: &Scope, zone: &TimeZone) -> Result<Self, Obstacle> {
        Ok(Self {
            compare_type: expectation.compare_type,
            values: expectation.values().map(|(_, value)| filled(value, scope)).collect::<Result<_, _>>()?,
            tolerance: expectation.tolerance.as_deref().cloned(),
            comparer: Comparer::single_value(zone),
        })
    }

    /// It has no value until [`Self::with_reference`] gives it one.
    pub fn between_sides(task: &AggregationComparison, target: &TimeZone, reference: &TimeZone) -> Self {
        Self {
            compare_type: task.compare_type,
            values: Vec::new(),
            tolerance: task.tolerance.as_deref().cloned(),
            comparer: Comparer { expected_zone: reference.clone(), ..Comparer::single_value(target) },
        }
    }

    pub fn with_reference(self, reference: Value) -> Self {
        Self { values: vec![reference], ..self }
    }

    pub fn holds(&self, actual: &Value) -> Result<bool, Unable> {
        let order = |expected| self.comparer.rank(actual, expected);
        match (&self.values[..], &self.tolerance) {
            ([lowest, highest], _) => Ok(order(lowest)?.is_ge() & order(highest)?.is_le()),
            ([expected], Some(tolerance)) => self.comparer.within(actual, expected, tolerance),
            // Text may only look like an interval, so `EQ` asks for the same spelling, and `NE` for another length too.
            ([expected], None) if matches!(self.compare_type, CompareType::Eq | CompareType::Ne) => {
                let is_as_long = self.compare_type == CompareType::Ne && order(expected).is_ok_and(|it| it.is_eq());
                Ok(self.compare_type.accepts(self.comparer.order(actual, expected)?) && !is_as_long)
            }
            ([expected], None) => order(expected).map(|order| self.compare_type.accepts(order)),
            _ => Err(Unable::ExpectedIsNull),
        }
    }

    pub fn described(&self, result: CheckResult) -> CheckResult {
        let expected = match &self.values[..] {
            [only] => kept(only),
            bounds => bounds.iter().map(kept).collect(),
        };
        CheckResult { compare_type: Some(self.compare_type), expected, ..result }
    }

    pub fn judge(&self, actual: &Value, result: CheckResult) -> CheckResult {
        let result = self.described(result).with_actual(actual);
        match self.holds(actual) {
            Ok(true) => result,
            Ok(false) => {
                let values: Vec<String> = self.values.iter().map(Value::quoted).collect();
                let slack = self.tolerance.as_ref().map(|tolerance| format!(" ± {tolerance}")).unwrap_or_default();
                let wanted = format!("{}{}{slack}", self.compare_type.phrase(), values.join(" and "));
                finding(result, Outcome::Discrepancy, format!("found {}, expected {wanted}", actual.quoted()))
            }
            Err(unable) => finding(result, Outcome::Unable, unable),
        }
    }
}
