//! Workers take runs from the queue, each run by one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use jiff::Timestamp;
use sqlx::{query_as, query_scalar};

use super::backend::BEGIN_BESIDE_WRITERS;
use super::bulk::{cells, column};
use super::{Deployment, Link, Place, Published, Store, StoreError, WorkerId, overrides, record, standing};
use crate::definition::Used;
use crate::outcome::{Run, RunResult, State, Trigger};
use crate::plan::drift::Override;
use crate::sql::variable::Exports;

/// A run may be what kills its workers, and must not be let kill them for ever.
const MOST_DEATHS: i64 = 5;

/// Runs that one worker now owns.
pub struct Claimed {
    pub deployment: Arc<Deployment>,
    /// Each with the exports of the tasks that it reads.
    pub runs: Vec<(Run, BTreeMap<String, Exports>)>,
    /// These have their result already, and are only to be recorded.
    pub given_up: Vec<Run>,
}

/// How a worker's connections to one Resource stand.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Room {
    Free,
    /// All are in use.
    Busy,
    /// Queries are waiting for them.
    Crowded,
    NoSeat,
}

/// What a worker can take on.
pub struct Rooms {
    pub place: Place,
    /// A Resource that is left out is free.
    pub by_resource: HashMap<String, Room>,
    /// The publication that this holds for, if the connections are rationed.
    pub serial: Option<i64>,
}

impl Rooms {
    /// How many milliseconds a run of this task is left to others, or to a better moment.
    fn patience(&self, published: &Published, deployment: &Deployment) -> i64 {
        let rooms = published.resources.iter().filter_map(|name| self.by_resource.get(name));
        match rooms.max().unwrap_or(&Room::Free) {
            _ if self.serial.is_some_and(|serial| serial != deployment.serial) => i64::MAX,
            Room::NoSeat => i64::MAX,
            Room::Crowded => 30_000,
            _ if self.place.controllers <= 1 => 0,
            Room::Busy => 2_000,
            Room::Free if self.place.has_seat(seat_of(published, deployment)) => 0,
            Room::Free => 1_000,
        }
    }
}

/// Spreads tasks over the controllers as the seats are spread. Those on one table stay together, to share its scan.
fn seat_of(published: &Published, deployment: &Deployment) -> u32 {
    let resources = published.resources.iter().filter_map(|name| deployment.resources.get(name));
    let seats = resources.map(|resource| resource.spec.max_connections).min().unwrap_or(1);
    let table = published.task.usages().into_iter().find_map(|usage| match usage.used {
        Used::Table { name, .. } => Some(name),
        _ => None,
    });
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(table.unwrap_or(published.task.name()));
    (hash % u64::from(seats.max(1))) as u32
}

impl Store {
    /// Takes every run that can start, and that this worker has room for.
    pub async fn claim(&self, worker: &WorkerId, rooms: &Rooms, now: Timestamp) -> Result<Claimed, StoreError> {
        // Controllers all go for a task's oldest run, so locking its row is enough. A command goes for its own.
        let (mut link, _turn) = if self.location.is_shared() && worker.is_controller() {
            (self.read().await?.begin(BEGIN_BESIDE_WRITERS).await?, None)
        } else {
            self.write().await.map(|write| (write.link, Some(write._turn)))?
        };
        worker.check_lease(&mut link).await?;
        let queue = waiting(&mut link, worker).await?;
        // After the queue, so that it is no older than any run in it.
        let deployment = self.deployment_in(&mut link).await?;
        let sql = format!(
            "UPDATE queue SET worker = $1, claimed_in = $2, started_at = $3 \
             WHERE run IN (SELECT run FROM queue WHERE run IN ({{rows}}) AND worker IS NULL {}) \
             RETURNING run, deaths, (SELECT document FROM runs WHERE id = run)",
            self.location.skip_locked()
        );
        let ids = column(ready(&queue, rooms, &deployment, now));
        let claim = cells![worker.id.as_str(), deployment.serial, now.as_millisecond()];
        let mut taken: Vec<(i64, i64, String)> = link.bulk(&sql, &claim, ids).await?;
        taken.sort_unstable();
        let claimed = start(&mut link, taken, deployment, now).await?;
        link.commit().await.map(|()| claimed)
    }

    /// Hands back the worker's runs that it doesn't know of: a claim can be committed, and its answer lost.
    pub async fn release_all_but(&self, worker: &WorkerId, known: &HashSet<i64>) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        let held: Vec<i64> =
            query_scalar("SELECT run FROM queue WHERE worker = $1").bind(&worker.id).fetch_all(&mut *write).await?;
        let strays = column(held.into_iter().filter(|id| !known.contains(id)));
        write.write_all("UPDATE queue SET worker = NULL WHERE run IN ({rows})", &[], strays).await?;
        write.commit().await
    }
}

/// A run's id, task, time of queueing, and whether it is claimed.
type Queued = (i64, String, i64, i64);

/// The queue as this worker sees it, oldest first.
async fn waiting(link: &mut Link, worker: &WorkerId) -> Result<Vec<Queued>, StoreError> {
    let sql = "SELECT run, task, queued_at, CASE WHEN worker IS NULL THEN 0 ELSE 1 END FROM queue \
               WHERE $1 = 1 OR NOT EXISTS (SELECT 1 FROM workers WHERE joined IS NOT NULL) ORDER BY run";
    let mut queue: Vec<Queued> = query_as(sql).bind(i64::from(worker.is_controller())).fetch_all(link).await?;
    queue.retain(|(id, .., is_claimed)| *is_claimed != 0 || worker.only.as_ref().is_none_or(|only| only.contains(id)));
    Ok(queue)
}

/// The oldest waiting run of each task that is not running, and whose sources have no earlier run to finish.
fn ready(queue: &[Queued], rooms: &Rooms, deployment: &Deployment, now: Timestamp) -> Vec<i64> {
    let mut busy: HashSet<&str> =
        queue.iter().filter(|(.., is_claimed)| *is_claimed != 0).map(|(_, task, ..)| task.as_str()).collect();
    let oldest: HashMap<&str, i64> =
        queue.iter().rev().map(|(_, task, queued_at, _)| (task.as_str(), *queued_at)).collect();
    let waits = |published: &Published, queued_at: i64| {
        (now.as_millisecond() - queued_at).max(0) < rooms.patience(published, deployment)
            || published.upstream.iter().any(|source| oldest.get(source.as_str()).is_some_and(|at| *at <= queued_at))
    };
    let can_start = |(_, task, queued_at, _): &&Queued| {
        !deployment.tasks.get(task).is_some_and(|published| waits(published, *queued_at))
    };
    queue.iter().filter(|(_, task, ..)| busy.insert(task)).filter(can_start).map(|(id, ..)| *id).collect()
}

async fn start(
    link: &mut Link,
    taken: Vec<(i64, i64, String)>,
    deployment: Arc<Deployment>,
    now: Timestamp,
) -> Result<Claimed, StoreError> {
    let suspensions = overrides::suspensions(link).await?;
    let (mut starting, mut given_up, mut dropped, mut revised) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (_, deaths, document) in taken {
        let queued: Run = serde_json::from_str(&document)?;
        let may_run = |found: &&Published| !found.task.is_draft() || queued.request.trigger == Trigger::Manual;
        let published = match (deployment.tasks.get(&queued.task).filter(may_run), suspensions.get(&queued.task)) {
            (Some(published), None) => published,
            (published, suspension) => {
                // A slot that is never checked must count against its task, or the last pass would stand for it.
                let counts = queued.request.trigger == Trigger::Schedule && published.is_some();
                if counts { &mut given_up } else { &mut dropped }.push(skipped(queued, suspension, now));
                continue;
            }
        };
        // What runs is the version that is deployed now, which may be newer than the one it was queued for.
        let mut run = Run { id: queued.id, ..published.run(queued.request, &deployment) };
        run.trial |= queued.trial;
        if (run.version, &run.resources) != (queued.version, &queued.resources) {
            revised.push(run.clone());
        }
        if deaths >= MOST_DEATHS {
            let why = format!("{deaths} controllers in a row ended while they ran it; they may have run out of memory");
            given_up.push(run.failed(why, now));
        } else {
            starting.push((run.started(now), &published.upstream));
        }
    }
    link.write_all("DELETE FROM queue WHERE run IN ({rows})", &[], column(dropped.iter().map(|run| run.id))).await?;
    record::save(link, dropped.iter().chain(&revised).collect(), now).await?;

    let sources = starting.iter().flat_map(|(_, sources)| *sources).map(String::as_str).collect();
    let exports = standing::exports(link, sources, now).await?;
    let of_source = |source: &String| Some((source.clone(), exports.get(source)?.clone()));
    let runs =
        starting.into_iter().map(|(run, sources)| (run, sources.iter().filter_map(of_source).collect())).collect();
    Ok(Claimed { deployment, runs, given_up })
}

fn skipped(queued: Run, suspension: Option<&Override>, now: Timestamp) -> Run {
    let why = suspension.map_or("no longer active".to_owned(), ToString::to_string);
    let result = RunResult::without_checks(State::Skipped, Some(format!("the task is {why}")));
    Run { finished_at: Some(now), result, ..queued }
}
