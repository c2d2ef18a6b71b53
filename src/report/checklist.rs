//! A Checklist's tallies, and its findings side by side.

use super::style::{BOLD, DIM, PLAIN, clipped, header, paint, table};
use crate::definition::spelling;
use crate::outcome::{Difference, Finding, Kept, Outcome, RowCounts, Run, State};
use crate::value::Value;
use crate::words::count;

/// What follows the checks of a run.
pub(super) fn details(run: &Run) -> String {
    let result = &run.result;
    let mut out = String::new();
    let mut note = |text: String| out += &format!("  {}\n", paint(DIM, text));
    if let Some(RowCounts { paired, differing, left_only, right_only, duplicate_keys, blank_keys }) = result.rows {
        note(format!(
            "{paired} paired, {differing} differing, {left_only} left only, {right_only} right only, {}, {}",
            count(duplicate_keys, "repeated key"),
            count(blank_keys, "blank key")
        ));
    }
    // In value mode the checks' own lines have said it all, unless a reviewer has been at them.
    let shown = result.findings.as_deref().unwrap_or_default();
    if !shown.is_empty() && (result.rows.is_some() || shown.iter().any(|finding| finding.resolution.is_some())) {
        out += &findings("    ", shown);
        let more = result.finding_count.unwrap_or(0).saturating_sub(shown.len() as u64);
        let command = run.id.map_or("run --results DIR".to_owned(), |id| format!("show {id} --results FILE"));
        out.extend(
            (more > 0).then(|| {
                format!("    {}\n", paint(DIM, format!("and {}: see `{command}`", count(more, "more finding"))))
            }),
        );
    }
    if result.state == State::AwaitingReview {
        let next = match run.id {
            Some(_) => format!("next: tallyline review show {}", run.task),
            None => "only a published task can be reviewed: `tallyline apply`, then `tallyline trigger`".to_owned(),
        };
        out += &format!("  {}\n", paint(DIM, next));
    }
    out
}

/// A line for each difference, with the row's name on the first.
pub fn findings(indent: &str, findings: &[Finding]) -> String {
    let mut rows = vec![header(["ROW", "CHECK", "OBSERVED", "EXPECTED", ""])];
    for finding in findings {
        let mut lines: Vec<[String; 4]> = finding.differences.iter().map(side_by_side).collect();
        lines.extend(finding.message.clone().map(|message| [String::new(), String::new(), String::new(), message]));
        for (index, [check, observed, expected, note]) in lines.into_iter().enumerate() {
            let resolution =
                finding.resolution.map(|resolution| format!("[{}] ", spelling(&resolution))).unwrap_or_default();
            let row = if index == 0 { finding.row.clone() } else { String::new() };
            rows.push(vec![
                (BOLD, row),
                (PLAIN, check),
                (PLAIN, observed),
                (PLAIN, expected),
                (PLAIN, resolution + &note),
            ]);
        }
    }
    table(indent, rows.into_iter().map(without_blank_end))
}

fn without_blank_end<S>(mut row: Vec<(S, String)>) -> Vec<(S, String)> {
    row.pop_if(|(_, text)| text.is_empty());
    row
}

fn side_by_side(difference: &Difference) -> [String; 4] {
    let shown = |value| clipped(&Value::from_json(value).quoted());
    let corrected = difference.corrected.as_ref().map(|value| format!(" → {}", shown(value))).unwrap_or_default();
    let note = match difference.outcome {
        Outcome::Match | Outcome::Discrepancy => String::new(),
        outcome => format!("{}: {}", spelling(&outcome), difference.message),
    };
    [difference.check.clone(), shown(&difference.observed) + &corrected, shown(&difference.expected), note]
}

/// What the results file of a stored run holds.
pub fn kept(kept: Kept) -> &'static str {
    match kept {
        Kept::EveryItem => "every compared item",
        Kept::EveryFinding => "only the findings, since the lists are past the limit of 10,000 items and 16 MiB",
        Kept::FirstFindings => "only the first 10,000 findings, or as many as fit in 16 MiB",
    }
}
