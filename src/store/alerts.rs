//! Keeps what each Notifier has been told, and puts the rest in the outbox, in the transaction of its cause.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use sqlx::{query, query_as, query_scalar};

use super::bulk::cells;
use super::{Deployment, Link, Published, Store, StoreError, Write, anomalies, mutes, notices, read_all};
use crate::definition::{Kind, Policy};
use crate::outcome::Run;
use crate::outcome::alert::{Alert, Problem, Situation, has_passed};

impl Store {
    /// Puts in the outbox what the clock has made due: reminders, and what has outlasted a mute.
    pub async fn remind(&self, now: Timestamp) -> Result<(), StoreError> {
        let sql = "SELECT task FROM alerts WHERE due_at <= $1";
        let due: Vec<String> = query_scalar(sql).bind(now.as_millisecond()).fetch_all(&mut self.read().await?).await?;
        if due.is_empty() {
            return Ok(());
        }
        let mut write = self.write().await?;
        for task in BTreeSet::from_iter(due) {
            look_again(&mut write, &task, now).await?;
        }
        write.commit().await
    }
}

/// Takes in runs that count. Most are passes with nothing to end and nobody to tell, and those cost one query together.
pub(super) async fn take_in(write: &mut Write<'_>, runs: &[&Run], now: Timestamp) -> Result<(), StoreError> {
    let deployment = write.deployment().await?;
    let sql = "SELECT v.column1 FROM ({rows}) AS v WHERE EXISTS (SELECT 1 FROM alerts WHERE task = v.column1) \
               OR EXISTS (SELECT 1 FROM anomalies WHERE task = v.column1 AND lasts = 1)";
    let tasks = runs.iter().map(|run| cells![run.task.as_str()]).collect();
    let troubled: BTreeSet<String> = write.bulk(sql, &[], tasks).await?.into_iter().map(|(task,)| task).collect();
    for run in runs {
        let Some(published) = active(&deployment, &run.task) else { continue };
        let is_plain_pass = has_passed(run) && run.period.is_none() && run.kind != Kind::Checklist;
        let wants_passes = served(&deployment, published).iter().any(|(_, policy)| policy.notify_on_success);
        if !is_plain_pass || wants_passes || troubled.contains(&run.task) {
            take_in_one(write, &deployment, published, run, now).await?;
        }
    }
    Ok(())
}

/// First a run's anomalies, and then what is to be sent about them.
async fn take_in_one(
    write: &mut Write<'_>,
    deployment: &Deployment,
    published: &Published,
    run: &Run,
    now: Timestamp,
) -> Result<(), StoreError> {
    anomalies::take_in(write, run, published, now).await?;
    // An earlier period that is rerun, or an earlier run that is approved, is no recovery from what the latest run met.
    if has_passed(run) && !deployment.notifiers.is_empty() {
        let sql = "SELECT document FROM runs WHERE id = (SELECT latest_run FROM tasks WHERE name = $1) AND id <> $2";
        let latest = read_all(query_scalar(sql).bind(&run.task).bind(run.id).fetch_all(&mut **write).await?)?.pop();
        if let Some(latest) = latest.filter(|latest| !has_passed(latest)) {
            return update(write, deployment, published, &latest, false, now).await;
        }
    }
    update(write, deployment, published, run, true, now).await
}

/// Updates a task's alerts after something other than a run has changed.
pub(super) async fn look_again(write: &mut Write<'_>, task: &str, now: Timestamp) -> Result<(), StoreError> {
    let Some(run) = basis(write, task).await? else { return Ok(()) };
    let deployment = write.deployment().await?;
    match active(&deployment, task) {
        Some(published) => update(write, &deployment, published, &run, false, now).await,
        None => take(write, task).await.map(drop),
    }
}

fn active<'a>(deployment: &'a Deployment, task: &str) -> Option<&'a Published> {
    deployment.tasks.get(task).filter(|published| !published.task.is_draft())
}

/// The Notifiers that serve a task, by name.
fn served<'a>(
    deployment: &'a Deployment,
    Published { task, owner, .. }: &'a Published,
) -> Vec<(&'a String, &'a Policy)> {
    deployment.notifiers.iter().filter_map(|(name, it)| Some((name, it.policy_for(task, owner)?))).collect()
}

/// The run that a task's alerts rest on, if it has any.
async fn basis(connection: &mut Link, task: &str) -> Result<Option<Run>, StoreError> {
    let sql = "SELECT document FROM runs WHERE id = (SELECT MAX(run) FROM alerts WHERE task = $1)";
    Ok(read_all(query_scalar(sql).bind(task).fetch_all(connection).await?)?.pop())
}

/// Removes a task's alerts, and returns them by Notifier.
async fn take(write: &mut Link, task: &str) -> Result<HashMap<String, Alert>, StoreError> {
    let sql = "DELETE FROM alerts WHERE task = $1 RETURNING notifier, document";
    let rows: Vec<(String, String)> = query_as(sql).bind(task).fetch_all(write).await?;
    rows.into_iter().map(|(notifier, document)| Ok((notifier, serde_json::from_str(&document)?))).collect()
}

async fn update(
    write: &mut Link,
    deployment: &Deployment,
    published: &Published,
    run: &Run,
    is_new_run: bool,
    now: Timestamp,
) -> Result<(), StoreError> {
    let Published { task, owner, .. } = published;
    let mut alerts = take(write, task.name()).await?;
    let served = served(deployment, published);
    if served.is_empty() {
        return Ok(());
    }
    let (open, muted_until) = (open_problems(write, run).await?, mutes::until(write, task, now).await?);
    let situation = Situation { run, is_new_run, owner, open, muted_until };
    for (notifier, policy) in served {
        let mut alert = alerts.remove(notifier).unwrap_or_default();
        if let Some(notice) = alert.update(&situation, policy, now) {
            notices::add(write, notifier, &notice, now).await?;
        }
        if alert != Alert::default() {
            query("INSERT INTO alerts VALUES ($1, $2, $3, $4, $5)")
                .bind(task.name())
                .bind(notifier)
                .bind(run.id)
                .bind(alert.due_at.map(|due| due.as_millisecond()))
                .bind(serde_json::to_string(&alert)?)
                .execute(&mut *write)
                .await?;
        }
    }
    Ok(())
}

async fn open_problems(connection: &mut Link, run: &Run) -> Result<Vec<Problem>, StoreError> {
    let mut problems = Vec::new();
    if run.kind == Kind::Checklist {
        let sql = "SELECT document FROM reviews WHERE task = $1 AND deadline IS NOT NULL ORDER BY id DESC";
        let reviews = read_all(query_scalar(sql).bind(&run.task).fetch_all(&mut *connection).await?)?;
        problems.extend(reviews.iter().map(Problem::of_review));
    }
    problems.extend(anomalies::open(connection, &run.task).await?.into_iter().map(Problem::of_anomaly));
    Ok(problems)
}
