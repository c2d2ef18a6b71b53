//! How a task stands, in one word, for the overview and for metrics.

use super::TaskRow;
use crate::definition::Status;
use crate::outcome::Verdict;

/// One word for a task, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Condition {
    Failed,
    Unknown,
    Overdue,
    Suspended,
    InReview,
    Warned,
    NotRun,
    Passed,
    Draft,
}

impl Condition {
    pub const ALL: [Self; 9] = [
        Self::Failed,
        Self::Unknown,
        Self::Overdue,
        Self::Suspended,
        Self::InReview,
        Self::Warned,
        Self::NotRun,
        Self::Passed,
        Self::Draft,
    ];

    pub fn word(self) -> &'static str {
        ["failed", "unknown", "overdue", "suspended", "in_review", "warned", "not_run", "passed", "draft"]
            [self as usize]
    }
}

impl TaskRow {
    /// A task that is not running shows that, never its last pass.
    pub fn condition(&self) -> Condition {
        match self.verdict {
            _ if self.status == Status::Draft => Condition::Draft,
            _ if self.suspended => Condition::Suspended,
            _ if !self.failed_period_ends.is_empty() => Condition::Failed,
            Some(Verdict::Failed) => Condition::Failed,
            _ if self.overdue => Condition::Overdue,
            Some(Verdict::Unknown) => Condition::Unknown,
            _ if self.in_review => Condition::InReview,
            Some(Verdict::Warned) => Condition::Warned,
            Some(Verdict::Passed) => Condition::Passed,
            None => Condition::NotRun,
        }
    }
}
