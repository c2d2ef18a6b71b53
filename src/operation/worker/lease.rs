//! Keeps a worker's lease, and knows when it must be taken for lost.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::AFTER_STORE_FAULT;
use crate::store::{LEASE, Store, StoreError, WorkerId};

const BEAT: Duration = Duration::from_secs(LEASE.as_secs() as u64 / 4);
/// Time to stop our queries before others may start the same runs.
const MARGIN: Duration = Duration::from_secs(1);

/// Ends when the lease does.
pub(super) async fn keep(store: &Store, worker: &WorkerId) -> StoreError {
    let end_from = |asked: Instant| asked + LEASE.unsigned_abs() - MARGIN;
    let (mut end, mut pause) = (end_from(Instant::now()), BEAT);
    loop {
        sleep(pause).await;
        let asked = Instant::now();
        // Only another machine can take over unseen. A file that we can't write, nobody can.
        let renewed = if store.has_other_machines() {
            timeout(end.saturating_duration_since(asked).clamp(MARGIN, BEAT), store.renew(worker)).await.ok()
        } else {
            Some(store.renew(worker).await)
        };
        match renewed {
            Some(Ok(())) => (end, pause) = (end_from(asked), BEAT),
            Some(Err(StoreError::LeaseLost)) => return StoreError::LeaseLost,
            _ if store.has_other_machines() && Instant::now() >= end => return StoreError::LeaseLost,
            _ => pause = AFTER_STORE_FAULT / 2,
        }
    }
}
