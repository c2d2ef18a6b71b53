//! From a datastore's answers to a check's result. The thresholds are the same code for every engine.

use std::ops::ControlFlow;
use std::sync::Arc;

use bigdecimal::BigDecimal;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value as Json;

use super::ask::Answer;
use super::expected::Expected;
use super::prepared::{Check, Context, Obstacle};
use crate::datastore::{Datastore, Limits, Row};
use crate::definition::CompareType;
use crate::outcome::{CheckResult, Outcome, SAMPLE_ROWS, Sample, Sent};
use crate::value::{Duration, Moment, Unable, Value};
use crate::words::count;

/// Clocks differ a little. A time further ahead than this points to a wrong zone.
const CLOCK_SKEW: Duration = Duration::seconds(300);

pub enum Judge {
    /// One value, against what is expected.
    Value(Expected),
    /// Two values: the second is what is expected.
    Pair(Expected),
    /// The number of rows that a query returns, which should be none.
    NoRows(WrongRows),
    /// The number of rows that break a rule, the number of all rows, and perhaps the number that are out of scope.
    Rule(RowRule),
    /// The newest time in a column.
    Freshness { max_age: Duration, zone: TimeZone },
    /// No value: the catalog has shown which columns are missing, and why.
    Schema { missing: Vec<String> },
}

pub struct RowRule {
    /// What is wrong with a row that breaks it, as in "have no `id`".
    pub breach: String,
    pub coverage: BigDecimal,
    pub allow_empty: bool,
    pub anomaly_description: Option<String>,
    pub wrong_rows: WrongRows,
}

/// A query for the rows behind a count.
pub struct WrongRows {
    pub datastore: Arc<Datastore>,
    pub sql: String,
    /// Users' SQL may have a LIMIT of its own.
    pub takes_limit: bool,
}

pub struct Judged {
    pub result: CheckResult,
    /// Set if the check counted any.
    pub wrong_rows: Option<WrongRows>,
}

impl Judged {
    pub fn is_faulty(&self) -> bool {
        self.result.fault.is_some()
    }
}

pub async fn judge(check: Check<'_>, answers: Vec<(Answer, Sent)>, context: &Context<'_>) -> Judged {
    let (answers, sent): (Vec<Answer>, _) = answers.into_iter().unzip();
    let matching = CheckResult { sent, ..CheckResult::new(check.head.name, check.head.level, Outcome::Match) };
    let values = answers.into_iter().collect::<Result<Vec<_>, _>>().map_err(|error| Obstacle::of("", &error));
    let (judge, values) = match check.plan.and_then(|plan| Ok((plan.judge, values?.concat()))) {
        Ok(ready) => ready,
        Err(Obstacle { message, fault, .. }) => {
            let outcome = if fault.is_some() { Outcome::Error } else { Outcome::Unable };
            return Judged { result: CheckResult { fault, ..finding(matching, outcome, message) }, wrong_rows: None };
        }
    };
    let (mut result, wrong_rows) = match (judge, &values[..]) {
        (Judge::Value(expected), [actual]) => (expected.judge(actual, matching), None),
        (Judge::Value(expected), _) => {
            (finding(expected.described(matching), Outcome::Unable, "the query returned no row"), None)
        }
        (Judge::Pair(expected), [target, reference]) => {
            (expected.with_reference(reference.clone()).judge(target, matching), None)
        }
        (Judge::NoRows(rows), [found]) => (no_rows(found, matching), Some(rows)),
        (Judge::Rule(rule), counts) => (rule.judge(counts, matching), Some(rule.wrong_rows)),
        (Judge::Freshness { max_age, zone }, [newest]) => {
            let request = &context.job.run.request;
            let from = if request.backdated { request.scheduled_for } else { context.started_at };
            (freshness(newest, max_age, &zone, from, matching), None)
        }
        (Judge::Schema { missing }, _) => (schema(&missing, matching), None),
        _ => (finding(matching, Outcome::Unable, "the query did not give the values that were asked for"), None),
    };
    let wrong_rows = wrong_rows.filter(|_| result.actual.as_u64().is_some_and(|rows| rows > 0));
    if let Some(rows) = wrong_rows.as_ref().filter(|_| result.is_finding()) {
        result.sample = Box::pin(rows.sample(&context.limits)).await;
    }
    Judged { result, wrong_rows }
}

pub fn finding(result: CheckResult, outcome: Outcome, message: impl ToString) -> CheckResult {
    CheckResult { outcome, message: Some(message.to_string()), ..result }
}

fn no_rows(found: &Value, result: CheckResult) -> CheckResult {
    let result = result.with_actual(found);
    match found.as_count() {
        Some(0) => result,
        _ => finding(
            result,
            Outcome::Discrepancy,
            format!("found {}, expected none", count(found.as_count().unwrap_or(0), "row")),
        ),
    }
}

pub fn allowed_breaches(in_scope: u64, coverage: &BigDecimal) -> BigDecimal {
    BigDecimal::from(in_scope) * (BigDecimal::from(1) - coverage)
}

impl RowRule {
    fn judge(&self, counts: &[Value], result: CheckResult) -> CheckResult {
        let counts: Option<Vec<u64>> = counts.iter().map(Value::as_count).collect();
        let Some(&[broken, all, ref out_of_scope @ ..]) = counts.as_deref() else {
            return finding(result, Outcome::Unable, "the engine gave no count");
        };
        // Two queries may see two moments, between which rows were deleted.
        let in_scope = all.saturating_sub(out_of_scope.iter().sum()).max(broken);
        let allowed = allowed_breaches(in_scope, &self.coverage);
        let result = CheckResult {
            compare_type: Some(CompareType::Le),
            expected: Value::Number(allowed.with_scale_round(0, bigdecimal::RoundingMode::Floor)).to_json(),
            rows_in_scope: Some(in_scope),
            ..result.with_actual(&Value::integer(broken))
        };
        let tally = format!("{broken} of {}: {}", count(in_scope, "row"), self.breach);
        let result = match () {
            () if in_scope == 0 && !self.allow_empty => {
                finding(result, Outcome::Unable, "no row is in scope: set `allowEmpty: true` if that is fine")
            }
            () if broken == 0 => result,
            () if allowed >= broken => finding(result, Outcome::Match, format!("{tally}, which the coverage allows")),
            () => finding(result, Outcome::Discrepancy, tally),
        };
        CheckResult { anomaly_description: self.anomaly_description.clone().filter(|_| result.is_finding()), ..result }
    }
}

pub fn freshness(
    newest: &Value,
    max_age: Duration,
    zone: &TimeZone,
    from: Timestamp,
    result: CheckResult,
) -> CheckResult {
    let result = CheckResult { expected: Json::String(max_age.to_string()), ..result.with_actual(newest) };
    let moment = match newest.moment(zone) {
        Ok(moment) => moment,
        Err(Unable::ActualIsNull) => return finding(result, Outcome::Unable, "no row in scope has a time"),
        Err(unable) => return finding(result, Outcome::Unable, unable),
    };
    let whole_seconds = |nanos: i128| Duration::seconds(u64::try_from(nanos / 1_000_000_000).unwrap_or(u64::MAX));
    let (age, lead) = (Moment::from(from).0 - moment.0, moment.0 - Moment::from(Timestamp::now()).0);
    if lead > CLOCK_SKEW.nanos() {
        let message = format!(
            "the newest value, {newest}, is {} in the future: check the resource's `timezone`",
            whole_seconds(lead)
        );
        finding(result, Outcome::Unable, message)
    } else if age > max_age.nanos() {
        finding(
            result,
            Outcome::Discrepancy,
            format!("the newest value, {newest}, is {} old, expected at most {max_age}", whole_seconds(age)),
        )
    } else {
        result
    }
}

fn schema(missing: &[String], result: CheckResult) -> CheckResult {
    let result = CheckResult { expected: 0.into(), ..result.with_actual(&Value::integer(missing.len() as u64)) };
    if missing.is_empty() { result } else { finding(result, Outcome::Discrepancy, missing.join(", and ")) }
}

impl WrongRows {
    /// The finding stands even if its sample can't be had.
    async fn sample(&self, limits: &Limits) -> Option<Sample> {
        let limit = if self.takes_limit { format!(" LIMIT {SAMPLE_ROWS}") } else { String::new() };
        let mut sample = Sample::default();
        let mut keep = |row: &dyn Row| {
            sample.columns = row.names();
            if sample.add(&row.values()) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let read = self.datastore.query(&format!("{}{limit}", self.sql), limits, &mut keep).await;
        read.inspect_err(|error| tracing::debug!("no sample of the failing rows: {error}")).ok().map(|()| sample)
    }
}
