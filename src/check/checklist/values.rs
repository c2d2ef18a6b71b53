//! Value mode: each check holds one value against another, and together they are one row.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::future::join_all;
use itertools::Itertools;
use jiff::tz::TimeZone;
use serde_json::Value as Json;
use tokio::sync::Semaphore;

use super::rule::{Mismatch, Rule};
use super::{Compared, fingerprint, stored_line, write_results};
use crate::check::ask::{Ask, Wanted};
use crate::check::prepared::{Context, Obstacle};
use crate::definition::{Checklist, Comparison, Level, MOST_HELD_BYTES, Operand, spelling};
use crate::outcome::{
    CheckResult, Difference, Fault, Finding, FindingKind, Kept, Outcome, is_cut_short, kept, stored_size,
};
use crate::value::{Comparer, Value};

/// What `review` calls the one row.
const ROW: &str = "1";

/// With values of the longest kind, more checks at once would take too much memory.
const MOST_AT_ONCE: usize = 16;

/// What the checks of a run share.
struct Room {
    turns: Semaphore,
    /// The size of their differences. Past what a review holds, values are no longer kept whole.
    used: AtomicUsize,
}

struct Tested {
    rule: Rule,
    result: CheckResult,
    /// As they are kept, and as the fingerprint takes them.
    values: [Value; 2],
    marks: [Json; 2],
    difference: Option<Difference>,
}

pub async fn compare(task: &Checklist, context: &Context<'_>) -> Compared {
    let room = &Room { turns: Semaphore::new(MOST_AT_ONCE), used: 0.into() };
    let mut tested = join_all(task.checks.iter().map(|check| test(check, room, context))).await;
    let mut attempts = 1;
    while tested.iter().any(|it| it.result.fault.is_some()) && context.waits_to_retry(&mut attempts).await {
        let faulty = tested.iter_mut().zip(&task.checks).filter(|(last, _)| last.result.fault.is_some());
        join_all(faulty.map(|(last, check)| async move { *last = test(check, room, context).await })).await;
    }

    let wrong = || tested.iter().filter(|it| it.difference.is_some());
    let finding = wrong().next().map(|_| Finding {
        row: ROW.to_owned(),
        key: Vec::new(),
        kind: FindingKind::Differing,
        level: if wrong().any(|it| it.result.level == Level::Error) { Level::Error } else { Level::Warn },
        message: None,
        differences: tested.iter().filter_map(|it| it.difference.clone()).collect(),
        fingerprint: fingerprint(&wrong().map(|it| (&it.rule.check, &it.marks)).collect_vec()),
        resolution: None,
    });
    let header = ["check", "outcome", "observed", "expected", "message"].map(Value::text).to_vec();
    let lines = tested.iter().map(|Tested { result, values: [observed, expected], .. }| {
        let message = result.message.clone().map_or(Value::Null, Value::Text);
        vec![
            Value::text(&result.name),
            Value::Text(spelling(&result.outcome)),
            observed.clone(),
            expected.clone(),
            message,
        ]
    });
    let lines = [header].into_iter().chain(lines).collect_vec();
    let (rules, checks) = tested.into_iter().map(|it| (it.rule, it.result)).unzip();
    Compared {
        attempts,
        checks,
        rules,
        rows: None,
        finding_count: finding.is_some().into(),
        is_abridged: room.used.load(Relaxed) > MOST_HELD_BYTES,
        findings: finding.into_iter().collect(),
        failure: write_results(&lines, context),
        lines: lines.iter().map(|line| stored_line(line)).collect(),
        kept: Kept::EveryItem,
    }
}

pub async fn try_queries(task: &Checklist, context: &Context<'_>) -> Vec<Obstacle> {
    let mut obstacles = Vec::new();
    for (index, check) in task.checks.iter().enumerate() {
        for (key, operand) in check.operands() {
            let obstacle = match ask(operand, context) {
                Some(Ok(ask)) => {
                    let planned = Ask { wanted: Wanted::Plan, ..ask }.answer(&context.limits).await;
                    planned.err().map(|error| Obstacle::of("", &error))
                }
                other => other.and_then(Result::err),
            };
            obstacles
                .extend(obstacle.map(|obstacle| Obstacle { at: format!("/checks/{index}/{key}/sql"), ..obstacle }));
        }
    }
    obstacles
}

fn ask(operand: &Operand, context: &Context) -> Option<Result<Ask, Obstacle>> {
    let (resource, sql) = operand.resource_id.as_ref().zip(operand.sql.as_ref())?;
    let datastore = context.datastore(resource);
    Some(
        datastore.and_then(|datastore| {
            Ok(Ask::alone(&datastore, context.render(sql, &datastore, None)?, Wanted::FirstValue))
        }),
    )
}

/// A query without a row gives a missing value.
async fn fetch(operand: &Operand, context: &Context<'_>) -> Result<Value, Obstacle> {
    let Some(ask) = ask(operand, context) else {
        return operand.value.as_ref().map_or(Ok(Value::Null), |value| context.value(value));
    };
    let mut values = ask?.answer(&context.limits).await.map_err(|error| Obstacle::of("", &error))?;
    Ok(values.pop().unwrap_or(Value::Null))
}

/// A typed time without an offset is in the zone of the query that it is held against, else in the task's.
fn zone(own: &Operand, other: &Operand, context: &Context) -> TimeZone {
    let resource =
        own.resource_id.as_ref().or(other.resource_id.as_ref()).and_then(|name| context.job.resources.get(name));
    resource.map_or(context.job.task.zone(), |resource| resource.zone()).clone()
}

async fn test(check: &Comparison, room: &Room, context: &Context<'_>) -> Tested {
    let _turn = room.turns.acquire().await;
    let comparer = Comparer {
        expected_zone: zone(&check.expected, &check.observed, context),
        ..Comparer::single_value(&zone(&check.observed, &check.expected, context))
    };
    let rule = Rule { check: check.clone(), comparer, asks_only_sameness: false, empty_is_null: false };
    let values = match tokio::join!(fetch(&check.observed, context), fetch(&check.expected, context)) {
        (Ok(observed), Ok(expected)) => [observed, expected],
        (Err(obstacle), _) | (_, Err(obstacle)) => {
            let fault = obstacle.fault.unwrap_or(Fault::Failed);
            let result = CheckResult::faulty(&check.name, check.level, fault, obstacle.message);
            return Tested {
                rule,
                result,
                values: [Value::Null, Value::Null],
                marks: Default::default(),
                difference: None,
            };
        }
    };
    // A script may take its time, which must not hold up the timers of other runs.
    let (own_rule, [observed, expected]) = (rule.clone(), values.clone());
    let testing = tokio::task::spawn_blocking(move || own_rule.tester().test(&observed, &expected)).await;
    let testing =
        testing.unwrap_or_else(|error| Err(Mismatch { outcome: Outcome::Error, reason: Some(error.to_string()) }));
    let [observed, expected] = &values;
    let mut difference = testing.err().map(|mismatch| rule.difference(&mismatch, observed, expected));
    if let Some(difference) = &mut difference {
        room.used.fetch_add(stored_size(difference), Relaxed);
        if room.used.load(Relaxed) > MOST_HELD_BYTES {
            difference.cut_short();
        }
    }
    let outcome = difference.as_ref().map_or(Outcome::Match, |difference| difference.outcome);
    let result = CheckResult {
        compare_type: check.compare_type.by_order().filter(|_| check.script.is_none()),
        expected: kept(expected),
        message: difference.as_ref().map(|difference| difference.message.clone()),
        ..CheckResult::new(&check.name, check.level, outcome).with_actual(observed)
    };
    let marks = values.each_ref().map(|value| match value.to_json() {
        whole if whole == kept(value) => whole,
        long => Json::from([fingerprint(&long)]),
    });
    let values = values.map(|value| Some(kept(&value)).filter(is_cut_short).as_ref().map_or(value, Value::from_json));
    Tested { rule, result, values, marks, difference }
}
