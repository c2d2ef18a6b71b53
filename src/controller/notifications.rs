//! Sends the notifications that wait in the store. Each Notifier goes at its own pace, so a dead one delays no other.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::outbox::{LAST_CHANCE, after_backoff};
use crate::definition::Notifier;
use crate::notifier::{self, Links, Message};
use crate::secrets::Secrets;
use crate::store::{Batch, SENDING_LEASE, Store, StoreError};
use crate::words::count;

const POLL: Duration = Duration::from_millis(500);
/// A message that is refused for this long must make way for those behind it.
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(7 * 24);
const _: () = assert!(notifier::TIMEOUT.as_secs() < SENDING_LEASE.as_secs().unsigned_abs());

pub struct Courier {
    pub store: Store,
    pub secrets: Secrets,
    pub environment: Option<String>,
    pub links: Links,
}

impl Courier {
    /// Sends until `stop`. What is left waits in the store for the next start.
    pub async fn run(self, stop: CancellationToken) {
        let (courier, mut sending) = (Arc::new(self), JoinSet::new());
        while stop.run_until_cancelled(sleep(POLL)).await.is_some() {
            while sending.try_join_next().is_some() {}
            if let Err(error) = courier.start_due(&mut sending).await {
                tracing::error!("{error}");
            }
        }
        // An attempt under way is let finish, or it would be made again after a restart.
        let _ = timeout(LAST_CHANCE, sending.join_all()).await;
    }

    /// The store's lease keeps a Notifier to one attempt at a time.
    async fn start_due(self: &Arc<Self>, sending: &mut JoinSet<()>) -> Result<(), StoreError> {
        self.store.remind(Timestamp::now()).await?;
        for name in self.store.notifiers_owed().await? {
            if let Some(notifier) = self.store.deployment().await?.notifiers.get(&name)
                && let Some(batch) = self.store.claim_batch(&name, Timestamp::now()).await?
            {
                sending.spawn(self.clone().attempt(notifier.clone(), batch));
            }
        }
        Ok(())
    }

    async fn attempt(self: Arc<Self>, notifier: Arc<Notifier>, batch: Batch) {
        let (name, tasks) = (notifier.name(), batch.notices.iter().map(|notice| &notice.task).collect::<HashSet<_>>());
        let about = format!("a message about {}", count(tasks.len(), "task"));
        let (environment, links) = (self.environment.clone(), self.links.clone());
        let message = Message { id: batch.id.clone(), environment, notices: batch.notices.clone(), links };
        let retry_at = match notifier::send(&notifier.spec, &self.secrets, message).await {
            Ok(()) => {
                tracing::info!("`{name}` was sent {about}");
                None
            }
            // After a long stop, the first attempts say little about the receiver.
            Err(error) if batch.attempts >= 10 && batch.created_at + GIVE_UP_AFTER < Timestamp::now() => {
                tracing::error!("`{name}` has not taken {about} for a week, so it is dropped: {error}");
                None
            }
            Err(error) => {
                tracing::warn!("`{name}` could not be sent {about}, which will be tried again: {error}");
                Some(after_backoff(batch.attempts).max(Timestamp::now() + error.retry_after.unwrap_or_default()))
            }
        };
        if let Err(error) = self.store.settle_batch(&batch, retry_at).await {
            tracing::error!("{error}");
        }
    }
}
