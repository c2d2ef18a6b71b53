//! Executes claimed runs, and sees to it that each gets a result.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::{FutureExt, StreamExt};
use itertools::Itertools;
use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Held, InHand};
use crate::check::{self, Job};
use crate::datastore::{Activity, Datastores};
use crate::operation::inputs::job;
use crate::outcome::Run;
use crate::store::Claimed;

pub(super) struct Executor {
    datastores: Arc<Datastores>,
    running: TaskTracker,
    abort: CancellationToken,
}

impl Executor {
    pub fn new(datastores: Arc<Datastores>) -> Self {
        Self { datastores, running: TaskTracker::new(), abort: CancellationToken::new() }
    }

    /// Tasks share scans only with those on the same resources, so that a slow datastore holds up no others.
    pub fn start(
        &self,
        Claimed { deployment, runs, given_up }: Claimed,
        in_hand: &InHand,
        ended: &UnboundedSender<Run>,
    ) {
        let hold = |run: &Run| {
            let held = Held { resources: run.resources.keys().cloned().collect(), activity: Activity::default() };
            let asker = held.activity.asker();
            in_hand.lock().extend(run.id.map(|id| (id, held)));
            asker
        };
        for run in given_up {
            hold(&run);
            let _ = ended.send(run);
        }
        let jobs = runs.into_iter().filter_map(|(run, exports)| {
            let task = &deployment.tasks.get(&run.task)?.task;
            Some(Job { askers: hold(&run), ..job(run, task, &deployment.resources, exports) })
        });
        for jobs in jobs.into_group_map_by(|job| job.run.resources.clone()).into_values() {
            self.running.spawn(execute(jobs, self.datastores.clone(), self.abort.clone(), ended.clone()));
        }
    }

    pub async fn finish(&self) {
        self.running.close();
        self.running.wait().await;
    }

    /// Stops the queries on their servers. A run that is cut short has no result, and will be run again.
    pub async fn abort(&self) {
        self.abort.cancel();
        self.finish().await;
    }
}

async fn execute(jobs: Vec<Job>, datastores: Arc<Datastores>, abort: CancellationToken, ended: UnboundedSender<Run>) {
    let mut unfinished: HashMap<_, _> = jobs.iter().map(|job| (job.run.id, job.run.clone())).collect();
    let send = |run| {
        if !abort.is_cancelled() {
            let _ = ended.send(run);
        }
    };
    let all = check::run_together(jobs, &datastores, &abort).for_each(|run| {
        unfinished.remove(&run.id);
        send(run);
        std::future::ready(())
    });
    // A panic in a driver must not leave its runs, and so their tasks, waiting for ever.
    let _ = AssertUnwindSafe(all).catch_unwind().await;
    for run in unfinished.into_values() {
        send(run.failed("Tallyline met a fault of its own: see the controller's log".to_owned(), Timestamp::now()));
    }
}
