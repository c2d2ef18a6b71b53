//! Every way in which what runs can differ from Git, and what `tallyline/sync` says of it.

use std::fmt;

use jiff::Timestamp;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Deployed, Plan, Refusal, plan};
use crate::definition::load::Definitions;
use crate::definition::{Key, Kind, spelling};
use crate::outcome::status::{CommitStatus, Light};
use crate::words::{count, listed};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// Git has a change that is not published yet.
    Unpublished,
    /// A version came from somewhere else than the commit that is followed.
    Foreign,
    /// Stored content fails its hash.
    Damaged,
    Rollback,
    Suspended,
    /// The datastore lacks a table or column that a check needs.
    Missing,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    pub kind: Kind,
    pub name: String,
    pub cause: Cause,
    /// It holds no data and none of an engine's words.
    pub reason: String,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Findings {
    pub drift: Vec<Drift>,
    /// The tasks of which it is not known whether their tables and columns are there.
    pub unchecked: Vec<Unchecked>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Unchecked {
    pub name: String,
    /// It may quote the engine's own words.
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OverrideAction {
    Rollback,
    Suspend,
    Resume,
}

/// A person's word on a task, against Git's or back to it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Override {
    pub action: OverrideAction,
    /// The version that a rollback went back to.
    pub version: Option<i64>,
    pub by: String,
    pub reason: Option<String>,
    #[schemars(with = "String")]
    pub at: Timestamp,
}

/// The overrides of a task that are in force.
#[derive(Debug, Clone)]
pub struct Hold {
    /// The content that Git had when they began. They last for as long as it has no other.
    pub in_git: String,
    pub overrides: Vec<Override>,
}

impl Hold {
    pub(super) fn is_rollback(&self) -> bool {
        self.overrides.iter().any(|held| held.action == OverrideAction::Rollback)
    }
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.action {
            OverrideAction::Rollback => write!(f, "rolled back to version {}", self.version.unwrap_or_default()),
            OverrideAction::Suspend => f.write_str("suspended"),
            OverrideAction::Resume => f.write_str("resumed"),
        }?;
        write!(f, " by {}", self.by)?;
        self.reason.iter().try_for_each(|reason| write!(f, ": {reason}"))
    }
}

impl Drift {
    pub fn of_damage(kind: Kind, name: &str, version: i64) -> Self {
        let reason = format!("the stored content of version {version} fails its hash");
        Self { kind, name: name.to_owned(), cause: Cause::Damaged, reason }
    }

    pub fn of_override(kind: Kind, name: &str, held: &Override) -> Self {
        let cause = if held.action == OverrideAction::Rollback { Cause::Rollback } else { Cause::Suspended };
        Self { kind, name: name.to_owned(), cause, reason: held.to_string() }
    }

    pub fn can_be_healed(&self) -> bool {
        matches!(self.cause, Cause::Foreign | Cause::Damaged)
    }
}

impl Deployed {
    pub fn has_published(&self, commit: &str) -> bool {
        self.commits.iter().any(|published| published == commit)
    }
}

/// How the stored versions differ from a commit's definitions.
pub fn find(commit: &str, desired: &Definitions, deployed: &Deployed) -> Vec<Drift> {
    let differs = |kind, name: &str, how: &str| {
        let (cause, reason) = match deployed.has_published(commit) {
            true => (Cause::Foreign, format!("changed outside Git: {how}")),
            false => (Cause::Unpublished, format!("commit {commit:.7} is not published: {how}")),
        };
        Drift { kind, name: name.to_owned(), cause, reason }
    };
    let changed = desired.all().par_iter().filter_map(|valid| {
        let (kind, name) = (valid.definition.kind(), &valid.key.name);
        match deployed.current.get(&valid.key).filter(|current| !current.is_archived) {
            None => Some(differs(kind, name, "it is in Git, but not deployed")),
            Some(current) if !current.is_intact => Some(Drift::of_damage(kind, name, current.version)),
            Some(current) if current.satisfies(&valid.content().json) => None,
            Some(current) => Some(differs(kind, name, &format!("version {} is not what Git has", current.version))),
        }
    });
    let mut found: Vec<Drift> = changed.collect();
    for (key, current) in deployed.current.iter().filter(|(_, current)| !current.is_archived) {
        found.extend(
            desired.find(key).is_none().then(|| differs(current.kind, &key.name, "it is deployed, but not in Git")),
        );
        let overrides = current.hold.iter().flat_map(|hold| &hold.overrides);
        found.extend(overrides.map(|held| Drift::of_override(current.kind, &key.name, held)));
    }
    found
}

/// The plan that also undoes `healed`. What came from elsewhere locks no target, and is no reason to keep a task.
pub fn heal(
    desired: &Definitions,
    mut deployed: Deployed,
    healed: Vec<Drift>,
    allow_empty: bool,
) -> Result<Plan, Refusal> {
    for drift in &healed {
        deployed
            .current
            .entry(Key::new(drift.kind.family(), &drift.name))
            .and_modify(|current| current.is_intact = false);
    }
    let allow_empty = allow_empty || healed.iter().any(|drift| drift.cause == Cause::Foreign);
    Ok(Plan { healed, ..plan(desired, &deployed, allow_empty)? })
}

/// `tallyline/sync` for a commit that is published.
pub fn status(tasks: usize, drift: &[Drift], healed: &[Drift]) -> CommitStatus {
    let described = |drift: &[Drift]| match drift {
        [only] => format!("{}: {}", only.name, only.reason),
        all => listed(all.iter().map(|drift| format!("{} ({})", drift.name, spelling(&drift.cause)))),
    };
    let published = format!("Published: {}", count(tasks, "task"));
    match (drift.len(), healed.len()) {
        (0, 0) => CommitStatus::new(Light::Success, &published),
        (0, _) => CommitStatus::new(Light::Success, &format!("{published}; healed {}", described(healed))),
        (1, _) => CommitStatus::new(Light::Failure, &format!("Drifted: {}", described(drift))),
        (many, _) => CommitStatus::new(Light::Failure, &format!("Drifted in {many} ways: {}", described(drift))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::definition::Family;
    use crate::plan::tests::desired;

    fn causes(commit: &str, git: &Definitions, deployed: &Deployed) -> Vec<String> {
        find(commit, git, deployed).iter().map(|drift| format!("{} {:?}", drift.name, drift.cause)).collect()
    }

    #[test]
    fn a_difference_is_foreign_once_its_commit_is_published_and_no_lock_keeps_it() {
        let git = desired(&[("a", "t", 0), ("b", "t", 0)]);
        let deployed =
            Deployed { commits: vec!["1".into()], ..Deployed::of(&desired(&[("a", "other", 0), ("c", "t", 0)])) };
        assert_eq!(causes("2", &git, &deployed), ["a Unpublished", "b Unpublished", "c Unpublished"]);
        assert_eq!(causes("1", &git, &deployed), ["a Foreign", "b Foreign", "c Foreign"]);
        assert!(plan(&git, &deployed, false).is_err());
        assert_eq!(heal(&git, deployed.clone(), find("1", &git, &deployed), false).unwrap().changes.len(), 3);
    }

    #[test]
    fn a_rollback_lasts_until_git_changes_that_task() {
        let [old, git, newer] = [0, 1, 2].map(|tolerance| desired(&[("a", "t", tolerance)]));
        let (key, mut deployed) = (Key::new(Family::Task, "a"), Deployed::of(&old));
        let (action, at) = (OverrideAction::Rollback, Timestamp::UNIX_EPOCH);
        let overrides = vec![Override { action, version: Some(1), by: "tester".into(), reason: None, at }];
        let in_git = Deployed::of(&git).current[&key].json.clone();
        deployed.current.get_mut(&key).unwrap().hold = Some(Hold { in_git, overrides });

        assert_eq!(causes("1", &git, &deployed), ["a Rollback"]);
        let sizes = |git| plan(git, &deployed, true).map(|plan| (plan.changes.len(), plan.released.len())).unwrap();
        assert_eq!([sizes(&git), sizes(&newer), sizes(&old), sizes(&desired(&[]))], [(0, 0), (1, 1), (0, 1), (1, 1)]);
    }
}
