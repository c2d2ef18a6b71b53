//! A check's finding, followed from run to run until a match resolves it.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CheckResult, Outcome, Run, Span, State};
use crate::definition::Level;
use crate::words::count;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Anomaly {
    pub id: i64,
    pub task: String,
    pub check: String,
    pub kind: AnomalyKind,
    pub level: Level,
    pub status: AnomalyStatus,
    pub period: Option<Span>,
    pub assignee: String,
    #[schemars(with = "String")]
    pub first_seen: Timestamp,
    #[schemars(with = "String")]
    pub last_seen: Timestamp,
    /// The number of runs that found it.
    pub occurrences: u64,
    /// The last of those runs.
    pub latest_run: i64,
    /// When a run no longer found it, or its task stopped being active.
    #[schemars(with = "Option<String>")]
    pub ended_at: Option<Timestamp>,
    /// The rule's `anomalyDescription`. It never holds data.
    pub description: Option<String>,
    /// It may quote data.
    pub message: Option<String>,
    /// What people have done about it, oldest first.
    pub acts: Vec<SignedAct>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AnomalyKind {
    /// A value, or a table as a whole, is wrong.
    Shape,
    /// Some rows are wrong.
    Record,
    /// Periods were too far back to be caught up. No run ends it, but a person's answer does.
    Missed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AnomalyStatus {
    Open,
    Acknowledged,
    /// A person has called it a false alarm.
    Invalid,
    Resolved,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", tag = "action", content = "assignee")]
pub enum Act {
    Acknowledge,
    Invalid,
    Assign(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SignedAct {
    #[serde(flatten)]
    pub act: Act,
    pub by: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub comment: Option<String>,
}

impl Anomaly {
    /// What is known of a finding before the run that has it is counted.
    fn unseen(id: i64, run: &Run, check: &str, level: Level, assignee: &str, now: Timestamp) -> Self {
        Self {
            id,
            task: run.task.clone(),
            check: check.to_owned(),
            kind: AnomalyKind::Shape,
            level,
            status: AnomalyStatus::Open,
            period: run.period,
            assignee: assignee.to_owned(),
            first_seen: now,
            last_seen: now,
            occurrences: 0,
            latest_run: 0,
            ended_at: None,
            description: None,
            message: None,
            acts: Vec::new(),
        }
    }

    /// For a catch-up run that says that earlier periods were missed.
    pub fn of_missed_periods(id: i64, run: &Run, assignee: &str, now: Timestamp) -> Self {
        let (periods, slot) = (count(run.request.missed, "period"), run.request.scheduled_for);
        let description =
            Some(format!("{periods} before the run for {slot} went unchecked: `trigger --at` checks one"));
        Self {
            kind: AnomalyKind::Missed,
            period: None,
            occurrences: 1,
            latest_run: run.id.unwrap_or_default(),
            message: description.clone(),
            description,
            ..Self::unseen(id, run, "missed periods", Level::Warn, assignee, now)
        }
    }

    fn see(&mut self, run: i64, check: &CheckResult, now: Timestamp) {
        // What a person said of a warning doesn't cover an error.
        if (self.level, check.level) == (Level::Warn, Level::Error) {
            self.status = AnomalyStatus::Open;
        }
        let is_about_rows = check.sample.is_some() || check.rows_in_scope.is_some_and(|rows| rows > 0);
        self.kind = if is_about_rows { AnomalyKind::Record } else { AnomalyKind::Shape };
        (self.level, self.last_seen, self.latest_run) = (check.level, now, run);
        self.occurrences += 1;
        self.description.clone_from(&check.anomaly_description);
        self.message = self.description.clone().or_else(|| check.message.clone());
    }

    /// A false alarm stays one.
    pub fn end(&mut self, now: Timestamp) {
        self.ended_at = Some(now);
        if self.status != AnomalyStatus::Invalid {
            self.status = AnomalyStatus::Resolved;
        }
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.status, AnomalyStatus::Invalid | AnomalyStatus::Resolved)
    }

    /// Returns false, and does nothing, if the anomaly has ended.
    pub fn take(&mut self, signed: SignedAct) -> bool {
        match &signed.act {
            _ if self.ended_at.is_some() => return false,
            Act::Acknowledge => self.status = AnomalyStatus::Acknowledged,
            Act::Invalid => self.status = AnomalyStatus::Invalid,
            Act::Assign(assignee) => self.assignee.clone_from(assignee),
        }
        if self.kind == AnomalyKind::Missed && self.status != AnomalyStatus::Open {
            self.end(signed.at);
        }
        self.acts.push(signed);
        true
    }
}

/// The checks whose findings stand. Those that a reviewer has corrected, accepted or approved do not.
pub fn findings(run: &Run) -> impl Iterator<Item = &CheckResult> {
    run.result.checks.iter().filter(|check| check.is_finding() && !run.result.is_settled())
}

/// Brings the lasting anomalies of a run's period up to date, and returns the ones that changed or are new.
pub fn follow(lasting: Vec<Anomaly>, run: &Run, assignee: &str, next_id: i64, now: Timestamp) -> Vec<Anomaly> {
    let (id, result) = (run.id.unwrap_or_default(), &run.result);
    // A run that waited for review comes by a second time, and its findings were counted the first.
    let is_second_time = result.review.is_some() && result.state != State::AwaitingReview;
    let is_new = |check: &&CheckResult| !is_second_time && !lasting.iter().any(|known| known.check == check.name);
    let new = findings(run).filter(is_new).zip(next_id..);
    let new: Vec<Anomaly> =
        new.map(|(check, id)| Anomaly::unseen(id, run, &check.name, check.level, assignee, now)).collect();

    let update = |mut anomaly: Anomaly| {
        let is_own = |check: &&CheckResult| check.name == anomaly.check;
        let has_matched = result.checks.iter().find(is_own).is_some_and(|check| check.outcome == Outcome::Match);
        match findings(run).find(is_own) {
            _ if anomaly.kind == AnomalyKind::Missed => return None,
            Some(check) if !is_second_time => anomaly.see(id, check, now),
            // A run that executed whole also ends the anomalies of checks that the task no longer has.
            None if anomaly.latest_run <= id && (has_matched || !result.state.is_fault()) => anomaly.end(now),
            _ => return None,
        }
        Some(anomaly)
    };
    lasting.into_iter().chain(new).filter_map(update).collect()
}

/// Whether people have answered for all that made a period fail, given its lasting anomalies.
pub fn is_answered(lasting: &[Anomaly]) -> bool {
    // A rejected review fails a run that has only warnings.
    let has_error = lasting.iter().any(|anomaly| anomaly.level == Level::Error);
    let mut causes = lasting.iter().filter(|anomaly| anomaly.level == Level::Error || !has_error);
    !lasting.is_empty() && causes.all(|anomaly| anomaly.status != AnomalyStatus::Open)
}
