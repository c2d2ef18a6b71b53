//! Runs are queued, claimed under a worker's lease, and recorded once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use sqlx::{AnyConnection, query, query_as, query_scalar};

use super::{Deployment, Published, Store, StoreError, overrides, review, standing, time};
use crate::definition::spelling;
use crate::outcome::{Request, Run, RunResult, State, Trigger};
use crate::sql::variable::Exports;

/// A worker that has not been heard from for this long is taken for dead, and its runs are started again.
pub const LEASE: SignedDuration = SignedDuration::from_secs(12);

/// A process that executes runs.
#[derive(Debug, Clone)]
pub struct WorkerId {
    id: String,
    /// Set for a command, which runs only what it queued itself, and only while no controller is there to.
    only: Option<HashSet<i64>>,
}

/// Runs that one worker now owns.
pub struct Claimed {
    pub deployment: Arc<Deployment>,
    /// Each with the exports of the tasks that it reads.
    pub runs: Vec<(Run, BTreeMap<String, Exports>)>,
}

impl WorkerId {
    pub fn controller() -> Self {
        Self { id: uuid::Uuid::new_v4().to_string(), only: None }
    }

    pub fn command(runs: impl IntoIterator<Item = i64>) -> Self {
        Self { only: Some(runs.into_iter().collect()), ..Self::controller() }
    }

    pub fn is_controller(&self) -> bool {
        self.only.is_none()
    }
}

impl Published {
    /// A run of this version that has not started.
    pub fn run(&self, request: Request, deployment: &Deployment) -> Run {
        let version_of = |name: &str| Some((name.to_owned(), *deployment.resource_versions.get(name)?));
        Run {
            version: Some(self.version),
            commit: Some(self.commit.clone()),
            resources: self.task.resource_names().into_iter().filter_map(version_of).collect(),
            ..Run::new(&self.task, request)
        }
    }
}

impl Store {
    /// Queues runs that a person asked for, and returns their ids.
    pub async fn enqueue(&self, runs: Vec<Run>, now: Timestamp) -> Result<Vec<i64>, StoreError> {
        let mut write = self.write().await?;
        let ids = insert(&mut write, runs, now).await?;
        write.commit().await.map(|()| ids)
    }

    /// When a controller next has something to queue or to claim, as far as is known now.
    pub async fn next_work(&self, now: Timestamp) -> Result<Option<Timestamp>, StoreError> {
        let sql = "SELECT CASE \
            WHEN EXISTS (SELECT 1 FROM tasks WHERE awaits_first_run = 1 AND name NOT IN (SELECT task FROM held_back)) \
              OR EXISTS (SELECT 1 FROM queue WHERE COALESCE(worker, '') NOT IN (SELECT id FROM workers WHERE alive_until > $1)) THEN $1 \
            ELSE (SELECT next_slot FROM tasks WHERE next_slot IS NOT NULL AND name NOT IN (SELECT task FROM held_back) ORDER BY next_slot LIMIT 1) END";
        let next: Option<i64> = query_scalar(sql).bind(now.as_millisecond()).fetch_one(&self.pool).await?;
        Ok(next.map(time))
    }

    /// For a controller, first queues what is due. Then takes every run that can start.
    pub async fn claim(&self, worker: &WorkerId, now: Timestamp) -> Result<Claimed, StoreError> {
        let mut write = self.write().await?;
        let deployment = self.deployment_in(&mut write).await?;
        renew_lease(&mut write, worker, now).await?;
        query("DELETE FROM workers WHERE alive_until <= $1").bind(now.as_millisecond()).execute(&mut *write).await?;
        query("UPDATE queue SET worker = NULL WHERE worker NOT IN (SELECT id FROM workers) AND worker IS NOT NULL")
            .execute(&mut *write)
            .await?;
        if worker.is_controller() {
            enqueue_due(&mut write, &deployment, now).await?;
        }

        let mut runs = Vec::new();
        for id in ready(&mut write, worker, &deployment).await? {
            let document: String =
                query_scalar("SELECT document FROM runs WHERE id = $1").bind(id).fetch_one(&mut *write).await?;
            let queued: Run = serde_json::from_str(&document)?;
            let published = deployment.tasks.get(&queued.task);
            let suspension = overrides::suspension(&mut write, &queued.task).await?;
            let may_run = |found: &&Published| !found.task.is_draft() || queued.request.trigger == Trigger::Manual;
            let Some(published) = published.filter(may_run).filter(|_| suspension.is_none()) else {
                let why = suspension.map_or("no longer active".to_owned(), |suspension| suspension.to_string());
                let result = RunResult::without_checks(State::Skipped, Some(format!("the task is {why}")));
                query("DELETE FROM queue WHERE run = $1").bind(id).execute(&mut *write).await?;
                save(&mut write, &Run { finished_at: Some(now), result, ..queued }).await?;
                continue;
            };
            // What runs is the version that is deployed now, which may be newer than the one it was queued for.
            let mut run = Run { id: queued.id, started_at: Some(now), ..published.run(queued.request, &deployment) };
            run.trial |= queued.trial;
            run.result.state = State::Running;
            save(&mut write, &run).await?;
            let sql = "UPDATE queue SET worker = $2, claimed_in = $3 WHERE run = $1";
            query(sql).bind(id).bind(&worker.id).bind(deployment.serial).execute(&mut *write).await?;
            runs.push((run, published));
        }
        // Only now, so that a source is not overdue for a slot that has just been claimed.
        let mut with_exports = Vec::new();
        for (run, published) in runs {
            let mut exports = BTreeMap::new();
            for source in &published.upstream {
                exports.insert(source.clone(), standing::exports(&mut write, source, now).await?);
            }
            with_exports.push((run, exports));
        }
        // This wakes nobody, or a worker whose runs all have to wait would wake itself for ever.
        write.transaction.commit().await?;
        Ok(Claimed { runs: with_exports, deployment })
    }

    /// Records runs that have ended, except those that the worker no longer owns. It returns them as they were
    /// stored, since earlier decisions can settle a Checklist's findings at once.
    pub async fn record(&self, worker: &WorkerId, runs: &[Run], now: Timestamp) -> Result<Vec<Run>, StoreError> {
        let mut write = self.write().await?;
        let mut recorded = Vec::new();
        for run in runs {
            let sql = "DELETE FROM queue WHERE run = $1 AND worker = $2 RETURNING claimed_in";
            let owned: Option<i64> =
                query_scalar(sql).bind(run.id).bind(&worker.id).fetch_optional(&mut *write).await?;
            if let Some(claimed_in) = owned {
                let mut run = run.clone();
                let sent: Vec<_> = run.result.checks.iter().flat_map(|check| &check.sent).collect();
                query("INSERT INTO run_logs VALUES ($1, $2)")
                    .bind(run.id)
                    .bind(serde_json::to_string(&sent)?)
                    .execute(&mut *write)
                    .await?;
                review::take_in(&mut write, &mut run, claimed_in, now).await?;
                save(&mut write, &run).await?;
                standing::count_in(&mut write, &run, claimed_in, now).await?;
                recorded.push(run);
            }
        }
        standing::report(&mut write, now).await?;
        write.commit().await.map(|()| recorded)
    }

    pub async fn heartbeat(&self, worker: &WorkerId, now: Timestamp) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        renew_lease(&mut write, worker, now).await?;
        write.commit().await
    }

    /// Hands the worker's unfinished runs back to the queue.
    pub async fn retire(&self, worker: &WorkerId) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        let sql = "SELECT document FROM runs JOIN queue ON run = id WHERE worker = $1";
        let documents: Vec<String> = query_scalar(sql).bind(&worker.id).fetch_all(&mut *write).await?;
        for document in documents {
            let result = RunResult::without_checks(State::Queued, None);
            save(&mut write, &Run { started_at: None, result, ..serde_json::from_str(&document)? }).await?;
        }
        query("UPDATE queue SET worker = NULL WHERE worker = $1").bind(&worker.id).execute(&mut *write).await?;
        query("DELETE FROM workers WHERE id = $1").bind(&worker.id).execute(&mut *write).await?;
        write.commit().await
    }
}

async fn renew_lease(write: &mut AnyConnection, worker: &WorkerId, now: Timestamp) -> Result<(), StoreError> {
    query("INSERT INTO workers VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET alive_until = $3")
        .bind(&worker.id)
        .bind(i64::from(worker.is_controller()))
        .bind((now + LEASE).as_millisecond())
        .execute(write)
        .await?;
    Ok(())
}

/// Queues first runs and slots. A task with a run under way waits, so its slots pile up into one catch-up run.
async fn enqueue_due(write: &mut AnyConnection, deployment: &Deployment, now: Timestamp) -> Result<(), StoreError> {
    let sql = "SELECT name, next_slot, awaits_first_run FROM tasks \
               WHERE (next_slot <= $1 OR awaits_first_run = 1) AND name NOT IN (SELECT task FROM held_back) ORDER BY name";
    let due: Vec<(String, Option<i64>, i64)> = query_as(sql).bind(now.as_millisecond()).fetch_all(&mut *write).await?;
    let mut runs = Vec::new();
    for (name, next_slot, awaits_first_run) in due {
        let Some(published) = deployment.tasks.get(&name) else { continue };
        let task = &published.task;
        let mut requests = Vec::new();
        if let (Some(schedule), Some(first)) =
            (task.settings.schedule.as_deref(), next_slot.map(time).filter(|slot| *slot <= now))
        {
            let owed = schedule.due(first, now, task.zone(), task.catch_up_period(&deployment.resources));
            requests.extend(owed.iter().map(|due| Request {
                covers: due.covers,
                missed: due.missed,
                ..Request::new(Trigger::Schedule, due.slot)
            }));
            let next = schedule.next_after(now, task.zone()).map(|slot| slot.as_millisecond());
            query("UPDATE tasks SET next_slot = $2 WHERE name = $1")
                .bind(&name)
                .bind(next)
                .execute(&mut *write)
                .await?;
        }
        if awaits_first_run != 0 && requests.is_empty() {
            requests.push(Request::new(Trigger::Publish, now));
        }
        runs.extend(requests.into_iter().map(|request| published.run(request, deployment)));
    }
    insert(write, runs, now).await.map(drop)
}

async fn insert(write: &mut AnyConnection, runs: Vec<Run>, now: Timestamp) -> Result<Vec<i64>, StoreError> {
    if runs.is_empty() {
        return Ok(Vec::new());
    }
    let count = runs.len() as i64;
    let last: i64 = query_scalar("UPDATE store SET last_run = last_run + $1 RETURNING last_run")
        .bind(count)
        .fetch_one(&mut *write)
        .await?;
    let mut ids = Vec::new();
    for (id, run) in (last - count + 1..).zip(runs) {
        let slot = (run.request.trigger == Trigger::Schedule).then(|| run.request.scheduled_for.as_millisecond());
        let run = Run { id: Some(id), ..run };
        // A slot comes round twice if the clock is set back.
        let inserted =
            query("INSERT INTO runs VALUES ($1, $2, $3, 'queued', NULL, $4) ON CONFLICT (task, slot) DO NOTHING");
        let inserted = inserted
            .bind(id)
            .bind(&run.task)
            .bind(slot)
            .bind(serde_json::to_string(&run)?)
            .execute(&mut *write)
            .await?;
        if inserted.rows_affected() > 0 {
            let sql = "INSERT INTO queue (run, task, slot, queued_at) VALUES ($1, $2, $3, $4)";
            query(sql).bind(id).bind(&run.task).bind(slot).bind(now.as_millisecond()).execute(&mut *write).await?;
            ids.push(id);
        }
    }
    Ok(ids)
}

/// The oldest waiting run of each task that is not running, and whose sources have no earlier run to finish.
async fn ready(write: &mut AnyConnection, worker: &WorkerId, deployment: &Deployment) -> Result<Vec<i64>, StoreError> {
    let controllers: i64 =
        query_scalar("SELECT COUNT(*) FROM workers WHERE is_controller = 1").fetch_one(&mut *write).await?;
    if !worker.is_controller() && controllers > 0 {
        return Ok(Vec::new());
    }
    let sql = "SELECT run, task, queued_at, CASE WHEN worker IS NULL THEN 0 ELSE 1 END FROM queue ORDER BY run";
    let mut queue: Vec<(i64, String, i64, i64)> = query_as(sql).fetch_all(write).await?;
    queue.retain(|(id, .., is_claimed)| *is_claimed != 0 || worker.only.as_ref().is_none_or(|only| only.contains(id)));

    let mut busy: HashSet<&str> =
        queue.iter().filter(|(.., is_claimed)| *is_claimed != 0).map(|(_, task, ..)| task.as_str()).collect();
    let oldest: HashMap<&str, i64> =
        queue.iter().rev().map(|(_, task, queued_at, _)| (task.as_str(), *queued_at)).collect();
    let waits = |task: &str, queued_at: i64| {
        let mut sources = deployment.tasks.get(task).into_iter().flat_map(|published| &published.upstream);
        sources.any(|source| oldest.get(source.as_str()).is_some_and(|earlier| *earlier <= queued_at))
    };
    Ok(queue
        .iter()
        .filter(|(_, task, queued_at, _)| busy.insert(task) && !waits(task, *queued_at))
        .map(|(id, ..)| *id)
        .collect())
}

pub(super) async fn save(write: &mut AnyConnection, run: &Run) -> Result<(), StoreError> {
    query("UPDATE runs SET state = $2, verdict = $3, document = $4 WHERE id = $1")
        .bind(run.id)
        .bind(spelling(&run.result.state))
        .bind(run.result.verdict.as_ref().map(spelling))
        .bind(serde_json::to_string(run)?)
        .execute(write)
        .await?;
    Ok(())
}
