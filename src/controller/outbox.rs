//! Posts the statuses that wait in the store, one at a time.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::definition::spelling;
use crate::forge::Forge;
use crate::store::{Outgoing, Store, StoreError};

/// How soon a status that another process has written is noticed.
const POLL: Duration = Duration::from_secs(1);
/// A burst of results within this time becomes one post.
const SETTLE: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
const LAST_CHANCE: Duration = Duration::from_secs(2);

/// Posts until `stop`, and once more then. What is left waits in the store for the next start.
pub async fn deliver(store: &Store, forge: Option<&dyn Forge>, environment: Option<&str>, stop: &CancellationToken) {
    let posting = async {
        loop {
            let (changed, is_last) = (store.changed.notified(), stop.is_cancelled());
            if let Err(error) = post_due(store, forge, environment).await {
                tracing::error!("{error}");
            }
            if is_last {
                return;
            }
            stop.run_until_cancelled(async { (timeout(POLL, changed).await, sleep(SETTLE).await) }).await;
        }
    };
    // A post under way is let finish, or it would be made again after a restart.
    tokio::select! {
        () = posting => {}
        () = async { stop.cancelled().await; sleep(LAST_CHANCE).await } => {}
    }
}

async fn post_due(store: &Store, forge: Option<&dyn Forge>, environment: Option<&str>) -> Result<(), StoreError> {
    let now = Timestamp::now();
    for outgoing in store.outgoing().await?.into_iter().filter(|outgoing| outgoing.next_attempt <= now) {
        let Outgoing { commit, status, .. } = &outgoing;
        let context = outgoing.topic.context(environment);
        let posted = match forge {
            Some(forge) => forge.post_status(commit, &context, status).await,
            None => Ok(()),
        };
        match posted {
            Ok(()) => {
                tracing::info!("{context} on {commit:.7}: {}: {}", spelling(&status.light), status.description);
                store.posted(&outgoing, Timestamp::now()).await?;
            }
            Err(error) => {
                tracing::warn!("{context} on {commit:.7} could not be posted, and will be tried again: {error}");
                let backoff = LONGEST_BACKOFF.min(Duration::from_secs(1 << outgoing.attempts.min(10)));
                store.postpone(&outgoing, Timestamp::now() + backoff).await?;
                // A rate limit holds for every status, not only this one.
                if let Some(pause) = error.retry_after {
                    sleep(pause.min(LONGEST_RETRY_AFTER)).await;
                    break;
                }
            }
        }
    }
    Ok(())
}
