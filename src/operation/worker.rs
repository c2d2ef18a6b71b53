//! Claims runs from the store, executes them, and records them.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use itertools::Itertools;
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::inputs::job;
use crate::check;
use crate::datastore::Datastores;
use crate::outcome::Run;
use crate::store::{Claimed, LEASE, Store, StoreError, WorkerId};

/// How soon work that another process has queued is noticed.
const POLL: Duration = Duration::from_millis(250);
const AFTER_STORE_FAULT: Duration = Duration::from_secs(2);

pub struct Worker {
    pub id: WorkerId,
    pub store: Arc<Store>,
    pub datastores: Arc<Datastores>,
    /// How long runs may go on after `stop`. Those that don't end in time go back to the queue.
    pub grace: Duration,
    /// Called for each run once it is recorded.
    pub on_recorded: fn(&Run),
}

impl Worker {
    /// Works until `stop`. A controller outlasts faults of the store; a command ends with the first.
    pub async fn work(&self, stop: &CancellationToken) -> Result<(), StoreError> {
        let (running, abort) = (TaskTracker::new(), CancellationToken::new());
        let (ended, mut unrecorded) = mpsc::unbounded_channel();
        let working = async {
            let claimed = self.claim_until(stop, &running, &abort, ended).await;
            running.close();
            if timeout(self.grace, running.wait()).await.is_err() {
                abort.cancel();
                running.wait().await;
            }
            claimed
        };
        let recording = async { self.record_all(&mut unrecorded, stop).await.inspect_err(|_| stop.cancel()) };
        let (claimed, recorded) = tokio::select! {
            both = async { tokio::join!(working, recording) } => both,
            never = self.keep_lease() => never,
        };
        self.datastores.close().await;
        claimed.and(recorded)?;
        self.store.retire(&self.id).await
    }

    async fn claim_until(
        &self,
        stop: &CancellationToken,
        running: &TaskTracker,
        abort: &CancellationToken,
        ended: mpsc::UnboundedSender<Run>,
    ) -> Result<(), StoreError> {
        while !stop.is_cancelled() {
            let changed = self.store.changed.notified();
            let pause = match self.claim().await {
                Ok((Some(claimed), _)) => {
                    self.start(claimed, running, abort, &ended);
                    continue;
                }
                Ok((None, pause)) => pause,
                Err(error) => self.outlast(error)?,
            };
            tokio::select! {
                () = stop.cancelled() => {}
                () = sleep(pause) => {}
                () = changed => {}
            }
        }
        Ok(())
    }

    /// Runs to start, or how long to wait for some.
    async fn claim(&self) -> Result<(Option<Claimed>, Duration), StoreError> {
        let now = Timestamp::now();
        match self.store.next_work(now).await? {
            Some(next) if next.as_millisecond() <= now.as_millisecond() => {
                let claimed = self.store.claim(&self.id, now).await?;
                Ok(((!claimed.runs.is_empty()).then_some(claimed), POLL))
            }
            next => Ok((None, next.map_or(POLL, |next| POLL.min(next.duration_since(now).unsigned_abs())))),
        }
    }

    /// Tasks share scans only with those on the same resources, so that a slow datastore holds up no others.
    fn start(
        &self,
        claimed: Claimed,
        running: &TaskTracker,
        abort: &CancellationToken,
        ended: &mpsc::UnboundedSender<Run>,
    ) {
        let Claimed { deployment, runs } = claimed;
        let jobs = runs.into_iter().filter_map(|(run, exports)| {
            let task = &deployment.tasks.get(&run.task)?.task;
            Some(job(run, task, &deployment.resources, exports))
        });
        for jobs in jobs.into_group_map_by(|job| job.run.resources.clone()).into_values() {
            let (datastores, abort, ended) = (self.datastores.clone(), abort.clone(), ended.clone());
            running.spawn(async move {
                let mut runs = std::pin::pin!(check::run_together(jobs, &datastores, &abort));
                while let Some(run) = runs.next().await {
                    // A run that was cut short by a shutdown has no result. It will be run again.
                    if !abort.is_cancelled() {
                        let _ = ended.send(run);
                    }
                }
            });
        }
    }

    /// Records whatever has ended in one transaction, and holds on to it until the store takes it.
    async fn record_all(
        &self,
        ended: &mut mpsc::UnboundedReceiver<Run>,
        stop: &CancellationToken,
    ) -> Result<(), StoreError> {
        let mut runs = Vec::new();
        while ended.recv_many(&mut runs, 1_000).await > 0 {
            let recorded = loop {
                match self.store.record(&self.id, &runs, Timestamp::now()).await {
                    Ok(recorded) => break recorded,
                    Err(error) if stop.is_cancelled() => return Err(error),
                    Err(error) => sleep(self.outlast(error)?).await,
                }
            };
            recorded.iter().for_each(self.on_recorded);
            runs.clear();
        }
        Ok(())
    }

    async fn keep_lease<T>(&self) -> T {
        let mut beats = interval(LEASE.unsigned_abs() / 4);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            beats.tick().await;
            if let Err(error) = self.store.heartbeat(&self.id, Timestamp::now()).await {
                tracing::debug!("the lease was not renewed: {error}");
            }
            self.datastores.close_unused().await;
        }
    }

    fn outlast(&self, error: StoreError) -> Result<Duration, StoreError> {
        if !self.id.is_controller() {
            return Err(error);
        }
        tracing::error!("{error}");
        Ok(AFTER_STORE_FAULT)
    }
}
