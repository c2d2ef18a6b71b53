//! Which keys of a Checklist go together, and whether its scripts and patterns can be compiled.

use super::meaning::{Fault, error};
use crate::definition::{Checklist, Comparison, List, MOST_HELD_BYTES, MOST_HELD_ROWS, Operand, Operator, Scalar};
use crate::sql::pattern::Pattern;
use crate::value::{Value, script};

const MOST_LIST_CHECKS: usize = 20;

pub fn check(task: &Checklist) -> Vec<Fault> {
    let mut faults = Vec::new();
    if task.checks.is_empty() && !task.lists.as_ref().is_some_and(|lists| lists.compare_all) {
        faults.push(error("", "a Checklist needs `checks`, or `lists` with `compareAll: true`"));
    }
    if let Some(lists) = &task.lists {
        faults.extend(lists.sides().into_iter().filter_map(|(at, list)| check_list(at, list)));
        if task.checks.len() > MOST_LIST_CHECKS {
            faults.push(error("/checks", format!("lists take at most {MOST_LIST_CHECKS} checks: use `compareAll`")));
        }
        if !lists.compare_all && !lists.ignore_columns.is_empty() {
            faults.push(error("/lists/ignoreColumns", "`ignoreColumns` goes with `compareAll: true`"));
        }
    }
    if task.review.as_ref().is_some_and(|review| review.timeout.nanos() == 0) {
        faults.push(error("/review/timeout", "a review needs a `timeout` longer than 0s"));
    }
    for (index, comparison) in task.checks.iter().enumerate() {
        let found = check_comparison(comparison, task.lists.is_some());
        faults.extend(found.into_iter().map(|(key, message)| error(format!("/checks/{index}/{key}"), message)));
    }
    faults
}

fn check_list(at: &str, list: &List) -> Option<Fault> {
    match list {
        List { resource_id: Some(_), table: Some(_), sql: None, records: None, .. }
        | List { resource_id: Some(_), table: None, filter: None, sql: Some(_), records: None } => None,
        List { resource_id: None, table: None, filter: None, sql: None, records: Some(records) } => {
            let bytes = serde_json::to_string(records).map_or(0, |json| json.len());
            (records.len() > MOST_HELD_ROWS || bytes > MOST_HELD_BYTES).then(|| {
                error(format!("{at}/records"), "`records` hold at most 10,000 rows and 10 MiB: put these in a file")
            })
        }
        _ => Some(error(
            at,
            "a list is `resourceId` with `table` (and perhaps `filter`), `resourceId` with `sql`, or `records` alone",
        )),
    }
}

fn check_comparison(comparison: &Comparison, has_lists: bool) -> Vec<(&'static str, String)> {
    let mut faults = Vec::new();
    for (key, operand) in comparison.operands() {
        let Operand { column, value, resource_id, sql } = operand;
        match (column.is_some(), value.is_some(), resource_id.is_some(), sql.is_some()) {
            (true, false, false, false) if has_lists => {}
            _ if has_lists => faults.push((key, format!("with `lists`, `{key}` is `{{column: NAME}}`"))),
            (false, true, false, false) | (false, false, true, true) => {}
            _ => faults.push((
                key,
                format!("without `lists`, `{key}` is `{{value: ...}}` or `{{resourceId: ..., sql: ...}}`"),
            )),
        }
    }
    if let Some(Err(problem)) = comparison.script.as_deref().map(script::check_syntax) {
        faults.push(("script", problem.to_string()));
    }
    if let (Operator::Matches, Some(Scalar(Value::Text(pattern)))) =
        (comparison.compare_type, &comparison.expected.value)
        && !pattern.contains("${")
        && let Err(problem) = Pattern::parse(pattern)
    {
        faults.push(("expected/value", problem.to_string()));
    }
    faults
}
