//! What is deployed, read back as definitions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use rayon::iter::Either;
use rayon::prelude::*;
use sqlx::{query_as, query_scalar};

use super::{Link, Store, StoreError, overrides, word};
use crate::definition::load::Known;
use crate::definition::{Content, Definition, Family, Key, Kind, Notifier, Resources, Task};
use crate::plan::{Current, Deployed};

/// The definitions that are live after one publication.
#[derive(Debug, Default)]
pub struct Deployment {
    pub serial: i64,
    pub tasks: BTreeMap<String, Published>,
    /// The tasks that are left out, since their content is not what was published. Each has its kind and version.
    pub damaged_tasks: BTreeMap<String, (Kind, i64)>,
    pub resources: Arc<Resources>,
    pub resource_versions: BTreeMap<String, i64>,
    pub notifiers: BTreeMap<String, Arc<Notifier>>,
    pub data_root: Option<PathBuf>,
}

#[derive(Debug)]
pub struct Published {
    pub task: Arc<Task>,
    pub version: i64,
    pub commit: String,
    /// Without one in the definition, the author of version 1.
    pub owner: String,
    /// The tasks whose exports it reads.
    pub upstream: BTreeSet<String>,
    pub resources: Vec<String>,
}

impl Deployment {
    /// A task that is deployed, and no draft.
    pub(super) fn active(&self, task: &str) -> Option<&Published> {
        self.tasks.get(task).filter(|published| !published.task.is_draft())
    }
}

impl Published {
    pub(super) fn assignee(&self) -> &str {
        self.task.metadata.assignee.as_deref().unwrap_or(&self.owner)
    }
}

impl Store {
    /// What a plan is made against.
    pub async fn deployed(&self) -> Result<Deployed, StoreError> {
        let mut snapshot = self.snapshot().await?;
        let serial = query_scalar("SELECT serial FROM store").fetch_one(&mut snapshot).await?;
        let sql = "SELECT family, name, kind, version, content, hash, is_archived FROM deployed JOIN versions USING (family, name, version)";
        let rows: Vec<(String, String, String, i64, String, String, i64)> =
            query_as(sql).fetch_all(&mut snapshot).await?;
        let current = rows.into_iter().map(|(family, name, kind, version, json, hash, is_archived)| {
            let (is_archived, is_intact) = (is_archived != 0, Content::hash_of(&json) == hash);
            Ok((
                Key { family: word(family)?, name },
                Current { is_archived, is_intact, ..Current::new(word(kind)?, version, json) },
            ))
        });
        let mut current: BTreeMap<Key, Current> = current.collect::<Result<_, StoreError>>()?;
        for (key, hold) in overrides::holds(&mut snapshot).await? {
            current.entry(key).and_modify(|current| current.hold = Some(hold));
        }
        Ok(Deployed { serial, commits: commits(&mut snapshot).await?, current })
    }

    /// The files that were found valid when they were published, and whose tasks are still as they were.
    pub async fn known_files(&self, deployed: &Deployed) -> Result<Known, StoreError> {
        let index: Option<String> =
            query_scalar("SELECT document FROM file_index").fetch_optional(&mut self.read().await?).await?;
        let index = index.and_then(|index| serde_json::from_str(&index).ok()).unwrap_or_default();
        Ok(Known::new(index, |key| Some(&deployed.current.get(key)?.json)))
    }

    /// The commit that was last published, and the one that a controller last published.
    pub async fn commits(&self) -> Result<Vec<String>, StoreError> {
        commits(&mut self.read().await?).await
    }

    pub async fn deployment(&self) -> Result<Arc<Deployment>, StoreError> {
        self.deployment_in(&mut self.snapshot().await?).await
    }

    pub(super) async fn deployment_in(&self, transaction: &mut Link) -> Result<Arc<Deployment>, StoreError> {
        let (serial, data_root): (i64, Option<String>) =
            query_as("SELECT serial, data_root FROM store").fetch_one(&mut *transaction).await?;
        let mut cached = self.deployment.lock().await;
        if cached.serial != serial {
            let sql = "SELECT kind, name, version, commit_id, content, hash, \
                COALESCE((SELECT author FROM versions AS v WHERE v.family = deployed.family AND v.name = deployed.name AND v.version = 1), '') \
                FROM deployed JOIN versions USING (family, name, version) WHERE is_archived = 0";
            let rows = query_as(sql).fetch_all(transaction).await?;
            *cached = Arc::new(Deployment { serial, data_root: data_root.map(Into::into), ..read(rows) });
        }
        Ok(cached.clone())
    }
}

async fn commits(connection: &mut Link) -> Result<Vec<String>, StoreError> {
    let sql = "SELECT published_commit, followed_commit FROM store";
    let (published, followed): (Option<String>, Option<String>) = query_as(sql).fetch_one(connection).await?;
    Ok(published.into_iter().chain(followed).collect())
}

/// Kind, name, version, commit, content, hash, and the author of version 1.
type Row = (String, String, i64, String, String, String, String);

/// Leaves out a version whose content is not what was published.
fn read(rows: Vec<Row>) -> Deployment {
    let intact = |(kind, name, version, commit, json, hash, first_author): Row| {
        let content = Content::new(json);
        let Some(definition) = Definition::from_json(&content.json).ok().filter(|_| content.hash == hash) else {
            tracing::error!("version {version} of `{name}` is damaged in the state store, and will not be used");
            let kind = word::<Kind>(kind).ok().filter(|kind| kind.family() == Family::Task);
            return Either::Right(kind.map(|kind| (name, (kind, version))));
        };
        Either::Left((name, version, commit, first_author, definition))
    };
    let (definitions, damaged): (Vec<_>, Vec<_>) = rows.into_par_iter().partition_map(intact);
    let damaged_tasks = damaged.into_iter().flatten().collect();
    let (mut resources, mut deployment) = (Resources::new(), Deployment { damaged_tasks, ..Deployment::default() });
    for (name, version, .., definition) in &definitions {
        if let Some(resource) = definition.as_resource() {
            resources.insert(name.clone(), resource.clone());
            deployment.resource_versions.insert(name.clone(), *version);
        } else if let Some(notifier) = definition.as_notifier() {
            deployment.notifiers.insert(name.clone(), notifier.clone());
        }
    }
    for (name, version, commit, first_author, definition) in definitions {
        if let Definition::Task(task) = definition {
            let owner = task.metadata.owner.as_deref().map_or(first_author, Into::into);
            let (upstream, resources) =
                (task.upstream(&resources), task.resource_names().into_iter().map(Into::into).collect());
            deployment.tasks.insert(name, Published { upstream, resources, task, version, commit, owner });
        }
    }
    Deployment { resources: Arc::new(resources), ..deployment }
}
