//! What a CI job shows. Anyone who can read the job can read this, so by default it holds no data.

mod github;
mod junit;

use itertools::Itertools;

use super::markdown::{self, inert, within_limit};
use super::run::standing;
use crate::definition::{Diagnostic, Level, spelling};
use crate::outcome::{CheckResult, Outcome, Run, Verdict};
use crate::plan::Change;
use crate::value::Value;
use crate::words::count;

/// The name of an item that is about no one check.
const WHOLE_RUN: &str = "(the run)";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Style {
    /// Workflow commands, which GitHub Actions shows as annotations.
    Github,
    Markdown,
    Junit,
}

/// One thing to report, whatever the style.
struct Item {
    /// The task or file.
    group: String,
    name: String,
    mark: Mark,
    text: String,
    place: Option<Place>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Failure,
    /// It could not be checked.
    Fault,
    Warning,
    Note,
    Pass,
}

/// A file, and a line in it.
pub type Place = (String, usize);

/// Finds where a task's check is written. Without a check, where the task is.
pub type Locate<'a> = &'a dyn Fn(&str, Option<&str>) -> Option<Place>;

impl Style {
    pub fn validation(self, definitions: usize, diagnostics: &[Diagnostic]) -> String {
        let errors = diagnostics.iter().filter(|found| found.is_error()).count();
        let summary = format!("{}, {}", count(definitions, "definition"), count(errors, "error"));
        let item = |found: &Diagnostic| {
            let mark = if found.is_error() { Mark::Failure } else { Mark::Warning };
            let Some((file, line)) = found.place() else { return Item::general("validate", mark, &found.message) };
            let (name, place) = (format!("line {line}, column {}", found.column), Some((file.to_owned(), line)));
            Item { group: file.to_owned(), name, mark, text: found.message.clone(), place }
        };
        let mut items = diagnostics.iter().map(item).collect_vec();
        items.extend((errors == 0).then(|| Item::general("validate", Mark::Pass, &summary)));
        self.draw(&summary, &items, || markdown::diagnostics(diagnostics))
    }

    pub fn plan(self, changes: &[Change]) -> String {
        let item = |change: &Change| Item {
            group: change.name.clone(),
            name: spelling(&change.action),
            mark: Mark::Note,
            text: format!("{} {} {}", spelling(&change.action), change.kind, change.name),
            place: None,
        };
        self.draw(&count(changes.len(), "change"), &changes.iter().map(item).collect_vec(), || {
            markdown::changes(changes)
        })
    }

    /// `shows_values` adds what each check found, and the engines' own words. `left_out` has tasks, each with why.
    pub fn runs(self, runs: &[Run], left_out: &[(String, String)], shows_values: bool, locate: Locate) -> String {
        let mut items = runs.iter().flat_map(|run| run_items(run, shows_values, locate)).collect_vec();
        items.extend(left_out.iter().map(|(task, why)| Item {
            group: task.clone(),
            place: locate(task, None),
            ..Item::general(WHOLE_RUN, Mark::Warning, &format!("left out: {why}"))
        }));
        // A list that is cut short must lose its passes, not its failures.
        items.sort_by_key(|item| item.mark);
        let standings = runs
            .iter()
            .map(standing)
            .sorted()
            .dedup_with_count()
            .map(|(number, standing)| format!("; {number} {standing}"));
        self.draw(&format!("{}{}", count(runs.len(), "task"), standings.collect::<String>()), &items, || table(&items))
    }

    /// A command that could not do its work.
    pub fn error(self, message: &str) -> String {
        self.draw("error", &[Item::general("tallyline", Mark::Fault, message)], || format!("{}\n", inert(message)))
    }

    fn draw(self, summary: &str, items: &[Item], markdown: impl FnOnce() -> String) -> String {
        match self {
            Self::Github => github::annotations(items) + summary + "\n",
            Self::Markdown => format!("### Tallyline: {summary}\n\n{}", markdown()),
            Self::Junit => junit::report(items),
        }
    }
}

impl Item {
    fn general(name: &str, mark: Mark, text: &str) -> Self {
        Self { group: "tallyline".to_owned(), name: name.to_owned(), mark, text: text.to_owned(), place: None }
    }
}

fn run_items(run: &Run, shows_values: bool, locate: Locate) -> Vec<Item> {
    let item = |check: Option<&str>, mark, text| Item {
        group: run.task.clone(),
        name: check.unwrap_or(WHOLE_RUN).to_owned(),
        mark,
        text,
        place: locate(&run.task, check),
    };
    let checks = run.result.checks.iter();
    let mut items =
        checks.map(|check| item(Some(&check.name), mark_of(check, run), check_text(check, shows_values))).collect_vec();
    // A run can go wrong outside its checks: it may be skipped, have unmatched keys, or wait for review.
    let mark = match run.result.verdict {
        _ if run.result.state.is_fault() => Mark::Fault,
        Some(Verdict::Passed) => Mark::Pass,
        Some(Verdict::Warned) => Mark::Warning,
        _ => Mark::Failure,
    };
    if mark != Mark::Pass && !items.iter().any(|item| item.mark == mark) {
        let cause = run.result.message.as_ref().filter(|_| shows_values).map(|message| format!(": {message}"));
        items.push(item(None, mark, standing(run) + &cause.unwrap_or_default()));
    }
    items
}

fn mark_of(check: &CheckResult, run: &Run) -> Mark {
    match check.outcome {
        Outcome::Match => Mark::Pass,
        _ if !check.is_finding() => Mark::Fault,
        _ if check.level == Level::Warn || run.result.is_settled() => Mark::Warning,
        _ => Mark::Failure,
    }
}

fn check_text(check: &CheckResult, shows_values: bool) -> String {
    let detail = match (&check.message, check.rows_in_scope) {
        (Some(message), _) if shows_values => Some(message.clone()),
        (_, Some(rows)) => Some(format!("{} of {} break the rule", check.actual, count(rows, "row"))),
        _ => (shows_values && !check.actual.is_null())
            .then(|| format!("found {}", Value::from_json(&check.actual).quoted())),
    };
    [spelling(&check.outcome)].into_iter().chain(detail).join(": ")
}

fn table(items: &[Item]) -> String {
    let row = |item: &Item| {
        let sign = match item.mark {
            Mark::Failure | Mark::Fault => "✗",
            Mark::Warning => "!",
            Mark::Note | Mark::Pass => "✓",
        };
        format!("| {sign} | {} | {} | {} |\n", inert(&item.group), inert(&item.name), inert(&item.text))
    };
    let header = if items.is_empty() { "" } else { "| | Task | Check | Outcome |\n|---|---|---|---|\n" };
    format!("{header}{}", within_limit(items.iter().map(row)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::definition::Severity;

    #[test]
    fn an_error_without_a_file_cites_none() {
        let found = [Diagnostic::general(Severity::Error, "no")];
        let said = [Style::Github, Style::Markdown].map(|style| style.validation(1, &found));
        assert!(said[0].starts_with("::error title=tallyline%3A validate::no\n"), "{}", said[0]);
        assert!(said[1].ends_with("\n- **error** no\n"), "{}", said[1]);
    }
}
