//! From what Git holds and what is deployed to what must change. A plan is a value; the store applies it.

pub mod access;
pub mod assessment;
pub mod checks;
pub mod drift;

use std::collections::BTreeMap;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;

use self::drift::{Drift, Hold};
use crate::definition::load::{Definitions, Valid};
use crate::definition::{Body, Content, Definition, Family, Key, Kind, spelling};

/// The newest version of everything that was ever published.
#[derive(Debug, Clone, Default)]
pub struct Deployed {
    /// Counts publications, so that a plan made before one can't be applied after it.
    pub serial: i64,
    /// The commit that was last published, and the one that a controller last published.
    pub commits: Vec<String>,
    pub current: BTreeMap<Key, Current>,
}

#[derive(Debug, Clone)]
pub struct Current {
    pub kind: Kind,
    pub version: i64,
    /// The definition's [`Content`].
    pub json: String,
    pub is_archived: bool,
    /// Whether the content is the one that was published.
    pub is_intact: bool,
    pub hold: Option<Hold>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Archive,
    Restore,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Change {
    pub action: Action,
    pub kind: Kind,
    pub name: String,
    /// The version that is made, or the one that is archived.
    pub version: i64,
    #[serde(skip)]
    pub before: Option<String>,
    #[serde(skip)]
    pub after: Option<Content>,
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub serial: i64,
    pub changes: Vec<Change>,
    /// The tasks whose rollback or suspension ends, because Git has changed them.
    pub released: Vec<String>,
    /// The drift that the changes undo.
    pub healed: Vec<Drift>,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("this would archive every task ({0}): pass `--allow-empty` if that is meant")]
    Empty(usize),
    #[error("no definition was found: check the path, or pass `--allow-empty`")]
    Nothing,
    #[error("the target of `{name}` is locked to {was}: give the task a new name to point it at {now}")]
    LockedTarget { name: String, was: String, now: String },
}

impl Change {
    pub fn key(&self) -> Key {
        Key::new(self.kind.family(), &self.name)
    }
}

impl Current {
    pub fn new(kind: Kind, version: i64, json: String) -> Self {
        Self { kind, version, json, is_archived: false, is_intact: true, hold: None }
    }

    /// Whether Git's content asks for nothing new: it is what runs, or what a rollback has set aside.
    fn satisfies(&self, json: &str) -> bool {
        let is_set_aside = self.hold.as_ref().is_some_and(|hold| hold.is_rollback() && hold.in_git == json);
        !self.is_archived && (self.json == json || is_set_aside)
    }
}

impl Deployed {
    /// What would be deployed if these definitions alone had been published.
    pub fn of(definitions: &Definitions) -> Self {
        let current =
            |valid: &Valid| (valid.key.clone(), Current::new(valid.definition.kind(), 1, valid.content().json.clone()));
        let current = definitions.all().par_iter().map(current).collect();
        Self { current, ..Self::default() }
    }
}

pub fn plan(desired: &Definitions, deployed: &Deployed, allow_empty: bool) -> Result<Plan, Refusal> {
    let live = || deployed.current.iter().filter(|(_, current)| !current.is_archived);
    let live_tasks = live().filter(|(key, _)| key.family == Family::Task).count();
    if !allow_empty && live_tasks > 0 && desired.tasks().next().is_none() {
        return Err(Refusal::Empty(live_tasks));
    } else if !allow_empty && desired.is_empty() && deployed.current.is_empty() {
        return Err(Refusal::Nothing);
    }

    let changes: Vec<_> =
        desired.all().par_iter().map(|valid| change(valid, deployed.current.get(&valid.key))).collect();
    let mut changes: Vec<Change> = changes.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?;

    changes.extend(live().filter(|(key, _)| desired.find(key).is_none()).map(|(key, current)| Change {
        action: Action::Archive,
        kind: current.kind,
        name: key.name.clone(),
        version: current.version,
        before: Some(current.json.clone()),
        after: None,
    }));

    let is_changed_in_git =
        |key: &Key, hold: &Hold| desired.find(key).is_none_or(|valid| valid.content().json != hold.in_git);
    let released =
        live().filter(|(key, current)| current.hold.as_ref().is_some_and(|hold| is_changed_in_git(key, hold)));
    let released = released.map(|(key, _)| key.name.clone()).collect();
    Ok(Plan { serial: deployed.serial, changes, released, healed: Vec::new() })
}

/// "1 to create, 2 to update". `is_applied` words it in the past.
pub fn tally(changes: &[Change], is_applied: bool) -> String {
    let tallies = [Action::Create, Action::Update, Action::Archive, Action::Restore].into_iter().filter_map(|action| {
        let (number, verb) = (changes.iter().filter(|change| change.action == action).count(), spelling(&action));
        (number > 0).then(|| if is_applied { format!("{number} {verb}d") } else { format!("{number} to {verb}") })
    });
    if changes.is_empty() { "no changes".to_owned() } else { tallies.collect::<Vec<_>>().join(", ") }
}

fn change(valid: &Valid, current: Option<&Current>) -> Result<Option<Change>, Refusal> {
    let (definition, content) = (&valid.definition, valid.content());
    let action = match current {
        None => Action::Create,
        Some(current) if current.is_archived => Action::Restore,
        Some(current) if current.is_intact && current.satisfies(&content.json) => return Ok(None),
        Some(_) => Action::Update,
    };
    let name = definition.metadata().name.clone();
    let before =
        current.filter(|current| current.is_intact).and_then(|current| Definition::from_json(&current.json).ok());
    if let (Some(was), Some(now)) = (before.as_ref().and_then(locked_target), locked_target(definition))
        && was != now
    {
        return Err(Refusal::LockedTarget { name, was, now });
    }
    Ok(Some(Change {
        action,
        kind: definition.kind(),
        name,
        version: current.map_or(1, |current| current.version + 1),
        before: current.map(|current| current.json.clone()),
        after: Some(content.clone()),
    }))
}

/// The history of a comparison is the history of one table, so that table can't be swapped under its name.
fn locked_target(definition: &Definition) -> Option<String> {
    let Body::AggregationComparison(comparison) = &definition.as_task()?.body else { return None };
    Some(format!("`{}` on `{}`", &*comparison.target.table, comparison.target.resource_id))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::definition::load::{Files, Options, load};

    /// A comparison for each (name, table, tolerance), with their resource.
    pub fn desired(tasks: &[(&str, &str, u8)]) -> Definitions {
        let mut yaml =
            "{apiVersion: tallyline/v1, kind: Resource, metadata: {name: db}, spec: {type: sqlite, path: x}}"
                .to_owned();
        for (name, table, tolerance) in tasks {
            yaml += &format!(
                "\n---\n{{apiVersion: tallyline/v1, kind: AggregationComparison, metadata: {{name: {name}, description: d}}, spec: {{\
                 target: {{resourceId: db, table: {table}, aggregation: SUM(n)}}, reference: {{table: b, aggregation: SUM(n)}}, \
                 tolerance: {tolerance}}}}}"
            );
        }
        definitions(&yaml)
    }

    pub fn definitions(yaml: &str) -> Definitions {
        let loaded =
            load(Files { contents: vec![("a.yaml".into(), yaml.into())], ..Files::default() }, &Options::default());
        loaded.definitions.unwrap_or_else(|| panic!("{:?}", loaded.diagnostics))
    }

    fn apply(deployed: &mut Deployed, desired: &Definitions) -> Vec<(Action, String, i64)> {
        let changes = plan(desired, deployed, true).unwrap().changes;
        for change in &changes {
            let json = change.after.clone().map(|content| content.json).or(change.before.clone()).unwrap();
            let current =
                Current { is_archived: change.after.is_none(), ..Current::new(change.kind, change.version, json) };
            deployed.current.insert(change.key(), current);
        }
        changes.into_iter().map(|change| (change.action, change.name, change.version)).collect()
    }

    #[test]
    fn what_leaves_git_is_archived_and_comes_back_as_a_new_version() {
        let mut deployed = Deployed::of(&desired(&[("a", "t", 0), ("b", "t", 0)]));
        let changes = apply(&mut deployed, &desired(&[("a", "t", 1), ("c", "t", 0)]));
        assert_eq!(
            changes,
            [(Action::Update, "a".into(), 2), (Action::Create, "c".into(), 1), (Action::Archive, "b".into(), 1)]
        );
        let changes = apply(&mut deployed, &desired(&[("a", "t", 1), ("b", "t", 0), ("c", "t", 0)]));
        assert_eq!(changes, [(Action::Restore, "b".into(), 2)]);
    }

    #[test]
    fn archiving_every_task_or_moving_a_target_is_refused() {
        let deployed = Deployed::of(&desired(&[("a", "t", 0)]));
        assert_eq!(plan(&desired(&[]), &deployed, false).unwrap_err(), Refusal::Empty(1));
        assert!(plan(&desired(&[("a", "other", 0)]), &deployed, true).unwrap_err().to_string().contains("new name"));
    }

    #[test]
    fn after_any_apply_nothing_is_left_to_do() {
        let (mut random, mut deployed) = (fastrand::Rng::with_seed(1), Deployed::default());
        for _ in 0..100 {
            let tasks: Vec<_> = ["a", "b", "c", "d"]
                .map(|name| (name, "t", random.u8(..4)))
                .into_iter()
                .filter(|task| task.2 < 2)
                .collect();
            apply(&mut deployed, &desired(&tasks));
            assert_eq!(apply(&mut deployed, &desired(&tasks)), []);
            assert_eq!(deployed.current.values().filter(|current| !current.is_archived).count(), tasks.len() + 1);
        }
    }
}
