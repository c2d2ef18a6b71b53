//! The state store: versions, runs, the queue and the outbox. All work is claimed through it.

mod alerts;
mod anomalies;
mod audit;
mod condition;
mod deployment;
mod history;
mod migrate;
mod mutes;
mod notices;
mod open;
mod outbox;
mod overrides;
mod publish;
mod pulls;
mod queue;
mod review;
mod standing;
mod sync;
mod tokens;

#[cfg(test)]
mod tests;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use sqlx::{Any, AnyConnection, AnyPool, Transaction};
use tokio::sync::{Mutex, MutexGuard, Notify};

pub use anomalies::{Acted, AnomalyFilter};
pub use audit::{AuditRow, DONE};
pub use condition::Condition;
pub use deployment::{Deployment, Published};
pub use history::{TaskRow, VersionRow};
pub use notices::{Batch, SENDING_LEASE};
pub use open::Location;
pub use outbox::Outgoing;
pub use publish::{Home, Publication};
pub use pulls::{KnownPull, OutgoingComment, PullReport};
pub use queue::{Claimed, LEASE, WorkerId};
pub use review::Desk;
pub use sync::Sync;
pub use tokens::{SIGN_IN_LASTS, TokenRow};

pub use crate::outcome::anomaly::Anomaly as AnomalyRow;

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
    #[error("the state store belongs to {0}: use another `--state`, or pass `--adopt` to take it over")]
    Foreign(Home),
}

pub struct Store {
    pool: AnyPool,
    /// Writers in one process take turns here, since SQLite would make them poll.
    writing: Mutex<()>,
    deployment: Mutex<Arc<Deployment>>,
    /// Told after each write of this process.
    pub changed: Notify,
}

/// A transaction that is the only writer.
struct Write<'a> {
    transaction: Transaction<'static, Any>,
    store: &'a Store,
    _turn: MutexGuard<'a, ()>,
}

impl Store {
    async fn write(&self) -> Result<Write<'_>, StoreError> {
        let turn = self.writing.lock().await;
        Ok(Write { transaction: self.pool.begin_with("BEGIN IMMEDIATE").await?, store: self, _turn: turn })
    }

    /// Folds the write-ahead log into the store's file.
    pub async fn close(&self) {
        self.pool.close().await;
    }
}

impl Write<'_> {
    /// Not for a transaction that publishes: what it reads is cached, though it might be rolled back.
    async fn deployment(&mut self) -> Result<Arc<Deployment>, StoreError> {
        self.store.deployment_in(&mut self.transaction).await
    }

    async fn commit(self) -> Result<(), StoreError> {
        self.transaction.commit().await?;
        self.store.changed.notify_waiters();
        Ok(())
    }
}

impl Deref for Write<'_> {
    type Target = AnyConnection;

    fn deref(&self) -> &AnyConnection {
        &self.transaction
    }
}

impl DerefMut for Write<'_> {
    fn deref_mut(&mut self) -> &mut AnyConnection {
        &mut self.transaction
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        const SQLITE_BUSY: u32 = 5;
        const SQLITE_IOERR: u32 = 10;
        const SQLITE_FULL: u32 = 13;
        let Some(cause) = error.as_database_error() else { return Self::Unusable(error.to_string()) };
        match cause.code().and_then(|code| code.parse::<u32>().ok()).map(|extended| extended & 0xff) {
            Some(SQLITE_BUSY) => Self::Locked,
            Some(SQLITE_FULL) => Self::Full,
            Some(SQLITE_IOERR) => Self::Unusable(format!("{}; its disk or quota may be full", cause.message())),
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
