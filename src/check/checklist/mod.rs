//! Values, or two lists row by row.
//!
//! For lists, `plan` finds the columns, `align` sets aside the pairs that plainly match while the rows stream, `shelves`
//! holds the rest by the hash of their `key`, and `settle` pairs and judges each shelf. `rule` decides every comparison.

mod align;
mod item;
mod key;
mod lists;
mod plan;
mod rule;
mod settle;
mod shelves;
mod summary;
#[cfg(test)]
mod tests;
mod values;

use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

pub use rule::check_again;

use self::rule::Rule;
use super::prepared::{Context, Obstacle};
use crate::definition::{Checklist, MOST_HELD_BYTES, MOST_HELD_ROWS};
use crate::outcome::{CheckResult, Evidence, Finding, Kept, Port, RowCounts, RunResult, State, kept, stored_size};
use crate::report::csv::write_whole;
use crate::value::Value;

/// What either mode comes to.
struct Compared {
    attempts: u32,
    checks: Vec<CheckResult>,
    rules: Vec<Rule>,
    rows: Option<RowCounts>,
    /// The first findings in key order: all that a review could hold, if there is to be one.
    findings: Vec<Finding>,
    finding_count: u64,
    /// Whether values were cut short, or findings left out, to save memory. No review may rest on such findings.
    is_abridged: bool,
    /// The results file's header and the lines that are kept.
    lines: Vec<Vec<Json>>,
    kept: Kept,
    /// Why the run fails although every query ran.
    failure: Option<String>,
}

pub async fn execute(task: &Checklist, context: &Context<'_>) -> RunResult {
    let compared = match &task.lists {
        Some(lists) => lists::compare(task, lists, context).await,
        None => Ok(values::compare(task, context).await),
    };
    let Compared {
        attempts,
        checks,
        rules,
        rows,
        mut findings,
        finding_count,
        is_abridged,
        lines,
        kept: which,
        failure,
    } = match compared {
        Ok(compared) => compared,
        Err(failed) => return *failed,
    };
    let mut result = RunResult { attempts, rows, finding_count: Some(finding_count), ..RunResult::of(checks) };
    tell_twins_apart(&mut findings);
    result.findings = Some(Finding::shown(&findings));

    let is_for_review = finding_count > 0 && is_reviewed(task, context);
    let is_too_much = is_for_review && (is_abridged || !fits_a_review(&findings));
    let too_much =
        || format!("{finding_count} findings are past the limit of a review, which is 10,000 rows and 10 MiB");
    if let Some(failure) = failure.or_else(|| is_too_much.then(too_much)) {
        result.fail(failure);
    }
    match result.state {
        State::Succeeded if is_for_review => (result.state, result.verdict) = (State::AwaitingReview, None),
        State::Succeeded => result.port = Some(if finding_count == 0 { Port::Approved } else { Port::Rejected }),
        _ => {}
    }
    if is_stored(context) {
        result.kept = Some(which);
        result.evidence = Some(Arc::new(Evidence {
            lines,
            findings: if is_for_review && !is_too_much { findings } else { Vec::new() },
            correctable: rules.iter().filter_map(Rule::correctable).collect(),
        }));
    }
    result
}

/// What `validate --live` finds, without reading a list.
pub async fn try_queries(task: &Checklist, context: &Context<'_>) -> Vec<Obstacle> {
    match &task.lists {
        Some(lists) => lists::try_queries(task, lists, context).await,
        None => values::try_queries(task, context).await,
    }
}

fn is_stored(context: &Context) -> bool {
    context.job.run.id.is_some()
}

fn is_reviewed(task: &Checklist, context: &Context) -> bool {
    task.review.is_some() && !context.job.run.trial && !context.job.run.draft
}

fn stored_line(line: &[Value]) -> Vec<Json> {
    line.iter().map(kept).collect()
}

fn fits_a_review(findings: &[Finding]) -> bool {
    findings.len() <= MOST_HELD_ROWS && stored_size(&findings) <= MOST_HELD_BYTES
}

/// Writes the results file, if one is wanted, and says what went wrong.
fn write_results(lines: &[Vec<Value>], context: &Context) -> Option<String> {
    let path = context.job.results_file.as_ref()?;
    write_whole(path, lines).err().map(|error| format!("{} could not be written: {error}", path.display()))
}

fn fingerprint(content: &impl Serialize) -> String {
    hex::encode(&Sha256::digest(serde_json::to_vec(content).unwrap_or_default())[..16])
}

/// Rows with a blank key can be quite alike. Accepting two of them must not accept a third.
fn tell_twins_apart(findings: &mut [Finding]) {
    for twins in findings.iter_mut().into_group_map_by(|finding| finding.fingerprint.clone()).into_values() {
        for (index, twin) in twins.into_iter().enumerate().skip(1) {
            twin.fingerprint = fingerprint(&(&twin.fingerprint, index));
        }
    }
}
