//! Whether the controllers keep up.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, query, query_as};

use super::bulk::column;
use super::overrides::SUSPENDED;
use super::{Store, StoreError, WorkerId};

/// A task is late when a run that it is owed has not started for this long.
pub const BEHIND_AFTER: SignedDuration = SignedDuration::from_secs(30);
const MOST_NAMED: usize = 10;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Load {
    /// The controllers whose leases hold.
    pub controllers: i64,
    /// How long the run that has waited longest to start has waited.
    pub lag_seconds: i64,
    /// The number of tasks that have waited for over 30 seconds. The controllers are behind if there are any.
    pub late_tasks: usize,
    /// The first of them.
    pub latest: Vec<String>,
    /// The number of runs that were ever queued.
    pub runs: i64,
    pub queued: i64,
    pub running: i64,
    pub open_reviews: i64,
    pub unposted_statuses: i64,
}

impl Store {
    pub async fn load(&self, now: Timestamp) -> Result<Load, StoreError> {
        let mut snapshot = self.snapshot().await?;
        let sql = "SELECT (SELECT COUNT(joined) FROM workers, clock WHERE alive_until > now), last_run, \
            (SELECT COUNT(*) FROM unstarted), (SELECT COUNT(*) FROM queue) - (SELECT COUNT(*) FROM unstarted), \
            (SELECT COUNT(*) FROM reviews WHERE deadline IS NOT NULL), (SELECT COUNT(*) FROM statuses WHERE next_attempt IS NOT NULL) FROM store";
        let (controllers, runs, queued, running, open_reviews, unposted_statuses) =
            query_as(sql).fetch_one(&mut snapshot).await?;
        let sql = format!(
            "SELECT task, $1 - MIN(due) FROM (SELECT task, queued_at AS due FROM unstarted UNION ALL \
             SELECT name, next_slot FROM tasks WHERE next_slot < $1 AND name NOT IN ({SUSPENDED})) AS owed \
             GROUP BY task ORDER BY 2 DESC, task"
        );
        let waits: Vec<(String, i64)> =
            query_as(AssertSqlSafe(sql)).bind(now.as_millisecond()).fetch_all(&mut snapshot).await?;
        let lag_seconds = waits.first().map_or(0, |(_, waited)| waited.max(&0) / 1000);
        let late_tasks = waits.partition_point(|(_, waited)| i128::from(*waited) > BEHIND_AFTER.as_millis());
        let latest = waits.into_iter().take(late_tasks.min(MOST_NAMED)).map(|(task, _)| task).collect();
        Ok(Load {
            controllers,
            lag_seconds,
            late_tasks,
            latest,
            runs,
            queued,
            running,
            open_reviews,
            unposted_statuses,
        })
    }

    /// Notes which of a worker's runs are stuck behind others for a connection. They count as not started, and start
    /// when they are freed, so that one that became overdue meanwhile stays so until it has ended.
    pub async fn note_stuck(&self, worker: &WorkerId, runs: &BTreeSet<i64>, now: Timestamp) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        let sql = "UPDATE queue SET is_stuck = 0, started_at = $2 WHERE worker = $1 AND is_stuck = 1";
        query(sql).bind(&worker.id).bind(now.as_millisecond()).execute(&mut *write).await?;
        let sql = "UPDATE queue SET is_stuck = 1 WHERE run IN ({rows}) AND worker || '' = $1";
        write.write_all(sql, &[worker.id.as_str().into()], column(runs.iter().copied())).await?;
        write.link.commit().await
    }
}
