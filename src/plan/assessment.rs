//! What merging a pull request would do, and its three statuses. They hold names, outcomes and tallies, never data.

use itertools::Itertools;

use super::{Change, tally};
use crate::definition::Diagnostic;
use crate::outcome::status::{CommitStatus, Light, Topic};
use crate::outcome::{CheckResult, Outcome};
use crate::words::{count, listed};

#[derive(Debug, Clone)]
pub enum Assessment {
    /// It could not be looked at, through no fault of its own.
    Unknown(&'static str),
    /// It can't be merged, or the merge would not be published.
    Refused(String),
    Invalid(Vec<Diagnostic>),
    Planned {
        definitions: usize,
        /// Warnings, and as errors the changes that its author may not make.
        diagnostics: Vec<Diagnostic>,
        changes: Vec<Change>,
        preview: Preview,
    },
}

#[derive(Debug, Clone)]
pub enum Preview {
    LeftOut(&'static str),
    Running,
    Interrupted,
    Done(Vec<TaskPreview>),
}

/// A task with checks that changed.
#[derive(Debug, Clone)]
pub struct TaskPreview {
    pub task: String,
    /// Why it was not run.
    pub left_out: Option<String>,
    pub could_not_execute: bool,
    pub checks: Vec<CheckPreview>,
    pub backtests: Vec<Backtest>,
}

#[derive(Debug, Clone)]
pub struct CheckPreview {
    /// There is none for a new check.
    pub before: Option<CheckResult>,
    pub after: CheckResult,
}

/// A check's stored values, judged by the new threshold and by the deployed one.
#[derive(Debug, Clone, PartialEq)]
pub struct Backtest {
    pub check: String,
    pub runs: usize,
    pub would_fail: usize,
    pub deployed_fails: usize,
}

impl Assessment {
    pub fn statuses(&self) -> [(Topic, CommitStatus); 3] {
        let status = |light, description: &str| CommitStatus::new(light, description);
        let unplanned = |validate: CommitStatus| {
            let plan = status(validate.light, "No plan: see the status `validate`");
            [validate, plan, Preview::LeftOut("there is no plan").status()]
        };
        let [validate, plan, preview] = match self {
            Self::Unknown(reason) => [(); 3].map(|()| status(Light::Error, reason)),
            Self::Refused(reason) => unplanned(status(Light::Failure, reason)),
            Self::Invalid(diagnostics) => unplanned(validity(0, diagnostics)),
            Self::Planned { definitions, diagnostics, changes, preview } => {
                let names = listed(changes.iter().map(|change| &change.name));
                let plan =
                    if names.is_empty() { "No changes".into() } else { format!("{}: {names}", tally(changes, false)) };
                [validity(*definitions, diagnostics), status(Light::Success, &plan), preview.status()]
            }
        };
        [(Topic::Validate, validate), (Topic::Plan, plan), (Topic::Preview, preview)]
    }

    /// Whether it is worth starting a comment for.
    pub fn has_news(&self) -> bool {
        match self {
            Self::Planned { changes, .. } => !changes.is_empty(),
            Self::Invalid(_) | Self::Refused(_) => true,
            Self::Unknown(_) => false,
        }
    }

    pub fn with_preview(mut self, new: Preview) -> Self {
        if let Self::Planned { preview, .. } = &mut self {
            *preview = new;
        }
        self
    }
}

fn validity(definitions: usize, diagnostics: &[Diagnostic]) -> CommitStatus {
    match &diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).collect_vec()[..] {
        [] => CommitStatus::new(Light::Success, &format!("Valid: {}", count(definitions, "definition"))),
        [only] => CommitStatus::new(Light::Failure, &only.to_string()),
        all @ [first, ..] => CommitStatus::new(Light::Failure, &format!("{} errors: {first}", all.len())),
    }
}

impl Preview {
    pub fn status(&self) -> CommitStatus {
        match self {
            Self::LeftOut(reason) => CommitStatus::new(Light::Success, &format!("Not previewed: {reason}")),
            Self::Running => CommitStatus::new(Light::Pending, "Running the changed checks"),
            Self::Interrupted => {
                CommitStatus::new(Light::Error, "The controller stopped; it previews again when it starts")
            }
            Self::Done(tasks) => outcome(tasks),
        }
    }
}

/// A finding is no failure here: a right check may expose wrong data.
fn outcome(tasks: &[TaskPreview]) -> CommitStatus {
    let broken = tasks.iter().filter(|task| task.could_not_execute).map(|task| &task.task).collect_vec();
    if !broken.is_empty() {
        let names = listed(&broken);
        return CommitStatus::new(
            Light::Failure,
            &format!("{} could not execute: {names}", count(broken.len(), "task")),
        );
    }
    let reasons = tasks.iter().filter_map(|task| task.left_out.as_ref()).collect_vec();
    let checks = tasks.iter().flat_map(|task| &task.checks).collect_vec();
    let matching = checks.iter().filter(|check| check.after.outcome == Outcome::Match).count();
    let flipped = checks.iter().filter(|check| check.has_flipped()).count();
    let ran = format!("Ran {}: {matching} matched, {flipped} flipped", count(checks.len(), "changed check"));
    let description = match &reasons[..] {
        [] => ran,
        [reason, ..] if checks.is_empty() => format!("Not previewed: {reason}"),
        [reason, ..] => format!("{ran}; {} not previewed: {reason}", count(reasons.len(), "task")),
    };
    CommitStatus::new(Light::Success, &description)
}

impl CheckPreview {
    pub fn has_flipped(&self) -> bool {
        self.before.as_ref().is_some_and(|before| before.outcome != self.after.outcome)
    }
}
