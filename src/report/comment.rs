//! The comment on a pull request.

use itertools::Itertools;

use super::markdown::{self, inert, within_limit};
use crate::definition::{Family, spelling};
use crate::outcome::CheckResult;
use crate::plan::assessment::{Assessment, Backtest, CheckPreview, Preview, TaskPreview};
use crate::plan::{Change, tally};
use crate::value::Value;
use crate::words::count;

/// How the comments of one controller are drawn.
#[derive(Debug, Clone, Default)]
pub struct CommentStyle {
    pub environment: Option<String>,
    /// Whether data values and engines' messages are shown.
    pub publishes_values: bool,
}

/// The comment's first line, which is invisible. Each environment has its own.
pub fn marker(environment: Option<&str>) -> String {
    format!("<!-- tallyline{} -->", environment.iter().map(|name| format!("/{}", inert(name))).join(""))
}

impl CommentStyle {
    pub fn draw(&self, head: &str, assessment: &Assessment) -> String {
        let environment = self.environment.iter().map(|name| format!(" ({})", inert(name))).join("");
        let body = match assessment {
            Assessment::Unknown(reason) => inert(reason),
            Assessment::Refused(reason) => inert(reason),
            Assessment::Invalid(diagnostics) => format!("#### Errors\n\n{}", markdown::diagnostics(diagnostics)),
            Assessment::Planned { changes, .. } if changes.is_empty() => "No definition changes.".to_owned(),
            Assessment::Planned { diagnostics, changes, preview, .. } => [
                section("Validation", markdown::diagnostics(diagnostics)),
                section(&format!("Plan: {}", tally(changes, false)), markdown::changes(changes)),
                self.preview(preview, changes),
            ]
            .concat(),
        };
        format!("### Tallyline{environment}\n\nWhat merging {head:.7} would do.\n\n{}\n", body.trim_end())
    }

    fn preview(&self, preview: &Preview, changes: &[Change]) -> String {
        let mut out = format!("#### Preview\n\n{}.\n\n", inert(&preview.status().description));
        let Preview::Done(tasks) = preview else { return out };
        if changes.iter().any(|change| change.kind.family() == Family::Resource) {
            out += "Checks run on the deployed Resources. A change to a Resource takes effect once it is merged.\n\n";
        }
        let rows = tasks.iter().flat_map(|task| task.checks.iter().map(move |check| self.row(task, check)));
        let mut lines = rows.collect_vec();
        if let Some(first) = lines.first_mut() {
            first.insert_str(0, "| Task | Check | Before | After |\n|---|---|---|---|\n");
        }
        let left_out = |task: &TaskPreview| {
            Some(format!("\n{} is not previewed: {}.\n", inert(&task.task), inert(task.left_out.as_ref()?)))
        };
        lines.extend(tasks.iter().filter_map(left_out));
        let backtests = tasks.iter().flat_map(|task| task.backtests.iter().map(move |found| backtest(task, found)));
        for (index, line) in backtests.enumerate() {
            lines.push(if index == 0 { format!("\n#### Backtest\n\n{line}") } else { line });
        }
        out + &within_limit(lines.into_iter())
    }

    fn row(&self, task: &TaskPreview, check: &CheckPreview) -> String {
        let before = check.before.as_ref().map_or("—".to_owned(), |before| self.cell(before, ""));
        let after = self.cell(&check.after, if check.has_flipped() { "**" } else { "" });
        format!("| {} | {} | {before} | {after} |\n", inert(&task.task), inert(&check.after.name))
    }

    fn cell(&self, result: &CheckResult, emphasis: &str) -> String {
        let outcome = format!("{emphasis}{}{emphasis}", spelling(&result.outcome));
        let found =
            || (!result.actual.is_null()).then(|| format!("found {}", Value::from_json(&result.actual).quoted()));
        match result.message.clone().or_else(found).filter(|_| self.publishes_values) {
            Some(detail) => format!("{outcome}: {}", inert(&detail)),
            None => outcome,
        }
    }
}

fn section(title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("#### {title}\n\n{}\n\n", body.trim_end()) }
}

fn backtest(task: &TaskPreview, Backtest { check, runs, would_fail, deployed_fails }: &Backtest) -> String {
    format!(
        "- {}, {}: would have failed {would_fail} of the last {}; the deployed version failed {deployed_fails}.\n",
        inert(&task.task),
        inert(check),
        count(*runs, "run"),
    )
}
