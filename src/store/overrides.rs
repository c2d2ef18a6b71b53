//! Rollbacks and suspensions, with who asked and why. They stay in the history when they have ended.

use std::collections::HashMap;
use std::sync::Arc;

use sqlx::{query, query_as, query_scalar};

use super::bulk::column;
use super::versions::{Origin, Version, add_versions, renew};
use super::{Link, Store, StoreError, queue, read_all, standing, sync};
use crate::definition::{Content, Family, Key, Task, spelling};
use crate::plan::drift::{Hold, Override, OverrideAction};

/// The names of the tasks that are suspended.
pub(super) const SUSPENDED: &str = "SELECT task FROM overrides WHERE in_force = 1 AND action = 'suspend'";

/// Each task that has overrides in force.
pub(super) async fn holds(connection: &mut Link) -> Result<Vec<(Key, Hold)>, StoreError> {
    let sql = "SELECT task, content, document FROM overrides JOIN versions ON family = 'task' AND name = task AND version = git_version \
               WHERE in_force = 1 ORDER BY task, serial";
    let rows: Vec<(String, String, String)> = query_as(sql).fetch_all(connection).await?;
    let holds = rows.chunk_by(|a, b| a.0 == b.0).map(|rows| {
        let overrides = rows.iter().map(|(.., document)| serde_json::from_str(document)).collect::<Result<_, _>>()?;
        Ok((Key::new(Family::Task, &rows[0].0), Hold { in_git: rows[0].1.clone(), overrides }))
    });
    holds.collect()
}

/// By task.
pub(super) async fn suspensions(connection: &mut Link) -> Result<HashMap<String, Override>, StoreError> {
    let sql = "SELECT task, document FROM overrides WHERE in_force = 1 AND action = 'suspend'";
    let rows: Vec<(String, String)> = query_as(sql).fetch_all(connection).await?;
    rows.into_iter().map(|(task, document)| Ok((task, serde_json::from_str(&document)?))).collect()
}

/// Ends these tasks' overrides of one kind, or all of them.
pub(super) async fn end(write: &mut Link, tasks: Vec<&str>, only: Option<OverrideAction>) -> Result<(), StoreError> {
    let sql =
        "UPDATE overrides SET in_force = 0 WHERE in_force = 1 AND task IN ({rows}) AND action = COALESCE($1, action)";
    write.write_all(sql, &[only.as_ref().map(spelling).into()], column(tasks)).await
}

impl Store {
    /// Records an override, and makes `restored` the task's next version. `serial` is the store's when that was chosen.
    pub async fn override_task(
        &self,
        name: &str,
        wanted: &Override,
        restored: Option<(Arc<Task>, Content)>,
        serial: i64,
    ) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        let sql = "UPDATE store SET serial = serial + 1 WHERE serial = $1 RETURNING serial";
        let serial: Option<i64> = query_scalar(sql).bind(serial).fetch_optional(&mut *write).await?;
        let serial = serial.ok_or(StoreError::StalePlan)?;
        let sql = "SELECT COALESCE((SELECT MIN(git_version) FROM overrides WHERE in_force = 1 AND task = $1), version) \
                   FROM deployed WHERE family = 'task' AND name = $1";
        let git_version: i64 = query_scalar(sql).bind(name).fetch_one(&mut *write).await?;

        let lasts = wanted.action != OverrideAction::Resume;
        end(&mut write, vec![name], lasts.then_some(wanted.action)).await?;
        query("INSERT INTO overrides VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(serial)
            .bind(name)
            .bind(spelling(&wanted.action))
            .bind(i64::from(lasts))
            .bind(git_version)
            .bind(serde_json::to_string(wanted)?)
            .execute(&mut *write)
            .await?;
        if wanted.action == OverrideAction::Suspend {
            queue::put_back(&mut write, name).await?;
        }
        if let Some((task, content)) = restored {
            let sql = "SELECT commit_id FROM versions WHERE family = 'task' AND name = $1 AND version = $2";
            let source = wanted.version.unwrap_or(git_version);
            let commit: String = query_scalar(sql).bind(name).bind(source).fetch_one(&mut *write).await?;
            let version = Version { kind: task.kind(), name, content: &content, note: Some(wanted.to_string()) };
            add_versions(&mut write, vec![version], Origin { commit: &commit, author: &wanted.by, at: wanted.at })
                .await?;
            renew(&mut write, vec![&task], serial, wanted.at).await?;
        }
        sync::report(&mut write, None, wanted.at).await?;
        standing::report(&mut write, wanted.at).await?;
        write.commit().await
    }

    /// The content of one version of a task, unless it fails its hash.
    pub async fn intact_content(&self, task: &str, version: i64) -> Result<Option<String>, StoreError> {
        let sql = "SELECT content, hash FROM versions WHERE family = 'task' AND name = $1 AND version = $2";
        let row: Option<(String, String)> =
            query_as(sql).bind(task).bind(version).fetch_optional(&mut self.read().await?).await?;
        Ok(row.filter(|(json, hash)| Content::hash_of(json) == *hash).map(|(json, _)| json))
    }

    /// Every override that a task ever had, newest first.
    pub async fn overrides(&self, task: &str) -> Result<Vec<Override>, StoreError> {
        let sql = "SELECT document FROM overrides WHERE task = $1 ORDER BY serial DESC";
        read_all(query_scalar(sql).bind(task).fetch_all(&mut self.read().await?).await?)
    }
}
