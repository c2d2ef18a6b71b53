//! Judges a stored value again, by another threshold. No query is run.

use jiff::tz::TimeZone;
use serde_json::Value as Json;

use super::Job;
use super::expected::Expected;
use super::judge::{allowed_breaches, freshness};
use crate::definition::{Body, Expectation, Rule, RuleType};
use crate::outcome::{CheckResult, Outcome, is_cut_short};
use crate::value::Value;

/// Whether the job's task would have found fault with what a check of the job's run stored, if that can be told.
pub fn would_fail(job: &Job, stored: &CheckResult) -> Option<bool> {
    if stored.fault.is_some() || is_cut_short(&stored.actual) || is_cut_short(&stored.expected) {
        return None;
    }
    let zone = |resource: &str| Some(job.resources.get(resource)?.zone());
    match &job.task.body {
        Body::DataCheck(task) => {
            let expectation = &task.checks.iter().find(|check| *check.name == stored.name)?.expectation;
            misses(expectation, job, stored, zone(&task.resource_id)?)
        }
        Body::TableCheck(task) => {
            breaks(task.checks.iter().find(|rule| rule.name() == stored.name)?, job, stored, zone(&task.resource_id)?)
        }
        Body::AggregationComparison(task) => {
            let target_zone = zone(&task.target.resource_id)?;
            let expected = Expected::between_sides(task, target_zone, zone(&task.reference.resource_id)?)
                .with_reference(Value::from_json(&stored.expected));
            Some(expected.holds(&actual(stored, target_zone)?) != Ok(true))
        }
        // It stores the number of findings, not the values behind them.
        Body::Checklist(_) => None,
    }
}

fn breaks(rule: &Rule, job: &Job, stored: &CheckResult, zone: &TimeZone) -> Option<bool> {
    match (rule.rule_type, stored.rows_in_scope) {
        (RuleType::RowCount | RuleType::Metric, _) => misses(&rule.expectation, job, stored, zone),
        (RuleType::Freshness, _) => {
            let from = if job.run.request.backdated { job.run.request.scheduled_for } else { job.run.started_at? };
            let matching = CheckResult::new(&stored.name, stored.level, Outcome::Match);
            let judged = freshness(&actual(stored, zone)?, *rule.max_age.as_deref()?, zone, from, matching);
            Some(judged.is_finding() || stored.outcome == Outcome::Unable)
        }
        (_, Some(in_scope @ 1..)) => Some(allowed_breaches(in_scope, &rule.coverage()) < stored.actual.as_u64()?),
        _ => Some(stored.is_finding()),
    }
}

fn misses(expectation: &Expectation, job: &Job, stored: &CheckResult, zone: &TimeZone) -> Option<bool> {
    // A check that must return no rows has no threshold.
    if expectation.values().next().is_none() {
        return Some(stored.is_finding());
    }
    Some(Expected::of(expectation, &job.scope, zone).ok()?.holds(&actual(stored, zone)?) != Ok(true))
}

fn actual(stored: &CheckResult, zone: &TimeZone) -> Option<Value> {
    match (&stored.actual, stored.actual_type) {
        (Json::String(text), Some(value_type)) => Value::parse(text, value_type, zone),
        (other, _) => Some(Value::from_json(other)),
    }
}
