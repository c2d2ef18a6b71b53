//! Who may see what. Each view is built up from what is allowed, so that a new field starts out hidden.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::anomaly::{Anomaly, SignedAct};
use super::review::{Decision, Review};
use super::{CheckResult, Request, Run, RunResult, State};

/// Each role can do all that the ones before it can.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Role {
    /// Reads definitions, outcomes and tallies
    Viewer,
    /// Also sees values and failing rows, triggers tasks, reviews, and handles anomalies
    Operator,
    /// Also reads logs, engines' errors and variables, overrides Git, and manages tokens
    Admin,
}

const WITHHELD: &str = "it did not execute; an ADMIN can see why";

impl Role {
    pub fn sees_values(self) -> bool {
        self >= Self::Operator
    }

    pub fn view_run(self, run: Run) -> Run {
        if self == Self::Admin {
            return run;
        }
        let Run { request, result, .. } = run;
        // Any other run's message is a fault's, in an engine's words.
        let is_ours = !matches!(result.state, State::Failed | State::TimedOut);
        let result = RunResult {
            verdict: result.verdict,
            attempts: result.attempts,
            checks: result.checks.into_iter().map(|check| self.view_check(check)).collect(),
            port: result.port,
            findings: result.findings.filter(|_| self.sees_values()),
            finding_count: result.finding_count,
            rows: result.rows,
            kept: result.kept,
            review: result.review,
            ..RunResult::without_checks(
                result.state,
                result.message.map(|text| if is_ours { text } else { WITHHELD.to_owned() }),
            )
        };
        Run { request: Request { overrides: Default::default(), ..request }, result, ..run }
    }

    fn view_check(self, check: CheckResult) -> CheckResult {
        let outline = CheckResult {
            compare_type: check.compare_type,
            fault: check.fault,
            message: check.fault.map(|_| WITHHELD.to_owned()),
            rows_in_scope: check.rows_in_scope,
            anomaly_description: check.anomaly_description.clone(),
            ..CheckResult::new(&check.name, check.level, check.outcome)
        };
        // A row rule's values are counts of rows.
        let tally = |value: Json| if check.rows_in_scope.is_some() { value } else { Json::Null };
        match check.fault {
            Some(_) => outline,
            None if self.sees_values() => check,
            None => {
                CheckResult { actual: tally(check.actual.clone()), expected: tally(check.expected.clone()), ..outline }
            }
        }
    }

    pub fn view_anomaly(self, anomaly: Anomaly) -> Anomaly {
        if self.sees_values() {
            return anomaly;
        }
        let acts = anomaly.acts.iter().map(|act| SignedAct { comment: None, ..act.clone() }).collect();
        Anomaly { message: None, acts, ..anomaly }
    }

    pub fn view_review(self, review: Review) -> Review {
        if self.sees_values() {
            return review;
        }
        // A comment is likely to quote the row that it is about.
        let bare = |decision| Decision { comment: None, findings: Vec::new(), ..decision };
        Review {
            revision: review.revision,
            rounds: review.rounds,
            ending: review.ending,
            decisions: review.decisions.into_iter().map(bare).collect(),
            ..Review::open(review.id, &review.task, review.period, review.opened_at, review.deadline)
        }
    }
}
