//! Holds one observed value against one expected value. Value mode, list mode and corrections all decide here.

use std::cmp::Ordering;
use std::rc::Rc;
use std::time::Instant;

use jiff::tz::TimeZone;
use regex::Regex;

use crate::datastore::batch::Cell;
use crate::definition::{BothMissing, CompareType, Comparison, Operator, Parsed, Zone, spelling};
use crate::outcome::review::Refusal;
use crate::outcome::{Correctable, Difference, Outcome};
use crate::sql::pattern::Pattern;
use crate::value::script::{Script, ScriptError};
use crate::value::{Comparer, Tolerance, Unable, Value, ValueType, order_intervals, parse_number};

#[derive(Debug, Clone)]
pub struct Rule {
    pub check: Comparison,
    pub comparer: Comparer,
    /// Set by `compareAll`, for which one missing value is a plain difference.
    pub asks_only_sameness: bool,
    /// Set where a side can't tell the two apart.
    pub empty_is_null: bool,
}

/// Any outcome but a match.
#[derive(Debug, Clone, PartialEq)]
pub struct Mismatch {
    pub outcome: Outcome,
    /// A discrepancy needs none.
    pub reason: Option<String>,
}

/// A rule, with what it has compiled. Each thread has its own.
pub struct Tester<'a> {
    pub rule: &'a Rule,
    script: Option<Result<Script, ScriptError>>,
    pattern: Option<(String, Result<Regex, String>)>,
    pub time_outs: u32,
}

const DISCREPANCY: Mismatch = Mismatch { outcome: Outcome::Discrepancy, reason: None };

fn unable(reason: impl ToString) -> Mismatch {
    Mismatch { outcome: Outcome::Unable, reason: Some(reason.to_string()) }
}

impl Rule {
    pub fn tester(&self) -> Tester<'_> {
        Tester { rule: self, script: None, pattern: None, time_outs: 0 }
    }

    /// Whether two values that are the same, and neither NULL nor NaN, are a match whatever their type.
    pub fn trusts_sameness(&self) -> bool {
        let Comparison { compare_type, tolerance, script, both_missing, .. } = &self.check;
        (*compare_type == Operator::Eq && tolerance.is_none() && script.is_none())
            && (!self.empty_is_null || *both_missing == BothMissing::Match)
    }

    /// Whether two cells match, where that shows without unpacking them. It never disagrees with [`Tester::test`].
    #[inline]
    pub fn quick(&self, observed: Cell, expected: Cell) -> Option<bool> {
        let check = &self.check;
        if observed.is_void() || expected.is_void() {
            let is_missing = |cell: Cell| cell.is_null() || (self.empty_is_null && cell.as_text() == Some(b""));
            if is_missing(observed) && is_missing(expected) {
                return (check.both_missing == BothMissing::Match).then_some(true);
            }
            return (observed == expected && observed.as_text().is_some() && self.trusts_sameness()).then_some(true);
        }
        let compare_type = check.compare_type.by_order().filter(|_| check.script.is_none())?;
        let order = || if observed == expected { Some(Ordering::Equal) } else { observed.quick_order(expected) };
        match (compare_type, check.tolerance.as_deref()) {
            (CompareType::Eq | CompareType::Ne, None) => order().map(|order| compare_type.accepts(order)),
            (_, None) if observed.is_number() || observed.is_time() => order().map(|order| compare_type.accepts(order)),
            (_, Some(Tolerance::Time(_))) if observed.is_time() => order()?.is_eq().then_some(true),
            (_, Some(Tolerance::Absolute(_) | Tolerance::Percent(_))) if observed.is_number() => {
                order()?.is_eq().then_some(true)
            }
            _ => None,
        }
    }

    pub fn difference(&self, mismatch: &Mismatch, observed: &Value, expected: &Value) -> Difference {
        let check = &self.check;
        let message = mismatch.reason.clone().unwrap_or_else(|| {
            let (observed, expected) = (observed.quoted(), expected.quoted());
            let slack = check.tolerance.as_deref().map(|tolerance| format!(" ± {tolerance}")).unwrap_or_default();
            match check.script {
                Some(_) => format!("the script is false for {observed} and {expected}"),
                None => format!("found {observed}, expected {}{expected}{slack}", check.compare_type.phrase()),
            }
        });
        Difference {
            check: check.name.to_string(),
            outcome: mismatch.outcome,
            observed: observed.to_json(),
            observed_type: observed.value_type(),
            expected: expected.to_json(),
            expected_type: expected.value_type(),
            message,
            corrected: None,
        }
    }

    pub fn correctable(&self) -> Option<(String, Correctable)> {
        let Comparer { actual_zone, expected_zone, allows_float_noise } = self.comparer.clone();
        let zones = [actual_zone, expected_zone].map(|zone| Parsed(Zone(zone)));
        let check = self.check.allow_correction.then(|| self.check.clone())?;
        Some((
            check.name.to_string(),
            Correctable { check, zones, allows_float_noise, empty_is_null: self.empty_is_null },
        ))
    }
}

impl Tester<'_> {
    pub fn test(&mut self, observed: &Value, expected: &Value) -> Result<(), Mismatch> {
        let Rule { check, comparer, asks_only_sameness, empty_is_null } = self.rule;
        let is_missing = |value: &Value| {
            value.is_null() || (*empty_is_null && matches!(value, Value::Text(text) if text.is_empty()))
        };
        let holds = match (is_missing(observed), is_missing(expected)) {
            (true, true) if check.both_missing == BothMissing::Match => true,
            (true, true) => return Err(unable("both values are missing: set `bothMissing: MATCH` if that is fine")),
            (true, _) | (_, true) if *asks_only_sameness => false,
            (true, _) => return Err(unable(Unable::ActualIsNull)),
            (_, true) => return Err(unable(Unable::ExpectedIsNull)),
            _ if [observed, expected].iter().any(|value| matches!(value, Value::Float(float) if float.is_nan())) => {
                return Err(unable(Unable::NotANumber));
            }
            _ => match (&check.script, check.tolerance.as_deref(), check.compare_type.by_order()) {
                (Some(source), ..) => self.run_script(source, observed, expected)?,
                (_, Some(tolerance), _) => comparer.within(observed, expected, tolerance).map_err(unable)?,
                (.., Some(equality @ (CompareType::Eq | CompareType::Ne))) => {
                    equality.accepts(comparer.order(observed, expected).map_err(unable)?)
                }
                (.., Some(ordering)) => ordering.accepts(self.order(observed, expected)?),
                (.., None) => self.test_text(observed, expected)?,
            },
        };
        if holds { Ok(()) } else { Err(DISCREPANCY) }
    }

    /// Only numbers and times have an order. Two texts must both read as one or the other.
    fn order(&self, observed: &Value, expected: &Value) -> Result<Ordering, Mismatch> {
        if let Some(order) = order_intervals(observed, expected) {
            return order.map_err(unable);
        }
        let comparer = &self.rule.comparer;
        let has_order = |value: &Value| !matches!(value, Value::Boolean(_) | Value::Bytes(_));
        let typed = match (observed, expected) {
            (Value::Text(text), Value::Text(_)) => parse_number(text)
                .map(Value::Number)
                .or_else(|| Value::parse(text, ValueType::Date, &comparer.actual_zone)),
            _ => (has_order(observed) && has_order(expected)).then(|| observed.clone()),
        };
        comparer
            .order(&typed.ok_or_else(|| self.unsuited("numbers or dates", observed, expected))?, expected)
            .map_err(unable)
    }

    fn test_text(&mut self, observed: &Value, expected: &Value) -> Result<bool, Mismatch> {
        let (Value::Text(text), Value::Text(part)) = (observed, expected) else {
            return Err(self.unsuited("text", observed, expected));
        };
        match self.rule.check.compare_type {
            Operator::Contains => Ok(text.contains(part)),
            Operator::StartsWith => Ok(text.starts_with(part)),
            Operator::EndsWith => Ok(text.ends_with(part)),
            _ => {
                let compile = || Pattern::parse(part).and_then(|it| it.compile()).map_err(|error| error.to_string());
                self.pattern.take_if(|(last, _)| last != part);
                let (_, pattern) = self.pattern.get_or_insert_with(|| (part.clone(), compile()));
                pattern.as_ref().map(|pattern| pattern.is_match(text)).map_err(unable)
            }
        }
    }

    fn unsuited(&self, wanted: &str, observed: &Value, expected: &Value) -> Mismatch {
        let operator = spelling(&self.rule.check.compare_type);
        unable(format!("{operator} compares {wanted}, not {} and {}", observed.quoted(), expected.quoted()))
    }

    fn run_script(&mut self, source: &str, observed: &Value, expected: &Value) -> Result<bool, Mismatch> {
        let script = self.script.get_or_insert_with(|| {
            let start = Instant::now();
            Script::compile(source, Rc::new(move || start.elapsed()))
        });
        let result = script.as_mut().map_err(|error| error.clone()).and_then(|script| script.holds(observed, expected));
        self.time_outs += u32::from(result == Err(ScriptError::TimedOut));
        result.map_err(|error| Mismatch { outcome: Outcome::Error, reason: Some(error.to_string()) })
    }
}

/// Runs a check again, with `text` in place of the observed value. It is read as the type that it replaces.
pub fn check_again(correctable: &Correctable, before: &Difference, text: &str) -> Result<Difference, Refusal> {
    let Correctable { check, zones, allows_float_noise, empty_is_null } = correctable.clone();
    let [actual_zone, expected_zone] = zones.map(|zone| zone.0.0);
    let wanted = before.observed_type.or(before.expected_type).unwrap_or(ValueType::Text);
    let corrected = Value::parse(text, wanted, &actual_zone)
        .ok_or_else(|| Refusal::BadValue(format!("`--value` must be {wanted}, like the value that it replaces")))?;
    let typed = before.expected.as_str().and_then(|text| Value::parse(text, before.expected_type?, &TimeZone::UTC));
    let expected = match (typed, before.expected.as_str(), before.expected_type) {
        (Some(typed), ..) => typed,
        // JSON has no number for NaN or an infinity.
        (_, Some(text), Some(ValueType::Number)) => Value::Float(text.parse().unwrap_or(f64::NAN)),
        _ => Value::from_json(&before.expected),
    };
    let comparer = Comparer { actual_zone, expected_zone, allows_float_noise };
    let rule = Rule { check, comparer, asks_only_sameness: false, empty_is_null };
    let (outcome, message) = match rule.tester().test(&corrected, &expected) {
        Ok(()) => (Outcome::Match, format!("corrected to {}", corrected.quoted())),
        Err(mismatch) => (mismatch.outcome, rule.difference(&mismatch, &corrected, &expected).message),
    };
    Ok(Difference { outcome, message, corrected: Some(corrected.to_json()), ..before.clone() })
}
