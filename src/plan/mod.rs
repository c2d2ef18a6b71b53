//! From what Git holds and what is deployed to what must change. A plan is a value; the store applies it.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;

use crate::definition::load::Definitions;
use crate::definition::{Body, Content, Definition, Family, Key, Kind};

/// The newest version of everything that was ever published.
#[derive(Debug, Clone, Default)]
pub struct Deployed {
    /// Counts publications, so that a plan made before one can't be applied after it.
    pub serial: i64,
    pub current: BTreeMap<Key, Current>,
}

#[derive(Debug, Clone)]
pub struct Current {
    pub kind: Kind,
    pub version: i64,
    /// The definition's [`Content`].
    pub json: String,
    pub is_archived: bool,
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

impl Deployed {
    /// What would be deployed if these definitions alone had been published.
    pub fn of(definitions: &Definitions) -> Self {
        let current = |definition: &Definition| Current {
            kind: definition.kind(),
            version: 1,
            json: definition.content().json,
            is_archived: false,
        };
        Self {
            serial: 0,
            current: definitions.iter().map(|definition| (definition.key(), current(definition))).collect(),
        }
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

    let definitions: Vec<&Definition> = desired.iter().collect();
    let changes: Vec<_> =
        definitions.par_iter().map(|definition| change(definition, deployed.current.get(&definition.key()))).collect();
    let mut changes: Vec<Change> = changes.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?;

    let wanted: BTreeSet<Key> = desired.iter().map(Definition::key).collect();
    changes.extend(live().filter(|(key, _)| !wanted.contains(key)).map(|(key, current)| Change {
        action: Action::Archive,
        kind: current.kind,
        name: key.name.clone(),
        version: current.version,
        before: Some(current.json.clone()),
        after: None,
    }));
    Ok(Plan { serial: deployed.serial, changes })
}

fn change(definition: &Definition, current: Option<&Current>) -> Result<Option<Change>, Refusal> {
    let content = definition.content();
    let action = match current {
        None => Action::Create,
        Some(current) if current.is_archived => Action::Restore,
        Some(current) if current.json == content.json => return Ok(None),
        Some(_) => Action::Update,
    };
    let name = definition.metadata().name.clone();
    let before = current.and_then(|current| Definition::from_json(&current.json).ok());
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
        after: Some(content),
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
    fn desired(tasks: &[(&str, &str, u8)]) -> Definitions {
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
        load(Files { contents: vec![("a.yaml".into(), yaml.into())], ..Files::default() }, &Options::default())
            .definitions
            .unwrap()
    }

    fn apply(deployed: &mut Deployed, desired: &Definitions) -> Vec<(Action, String, i64)> {
        let changes = plan(desired, deployed, true).unwrap().changes;
        for change in &changes {
            let json = change.after.clone().map(|content| content.json).or(change.before.clone()).unwrap();
            let current =
                Current { kind: change.kind, version: change.version, json, is_archived: change.after.is_none() };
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
