//! One escalation: the findings that wait for a person, the decisions about them, and how it ends.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Difference, Finding, Outcome, Port, Resolution, RunResult, Span, State, Verdict};
use crate::definition::Level;
use crate::words::{closest, did_you_mean};

pub const MOST_ROUNDS: u32 = 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    /// The id of the run that opened it.
    pub id: i64,
    pub task: String,
    pub period: Option<Span>,
    #[schemars(with = "String")]
    pub opened_at: Timestamp,
    #[schemars(with = "String")]
    pub deadline: Timestamp,
    /// The id of the run that last changed the findings.
    pub revision: i64,
    /// The number of corrections so far.
    pub rounds: u32,
    /// Null while it is open.
    pub ending: Option<Ending>,
    /// The checks whose observed value may be corrected.
    pub correctable: Vec<String>,
    pub findings: Vec<Finding>,
    /// For each finding's fingerprint, the revision that brought it.
    pub since: BTreeMap<String, i64>,
    pub decisions: Vec<Decision>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// Every finding was corrected.
    Approved,
    Bypassed,
    Rejected,
    TimedOut,
    OutOfRounds,
    /// A later run found nothing.
    Cleared,
    /// A later version of the task has findings, and no `review`.
    Withdrawn,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Correct,
    Accept,
    Approve,
    Reject,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub action: Action,
    pub by: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub comment: Option<String>,
    /// The findings that it covered, as it left them.
    pub findings: Vec<Finding>,
}

/// Who decides, when and why.
#[derive(Debug, Clone)]
pub struct Signature {
    pub by: String,
    pub at: Timestamp,
    pub comment: Option<String>,
}

/// Why a decision was not made.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "run {revision} has changed the findings since you saw them: look again with `tallyline review show {task}`"
    )]
    Stale { task: String, revision: i64, new: Vec<Finding> },
    #[error("no open finding has the row `{row}`{}", did_you_mean(.closest.as_deref()))]
    UnknownRow { row: String, closest: Option<String> },
    #[error("there is more than one open finding: name one with `--row`")]
    WhichRow,
    #[error("the check `{0}` found nothing in that row")]
    NoDifference(String),
    #[error("the check `{0}` doesn't have `allowCorrection: true`: accept the row, or mend the data")]
    NotCorrectable(String),
    #[error("{0}")]
    BadValue(String),
}

impl Review {
    /// An escalation that has no findings yet.
    pub fn open(id: i64, task: &str, period: Option<Span>, opened_at: Timestamp, deadline: Timestamp) -> Self {
        Self {
            id,
            task: task.to_owned(),
            period,
            opened_at,
            deadline,
            revision: id,
            rounds: 0,
            ending: None,
            correctable: Vec::new(),
            findings: Vec::new(),
            since: BTreeMap::new(),
            decisions: Vec::new(),
        }
    }

    pub fn open_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.resolution.is_none())
    }

    /// Takes the findings of a run. What was decided about a row holds for as long as its fingerprint does.
    pub fn update(&mut self, run: i64, findings: &[Finding], accepted: &HashSet<String>) {
        let known: HashMap<&str, &Finding> = self.findings.iter().map(|it| (it.fingerprint.as_str(), it)).collect();
        let carried = |finding: &Finding| match known.get(finding.fingerprint.as_str()) {
            Some(known) => (*known).clone(),
            None => Finding {
                resolution: accepted.contains(&finding.fingerprint).then_some(Resolution::Accepted),
                ..finding.clone()
            },
        };
        self.findings = findings.iter().map(carried).collect();
        let since =
            findings.iter().map(|it| (it.fingerprint.clone(), *self.since.get(&it.fingerprint).unwrap_or(&run)));
        let since = since.collect();
        if since != self.since {
            (self.since, self.revision) = (since, run);
        }
        self.end_if_settled();
    }

    /// Refuses a reviewer who last saw an earlier revision.
    pub fn expect_seen(&self, seen: i64) -> Result<(), Refusal> {
        if seen == self.revision {
            return Ok(());
        }
        let new = self.open_findings().filter(|it| self.since.get(&it.fingerprint).is_none_or(|since| *since > seen));
        Err(Refusal::Stale { task: self.task.clone(), revision: self.revision, new: Finding::shown(new) })
    }

    pub fn accept(&mut self, row: Option<&str>, signature: Signature) -> Result<(), Refusal> {
        let row = self.open_row(row)?;
        let covered = self.resolve(Resolution::Accepted, |finding| finding.row == row);
        self.note(Action::Accept, covered, signature);
        self.end_if_settled();
        Ok(())
    }

    /// `check_again` gives what becomes of the difference with the corrected value.
    pub fn correct(
        &mut self,
        row: Option<&str>,
        check: &str,
        check_again: impl FnOnce(&Difference) -> Result<Difference, Refusal>,
        signature: Signature,
    ) -> Result<(), Refusal> {
        let row = self.open_row(row)?;
        let position = |finding: &Finding| finding.differences.iter().position(|it| it.check == check);
        let mut findings = self.findings.iter_mut().filter(|it| it.row == row && it.resolution.is_none());
        let (index, finding) = findings
            .find_map(|finding| Some((position(finding)?, finding)))
            .ok_or_else(|| Refusal::NoDifference(check.to_owned()))?;
        finding.differences[index] = check_again(&finding.differences[index])?;
        if finding.differences.iter().all(|it| it.outcome == Outcome::Match) {
            finding.resolution = Some(Resolution::Corrected);
        }
        let covered = vec![finding.clone()];
        self.note(Action::Correct, covered, signature);
        self.rounds += 1;
        self.end_if_settled();
        if self.rounds >= MOST_ROUNDS {
            self.ending.get_or_insert(Ending::OutOfRounds);
        }
        Ok(())
    }

    pub fn approve(&mut self, signature: Signature) {
        let covered = self.resolve(Resolution::Approved, |_| true);
        self.note(Action::Approve, covered, signature);
        self.ending = Some(Ending::Bypassed);
    }

    pub fn reject(&mut self, signature: Signature) {
        let covered = self.resolve(Resolution::Rejected, |_| true);
        self.note(Action::Reject, covered, signature);
        self.ending = Some(Ending::Rejected);
    }

    /// Once it has ended, it keeps only the rows that its decisions covered, which they hold themselves.
    pub fn drop_details(&mut self) {
        if self.ending.is_some() {
            (self.findings, self.since) = Default::default();
        }
    }

    /// The row that was named, or the only one.
    fn open_row(&self, named: Option<&str>) -> Result<String, Refusal> {
        let rows = || self.open_findings().map(|finding| finding.row.as_str());
        match named {
            Some(row) if rows().any(|open| open == row) => Ok(row.to_owned()),
            Some(row) => {
                Err(Refusal::UnknownRow { row: row.to_owned(), closest: closest(row, rows()).map(Into::into) })
            }
            None => rows().exactly_one().map(Into::into).map_err(|_| Refusal::WhichRow),
        }
    }

    fn resolve(&mut self, resolution: Resolution, covers: impl Fn(&Finding) -> bool) -> Vec<Finding> {
        let covered = self.findings.iter_mut().filter(|finding| finding.resolution.is_none() && covers(finding));
        let resolved = covered.map(|finding| {
            finding.resolution = Some(resolution);
            finding.clone()
        });
        resolved.collect()
    }

    fn note(&mut self, action: Action, findings: Vec<Finding>, Signature { by, at, comment }: Signature) {
        self.decisions.push(Decision { action, by, at, comment, findings });
    }

    fn end_if_settled(&mut self) {
        if self.open_findings().next().is_none() {
            let all_corrected = self.findings.iter().all(|it| it.resolution == Some(Resolution::Corrected));
            self.ending = Some(if all_corrected { Ending::Approved } else { Ending::Bypassed });
        }
    }

    /// Shows in a waiting run what has become of its findings, and ends the run if the review has ended.
    pub fn apply_to(&self, result: &mut RunResult) {
        for shown in result.findings.iter_mut().flatten() {
            if let Some(known) = self.findings.iter().find(|known| known.fingerprint == shown.fingerprint) {
                Finding::shown([known]).into_iter().for_each(|known| *shown = known);
            }
        }
        let Some(ending) = self.ending else { return };
        let has_error = self.open_findings().any(|finding| finding.level == Level::Error);
        let unreviewed = if has_error { Verdict::Failed } else { Verdict::Unknown };
        let (state, port, verdict) = match ending {
            Ending::Approved | Ending::Cleared => (State::Succeeded, Some(Port::Approved), Verdict::Warned),
            Ending::Bypassed => (State::Succeeded, Some(Port::Bypassed), Verdict::Warned),
            Ending::Rejected => (State::Succeeded, Some(Port::Rejected), Verdict::Failed),
            Ending::Withdrawn if has_error => (State::Succeeded, Some(Port::Rejected), Verdict::Failed),
            Ending::Withdrawn => (State::Succeeded, Some(Port::Rejected), Verdict::Warned),
            Ending::TimedOut | Ending::OutOfRounds => (State::ReviewTimedOut, None, unreviewed),
        };
        (result.state, result.port, result.verdict) = (state, port, Some(verdict));
        result.message = Some(ending.reason().to_owned());
    }
}

impl Ending {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Approved => "every finding was corrected in review; the source data is unchanged",
            Self::Bypassed => "the findings were accepted or approved in review",
            Self::Rejected => "the reviewer rejected the findings",
            Self::TimedOut => "the review reached its `timeout` without a decision",
            Self::OutOfRounds => "the review reached the limit of 10 rounds of correction",
            Self::Cleared => "a later run no longer has these findings",
            Self::Withdrawn => "a later version of the task has no `review`",
        }
    }
}
