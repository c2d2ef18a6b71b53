//! Anomalies are written with the runs that find them, and with what people do about them.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;
use sqlx::{AssertSqlSafe, query_scalar};

use super::bulk::{cells, column};
use super::{Link, Published, Store, StoreError, Write, alerts, period_key, read_all, standing};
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
        save(&mut write, std::slice::from_ref(&anomaly)).await?;
        clear_answered(&mut write, vec![(&anomaly.task, anomaly.period)]).await?;
        alerts::look_again(&mut write, vec![anomaly.task.clone()], now).await?;
        standing::report(&mut write, now).await?;
        write.commit().await.map(|()| Acted::Done(Box::new(anomaly)))
    }
}

/// Opens, updates and resolves the anomalies of the periods that runs of different tasks have checked.
pub(super) async fn take_in(write: &mut Link, runs: &[(&Published, &Run)], now: Timestamp) -> Result<(), StoreError> {
    let mut lasting = lasting(write, runs.iter().map(|(_, run)| (run.task.as_str(), run.period)).collect()).await?;
    let has_news = |(_, run): &&(_, &Run)| lasting.contains_key(&run.task) || anomaly::findings(run).next().is_some();
    let runs: Vec<_> = runs.iter().filter(has_news).collect();
    if runs.is_empty() {
        return Ok(());
    }
    let mut last_id = last_id(write).await?;
    let mut changed = Vec::new();
    for (published, run) in &runs {
        let assignee = published.assignee();
        let followed = anomaly::follow(lasting.remove(&run.task).unwrap_or_default(), run, assignee, last_id + 1, now);
        last_id = followed.iter().map(|anomaly| anomaly.id).fold(last_id, i64::max);
        changed.extend(followed);
    }
    save(write, &changed).await?;
    clear_answered(write, runs.iter().map(|(_, run)| (run.task.as_str(), run.period)).collect()).await
}

/// Nothing else would show that periods went unchecked, once the catch-up runs have passed.
pub(super) async fn open_for_missed_periods(
    write: &mut Write<'_>,
    runs: &[&Run],
    now: Timestamp,
) -> Result<(), StoreError> {
    if runs.iter().all(|run| run.request.missed == 0) {
        return Ok(());
    }
    let (deployment, last_id) = (write.deployment().await?, last_id(write).await?);
    let runs = runs.iter().filter(|run| run.request.missed > 0).zip(last_id + 1..);
    let opened = runs.filter_map(|(run, id)| {
        Some(Anomaly::of_missed_periods(id, run, deployment.active(&run.task)?.assignee(), now))
    });
    save(write, &opened.collect_vec()).await
}

async fn last_id(write: &mut Link) -> Result<i64, StoreError> {
    Ok(query_scalar("SELECT COALESCE(MAX(id), 0) FROM anomalies").fetch_one(write).await?)
}

/// These tasks' unacknowledged anomalies. Each task's come newest first.
pub(super) async fn open(connection: &mut Link, tasks: &[&str]) -> Result<Vec<Anomaly>, StoreError> {
    let sql = "SELECT document FROM ({rows}) AS v CROSS JOIN anomalies \
               WHERE task = v.column1 AND is_closed = 0 AND status = 'open' ORDER BY task, id DESC";
    connection.documents(sql, column(tasks.iter().copied())).await
}

/// No run could resolve the anomalies of a task that is archived or has become a draft.
pub(super) async fn end_those_of_inactive_tasks(write: &mut Link, now: Timestamp) -> Result<(), StoreError> {
    let sql =
        "SELECT document FROM anomalies WHERE lasts = 1 AND task NOT IN (SELECT name FROM tasks WHERE is_draft = 0)";
    let mut anomalies: Vec<Anomaly> = read_all(query_scalar(sql).fetch_all(&mut *write).await?)?;
    anomalies.iter_mut().for_each(|anomaly| anomaly.end(now));
    save(write, &anomalies).await
}

/// One period of each of some tasks.
type Periods<'a> = Vec<(&'a str, Option<Span>)>;

/// By task.
async fn lasting(connection: &mut Link, periods: Periods<'_>) -> Result<HashMap<String, Vec<Anomaly>>, StoreError> {
    let sql = "SELECT document FROM ({rows}) AS v CROSS JOIN anomalies \
               WHERE task = v.column1 AND period = v.column2 AND lasts = 1";
    let rows = periods.into_iter().map(|(task, period)| cells![task, period_key(period)]).collect();
    let anomalies: Vec<Anomaly> = connection.documents(sql, rows).await?;
    Ok(anomalies.into_iter().into_group_map_by(|anomaly| anomaly.task.clone()))
}

/// A failed period stops counting against `tallyline/results` once people have answered for it.
async fn clear_answered(write: &mut Link, mut periods: Periods<'_>) -> Result<(), StoreError> {
    periods.retain(|(_, period)| period.is_some());
    let lasting = lasting(write, periods.clone()).await?;
    periods.retain(|(task, _)| lasting.get(*task).is_some_and(|lasting| anomaly::is_answered(lasting)));
    standing::clear_periods(write, periods).await
}

async fn save(write: &mut Link, anomalies: &[Anomaly]) -> Result<(), StoreError> {
    let row = |anomaly: &Anomaly| {
        Ok(cells![
            anomaly.id,
            anomaly.task.as_str(),
            period_key(anomaly.period),
            spelling(&anomaly.status),
            i64::from(anomaly.is_closed()),
            i64::from(anomaly.ended_at.is_none()),
            serde_json::to_string(anomaly)?
        ])
    };
    let sql = "INSERT INTO anomalies {rows} ON CONFLICT (id) DO UPDATE SET status = excluded.status, \
               is_closed = excluded.is_closed, lasts = excluded.lasts, document = excluded.document";
    let rows = anomalies.iter().map(row).collect::<Result<_, StoreError>>()?;
    write.write_all(sql, &[], rows).await
}
