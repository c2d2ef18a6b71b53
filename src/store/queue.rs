//! Runs are queued: by a person, by a publication, or when a slot is due.

use jiff::Timestamp;
use sqlx::{query, query_as, query_scalar};

use super::bulk::{cells, column};
use super::{Deployment, Link, Published, Store, StoreError, time};
use crate::outcome::{Request, Run, Trigger};

impl Published {
    /// A run of this version that has not started.
    pub fn run(&self, request: Request, deployment: &Deployment) -> Run {
        let version_of = |name: &String| Some((name.clone(), *deployment.resource_versions.get(name)?));
        Run {
            version: Some(self.version),
            commit: Some(self.commit.clone()),
            resources: self.resources.iter().filter_map(version_of).collect(),
            ..Run::new(&self.task, request)
        }
    }
}

impl Store {
    /// Queues runs that a person asked for, and returns their ids.
    pub async fn enqueue(&self, runs: Vec<Run>, now: Timestamp) -> Result<Vec<i64>, StoreError> {
        let mut write = self.write().await?;
        let ids = insert(&mut write, runs.into_iter().map(|run| (run, None)).collect(), now).await?;
        write.commit().await.map(|()| ids)
    }

    /// Queues first runs and slots. A task with a run under way waits, so its slots pile up into one catch-up run.
    pub async fn enqueue_due(&self, now: Timestamp) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        let deployment = write.deployment().await?;
        let sql = "SELECT name, next_slot, awaits_first_run FROM tasks \
                   WHERE (next_slot <= $1 OR awaits_first_run = 1) AND name NOT IN (SELECT task FROM held_back)";
        let mut due: Vec<(String, Option<i64>, i64)> =
            query_as(sql).bind(now.as_millisecond()).fetch_all(&mut *write).await?;
        due.sort_unstable();
        let (mut runs, mut next_slots) = (Vec::new(), Vec::new());
        for (name, next_slot, awaits_first_run) in due {
            let Some(published) = deployment.tasks.get(&name) else { continue };
            let task = &published.task;
            let mut requests = Vec::new();
            if let (Some(schedule), Some(first)) =
                (task.settings.schedule.as_deref(), next_slot.map(time).filter(|slot| *slot <= now))
            {
                let owed = schedule.due(first, now, task.zone(), task.catch_up_period(&deployment.resources));
                let mut owed_since = Some(first);
                for due in owed {
                    let request =
                        Request { covers: due.covers, missed: due.missed, ..Request::new(Trigger::Schedule, due.slot) };
                    requests.push((request, owed_since));
                    owed_since = schedule.next_after(due.slot, task.zone());
                }
                next_slots.push(cells![name, owed_since.map(|slot| slot.as_millisecond())]);
            }
            if awaits_first_run != 0 && requests.is_empty() {
                requests.push((Request::new(Trigger::Publish, now), None));
            }
            runs.extend(requests.into_iter().map(|(request, since)| (published.run(request, &deployment), since)));
        }
        let sql = "UPDATE tasks SET next_slot = v.column2 FROM ({rows}) AS v WHERE name = v.column1";
        write.write_all(sql, &[], next_slots).await?;
        insert(&mut write, runs, now).await?;
        // This wakes nobody, or a worker would wake itself for ever over a task that it can't queue.
        write.link.commit().await
    }
}

/// Each scheduled run comes with the first of the slots that it covers.
async fn insert(write: &mut Link, runs: Vec<(Run, Option<Timestamp>)>, now: Timestamp) -> Result<Vec<i64>, StoreError> {
    if runs.is_empty() {
        return Ok(Vec::new());
    }
    let sql = "UPDATE store SET last_run = last_run + $1 RETURNING last_run - $1 + 1";
    let first: i64 = query_scalar(sql).bind(runs.len() as i64).fetch_one(&mut *write).await?;
    let (mut rows, mut catching_up) = (Vec::new(), Vec::new());
    for (id, (run, owed_since)) in (first..).zip(runs) {
        let slot = owed_since.map(|_| run.request.scheduled_for.as_millisecond());
        catching_up
            .extend(owed_since.filter(|_| run.request.covers > 1).map(|since| cells![id, since.as_millisecond()]));
        let run = Run { id: Some(id), ..run };
        let document = serde_json::to_string(&run)?;
        rows.push(cells![id, run.task, slot, "queued", document]);
    }
    // A slot comes round twice if the clock is set back.
    let sql = "INSERT INTO runs (id, task, slot, state, document) {rows} ON CONFLICT (task, slot) DO NOTHING";
    write.write_all(sql, &[], rows).await?;
    let sql = "INSERT INTO queue (run, task, slot, queued_at) SELECT id, task, slot, $2 FROM runs WHERE id >= $1 RETURNING run";
    let mut ids: Vec<i64> = query_scalar(sql).bind(first).bind(now.as_millisecond()).fetch_all(&mut *write).await?;
    let sql = "UPDATE queue SET slot = v.column2 FROM ({rows}) AS v WHERE run = v.column1";
    write.write_all(sql, &[], catching_up).await?;
    ids.sort_unstable();
    Ok(ids)
}

/// Takes a task's scheduled runs that have not started out of the queue. Their slots are owed again.
pub(super) async fn put_back(write: &mut Link, task: &str) -> Result<(), StoreError> {
    let sql = "DELETE FROM queue WHERE task = $1 AND slot IS NOT NULL AND worker IS NULL RETURNING run, slot";
    let taken: Vec<(i64, i64)> = query_as(sql).bind(task).fetch_all(&mut *write).await?;
    let first = taken.iter().map(|(_, slot)| *slot).min();
    write.write_all("DELETE FROM runs WHERE id IN ({rows})", &[], column(taken.iter().map(|(id, _)| *id))).await?;
    // Its Notifiers may have been told that one of them was overdue.
    let sql = "DELETE FROM alerts WHERE task = $1 AND NOT EXISTS (SELECT 1 FROM runs WHERE id = alerts.run)";
    query(sql).bind(task).execute(&mut *write).await?;
    let sql = "UPDATE tasks SET next_slot = $2 WHERE name = $1 AND next_slot > $2";
    query(sql).bind(task).bind(first).execute(write).await?;
    Ok(())
}
