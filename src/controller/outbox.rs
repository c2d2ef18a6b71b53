//! Posts the statuses and comments that wait in the store, one at a time.

use std::sync::OnceLock;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Posting;
use crate::definition::spelling;
use crate::forge::{Comment, Forge, ForgeError, Subject};
use crate::outcome::status::Topic;
use crate::report::comment::marker;
use crate::store::{Outgoing, OutgoingComment, Round, Store, StoreError};

/// How soon a status that another process has written is noticed.
const POLL: Duration = Duration::from_secs(1);
/// A burst of results within this time becomes one post.
const SETTLE: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
pub const LAST_CHANCE: Duration = Duration::from_secs(2);

pub struct Outbox<'a> {
    pub store: &'a Store,
    /// The same store, for noting what was posted, which must be done even after the lease is lost.
    pub receipts: &'a Store,
    pub posting: &'a Posting,
    pub environment: Option<&'a str>,
    pub public_url: Option<&'a str>,
    /// The branch that is followed, once that is known.
    pub branch: &'a OnceLock<String>,
}

enum Letter<'a> {
    Status(&'a Outgoing),
    Comment(&'a OutgoingComment),
}

impl Outbox<'_> {
    /// Posts until `end`, and once more then if the process is to `stop`. What is left waits in the store.
    pub async fn deliver(&self, end: &CancellationToken, stop: &CancellationToken) {
        let Posting { forge, topics, .. } = self.posting;
        // When this changes, the statuses that are live are posted again.
        let address = forge.as_ref().map(|forge| format!("{} {topics:?}", forge.name())).unwrap_or_default();
        let posting = async {
            end.run_until_cancelled(insist(|| self.store.direct_statuses_to(&address, Timestamp::now()))).await;
            loop {
                let (changed, is_last) = (self.store.changed.notified(), end.is_cancelled());
                if is_last && !stop.is_cancelled() {
                    return;
                }
                let pause = self.post_round().await.inspect_err(|error| tracing::error!("{error}"));
                let Some(pause) = pause.unwrap_or(Some(POLL)) else { continue };
                if is_last {
                    return;
                }
                end.run_until_cancelled(async { tokio::join!(timeout(POLL, changed), sleep(pause)) }).await;
            }
        };
        // A post under way is let finish, or it would be made again after a restart.
        tokio::select! {
            () = posting => {}
            () = async { end.cancelled().await; stop.cancelled().await; sleep(LAST_CHANCE).await } => {}
        }
    }

    /// Returns how long to rest, unless more may be due.
    async fn post_round(&self) -> Result<Option<Duration>, StoreError> {
        let Round { pull, statuses, comment } =
            self.store.next_round(self.posting.forge.is_some(), Timestamp::now()).await?;
        // A preview's status comes after the comment, so that whoever sees it finds the details.
        let (previews, others): (Vec<_>, Vec<_>) =
            statuses.iter().partition(|outgoing| outgoing.topic == Topic::Preview);
        let letters = (others.into_iter().map(Letter::Status))
            .chain(comment.iter().map(Letter::Comment))
            .chain(previews.into_iter().map(Letter::Status));
        for letter in letters {
            let failure = match (letter, &self.posting.forge) {
                (Letter::Status(outgoing), _) => self.post_status(outgoing).await?,
                (Letter::Comment(outgoing), Some(forge)) => self.post_comment(&**forge, outgoing).await?,
                (Letter::Comment(_), None) => None,
            };
            // A rate limit holds for every post, not only this one.
            if let Some(asked) = failure.and_then(|error| error.retry_after) {
                return Ok(Some(asked));
            }
        }
        Ok(pull.is_none().then_some(SETTLE))
    }

    async fn post_status(&self, outgoing: &Outgoing) -> Result<Option<ForgeError>, StoreError> {
        let Outgoing { commit, status, topic, pull, branch, .. } = outgoing;
        // It may have changed while those before it were posted, and the next round will have the new one.
        let Some(mark) = self.store.begin_post(outgoing).await? else { return Ok(None) };
        let context = topic.context(self.environment);
        if let Some(forge) = self.posting.forge.as_ref().filter(|_| self.posting.topics.contains(topic)) {
            let branch = if pull.is_some() { branch.as_ref() } else { self.branch.get() }.map(String::as_str);
            let overview = self.public_url.map(|url| format!("{url}/"));
            let subject = Subject { commit, branch, pull: *pull, link: overview.as_deref() };
            if let Err(error) = forge.post_status(subject, &context, status).await {
                tracing::warn!("{context} on {commit:.7} could not be posted, and will be tried again: {error}");
                insist(|| self.receipts.postpone(outgoing, after_backoff(outgoing.attempts))).await;
                return Ok(Some(error));
            }
        }
        tracing::info!("{context} on {commit:.7}: {}: {}", spelling(&status.light), status.description);
        insist(|| self.receipts.posted(outgoing, &mark, Timestamp::now())).await;
        Ok(None)
    }

    async fn post_comment(
        &self,
        forge: &dyn Forge,
        outgoing: &OutgoingComment,
    ) -> Result<Option<ForgeError>, StoreError> {
        let OutgoingComment { pull, id, body, attempts } = outgoing;
        self.store.check_lease().await?;
        match forge.put_comment(Comment { pull: *pull, id: *id, marker: &marker(self.environment), body }).await {
            Ok(id) => {
                insist(|| self.receipts.comment_posted(outgoing, id)).await;
                Ok(None)
            }
            Err(error) => {
                tracing::warn!(
                    "the comment on pull request {pull} could not be posted, and will be tried again: {error}"
                );
                self.store.postpone_comment(outgoing, after_backoff(*attempts)).await.map(|()| Some(error))
            }
        }
    }
}

/// Makes a write, however long the store is away.
async fn insist<F: Future<Output = Result<(), StoreError>>>(write: impl Fn() -> F) {
    while let Err(error) = write().await {
        tracing::error!("{error}");
        sleep(POLL).await;
    }
}

pub fn after_backoff(attempts: u32) -> Timestamp {
    Timestamp::now() + LONGEST_BACKOFF.min(Duration::from_secs(1 << attempts.min(10)))
}
