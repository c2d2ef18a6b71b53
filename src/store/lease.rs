//! Who is at work. A worker holds its runs, its connections and its place under one lease, on the store's own clock.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use sqlx::{Executor, query, query_as, query_scalar};

use super::migrate::known_format;
use super::{Link, Store, StoreError, time};

/// A worker that has not been heard from for this long is taken for dead, and its runs are started again.
pub const LEASE: SignedDuration = SignedDuration::from_secs(12);

/// A process that executes runs, for the length of one lease. After losing that, it comes back as another.
#[derive(Debug, Clone)]
pub struct WorkerId {
    pub(super) id: String,
    /// Set for a command, which runs only what it queued itself, and only while no controller is there to.
    pub(super) only: Option<HashSet<i64>>,
}

/// A controller's place among those that share the store.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Place {
    /// How many came before it. It only ever falls, and at 0 the controller leads.
    pub rank: u32,
    pub controllers: u32,
}

/// All that a worker needs to know between two looks.
#[derive(Debug, Clone)]
pub struct Outlook {
    pub serial: i64,
    pub place: Place,
    /// Changes when any controller is told of a push.
    pub wakes: i64,
    /// When there is next something to queue.
    pub next_due: Option<Timestamp>,
    pub has_unclaimed: bool,
    /// The number of runs that this worker holds.
    pub held: usize,
    pub store_time: Timestamp,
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

    /// Only a writer ends leases, so the answer holds to the end of a write.
    pub(super) async fn check_lease(&self, write: &mut Link) -> Result<(), StoreError> {
        let found: Option<String> =
            query_scalar("SELECT id FROM workers WHERE id = $1").bind(&self.id).fetch_optional(write).await?;
        found.map(drop).ok_or(StoreError::LeaseLost)
    }
}

impl Store {
    /// The same store, which refuses every write once the worker has lost its lease.
    pub fn held_by(&self, worker: &WorkerId) -> Self {
        Self { holder: Some(worker.clone()), ..self.clone() }
    }

    /// Fails if the worker that holds this store has lost its lease.
    pub async fn check_lease(&self) -> Result<(), StoreError> {
        self.write().await.map(drop)
    }

    /// Whether a worker that can't reach the store must assume that another has taken over.
    pub fn has_other_machines(&self) -> bool {
        self.location.is_shared()
    }

    /// Starts a worker's lease.
    pub async fn join(&self, worker: &WorkerId) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        query(
            "INSERT INTO workers SELECT $1, CASE WHEN $2 = 1 THEN (SELECT COALESCE(MAX(joined), 0) + 1 FROM workers) END, now + $3 \
             FROM clock WHERE true ON CONFLICT DO NOTHING",
        )
        .bind(&worker.id)
        .bind(i64::from(worker.is_controller()))
        .bind(LEASE.as_millis() as i64)
        .execute(&mut *write)
        .await?;
        write.commit().await
    }

    /// A SQLite store has one controller, so one that starts need not wait out the lease of one that has crashed.
    pub async fn replace_lone_controller(&self) -> Result<(), StoreError> {
        if self.location.is_shared() {
            return Ok(());
        }
        let mut write = self.write().await?;
        write.execute("DELETE FROM workers WHERE joined IS NOT NULL").await?;
        free_what_the_dead_held(&mut write).await?;
        write.commit().await
    }

    pub async fn renew(&self, worker: &WorkerId) -> Result<(), StoreError> {
        let sql = "UPDATE workers SET alive_until = (SELECT now FROM clock) + $2 WHERE id = $1";
        // On PostgreSQL it waits for no writer, or one that is frozen would cost every controller its lease.
        let _turn = if self.location.is_shared() { None } else { Some(self.writing.lock().await) };
        let renewed = query(sql)
            .bind(&worker.id)
            .bind(LEASE.as_millis() as i64)
            .execute(&mut Link::acquire(&self.beats, &Default::default()).await?)
            .await?;
        if renewed.rows_affected() > 0 { Ok(()) } else { Err(StoreError::LeaseLost) }
    }

    /// Ends a worker's lease, and hands its unfinished runs back to the queue.
    pub async fn retire(&self, worker: &WorkerId) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        query("UPDATE queue SET worker = NULL, is_stuck = 0 WHERE worker = $1")
            .bind(&worker.id)
            .execute(&mut *write)
            .await?;
        query("DELETE FROM workers WHERE id = $1").bind(&worker.id).execute(&mut *write).await?;
        free_what_the_dead_held(&mut write).await?;
        write.commit().await
    }

    /// Tells the controller that leads to look at Git and the forge.
    pub async fn wake_leader(&self) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        write.execute("UPDATE store SET wakes = wakes + 1").await?;
        write.commit().await
    }

    /// First ends the leases of other workers that have run out.
    pub async fn outlook(&self, worker: &WorkerId) -> Result<Outlook, StoreError> {
        let sql = "SELECT serial, wakes, now, (SELECT MAX(version) FROM tallyline_format), \
            (SELECT (SELECT COUNT(*) FROM workers WHERE joined < me.joined) FROM workers AS me WHERE id = $1), \
            (SELECT COUNT(joined) FROM workers), \
            CASE WHEN EXISTS (SELECT 1 FROM tasks WHERE awaits_first_run = 1 AND name NOT IN (SELECT task FROM held_back)) THEN 0 \
              ELSE (SELECT next_slot FROM tasks WHERE next_slot IS NOT NULL AND name NOT IN (SELECT task FROM held_back) ORDER BY next_slot LIMIT 1) END, \
            (SELECT COUNT(*) FROM queue WHERE worker IS NULL), (SELECT COUNT(*) FROM queue WHERE worker = $1), \
            (SELECT COUNT(worker) FROM queue) - (SELECT COUNT(*) FROM workers JOIN queue ON worker = id) \
              + (SELECT COUNT(*) FROM workers WHERE alive_until <= now AND id <> $1) \
            FROM store, clock";
        type Row = (i64, i64, i64, i64, Option<i64>, i64, Option<i64>, i64, i64, i64);
        loop {
            let row: Row = query_as(sql).bind(&worker.id).fetch_one(&mut self.read().await?).await?;
            let (serial, wakes, now, format, rank, controllers, next_due, unclaimed, held, dead) = row;
            // A newer release may have migrated the store under us.
            known_format(format)?;
            let rank = rank.ok_or(StoreError::LeaseLost)?;
            if dead == 0 {
                let place = Place { rank: rank as u32, controllers: controllers as u32 };
                let (next_due, has_unclaimed, held) = (next_due.map(time), unclaimed > 0, held as usize);
                return Ok(Outlook { serial, place, wakes, next_due, has_unclaimed, held, store_time: time(now) });
            }
            let mut write = self.write().await?;
            worker.check_lease(&mut write).await?;
            let sql = "DELETE FROM workers WHERE alive_until <= (SELECT now FROM clock) AND id <> $1";
            query(sql).bind(&worker.id).execute(&mut *write).await?;
            free_what_the_dead_held(&mut write).await?;
            write.commit().await?;
        }
    }
}

async fn free_what_the_dead_held(write: &mut Link) -> Result<(), StoreError> {
    let sql = "DELETE FROM seats WHERE worker NOT IN (SELECT id FROM workers); \
               UPDATE queue SET worker = NULL, is_stuck = 0, deaths = deaths + 1 \
               WHERE worker IS NOT NULL AND worker NOT IN (SELECT id FROM workers)";
    Ok(write.execute(sql).await.map(drop)?)
}
