//! The state store, on SQLite or PostgreSQL: versions, runs, the queue and the outbox. All work is claimed through it.

mod alerts;
mod anomalies;
mod audit;
mod backend;
mod bulk;
mod claim;
mod condition;
mod copy;
mod deployment;
mod history;
mod home;
mod lease;
mod link;
mod load;
mod location;
mod migrate;
mod mutes;
mod notices;
mod open;
mod outbox;
mod overdue;
mod overrides;
mod publish;
mod pulls;
mod queue;
mod record;
mod retention;
mod review;
mod saved_forms;
mod seats;
mod standing;
mod sync;
mod tokens;
mod versions;

#[cfg(test)]
mod tests;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use sqlx::AnyPool;
use tokio::sync::{Mutex, MutexGuard, Notify};

pub use anomalies::{Acted, AnomalyFilter};
pub use audit::{AuditRow, DONE};
pub use claim::{Claimed, Room, Rooms};
pub use condition::Condition;
pub use copy::Copied;
pub use deployment::{Deployment, Published};
pub use history::{TaskRow, VersionRow};
pub use home::Home;
pub use lease::{LEASE, Outlook, Place, WorkerId};
pub use load::{BEHIND_AFTER, Load};
pub use location::Location;
pub use notices::{Batch, SENDING_LEASE};
pub use open::make_private;
pub use outbox::{Outgoing, Round};
pub use publish::Publication;
pub use pulls::{KnownPull, OutgoingComment, PullReport};
pub use review::Desk;
pub use seats::Seating;
pub use sync::Sync;
pub use tokens::{Holder, SIGN_IN_LASTS, TokenRow};

use self::link::{Link, Returning};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the state store can't be used: {0}")]
    Unusable(String),
    #[error("the state store is locked by another program; nothing was changed")]
    Locked,
    #[error("the state store's disk is full; nothing was changed")]
    Full,
    #[error("the state store was written by a newer release of Tallyline (format {0}): upgrade to open it")]
    Newer(i64),
    #[error("something else was published while this plan was made: try again")]
    StalePlan,
    #[error("the state store belongs to {0}: name that one, use another `--state`, or pass `--adopt` to take it over")]
    Foreign(Home),
    #[error("this process was silent for longer than its lease, so its work has been handed on")]
    LeaseLost,
    #[error("{0} is in use as a state store already: copy to a new file or schema")]
    NotEmpty(String),
}

/// A handle, which is cheap to clone.
#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    returning: Returning,
    /// For leases alone, so that no number of slow reads can cost one.
    beats: AnyPool,
    location: Arc<Location>,
    /// Writers in one process take turns here, since SQLite would make them poll.
    writing: Arc<Mutex<()>>,
    deployment: Arc<Mutex<Arc<Deployment>>>,
    /// Told after each write of this process.
    pub changed: Arc<Notify>,
    /// If set, nothing is written once this worker has lost its lease.
    holder: Option<WorkerId>,
}

/// A transaction that is the only writer.
struct Write<'a> {
    link: Link,
    store: &'a Store,
    _turn: MutexGuard<'a, ()>,
}

impl Store {
    /// For statements that each stand alone.
    async fn read(&self) -> Result<Link, StoreError> {
        Link::acquire(&self.pool, &self.returning).await
    }

    async fn snapshot(&self) -> Result<Link, StoreError> {
        self.read().await?.begin(self.location.begin_snapshot()).await
    }

    async fn write(&self) -> Result<Write<'_>, StoreError> {
        let turn = self.writing.lock().await;
        let mut link = self.read().await?.begin(&self.location.begin_write()).await?;
        if let Some(holder) = &self.holder {
            holder.check_lease(&mut link).await?;
        }
        Ok(Write { link, store: self, _turn: turn })
    }

    /// Folds SQLite's write-ahead log into the store's file, or says goodbye to the server.
    pub async fn close(&self) {
        let _ = tokio::time::timeout(std::time::Duration::from_secs(5), async {
            self.beats.close().await;
            self.pool.close().await
        })
        .await;
    }
}

impl Write<'_> {
    /// Not for a transaction that publishes: what it reads is cached, though it might be rolled back.
    async fn deployment(&mut self) -> Result<Arc<Deployment>, StoreError> {
        self.store.deployment_in(&mut self.link).await
    }

    async fn commit(self) -> Result<(), StoreError> {
        self.link.commit().await?;
        self.store.changed.notify_waiters();
        Ok(())
    }
}

impl Deref for Write<'_> {
    type Target = Link;

    fn deref(&self) -> &Link {
        &self.link
    }
}

impl DerefMut for Write<'_> {
    fn deref_mut(&mut self) -> &mut Link {
        &mut self.link
    }
}

impl StoreError {
    fn at(self, location: &Location) -> Self {
        match self {
            Self::Unusable(reason) => Self::Unusable(format!("{location}: {reason}")),
            other => other,
        }
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        const SQLITE_BUSY: u32 = 5;
        const SQLITE_IOERR: u32 = 10;
        const SQLITE_FULL: u32 = 13;
        const POSTGRES_LOCKED: &str = "55P03";
        const POSTGRES_FULL: &str = "53100";
        let cause = match error {
            sqlx::Error::Database(cause) => cause,
            sqlx::Error::Io(error) => return Self::Unusable(error.to_string()),
            sqlx::Error::PoolTimedOut => return Self::Unusable("no connection to it could be had in time".to_owned()),
            other => return Self::Unusable(other.to_string()),
        };
        let code = cause.code().unwrap_or_default();
        // PostgreSQL's codes have five characters, and SQLite's fewer.
        match (&*code, code.parse::<u32>().ok().filter(|_| code.len() < 5).map(|extended| extended & 0xff)) {
            (POSTGRES_LOCKED, _) | (_, Some(SQLITE_BUSY)) => Self::Locked,
            (POSTGRES_FULL, _) | (_, Some(SQLITE_FULL)) => Self::Full,
            (_, Some(SQLITE_IOERR)) => Self::Unusable(format!("{}; its disk or quota may be full", cause.message())),
            _ => Self::Unusable(cause.message().to_owned()),
        }
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unusable(format!("a stored value is damaged ({error})"))
    }
}

/// Reads an enum that was stored by its [`crate::definition::spelling`].
fn word<T: DeserializeOwned>(text: String) -> Result<T, StoreError> {
    Ok(serde_json::from_value(text.into())?)
}

/// A task without periods has one, which is stored as 0.
fn period_key(period: Option<crate::outcome::Span>) -> i64 {
    period.map_or(0, |period| period.end.as_millisecond())
}

fn read_all<T: DeserializeOwned>(documents: Vec<String>) -> Result<Vec<T>, StoreError> {
    documents.iter().map(|document| Ok(serde_json::from_str(document)?)).collect()
}

fn time(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or(Timestamp::MAX)
}
