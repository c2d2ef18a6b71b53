use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{CheckResult, Evidence, Fault, Finding, Kept, Port, RowCounts, is_cut_short};
use crate::definition::{Kind, Level, Task};
use crate::value::{Value, ValueType};

/// Did it execute?
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Queued,
    Running,
    Succeeded,
    Failed,
    TimedOut,
    Skipped,
    AwaitingReview,
    ReviewTimedOut,
}

/// Is the data right?
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Warned,
    Unknown,
    Failed,
}

/// What started a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Publish,
    Schedule,
    Manual,
}

/// From `start` up to, not including, `end`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Span {
    #[schemars(with = "String")]
    pub start: Timestamp,
    #[schemars(with = "String")]
    pub end: Timestamp,
}

/// What a run was asked to do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub trigger: Trigger,
    /// The slot, or `--at`, or the moment of asking. `${run.time}` gives it.
    #[schemars(with = "String")]
    pub scheduled_for: Timestamp,
    /// Whether `--at` chose that moment.
    pub backdated: bool,
    /// The number of slots that the run stands for. It is more than 1 after an outage.
    pub covers: u64,
    /// The number of earlier periods that were too far back to be run.
    pub missed: u64,
    /// What `--var` gave, as it was typed.
    pub overrides: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunResult {
    pub state: State,
    pub verdict: Option<Verdict>,
    /// Why the run as a whole was skipped or failed.
    pub message: Option<String>,
    pub attempts: u32,
    pub checks: Vec<CheckResult>,
    /// What the `VARIABLE` handler exported.
    pub variables: BTreeMap<String, Json>,
    pub variable_types: BTreeMap<String, ValueType>,
    /// The value of each variable that the run used.
    pub inputs: BTreeMap<String, Json>,
    /// This and the rest are a Checklist's.
    pub port: Option<Port>,
    /// The first 25, in key order.
    pub findings: Option<Vec<Finding>>,
    pub finding_count: Option<u64>,
    pub rows: Option<RowCounts>,
    pub kept: Option<Kept>,
    /// The id of the review that the run waits for, or ended with.
    pub review: Option<i64>,
    #[serde(skip)]
    pub evidence: Option<Arc<Evidence>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// A run straight from files has no id, version or commit.
    pub id: Option<i64>,
    pub task: String,
    pub kind: Kind,
    pub version: Option<i64>,
    pub commit: Option<String>,
    /// The version of each Resource that the run used.
    pub resources: BTreeMap<String, i64>,
    #[serde(flatten)]
    pub request: Request,
    pub period: Option<Span>,
    pub draft: bool,
    /// A trial is recorded, but changes no status and exports nothing to other tasks.
    pub trial: bool,
    #[schemars(with = "Option<String>")]
    pub started_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub finished_at: Option<Timestamp>,
    /// Whether its failing rows and its log are gone, since they were older than `--keep-details`.
    #[serde(default)]
    pub details_expired: bool,
    #[serde(flatten)]
    pub result: RunResult,
}

impl State {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::AwaitingReview)
    }

    /// Whether the run ended without having executed all its checks.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut | Self::Skipped | Self::ReviewTimedOut)
    }
}

impl Request {
    pub fn new(trigger: Trigger, scheduled_for: Timestamp) -> Self {
        Self { trigger, scheduled_for, backdated: false, covers: 1, missed: 0, overrides: BTreeMap::new() }
    }
}

impl Run {
    /// A run of `task` that has not started.
    pub fn new(task: &Task, request: Request) -> Self {
        let moment = request.scheduled_for.to_zoned_datetime(task.zone().clone());
        let period = task.settings.period.and_then(|period| period.last_before(&moment));
        Self {
            id: None,
            task: task.name().to_owned(),
            kind: task.kind(),
            version: None,
            commit: None,
            resources: BTreeMap::new(),
            period: period.map(|period| Span { start: period.start.timestamp(), end: period.end.timestamp() }),
            draft: task.is_draft(),
            trial: !request.overrides.is_empty() || (request.backdated && task.settings.period.is_none()),
            request,
            started_at: None,
            finished_at: None,
            details_expired: false,
            result: RunResult::without_checks(State::Queued, None),
        }
    }

    pub fn started(self, at: Timestamp) -> Self {
        Self { started_at: Some(at), result: RunResult::without_checks(State::Running, None), ..self }
    }

    /// Ends a run that could not be executed at all.
    pub fn failed(self, why: String, at: Timestamp) -> Self {
        Self { finished_at: Some(at), result: RunResult::without_checks(State::Failed, Some(why)), ..self }
    }

    /// Leaves the outcomes, values and counts.
    pub fn drop_details(&mut self) {
        self.result.checks.iter_mut().for_each(|check| check.sample = None);
        (self.result.findings, self.result.kept, self.details_expired) = (None, None, true);
    }
}

impl RunResult {
    /// A run that has not ended, or that ended before any check was tried.
    pub fn without_checks(state: State, message: Option<String>) -> Self {
        Self {
            state,
            verdict: state.has_ended().then_some(Verdict::Unknown),
            message,
            attempts: 0,
            checks: Vec::new(),
            variables: BTreeMap::new(),
            variable_types: BTreeMap::new(),
            inputs: BTreeMap::new(),
            port: None,
            findings: None,
            finding_count: None,
            rows: None,
            kept: None,
            review: None,
            evidence: None,
        }
    }

    /// The state and verdict that follow from these checks.
    pub fn of(checks: Vec<CheckResult>) -> Self {
        let faulted = |fault| checks.iter().any(|check| check.fault == Some(fault));
        let found = |level| checks.iter().any(|check| check.is_finding() && check.level == level);
        let state = match () {
            () if faulted(Fault::Failed) => State::Failed,
            () if faulted(Fault::TimedOut) => State::TimedOut,
            () => State::Succeeded,
        };
        let verdict = match () {
            () if found(Level::Error) => Verdict::Failed,
            () if state.is_fault() => Verdict::Unknown,
            () if found(Level::Warn) => Verdict::Warned,
            () => Verdict::Passed,
        };
        Self { verdict: Some(verdict), checks, attempts: 1, ..Self::without_checks(state, None) }
    }

    /// Whether a Checklist's findings no longer stand, since a reviewer has corrected, accepted or approved them.
    pub fn is_settled(&self) -> bool {
        matches!(self.port, Some(Port::Approved | Port::Bypassed))
    }

    /// Marks a fault that lies outside the checks. What they found still stands.
    pub fn fail(&mut self, message: String) {
        self.state = State::Failed;
        self.verdict = self.verdict.filter(|verdict| *verdict == Verdict::Failed).or(Some(Verdict::Unknown));
        self.message = Some(message);
    }

    /// Fires the task's `VARIABLE` handler. A NULL is not exported: `x = NULL` would find no row, and pass.
    pub fn export(&mut self, task: &Task) {
        for (variable, name) in task.exports() {
            let check = self.checks.iter().find(|check| check.name == name && !is_cut_short(&check.actual));
            if let Some(CheckResult { actual, actual_type: Some(actual_type), .. }) = check {
                self.variables.insert(variable.to_owned(), actual.clone());
                self.variable_types.insert(variable.to_owned(), *actual_type);
            }
        }
    }

    /// The exported variables, with their types.
    pub fn exported(&self) -> BTreeMap<String, Value> {
        let typed = |name: &String, json: &Json| match json.as_str() {
            Some(text) => Value::parse(text, *self.variable_types.get(name)?, &TimeZone::UTC),
            None => Some(Value::from_json(json)),
        };
        self.variables.iter().filter_map(|(name, json)| Some((name.clone(), typed(name, json)?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::Outcome;

    #[test]
    fn a_failure_outranks_a_fault_which_outranks_a_warning() {
        let check = |level, outcome| CheckResult::new("c", level, outcome);
        let fault = |fault| CheckResult::faulty("c", Level::Warn, fault, "");
        let warning = check(Level::Warn, Outcome::Unable);
        for (checks, state, verdict) in [
            (vec![check(Level::Error, Outcome::Match)], State::Succeeded, Verdict::Passed),
            (vec![warning.clone()], State::Succeeded, Verdict::Warned),
            (vec![warning, fault(Fault::TimedOut)], State::TimedOut, Verdict::Unknown),
            (vec![fault(Fault::TimedOut), fault(Fault::Failed)], State::Failed, Verdict::Unknown),
            (vec![check(Level::Error, Outcome::Unable), fault(Fault::Failed)], State::Failed, Verdict::Failed),
        ] {
            let result = RunResult::of(checks);
            assert_eq!((result.state, result.verdict), (state, Some(verdict)));
        }
    }
}
