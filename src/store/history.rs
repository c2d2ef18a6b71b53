//! Reads tasks, versions and runs for people.

use std::collections::HashSet;

use itertools::Itertools;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use sqlx::{AssertSqlSafe, query_as, query_scalar};

use super::bulk::column;
use super::{Store, StoreError, overdue, overrides, time, word};
use crate::definition::{Kind, Status};
use crate::outcome::{Run, Sent, Verdict};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskRow {
    pub name: String,
    pub kind: Kind,
    pub version: i64,
    pub status: Status,
    /// Without one in the definition, the author of version 1.
    pub owner: String,
    pub assignee: Option<String>,
    pub tags: Vec<String>,
    pub schedule: Option<String>,
    #[schemars(with = "Option<String>")]
    pub next_run: Option<Timestamp>,
    pub overdue: bool,
    pub suspended: bool,
    pub in_review: bool,
    /// Of the latest run that counts, and that run's id.
    pub verdict: Option<Verdict>,
    pub latest_run: Option<i64>,
    /// The start of the next period after each one that failed. `trigger --at` that moment reruns the failed one.
    #[schemars(with = "Vec<String>")]
    pub failed_period_ends: Vec<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VersionRow {
    pub version: i64,
    pub kind: Kind,
    pub commit: String,
    pub author: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// Why it was made, if not for a change in Git.
    pub note: Option<String>,
    /// SHA-256 of the definition's stored form.
    pub hash: String,
    pub definition: Json,
}

/// Each run, and when it started if a live worker holds it.
const RUNS: &str = "SELECT document, CASE WHEN alive_until > now THEN started_at END \
    FROM runs LEFT JOIN queue ON run = runs.id LEFT JOIN workers ON workers.id = worker CROSS JOIN clock";

/// `running` is never stored, so that no crash can leave a run in it.
fn as_it_stands((document, started_at): (String, Option<i64>)) -> Result<Run, StoreError> {
    let run: Run = serde_json::from_str(&document)?;
    Ok(match started_at {
        Some(at) => run.started(time(at)),
        None => run,
    })
}

impl Store {
    /// The tasks that are not archived, by name: all, or only one.
    pub async fn tasks(&self, only: Option<&str>, now: Timestamp) -> Result<Vec<TaskRow>, StoreError> {
        let mut snapshot = self.snapshot().await?;
        let deployment = self.deployment_in(&mut snapshot).await?;
        let sql = "SELECT name, next_slot, latest_verdict, latest_run FROM tasks WHERE name = COALESCE($1, name) ORDER BY name";
        type Row = (String, Option<i64>, Option<String>, Option<i64>);
        let rows: Vec<Row> = query_as(sql).bind(only).fetch_all(&mut snapshot).await?;
        let periods: Vec<(String, i64)> =
            query_as("SELECT task, period FROM failed_periods ORDER BY period").fetch_all(&mut snapshot).await?;
        let mut periods = periods.into_iter().map(|(task, end)| (task, time(end))).into_group_map();
        let (overdue, suspended) =
            (overdue::tasks(&mut snapshot, now).await?, overrides::suspensions(&mut snapshot).await?);
        let sql = "SELECT task FROM reviews WHERE deadline IS NOT NULL";
        let in_review: HashSet<String> = query_scalar(sql).fetch_all(&mut snapshot).await?.into_iter().collect();
        let mut tasks = Vec::new();
        for (name, next_slot, verdict, latest_run) in rows {
            let published = deployment.tasks.get(&name);
            let (kind, version, verdict) = match (published, deployment.damaged_tasks.get(&name)) {
                (Some(published), _) => (published.task.kind(), published.version, verdict.map(word).transpose()?),
                (None, Some(&(kind, version))) => (kind, version, Some(Verdict::Unknown)),
                (None, None) => continue,
            };
            let task = published.map(|published| &published.task);
            tasks.push(TaskRow {
                kind,
                version,
                status: task.map_or(Status::Active, |task| task.settings.status),
                owner: published.map(|published| published.owner.clone()).unwrap_or_default(),
                assignee: task.and_then(|task| task.metadata.assignee.as_deref()).map(Into::into),
                tags: task.iter().flat_map(|task| &task.metadata.tags).cloned().collect(),
                schedule: task.and_then(|task| task.settings.schedule.as_deref()).map(ToString::to_string),
                next_run: next_slot.map(time),
                overdue: overdue.contains(&name),
                suspended: suspended.contains_key(&name),
                in_review: in_review.contains(&name),
                verdict,
                latest_run,
                failed_period_ends: periods.remove(&name).unwrap_or_default(),
                name,
            });
        }
        Ok(tasks)
    }

    /// The name of every task that was ever published.
    pub async fn task_names(&self) -> Result<Vec<String>, StoreError> {
        Ok(query_scalar("SELECT name FROM deployed WHERE family = 'task'").fetch_all(&mut self.read().await?).await?)
    }

    /// The versions of the task with this name, else of the Resource or Template, newest first.
    pub async fn versions(&self, name: &str, before: i64, limit: u32) -> Result<Vec<VersionRow>, StoreError> {
        let sql = "SELECT version, kind, commit_id, author, created_at, note, hash, content FROM versions \
                   WHERE name = $1 AND family = (SELECT family FROM deployed WHERE name = $1 ORDER BY family <> 'task', family LIMIT 1) \
                   AND version < $2 ORDER BY version DESC LIMIT $3";
        type Row = (i64, String, String, String, i64, Option<String>, String, String);
        let rows: Vec<Row> =
            query_as(sql).bind(name).bind(before).bind(i64::from(limit)).fetch_all(&mut self.read().await?).await?;
        let versions = rows.into_iter().map(|(version, kind, commit, author, created_at, note, hash, content)| {
            let definition = serde_json::from_str(&content).unwrap_or(Json::String(content));
            Ok(VersionRow {
                version,
                kind: word(kind)?,
                commit,
                author,
                created_at: time(created_at),
                note,
                hash,
                definition,
            })
        });
        versions.collect()
    }

    /// The newest runs, of one task or of all.
    pub async fn runs(&self, task: Option<&str>, before: i64, limit: u32) -> Result<Vec<Run>, StoreError> {
        let of_task = if task.is_some() { "runs.task = $1" } else { "$1 = ''" };
        let sql = format!("{RUNS} WHERE {of_task} AND runs.id < $2 ORDER BY runs.id DESC LIMIT $3");
        let rows = query_as(AssertSqlSafe(sql)).bind(task.unwrap_or_default()).bind(before).bind(i64::from(limit));
        rows.fetch_all(&mut self.read().await?).await?.into_iter().map(as_it_stands).collect()
    }

    pub async fn run(&self, id: i64) -> Result<Option<Run>, StoreError> {
        Ok(self.these_runs(&[id]).await?.pop())
    }

    /// Oldest first.
    pub async fn these_runs(&self, ids: &[i64]) -> Result<Vec<Run>, StoreError> {
        let sql = format!("{RUNS} WHERE runs.id IN ({{rows}})");
        let rows = self.read().await?.bulk(&sql, &[], column(ids.iter().copied())).await?;
        let mut runs: Vec<Run> = rows.into_iter().map(as_it_stands).collect::<Result<_, _>>()?;
        runs.sort_by_key(|run| run.id);
        Ok(runs)
    }

    pub async fn run_log(&self, id: i64) -> Result<Vec<Sent>, StoreError> {
        let queries: Option<String> = query_scalar("SELECT queries FROM run_logs WHERE run = $1")
            .bind(id)
            .fetch_optional(&mut self.read().await?)
            .await?;
        Ok(serde_json::from_str(queries.as_deref().unwrap_or("[]"))?)
    }

    /// The ids of the runs that are queued or running.
    pub async fn unfinished(&self) -> Result<Vec<i64>, StoreError> {
        Ok(query_scalar("SELECT run FROM queue").fetch_all(&mut self.read().await?).await?)
    }
}
