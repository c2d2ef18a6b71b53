use itertools::Itertools;

use super::style::{BOLD, DIM, GREEN, PLAIN, RED, YELLOW, clipped, header, inert, of_verdict, paint, table};
use crate::definition::{Level, spelling};
use crate::outcome::{CheckResult, Outcome, Run, Sample, State, Verdict};
use crate::value::Value;
use crate::words::count;

/// Every check of every run, with the worst runs last, where the eye ends up.
pub fn text(runs: &[Run]) -> String {
    let rank = |run: &&Run| run.result.verdict.map(|verdict| verdict as u8);
    let mut out: String = runs.iter().sorted_by_key(rank).map(|run| details(run) + "\n").collect();
    let tallies =
        [Verdict::Passed, Verdict::Warned, Verdict::Unknown, Verdict::Failed].into_iter().filter_map(|verdict| {
            let number = runs.iter().filter(|run| run.result.verdict == Some(verdict)).count();
            (number > 0).then(|| paint(of_verdict(Some(verdict)), format!("{number} {}", spelling(&verdict))))
        });
    let waiting = runs.iter().filter(|run| run.result.state == State::AwaitingReview).count();
    let tallies = tallies.chain((waiting > 0).then(|| paint(YELLOW, format!("{waiting} awaiting review"))));
    out += &format!(
        "{}: {}\n",
        count(runs.len(), "task"),
        if runs.is_empty() { "nothing to run".to_owned() } else { tallies.format(", ").to_string() }
    );
    out
}

/// The verdict, and the state where that adds to it.
pub fn standing(run: &Run) -> String {
    let state = match run.result.state {
        State::Failed => "did not fully execute".to_owned(),
        other => spelling(&other).replace('_', " "),
    };
    match run.result.verdict {
        Some(verdict) if run.result.state == State::Succeeded => spelling(&verdict),
        Some(verdict) => format!("{}, {state}", spelling(&verdict)),
        None => state,
    }
}

pub fn marks(run: &Run) -> Vec<String> {
    let request = &run.request;
    let mut marks = Vec::new();
    marks.extend(run.result.port.map(|port| spelling(&port)));
    marks.extend(run.draft.then(|| "draft".to_owned()));
    marks.extend(run.trial.then(|| "trial".to_owned()));
    marks.extend(run.period.map(|period| format!("period {} to {}", period.start, period.end)));
    marks.extend((request.covers > 1).then(|| format!("covers {} slots", request.covers)));
    marks.extend((request.missed > 0).then(|| format!("{} missed", count(request.missed, "earlier period"))));
    marks.extend((run.result.attempts > 1).then(|| format!("{} attempts", run.result.attempts)));
    marks
}

fn identity(run: &Run) -> Vec<String> {
    run.version
        .map(|version| format!("version {version}"))
        .into_iter()
        .chain(run.id.map(|id| format!("run {id}")))
        .chain(marks(run))
        .collect()
}

/// One line for a log.
pub fn summary(run: &Run) -> String {
    const MOST_NAMED: usize = 3;
    let wrong = run.result.checks.iter().filter(|check| check.outcome != Outcome::Match);
    let causes =
        wrong.take(MOST_NAMED).map(|check| format!("{}: {}", check.name, check.message.as_deref().unwrap_or_default()));
    let causes = run.result.message.iter().cloned().chain(causes).map(|cause| format!("; {cause}")).join("");
    inert(&format!("{} {} ({}){causes}", run.task, standing(run), identity(run).join(", ")))
}

pub fn details(run: &Run) -> String {
    let aside = [run.kind.to_string()].into_iter().chain(identity(run)).join(", ");
    let mut out = format!(
        "{} {} {}\n",
        paint(BOLD, &run.task),
        paint(of_verdict(run.result.verdict), standing(run)),
        paint(DIM, format!("({aside})"))
    );
    out.extend(run.result.message.iter().map(|message| format!("  {}\n", inert(message))));
    let lines = table("  ", run.result.checks.iter().map(check_line));
    for (check, line) in run.result.checks.iter().zip(lines.lines()) {
        out += &format!("{line}\n");
        out.extend(check.anomaly_description.iter().map(|text| format!("      {}\n", inert(text))));
        out.extend(check.sample.iter().map(|sample| sample_table(sample, check.actual.as_u64())));
    }
    out += &super::checklist::details(run);
    if run.details_expired {
        out += &format!("  {}\n", paint(DIM, "its failing rows and its log have expired"));
    }
    out.extend(run.result.variables.iter().map(|(name, value)| {
        format!("  {}\n", paint(DIM, format!("exports {name} = {}", Value::from_json(value).quoted())))
    }));
    out
}

fn check_line(check: &CheckResult) -> Vec<(anstyle::Style, String)> {
    let (sign, style) = match check.outcome {
        Outcome::Match => ("✓", GREEN),
        _ if check.is_finding() && check.level == Level::Warn => ("!", YELLOW),
        _ => ("✗", RED),
    };
    let said = match (&check.message, check.rows_in_scope) {
        (Some(message), _) if matches!(check.outcome, Outcome::Unable | Outcome::Error) => {
            format!("{}: {message}", spelling(&check.outcome))
        }
        (Some(message), _) => message.clone(),
        (None, Some(rows)) if check.outcome != Outcome::Match => format!("{} of {}", check.actual, count(rows, "row")),
        (None, Some(rows)) => count(rows, "row"),
        (None, None) => Value::from_json(&check.actual).quoted(),
    };
    vec![
        (style, sign.to_owned()),
        (PLAIN, check.name.clone()),
        (if check.outcome == Outcome::Match { DIM } else { PLAIN }, said),
    ]
}

fn sample_table(sample: &Sample, total: Option<u64>) -> String {
    const MOST_COLUMNS: usize = 16;
    let cell = |value| (PLAIN, clipped(&Value::from_json(value).to_string()));
    let rows = sample.rows.iter().map(|row| row.iter().take(MOST_COLUMNS).map(cell).collect());
    let mut out = table("      ", [header(sample.columns.iter().take(MOST_COLUMNS))].into_iter().chain(rows));
    let more_rows = total.map(|total| total.saturating_sub(sample.rows.len() as u64)).filter(|more| *more > 0);
    let more_columns = Some(sample.columns.len().saturating_sub(MOST_COLUMNS)).filter(|more| *more > 0);
    let more = more_rows
        .map(|rows| count(rows, "more row"))
        .into_iter()
        .chain(more_columns.map(|columns| count(columns, "more column")))
        .join(", ");
    if !more.is_empty() {
        out += &format!("      {}\n", paint(DIM, format!("and {more}: `run --results DIR` writes them all")));
    }
    out
}
