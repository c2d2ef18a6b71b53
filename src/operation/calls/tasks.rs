//! Tasks, their versions, and overriding Git.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Caller, LARGEST_PAGE, cut, existing, page_size};
use crate::operation::inputs::Selection;
use crate::operation::{Error, overrides, require_task, unknown_task};
use crate::outcome::Role;
use crate::plan::drift::{Override, OverrideAction};
use crate::store::{Load, Store, Sync, TaskRow, VersionRow};

/// List the tasks that are not archived, by name.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ListTasks {
    /// Only this task.
    pub name: Option<String>,
    /// Only those with one of these tags.
    pub tag: Vec<String>,
    /// Only those of one of these owners.
    pub owner: Vec<String>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Tasks {
    pub tasks: Vec<TaskRow>,
    pub next: Option<String>,
}

impl Call for ListTasks {
    const ROLE: Role = Role::Viewer;
    type Reply = Tasks;

    async fn answer(self, _: &Caller, store: Option<&Store>) -> Result<Tasks, Error> {
        let Some(store) = store else { return Ok(Tasks { tasks: Vec::new(), next: None }) };
        let selection = Selection { tasks: Vec::new(), tags: self.tag, owners: self.owner };
        let mut tasks = store.tasks(self.name.as_deref(), Timestamp::now()).await?;
        tasks.retain(|task| {
            Some(&task.name) > self.cursor.as_ref() && selection.takes(&task.name, &task.tags, Some(&task.owner))
        });
        Ok(Tasks { next: cut(&mut tasks, page_size(self.limit, u32::MAX), |task| task.name.clone()), tasks })
    }
}

/// List the versions of a task, Resource or Template, newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListVersions {
    pub task: String,
    /// The `next` of the page before.
    pub cursor: Option<i64>,
    pub limit: Option<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Versions {
    pub versions: Vec<VersionRow>,
    /// Every rollback, suspension and resumption.
    pub overrides: Vec<Override>,
    pub next: Option<i64>,
}

impl Call for ListVersions {
    const ROLE: Role = Role::Viewer;
    type Reply = Versions;

    async fn answer(self, _: &Caller, store: Option<&Store>) -> Result<Versions, Error> {
        let store = store.ok_or_else(|| unknown_task(&self.task, []))?;
        let size = page_size(self.limit, LARGEST_PAGE);
        let mut versions = store.versions(&self.task, self.cursor.unwrap_or(i64::MAX), size + 1).await?;
        if versions.is_empty() {
            require_task(store, &self.task).await?;
        }
        let next = cut(&mut versions, size, |row| row.version);
        Ok(Versions { versions, overrides: store.overrides(&self.task).await?, next })
    }
}

/// Show whether the branch's head is published, and the drift that the controller has found.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GetDrift {}

impl Call for GetDrift {
    const ROLE: Role = Role::Viewer;
    type Reply = Sync;

    async fn answer(self, _: &Caller, store: Option<&Store>) -> Result<Sync, Error> {
        Ok(existing(store)?.sync().await?)
    }
}

/// Show how many controllers are at work, and whether they keep up.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GetLoad {}

impl Call for GetLoad {
    const ROLE: Role = Role::Viewer;
    type Reply = Load;

    async fn answer(self, _: &Caller, store: Option<&Store>) -> Result<Load, Error> {
        Ok(existing(store)?.load(Timestamp::now()).await?)
    }
}

/// Roll a task back, suspend it, or end either. The first two last until `resume`, or until Git changes the task.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct OverrideGit {
    pub task: String,
    pub action: OverrideAction,
    /// For `rollback`, the version to go back to.
    pub version: Option<i64>,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Overridden {
    pub task: String,
    pub r#override: Override,
}

impl Call for OverrideGit {
    const ROLE: Role = Role::Admin;
    const CHANGE: Option<&str> = Some("override");
    type Reply = Overridden;

    async fn answer(self, caller: &Caller, store: Option<&Store>) -> Result<Overridden, Error> {
        let Self { task, action, version, reason } = self;
        if version.is_some() != (action == OverrideAction::Rollback) {
            return Err(Error::Usage("a rollback needs a `version`, and nothing else takes one".to_owned()));
        }
        let wanted = Override { action, version, by: caller.name.clone(), reason, at: Timestamp::now() };
        overrides::apply(existing(store)?, &task, &wanted).await?;
        Ok(Overridden { task, r#override: wanted })
    }
}
