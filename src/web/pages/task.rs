use axum::extract::Path;
use itertools::Itertools;
use maud::{Markup, html};

use super::chart::{self, Reading};
use super::parts::{comment_field, commit, condition_badge, facts, form, run_badge, run_link, table, text, when};
use super::{Page, Visitor, markdown};
use crate::definition::spelling;
use crate::operation::calls::reviews::GetReview;
use crate::operation::calls::runs::{ListRuns, Trigger};
use crate::operation::calls::tasks::{ListTasks, ListVersions, OverrideGit, Versions};
use crate::outcome::{Outcome, Run};
use crate::plan::drift::OverrideAction;
use crate::report::plan::diff;
use crate::report::run::marks;
use crate::store::{Condition, TaskRow, VersionRow};

const CHARTED_RUNS: u32 = 100;
const MOST_CHARTS: usize = 24;
const LISTED_RUNS: usize = 10;
const LISTED_VERSIONS: usize = 20;

pub async fn page(visitor: Visitor, Path(name): Path<String>) -> Page {
    let runs = visitor.call(ListRuns { task: Some(name.clone()), cursor: None, limit: Some(CHARTED_RUNS) }).await?.runs;
    let history = visitor
        .call(ListVersions { task: name.clone(), cursor: None, limit: Some(LISTED_VERSIONS as u32 + 1) })
        .await?;
    let task = visitor.call(ListTasks { name: Some(name.clone()), ..ListTasks::default() }).await?.tasks.pop();
    let description =
        history.versions.first().and_then(|version| version.definition["metadata"]["description"].as_str());
    let here = format!("/tasks/{name}");
    let body = html! {
        div.row {
            h1 { (name) }
            @if let Some(task) = &task {
                (condition_badge(task.condition()))
                @if visitor.may::<Trigger>() && task.condition() != Condition::Suspended {
                    div.push { (form(&format!("{here}/runs"), &here, html! { button.primary { "Run now" } })) }
                }
            } @else { span.badge { "archived" } }
        }
        @if let Some(description) = description { (markdown::render(description)) }
        @if let Some(task) = &task { (about(task, &visitor)) }
        (charts(&runs, &visitor))
        h2 { "Runs" }
        @if runs.is_empty() { p.soft { "It has not run yet." } } @else {
            (table("Runs", &["Run", "Verdict", "For", "~Version", "~Trigger", "~Notes"], html! { @for run in runs.iter().take(LISTED_RUNS) { (run_row(run)) } }))
        }
        h2 { "Versions" }
        (versions(&history, &here, task.is_some() && visitor.may::<OverrideGit>()))
        @if task.is_some() && visitor.may::<OverrideGit>() { (overriding(&history, &here)) }
    };
    visitor.show(&name, body)
}

fn about(task: &TaskRow, visitor: &Visitor) -> Markup {
    html! {
        (facts([
            ("Kind", Some(text(task.kind.as_str()))),
            ("Version", Some(text(task.version))),
            ("Owner", Some(text(&task.owner))),
            ("Assignee", task.assignee.as_ref().map(text)),
            ("Tags", (!task.tags.is_empty()).then(|| text(task.tags.join(", ")))),
            ("Schedule", task.schedule.as_ref().map(text)),
            ("Next run", task.next_run.map(when)),
        ]))
        @if task.in_review && visitor.may::<GetReview>() {
            p.card.warn { "Findings wait for a decision. " a href={ "/tasks/" (task.name) "/review" } { "Review them" } }
        }
        @if !task.failed_period_ends.is_empty() {
            section.card.bad {
                strong { "Periods that failed" }
                @for end in task.failed_period_ends.iter().rev().take(LISTED_RUNS) {
                    (form(&format!("/tasks/{}/runs", task.name), "/", html! {
                        input type="hidden" name="at" value=(end);
                        p { "The period up to " (when(*end)) }
                        @if visitor.may::<Trigger>() { button aria-label={ "Check the period up to " (end) " again" } { "Check it again" } }
                    }))
                }
            }
        }
    }
}

/// A chart for each check of the latest run, those that don't match first. A trial says nothing of the data's course.
fn charts(runs: &[Run], visitor: &Visitor) -> Markup {
    let counted = runs
        .iter()
        .filter(|run| !run.trial && !run.result.checks.is_empty())
        .rev()
        .sorted_by_key(|run| chart::moment(run))
        .collect_vec();
    let Some(latest) = counted.last() else { return html! {} };
    let checks = latest.result.checks.iter().sorted_by_key(|check| check.outcome == Outcome::Match);
    let readings = |name: &str| -> Vec<Reading> {
        counted
            .iter()
            .filter_map(|run| Some((*run, run.result.checks.iter().find(|check| check.name == name)?)))
            .collect()
    };
    html! {
        h2 { "Checks over time" }
        p.soft {
            "A square marks a run that did not match, a dashed line a bound, and a dotted one a new version."
            @if !visitor.caller.role.sees_values() { " Your role sees tallies, but no values." }
            @if latest.result.checks.len() > MOST_CHARTS { " The first " (MOST_CHARTS) " checks are drawn; each run lists them all." }
        }
        div.charts { @for (index, check) in checks.take(MOST_CHARTS).enumerate() { (chart::draw(index, &check.name, &readings(&check.name))) } }
    }
}

fn run_row(run: &Run) -> Markup {
    html! {
        tr {
            td { (run_link(run.id.unwrap_or_default())) }
            td { (run_badge(run)) }
            td { (when(run.request.scheduled_for)) }
            td.roomy { (run.version.unwrap_or_default()) }
            td.roomy.soft { (spelling(&run.request.trigger)) }
            td.roomy.soft { (marks(run).join(", ")) }
        }
    }
}

fn versions(history: &Versions, here: &str, may_roll_back: bool) -> Markup {
    html! {
        @for (index, version) in history.versions.iter().take(LISTED_VERSIONS).enumerate() {
            section.card {
                div.row {
                    h3 { "Version " (version.version) }
                    span.soft { "commit " (commit(&version.commit)) " by " (version.author) ", " (when(version.created_at)) }
                }
                details id={ "version-" (version.version) } open[index == 0] {
                    summary { "What version " (version.version) " changed" }
                    (changes(history.versions.get(index + 1), version))
                    @if may_roll_back && index > 0 {
                        (form(&format!("{here}/override/rollback"), here, html! {
                            input type="hidden" name="version" value=(version.version);
                            (comment_field("reason", "Reason"))
                            button.danger { "Roll back to version " (version.version) }
                        }))
                    }
                }
            }
        }
        @if history.versions.len() > LISTED_VERSIONS { p.soft { code { "tallyline versions" } " lists the earlier ones." } }
    }
}

fn changes(before: Option<&VersionRow>, after: &VersionRow) -> Markup {
    let coloured = diff(before.map(|before| before.definition.to_string()).as_deref(), &after.definition.to_string());
    let plain = anstream::adapter::strip_str(&coloured).to_string();
    html! {
        pre { @for line in plain.lines().map(|line| line.strip_prefix("  ").unwrap_or(line)) {
            @if before.is_none() { (line.get(2..).unwrap_or_default()) "\n" }
            @else if line.starts_with('+') { ins { (line) } }
            @else if line.starts_with('-') { del { (line) } }
            @else { (line) "\n" }
        } }
    }
}

fn overriding(history: &Versions, here: &str) -> Markup {
    let latest = history.overrides.iter().max_by_key(|held| held.at);
    html! {
        h2 { "Override Git" }
        section.card {
            p.soft { "An override shows as drift, until it is resumed or Git changes this task." }
            @for held in &history.overrides { p { (when(held.at)) ": " (held) } }
            (form(&format!("{here}/override/suspend"), here, html! {
                (comment_field("reason", "Reason"))
                button.danger { "Suspend" }
                @if latest.is_some_and(|held| held.action != OverrideAction::Resume) { button formaction={ "/do" (here) "/override/resume" } { "Resume" } }
            }))
        }
    }
}
