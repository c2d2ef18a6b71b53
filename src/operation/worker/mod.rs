//! Claims runs from the store, executes them, and records them, for as long as one lease holds.

mod execute;
mod lease;
mod ration;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::execute::Executor;
use self::ration::Ration;
use crate::datastore::{Activity, Datastores};
use crate::outcome::Run;
use crate::store::{Outlook, Store, StoreError, WorkerId};

/// How soon work that another process has queued is noticed.
const POLL: Duration = Duration::from_millis(250);
pub const AFTER_STORE_FAULT: Duration = Duration::from_secs(1);

pub struct Worker {
    /// It must have joined.
    pub id: WorkerId,
    pub store: Store,
    pub datastores: Arc<Datastores>,
    /// How long runs may go on after `stop`. Those that don't end in time go back to the queue.
    pub grace: Duration,
    /// Called for each run once it is recorded.
    pub on_recorded: fn(&Run),
    /// What it last saw in the store.
    pub outlook: watch::Sender<Option<Outlook>>,
}

/// The runs that were claimed and are not recorded yet.
type InHand = Mutex<HashMap<i64, Held>>;

struct Held {
    resources: Vec<String>,
    activity: Activity,
}

impl Worker {
    /// Works until `stop`, or until its lease is lost. A controller outlasts other faults of the store.
    pub async fn work(&self, stop: &CancellationToken) -> Result<(), StoreError> {
        let ((ended, mut unrecorded), in_hand) = (mpsc::unbounded_channel(), InHand::default());
        let executor = Executor::new(self.datastores.clone());
        let claiming = async {
            stop.run_until_cancelled(self.claim_all(&executor, &in_hand, ended)).await.transpose()?;
            let _ = timeout(self.grace, executor.finish()).await;
            executor.abort().await;
            Ok(())
        };
        let worked = tokio::select! {
            both = async { tokio::try_join!(claiming, self.record_all(&mut unrecorded, &in_hand, stop)) } => both.map(drop),
            lost = lease::keep(&self.store, &self.id) => Err(lost),
            never = ration::tend(self, &in_hand) => never,
        };
        executor.abort().await;
        self.datastores.close().await;
        worked
    }

    /// It ends only with a fault that can't be outlasted.
    async fn claim_all(
        &self,
        executor: &Executor,
        in_hand: &InHand,
        ended: mpsc::UnboundedSender<Run>,
    ) -> Result<(), StoreError> {
        let mut ration = Ration::default();
        loop {
            let changed = self.store.changed.notified();
            match self.claim(&mut ration, executor, in_hand, &ended).await {
                Ok(pause) => drop(timeout(pause, changed).await),
                Err(error) => self.outlast(error).await?,
            }
        }
    }

    /// Queues what is due and starts what it can. It returns how long there will be nothing more.
    async fn claim(
        &self,
        ration: &mut Ration,
        executor: &Executor,
        in_hand: &InHand,
        ended: &mpsc::UnboundedSender<Run>,
    ) -> Result<Duration, StoreError> {
        let known = in_hand.lock().len();
        let outlook = self.store.outlook(&self.id).await?;
        self.outlook.send_replace(Some(outlook.clone()));
        if outlook.held > known {
            let known = in_hand.lock().keys().copied().collect();
            self.store.release_all_but(&self.id, &known).await?;
        }
        let next_due = outlook.next_due.filter(|_| self.id.is_controller());
        if self.id.is_controller() {
            ration.follow(self, &outlook, in_hand).await?;
        }
        let now = Timestamp::now();
        let is_due = next_due.is_some_and(|due| due <= now);
        if is_due {
            self.store.enqueue_due(now).await?;
        }
        if is_due || outlook.has_unclaimed {
            let started = Instant::now();
            let claimed = self.store.claim(&self.id, &ration.rooms(self, outlook.place), Timestamp::now()).await?;
            let has_any = !claimed.runs.is_empty() || !claimed.given_up.is_empty();
            executor.start(claimed, in_hand, ended);
            if has_any {
                return Ok(Duration::ZERO);
            }
            // A long queue whose runs all have to wait must not be read again at each write.
            sleep(POLL.min(started.elapsed() * 10)).await;
        }
        let until_due = next_due.filter(|_| !is_due).map(|due| due.duration_since(Timestamp::now()));
        Ok(until_due.map_or(POLL, |wait| POLL.min(wait.try_into().unwrap_or_default())))
    }

    /// Records whatever has ended in one transaction, and holds on to it until the store takes it.
    async fn record_all(
        &self,
        ended: &mut mpsc::UnboundedReceiver<Run>,
        in_hand: &InHand,
        stop: &CancellationToken,
    ) -> Result<(), StoreError> {
        let mut runs = Vec::new();
        while ended.recv_many(&mut runs, 1_000).await > 0 {
            let recorded = loop {
                match self.store.record(&self.id, &runs, Timestamp::now()).await {
                    Ok(recorded) => break recorded,
                    Err(error) if stop.is_cancelled() => return Err(error),
                    Err(error) => self.outlast(error).await?,
                }
            };
            recorded.iter().for_each(self.on_recorded);
            let mut in_hand = in_hand.lock();
            for id in runs.drain(..).filter_map(|run| run.id) {
                in_hand.remove(&id);
            }
        }
        Ok(())
    }

    async fn outlast(&self, error: StoreError) -> Result<(), StoreError> {
        if !self.id.is_controller() || matches!(error, StoreError::LeaseLost | StoreError::Newer(_)) {
            return Err(error);
        }
        tracing::error!("{error}");
        sleep(AFTER_STORE_FAULT).await;
        Ok(())
    }
}
