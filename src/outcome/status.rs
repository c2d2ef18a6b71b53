//! What a commit's statuses say. They hold names and counts, never data.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Verdict;
use crate::words::{count, listed, one_line};

/// The strictest forge takes no more characters in a description.
const LONGEST_DESCRIPTION: usize = 140;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Light {
    Pending,
    Success,
    Failure,
    Error,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Validate,
    Plan,
    Preview,
    Sync,
    Results,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CommitStatus {
    pub light: Light,
    pub description: String,
}

/// Where one active task stands.
#[derive(Debug, Clone, Default)]
pub struct Standing {
    pub task: String,
    /// Of its latest run that counts.
    pub verdict: Option<Verdict>,
    pub awaits_first_run: bool,
    pub is_overdue: bool,
    pub is_suspended: bool,
    /// Whether a period has failed that no rerun has cleared.
    pub has_failed_period: bool,
    pub awaits_review: bool,
}

impl Topic {
    pub fn is_of_pull_request(self) -> bool {
        matches!(self, Self::Validate | Self::Plan | Self::Preview)
    }

    /// The status's name on the forge.
    pub fn context(self, environment: Option<&str>) -> String {
        ["tallyline"].into_iter().chain(environment).chain([crate::definition::spelling(&self).as_str()]).join("/")
    }
}

impl CommitStatus {
    pub fn new(light: Light, description: &str) -> Self {
        Self { light, description: one_line(description, LONGEST_DESCRIPTION) }
    }

    /// `tallyline/results`, from the tasks that plainly passed and the standings of all others.
    pub fn results(passed: usize, others: &[Standing]) -> Self {
        let total = count(passed + others.len(), "task");
        // Until a new version has run, the verdict of the old one says nothing about this commit.
        let verdict = |task: &Standing| task.verdict.filter(|_| !task.awaits_first_run);
        let those = |test: &dyn Fn(&Standing) -> bool| -> Vec<&str> {
            others.iter().filter(|task| test(task)).map(|task| task.task.as_str()).sorted().collect()
        };
        let share = |names: &[&str], what: &str| format!("{} of {total} {what}: {}", names.len(), listed(names));
        let failed = those(&|task| verdict(task) == Some(Verdict::Failed) || task.has_failed_period);
        let unknown = those(&|task| verdict(task) == Some(Verdict::Unknown));
        let suspended = those(&|task| task.is_suspended);
        let overdue = those(&|task| task.is_overdue);
        let in_review = those(&|task| task.awaits_review);
        if !failed.is_empty() {
            return Self::new(Light::Failure, &share(&failed, "failed"));
        } else if !suspended.is_empty() {
            return Self::new(Light::Error, &share(&suspended, "suspended"));
        } else if !unknown.is_empty() {
            return Self::new(Light::Error, &share(&unknown, "could not be checked"));
        } else if !overdue.is_empty() {
            return Self::new(Light::Error, &share(&overdue, "overdue"));
        } else if others.iter().any(|task| task.awaits_first_run) {
            // No count here: it would change, and be posted, with every run.
            return Self::new(Light::Pending, "Running the new versions");
        } else if !in_review.is_empty() {
            return Self::new(Light::Pending, &share(&in_review, "awaiting review"));
        }
        let warned = those(&|task| task.verdict == Some(Verdict::Warned));
        let not_due = those(&|task| task.verdict.is_none()).len();
        let mut parts = vec![format!("{} of {total} passed", passed + others.len() - warned.len() - not_due)];
        parts.extend((not_due > 0).then(|| format!("{not_due} not due yet")));
        parts.extend((!warned.is_empty()).then(|| format!("{} warned: {}", warned.len(), listed(&warned))));
        Self::new(Light::Success, &parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_standing_decides() {
        let task = |name: &str, verdict| Standing { task: name.to_owned(), verdict, ..Standing::default() };
        let mut others = vec![task("later", None), task("soft", Some(Verdict::Warned))];
        let mut add = |standing| {
            others.push(standing);
            let status = CommitStatus::results(3, &others);
            (status.light, status.description)
        };
        let fine = add(task("fine", Some(Verdict::Passed)));
        assert_eq!(fine, (Light::Success, "4 of 6 tasks passed, 1 not due yet, 1 warned: soft".into()));
        assert_eq!(add(Standing { awaits_first_run: true, ..task("fixed", Some(Verdict::Failed)) }).0, Light::Pending);
        let stale = add(Standing { is_overdue: true, ..task("stale", Some(Verdict::Passed)) });
        assert_eq!(stale, (Light::Error, "1 of 8 tasks overdue: stale".into()));
        assert_eq!(add(task("down", Some(Verdict::Unknown))).1, "1 of 9 tasks could not be checked: down");
        let monday = add(Standing { has_failed_period: true, ..task("daily", Some(Verdict::Passed)) });
        assert_eq!(monday, (Light::Failure, "1 of 10 tasks failed: daily".into()));
        assert_eq!(add(task("bad", Some(Verdict::Failed))).1, "2 of 11 tasks failed: bad, daily");
    }

    #[test]
    fn a_description_is_one_short_line() {
        let status = CommitStatus::new(Light::Failure, &"é\n".repeat(200));
        assert_eq!(status.description.chars().count(), 140);
        assert!(!status.description.contains('\n'));
        let [at, past] = [140, 141].map(|length| CommitStatus::new(Light::Failure, &"é".repeat(length)).description);
        assert_eq!((at, past), ("é".repeat(140), "é".repeat(139) + "…"));
    }
}
