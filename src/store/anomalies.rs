//! Anomalies are written with the runs that find them, and with what people do about them.

use jiff::Timestamp;
use sqlx::{AssertSqlSafe, query, query_scalar};

use super::{Link, Published, Store, StoreError, alerts, period_key, read_all, standing};
use crate::definition::spelling;
use crate::outcome::anomaly::{self, Anomaly, SignedAct};
use crate::outcome::{Run, Span};

/// Which anomalies to list.
#[derive(Debug, Clone)]
pub struct AnomalyFilter {
    pub task: Option<String>,
    /// Whether resolved and invalid ones are listed too.
    pub includes_closed: bool,
    /// Only those with a lower id, for the next page.
    pub before: Option<i64>,
    pub limit: u32,
}

/// What came of an act.
pub enum Acted {
    Done(Box<Anomaly>),
    HasEnded,
    Unknown,
}

impl Store {
    /// Newest first.
    pub async fn anomalies(&self, filter: &AnomalyFilter) -> Result<Vec<Anomaly>, StoreError> {
        // Each combination is a statement of its own, so that each gets its index.
        let of_task = if filter.task.is_some() { "task = $1" } else { "$1 = ''" };
        let of_status = if filter.includes_closed { "" } else { "AND is_closed = 0" };
        let sql =
            format!("SELECT document FROM anomalies WHERE {of_task} {of_status} AND id < $2 ORDER BY id DESC LIMIT $3");
        let documents = query_scalar(AssertSqlSafe(sql))
            .bind(filter.task.as_deref().unwrap_or_default())
            .bind(filter.before.unwrap_or(i64::MAX))
            .bind(i64::from(filter.limit));
        read_all(documents.fetch_all(&mut self.read().await?).await?)
    }

    pub async fn act_on_anomaly(&self, id: i64, act: SignedAct) -> Result<Acted, StoreError> {
        let (mut write, now) = (self.write().await?, act.at);
        let found =
            query_scalar("SELECT document FROM anomalies WHERE id = $1").bind(id).fetch_all(&mut *write).await?;
        let Some(mut anomaly) = read_all::<Anomaly>(found)?.pop() else { return Ok(Acted::Unknown) };
        if !anomaly.take(act) {
            return Ok(Acted::HasEnded);
        }
        save(&mut write, &anomaly).await?;
        clear_if_answered(&mut write, &anomaly.task, anomaly.period).await?;
        alerts::look_again(&mut write, &anomaly.task, now).await?;
        standing::report(&mut write, now).await?;
        write.commit().await.map(|()| Acted::Done(Box::new(anomaly)))
    }
}

/// Opens, updates and resolves the anomalies of a run's period.
pub(super) async fn take_in(
    write: &mut Link,
    run: &Run,
    published: &Published,
    now: Timestamp,
) -> Result<(), StoreError> {
    let lasting = lasting(write, &run.task, run.period).await?;
    if lasting.is_empty() && anomaly::findings(run).next().is_none() {
        return Ok(());
    }
    let next_id = query_scalar("SELECT COALESCE(MAX(id), 0) + 1 FROM anomalies").fetch_one(&mut *write).await?;
    let assignee = published.task.metadata.assignee.as_deref().unwrap_or(&published.owner);
    for changed in anomaly::follow(lasting, run, assignee, next_id, now) {
        save(write, &changed).await?;
    }
    clear_if_answered(write, &run.task, run.period).await
}

/// A task's unacknowledged anomalies, newest first.
pub(super) async fn open(connection: &mut Link, task: &str) -> Result<Vec<Anomaly>, StoreError> {
    let sql = "SELECT document FROM anomalies WHERE task = $1 AND is_closed = 0 AND status = 'open' ORDER BY id DESC";
    read_all(query_scalar(sql).bind(task).fetch_all(connection).await?)
}

/// No run could resolve the anomalies of a task that is archived or has become a draft.
pub(super) async fn end_those_of_inactive_tasks(write: &mut Link, now: Timestamp) -> Result<(), StoreError> {
    let sql =
        "SELECT document FROM anomalies WHERE lasts = 1 AND task NOT IN (SELECT name FROM tasks WHERE is_draft = 0)";
    for mut anomaly in read_all::<Anomaly>(query_scalar(sql).fetch_all(&mut *write).await?)? {
        anomaly.end(now);
        save(write, &anomaly).await?;
    }
    Ok(())
}

async fn lasting(connection: &mut Link, task: &str, period: Option<Span>) -> Result<Vec<Anomaly>, StoreError> {
    let sql = "SELECT document FROM anomalies WHERE task = $1 AND period = $2 AND lasts = 1";
    read_all(query_scalar(sql).bind(task).bind(period_key(period)).fetch_all(connection).await?)
}

/// A failed period stops counting against `tallyline/results` once people have answered for it.
async fn clear_if_answered(write: &mut Link, task: &str, period: Option<Span>) -> Result<(), StoreError> {
    if period.is_some() && anomaly::is_answered(&lasting(write, task, period).await?) {
        let sql = "DELETE FROM failed_periods WHERE task = $1 AND period = $2";
        query(sql).bind(task).bind(period_key(period)).execute(write).await?;
    }
    Ok(())
}

async fn save(write: &mut Link, anomaly: &Anomaly) -> Result<(), StoreError> {
    query(
        "INSERT INTO anomalies VALUES ($1, $2, $3, $4, $5, $6, $7) \
         ON CONFLICT (id) DO UPDATE SET status = $4, is_closed = $5, lasts = $6, document = $7",
    )
    .bind(anomaly.id)
    .bind(&anomaly.task)
    .bind(period_key(anomaly.period))
    .bind(spelling(&anomaly.status))
    .bind(i64::from(anomaly.is_closed()))
    .bind(i64::from(anomaly.ended_at.is_none()))
    .bind(serde_json::to_string(anomaly)?)
    .execute(write)
    .await?;
    Ok(())
}
