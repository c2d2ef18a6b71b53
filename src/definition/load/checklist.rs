//! What a schema can't check in a Checklist: the size of its records, and its scripts and patterns.

use super::fault::{Fault, error};
use super::meaning::unfilled_variable;
use crate::definition::{Checklist, Comparison, List, MOST_HELD_BYTES, MOST_HELD_ROWS, Operator, Scalar, Task};
use crate::sql::pattern::Pattern;
use crate::value::{Value, script};

pub fn check(checklist: &Checklist, task: &Task) -> Vec<Fault> {
    let mut faults = Vec::new();
    if let Some(lists) = &checklist.lists {
        faults.extend(lists.sides().into_iter().filter_map(|(at, list)| check_list(at, list, task)));
    }
    if checklist.review.as_ref().is_some_and(|review| review.timeout.nanos() == 0) {
        faults.push(error("/review/timeout", "a review needs a `timeout` longer than 0s"));
    }
    for (index, comparison) in checklist.checks.iter().enumerate() {
        let found = check_comparison(comparison);
        faults.extend(found.into_iter().map(|(key, message)| error(format!("/checks/{index}/{key}"), message)));
    }
    faults
}

fn check_list(at: &str, list: &List, task: &Task) -> Option<Fault> {
    let records = list.records.as_ref()?;
    let bytes = serde_json::to_string(records).map_or(0, |json| json.len());
    if records.len() > MOST_HELD_ROWS || bytes > MOST_HELD_BYTES {
        return Some(error(
            format!("{at}/records"),
            "`records` hold at most 10,000 rows and 10 MiB: put these in a file",
        ));
    }
    records.iter().enumerate().find_map(|(index, record)| {
        let message = record.values().flatten().find_map(|cell| unfilled_variable(cell, task))?;
        Some(error(format!("{at}/records/{index}"), message))
    })
}

fn check_comparison(comparison: &Comparison) -> Vec<(&'static str, String)> {
    let mut faults = Vec::new();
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
