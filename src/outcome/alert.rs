//! When a Notifier is told about a task, and what.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::anomaly::{self, Anomaly, AnomalyKind};
use super::{Run, Span, State, Verdict};
use crate::definition::{Level, Policy, spelling};

/// A notice lists no more problems than this, the newest first, and counts the rest.
const MOST_PROBLEMS: usize = 100;

/// One thing that is wrong with a task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    pub kind: ProblemKind,
    /// The anomaly's or the review's.
    pub id: Option<i64>,
    pub checks: Vec<String>,
    pub level: Option<Level>,
    pub period: Option<Span>,
    pub since: Timestamp,
    pub assignee: Option<String>,
    pub description: Option<String>,
    /// It may quote data and the engine's own words.
    pub message: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    Anomaly,
    /// The run did not execute all its checks.
    Fault,
    Review,
    /// A slot is long past, and its run has not ended.
    Overdue,
    /// An anomaly about periods that went unchecked.
    Missed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// There is a problem that the Notifier has not been told of.
    Problem,
    Reminder,
    Recovered,
    Passed,
}

/// What a message says about one task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    pub event: Event,
    pub task: String,
    pub owner: String,
    /// This and the next four are of the task's latest run.
    pub run: i64,
    pub commit: Option<String>,
    pub period: Option<Span>,
    pub state: State,
    pub verdict: Option<Verdict>,
    pub problems: Vec<Problem>,
    pub more_problems: usize,
}

/// Why a task is looked at.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Occasion {
    /// The run has just ended, and the task may be overdue all the same.
    NewRun {
        is_overdue: bool,
    },
    FellOverdue,
    /// A reminder, a mute or an acknowledgement.
    Other,
}

/// Where a task stands.
pub struct Situation<'a> {
    pub run: &'a Run,
    pub occasion: Occasion,
    pub owner: &'a str,
    /// The unacknowledged anomalies and the open reviews, of all periods.
    pub open: Vec<Problem>,
    pub muted_until: Option<Timestamp>,
    /// Whether no run is to come, since it is suspended or has lost its schedule.
    pub is_at_rest: bool,
}

/// What one Notifier has been told about one task since it last passed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    /// The keys of the problems that it knows, among those that last.
    told: BTreeSet<String>,
    told_at: Option<Timestamp>,
    fault_since: Option<Timestamp>,
    pub overdue_since: Option<Timestamp>,
    /// When to look again, if no run comes first.
    pub due_at: Option<Timestamp>,
}

/// Whether the run executed whole, and left no finding standing.
pub fn has_passed(run: &Run) -> bool {
    run.result.state == State::Succeeded && anomaly::findings(run).next().is_none()
}

impl Problem {
    fn new(kind: ProblemKind, period: Option<Span>, since: Timestamp) -> Self {
        let (id, level, assignee, description, message) = Default::default();
        Self { kind, id, checks: Vec::new(), level, period, since, assignee, description, message }
    }

    pub fn of_anomaly(anomaly: Anomaly) -> Self {
        let kind = if anomaly.kind == AnomalyKind::Missed { ProblemKind::Missed } else { ProblemKind::Anomaly };
        Self {
            id: Some(anomaly.id),
            checks: vec![anomaly.check],
            level: Some(anomaly.level),
            assignee: Some(anomaly.assignee),
            description: anomaly.description,
            message: anomaly.message,
            ..Self::new(kind, anomaly.period, anomaly.first_seen)
        }
    }

    pub fn of_review(review: &super::review::Review) -> Self {
        Self { id: Some(review.id), ..Self::new(ProblemKind::Review, review.period, review.opened_at) }
    }

    fn of_fault(run: &Run, since: Timestamp) -> Self {
        let faulty = || run.result.checks.iter().filter(|check| check.fault.is_some());
        Self {
            checks: faulty().map(|check| check.name.clone()).collect(),
            message: run.result.message.clone().or_else(|| faulty().find_map(|check| check.message.clone())),
            ..Self::new(ProblemKind::Fault, run.period, since)
        }
    }

    /// A warning that becomes an error is news.
    fn key(&self) -> String {
        format!("{} {} {}", spelling(&self.kind), self.id.unwrap_or_default(), spelling(&self.level))
    }
}

impl Alert {
    /// Takes in where the task stands, and returns what is to be sent now.
    pub fn update(&mut self, situation: &Situation, policy: &Policy, now: Timestamp) -> Option<Notice> {
        let Situation { run, occasion, muted_until, .. } = *situation;
        self.fault_since = run.result.state.is_fault().then(|| self.fault_since.unwrap_or(now));
        let fault = self.fault_since.map(|since| Problem::of_fault(run, since));
        // Only a run ends it, or an old pass could be told as a recovery.
        self.overdue_since = match occasion {
            Occasion::FellOverdue => self.overdue_since.or(Some(now)),
            Occasion::NewRun { is_overdue: false } => None,
            _ => self.overdue_since,
        };
        if situation.is_at_rest && self.overdue_since.take().is_some() && fault.is_none() && situation.open.is_empty() {
            self.told_at = None;
        }
        let overdue = self.overdue_since.map(|since| Problem::new(ProblemKind::Overdue, None, since));
        let problems: Vec<Problem> = overdue.into_iter().chain(fault).chain(situation.open.iter().cloned()).collect();
        let keys: BTreeSet<String> = problems.iter().map(Problem::key).collect();
        let has_passed = has_passed(run);
        let has_recovered = has_passed && problems.is_empty() && self.told_at.take().is_some();
        if muted_until.is_some() {
            // Whatever still lasts when the mute ends is then news.
            self.told.clear();
            self.due_at = muted_until.filter(|_| !problems.is_empty());
            return None;
        }

        let is_new_run = matches!(occasion, Occasion::NewRun { .. });
        let repeat_at = |told_at: Timestamp| told_at.checked_add(policy.repeat_every.0.0).ok();
        let is_due = self.told_at.and_then(repeat_at).is_some_and(|due| due <= now);
        let event = match () {
            () if !keys.is_subset(&self.told) => Some(Event::Problem),
            () if !problems.is_empty() && is_due => Some(Event::Reminder),
            () if has_recovered && (policy.notify_on_recovery || policy.notify_on_success) => Some(Event::Recovered),
            () if has_passed && is_new_run && policy.notify_on_success => Some(Event::Passed),
            () => None,
        };
        if matches!(event, Some(Event::Problem | Event::Reminder)) {
            self.told_at = Some(now);
        }
        self.due_at = self.told_at.filter(|_| !problems.is_empty()).and_then(repeat_at);
        self.told = keys;
        event.map(|event| Notice::new(event, situation, problems))
    }
}

impl Notice {
    fn new(event: Event, situation: &Situation, mut problems: Vec<Problem>) -> Self {
        let run = situation.run;
        let more_problems = problems.len().saturating_sub(MOST_PROBLEMS);
        problems.truncate(MOST_PROBLEMS);
        Self {
            event,
            task: run.task.clone(),
            owner: situation.owner.to_owned(),
            run: run.id.unwrap_or_default(),
            commit: run.commit.clone(),
            period: run.period,
            state: run.result.state,
            verdict: run.result.verdict,
            problems,
            more_problems,
        }
    }
}
