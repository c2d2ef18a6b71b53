//! What the state store holds, as tables.

use itertools::Itertools;
use jiff::Timestamp;

use super::run::{details, marks, standing};
use super::style::{BOLD, DIM, PLAIN, RED, YELLOW, listing, of_verdict, paint, table};
use crate::definition::spelling;
use crate::outcome::Run;
use crate::plan::drift::Override;
use crate::store::{Condition, TaskRow, VersionRow};
use crate::value::Value;

pub(super) fn when(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%SZ").to_string()
}

pub fn tasks(tasks: &[TaskRow], is_filtered: bool) -> String {
    if tasks.is_empty() && is_filtered {
        return "No published task has that tag or owner.\n".to_owned();
    } else if tasks.is_empty() {
        return "No tasks. `tallyline apply` or `tallyline serve` publishes them.\n".to_owned();
    }
    let row = |task: &TaskRow| {
        let verdict = match (task.condition(), task.failed_period_ends.first()) {
            _ if task.suspended => (RED, "suspended".to_owned()),
            (Condition::Overdue, _) => (RED, "overdue".to_owned()),
            (Condition::InReview | Condition::Draft, _) if task.in_review => (YELLOW, "awaiting review".to_owned()),
            (_, Some(end)) => (RED, format!("failed for the period up to {end}")),
            _ => (of_verdict(task.verdict), task.verdict.as_ref().map_or("no run yet".to_owned(), spelling)),
        };
        let plain = [
            task.kind.to_string(),
            task.version.to_string(),
            spelling(&task.status),
            task.schedule.clone().unwrap_or_default(),
            task.owner.clone(),
        ];
        [(BOLD, task.name.clone())].into_iter().chain(plain.map(|text| (PLAIN, text))).chain([verdict]).collect()
    };
    listing(["TASK", "KIND", "VERSION", "STATUS", "SCHEDULE", "OWNER", "VERDICT"], tasks.iter().map(row))
}

/// Each version, newest first, with what it changed, after the task's overrides.
pub fn versions(versions: &[VersionRow], overrides: &[Override]) -> String {
    let entry = |(index, version): (usize, &VersionRow)| {
        let origin =
            format!("commit {:.7} by {}, published {}", version.commit, version.author, when(version.created_at));
        let origin = [origin].into_iter().chain(version.note.clone()).join("; ");
        let before = versions.get(index + 1).map(|earlier| earlier.definition.to_string());
        let diff = super::plan::diff(before.as_deref(), &version.definition.to_string());
        format!("{} {}\n{diff}", paint(BOLD, format!("Version {}", version.version)), paint(DIM, origin))
    };
    let overrides = table("", overrides.iter().map(|held| vec![(DIM, when(held.at)), (PLAIN, held.to_string())]));
    Some(overrides).filter(|text| !text.is_empty()).into_iter().chain(versions.iter().enumerate().map(entry)).join("\n")
}

pub fn runs(runs: &[Run]) -> String {
    if runs.is_empty() {
        return "No runs. `tallyline trigger TASK` or `tallyline serve` makes them.\n".to_owned();
    }
    let row = |run: &Run| {
        let number = |number: Option<i64>| number.iter().join("");
        let plain = [
            number(run.id),
            run.task.clone(),
            number(run.version),
            spelling(&run.request.trigger),
            when(run.request.scheduled_for),
        ];
        plain
            .map(|text| (PLAIN, text))
            .into_iter()
            .chain([(of_verdict(run.result.verdict), standing(run)), (DIM, marks(run).join(", "))])
            .collect()
    };
    listing(["RUN", "TASK", "VERSION", "TRIGGER", "FOR", "VERDICT"], runs.iter().map(row))
}

/// One run, with all that it was made from.
pub fn run(run: &Run) -> String {
    let facts = [
        ("trigger", format!("{}, for {}", spelling(&run.request.trigger), when(run.request.scheduled_for))),
        ("started", run.started_at.map(when).unwrap_or_default()),
        (
            "took",
            run.started_at
                .zip(run.finished_at)
                .map(|(from, to)| format!("{:.3} s", to.duration_since(from).as_secs_f64()))
                .unwrap_or_default(),
        ),
        ("results", run.result.kept.map(super::checklist::kept).unwrap_or_default().to_owned()),
        ("commit", run.commit.clone().unwrap_or_default()),
        ("resources", run.resources.iter().map(|(name, version)| format!("{name}, version {version}")).join("; ")),
        (
            "variables",
            run.result
                .inputs
                .iter()
                .map(|(name, value)| format!("{name} = {}", Value::from_json(value).quoted()))
                .join(", "),
        ),
    ];
    let facts = facts
        .into_iter()
        .filter(|(_, fact)| !fact.is_empty())
        .map(|(name, fact)| vec![(DIM, name.to_owned()), (PLAIN, fact)]);
    format!("{}\n{}", details(run), table("", facts))
}
