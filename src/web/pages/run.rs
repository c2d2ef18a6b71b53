use axum::extract::Path;
use axum::response::Response;
use itertools::Itertools;
use maud::{Markup, html};
use serde_json::Value as Json;

use super::parts::{
    cell, commit, data_table, expected, facts, outcome_badge, outcome_tone, period, run_badge, table, task_link, text,
    value, when,
};
use super::review::finding;
use super::{Failure, Page, Visitor};
use crate::definition::{Definition, Task, Used, spelling};
use crate::operation::calls::reviews::GetReview;
use crate::operation::calls::runs::{GetLog, GetResults, GetRun, Log};
use crate::operation::calls::tasks::ListVersions;
use crate::outcome::{CheckResult, Outcome, RowCounts, Run, Sample};
use crate::report::run::marks;
use crate::web::api;
use crate::words::count;

pub async fn page(visitor: Visitor, Path(id): Path<i64>) -> Page {
    let runs = visitor.call(GetRun { id }).await?.runs;
    let Some(run) = runs.first() else { return visitor.show("Run", html! {}) };
    let wanted =
        ListVersions { task: run.task.clone(), cursor: run.version.map(|version| version + 1), limit: Some(1) };
    let version = visitor.call(wanted).await?.versions.pop();
    let definition = version.and_then(|version| Definition::from_json(&version.definition.to_string()).ok());
    let task = definition.as_ref().and_then(Definition::as_task);
    let log = if visitor.may::<GetLog>() { Some(visitor.call(GetLog { id }).await?) } else { None };
    let result = &run.result;
    let has_rows = result.kept.is_some() || result.checks.iter().any(|check| check.sample.is_some());
    let body = html! {
        div.row {
            h1 { (task_link(&run.task)) ", run " (id) }
            (run_badge(run))
            @if has_rows && visitor.may::<GetResults>() { a.push href={ "/runs/" (id) "/results" } download { "Download the kept rows as CSV" } }
        }
        @if let Some(message) = &result.message { p { (message) } }
        (about(run))
        @if run.details_expired { p.soft { "Its failing rows and its log have expired." } }
        @if let Some(review) = result.review.filter(|_| visitor.may::<GetReview>()) {
            p.card.warn[result.verdict.is_none()] { a href={ "/tasks/" (run.task) "/review?id=" (review) } { "Go to its review" } }
        }
        (results(run, task.map(|task| &**task)))
        (variables("Variables used", &result.inputs))
        (variables("Variables exported", &result.variables))
        @if let Some(log) = log.filter(|log| !log.queries.is_empty()) { (queries(&log)) }
    };
    visitor.show(&format!("{}, run {id}", run.task), body)
}

pub async fn download(visitor: Visitor, Path(id): Path<i64>) -> Result<Response, Failure> {
    Ok(api::download(&visitor.call(GetResults { id }).await?))
}

/// With its task, each check also shows its SQL.
pub(super) fn results(run: &Run, task: Option<&Task>) -> Markup {
    let result = &run.result;
    html! {
        @if let Some(rows) = result.rows { h2 { "Rows" } (tallies(rows)) }
        @if let Some(findings) = result.findings.as_ref().filter(|findings| !findings.is_empty()) {
            h2 { "Findings" @if let Some(all) = result.finding_count.filter(|all| *all > findings.len() as u64) { ": the first " (findings.len()) " of " (all) } }
            @for found in findings { (finding(found, html! {})) }
        }
        @if !result.checks.is_empty() { h2 { "Checks" } }
        @for check in result.checks.iter().sorted_by_key(|check| check.outcome == Outcome::Match) { (check_card(check, task)) }
    }
}

fn about(run: &Run) -> Markup {
    let took =
        run.started_at.zip(run.finished_at).map(|(from, to)| format!("{:.3} s", to.duration_since(from).as_secs_f64()));
    let notes = marks(&Run { period: None, ..run.clone() });
    facts([
        ("For", Some(when(run.request.scheduled_for))),
        ("Period", run.period.map(period)),
        ("Trigger", Some(text(spelling(&run.request.trigger)))),
        ("Took", took.map(text)),
        ("Version", run.version.map(text)),
        ("Commit", run.commit.as_deref().map(commit)),
        ("Port", run.result.port.map(|port| text(spelling(&port)))),
        ("Notes", (!notes.is_empty()).then(|| text(notes.join(", ")))),
    ])
}

fn tallies(rows: RowCounts) -> Markup {
    let number = |number: u64| Some(text(number));
    facts([
        ("Paired", number(rows.paired)),
        ("Differing", number(rows.differing)),
        ("Only on the left", number(rows.left_only)),
        ("Only on the right", number(rows.right_only)),
        ("Repeated keys", number(rows.duplicate_keys)),
        ("Blank keys", number(rows.blank_keys)),
    ])
}

fn check_card(check: &CheckResult, task: Option<&Task>) -> Markup {
    html! {
        section class={ "card " (outcome_tone(check)) } {
            div.row {
                h3 { (check.name) }
                (outcome_badge(check))
                @match (&check.message, check.rows_in_scope) {
                    (Some(message), _) => span { (message) },
                    (None, Some(rows)) => span.soft { (value(&check.actual)) " of " (count(rows, "row")) " break the rule" },
                    (None, None) if check.actual.is_null() => {},
                    (None, None) => span.soft { "found " (value(&check.actual)) @if !check.expected.is_null() { ", expected " (expected(check)) } },
                }
            }
            @if let Some(description) = &check.anomaly_description { p { (description) } }
            @for sql in task.map(|task| written_sql(task, &check.name)).unwrap_or_default() { pre { (sql) } }
            @if let Some(sample) = &check.sample { (rows(&check.name, sample, check.actual.as_u64())) }
        }
    }
}

/// A check's SQL as it is written, with its placeholders.
fn written_sql<'a>(task: &'a Task, check: &str) -> Vec<&'a str> {
    let Some(head) = task.check_heads().into_iter().find(|head| head.name == check) else { return Vec::new() };
    let prefix = format!("{}/", head.at);
    let own = task.usages().into_iter().filter(|usage| usage.at.starts_with(&prefix));
    own.filter_map(|usage| if let Used::Sql { text, .. } = usage.used { Some(text) } else { None }).collect()
}

fn rows(check: &str, sample: &Sample, total: Option<u64>) -> Markup {
    let headers = html! { @for name in &sample.columns { th scope="col" { (name) } } };
    html! {
        (data_table(&format!("Failing rows of {check}"), headers, html! { @for row in &sample.rows { tr { @for json in row { td { (cell(json)) } } } } }))
        @if let Some(total) = total.filter(|total| *total > sample.rows.len() as u64) {
            p.soft { "The first " (sample.rows.len()) " of " (total) ". " code { "tallyline run --results DIR" } " writes them all." }
        }
    }
}

fn variables(title: &str, values: &std::collections::BTreeMap<String, Json>) -> Markup {
    html! {
        @if !values.is_empty() {
            h2 { (title) }
            (table(title, &["Name", "Value"], html! { @for (name, json) in values { tr { td { code { (name) } } td { (cell(json)) } } } }))
        }
    }
}

fn queries(log: &Log) -> Markup {
    html! {
        h2 { "Log" }
        details #log .card {
            summary { (count(log.queries.len(), "statement")) ", as sent" }
            @for query in &log.queries {
                p.soft { (query.resource) ", " (query.milliseconds) " ms" @if query.shared { ", answered by a shared scan" } }
                pre { (query.sql) }
                @if let Some(error) = &query.error { p { (error) } }
            }
        }
    }
}
