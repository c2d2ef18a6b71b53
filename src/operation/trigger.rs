//! Runs published tasks on request.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::Error;
use super::inputs::{Inputs, Selection};
use super::worker::Worker;
use crate::datastore::{Access, DataRoot, Datastores};
use crate::outcome::Run;
use crate::store::{Store, WorkerId};

/// Queues a run of each selected task, and returns their ids.
pub async fn enqueue(store: &Store, selection: &Selection, inputs: &Inputs) -> Result<Vec<i64>, Error> {
    let now = Timestamp::now();
    let deployment = store.deployment().await?;
    // Its tags and owner are unknown, and the others passing must not stand for it.
    if let Some(name) = deployment.damaged_tasks.keys().find(|name| selection.might_take(name)) {
        return Err(Error::Environment(format!("`{name}` is damaged in the state store: `tallyline apply` heals it")));
    }
    let owned = deployment.tasks.values().map(|published| (&published.task, Some(published.owner.as_str())));
    let tasks = selection.pick(&owned.collect::<Vec<_>>())?;
    let requests = inputs.requests(&tasks, &deployment.resources, now)?;
    let runs = tasks.iter().zip(requests).map(|(task, request)| {
        let run = deployment.tasks[task.name()].run(request, &deployment);
        // A period that is not over yet must not become the task's latest.
        Run { trial: run.trial || run.period.is_some_and(|period| period.end > now), ..run }
    });
    Ok(store.enqueue(runs.collect(), now).await?)
}

/// Waits for queued runs. A live controller executes them; while there is none, this process does.
pub async fn wait(
    store: &Store,
    ids: &[i64],
    access: Access,
    cancel: &CancellationToken,
    on_progress: impl Fn(usize),
) -> Result<Vec<Run>, Error> {
    let root = match access.root {
        DataRoot::None => store.deployment().await?.data_root.clone().map_or(DataRoot::None, DataRoot::Confined),
        given => given,
    };
    let datastores = Arc::new(Datastores::new(Access { root, ..access }));
    let worker = Worker {
        id: WorkerId::command(ids.iter().copied()),
        store: store.clone(),
        datastores,
        grace: Duration::ZERO,
        on_recorded: |_| {},
        outlook: Default::default(),
    };
    store.join(&worker.id).await?;
    let stop = cancel.child_token();
    let waiting = async {
        let _stop_worker = stop.drop_guard_ref();
        let wanted: HashSet<&i64> = ids.iter().collect();
        loop {
            let changed = store.changed.notified();
            let open = store.unfinished().await?.iter().filter(|id| wanted.contains(id)).count();
            on_progress(ids.len() - open);
            tokio::select! {
                biased;
                () = std::future::ready(()), if open == 0 => return Ok(()),
                () = stop.cancelled() => return Err(Error::Interrupted),
                () = changed => {}
                () = tokio::time::sleep(Duration::from_millis(50)) => {}
            }
        }
    };
    let (worked, waited) = tokio::join!(async { worker.work(&stop).await.inspect_err(|_| stop.cancel()) }, waiting);
    worked.and(store.retire(&worker.id).await)?;
    waited?;
    Ok(store.these_runs(ids).await?)
}
