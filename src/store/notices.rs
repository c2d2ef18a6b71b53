//! The outbox of notifications. Each Notifier has a line of its own, which is gathered into messages and sent in order.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use sqlx::{query, query_as, query_scalar};

use super::bulk::cells;
use super::{Link, Store, StoreError, read_all, time};
use crate::outcome::alert::Notice;

/// A notice waits this long for others with the same cause.
const GATHER: SignedDuration = SignedDuration::from_secs(3);
/// It also waits for the runs that were under way with its own, but no longer than this.
const LONGEST_GATHER: SignedDuration = SignedDuration::from_secs(30);
/// A message whose sender has not been heard from for this long is sent again.
pub const SENDING_LEASE: SignedDuration = SignedDuration::from_secs(20);
const MOST_NOTICES: i64 = 1_000;

/// Notices that go out as one message. Every attempt has the same id and the same notices.
#[derive(Debug, Clone, PartialEq)]
pub struct Batch {
    pub id: String,
    pub notifier: String,
    pub created_at: Timestamp,
    /// The number of earlier attempts.
    pub attempts: u32,
    pub notices: Vec<Notice>,
}

/// Puts each notice at the end of its Notifier's line.
pub(super) async fn add(write: &mut Link, notices: Vec<(&str, Notice)>, now: Timestamp) -> Result<(), StoreError> {
    for (notifier, notices) in notices.into_iter().into_group_map() {
        let sql = "SELECT COALESCE(MAX(position), 0) FROM notices WHERE notifier = $1";
        let last: i64 = query_scalar(sql).bind(notifier).fetch_one(&mut *write).await?;
        let row = |(position, notice)| Ok(cells![position, serde_json::to_string(&notice)?]);
        let rows = (last + 1..).zip(notices).map(row).collect::<Result<_, StoreError>>()?;
        let sql = "INSERT INTO notices (notifier, position, created_at, attempts, next_attempt, document) \
                   SELECT $1, v.column1, $2, 0, $3, v.column2 FROM ({rows}) AS v";
        let shared = cells![notifier, now.as_millisecond(), (now + GATHER).as_millisecond()];
        write.write_all(sql, &shared, rows).await?;
    }
    Ok(())
}

pub(super) async fn drop_those_of_archived_notifiers(write: &mut Link) -> Result<(), StoreError> {
    let sql = "DELETE FROM notices WHERE notifier IN (SELECT name FROM deployed WHERE family = 'notifier' AND is_archived = 1)";
    query(sql).execute(write).await?;
    Ok(())
}

/// The message id, time and attempts of the first notice in a Notifier's line, if it is to be sent now.
async fn due(
    connection: &mut Link,
    notifier: &str,
    now: Timestamp,
) -> Result<Option<(Option<String>, i64, i64)>, StoreError> {
    let sql = "SELECT message, created_at, attempts FROM notices \
               WHERE notifier = $1 AND position = (SELECT MIN(position) FROM notices WHERE notifier = $1) AND next_attempt <= $2 \
               AND (message IS NOT NULL OR created_at <= $3 OR NOT EXISTS (SELECT 1 FROM queue WHERE queued_at <= created_at))";
    let first = query_as(sql).bind(notifier).bind(now.as_millisecond()).bind((now - LONGEST_GATHER).as_millisecond());
    Ok(first.fetch_optional(connection).await?)
}

impl Store {
    /// The Notifiers that have something in the outbox.
    pub async fn notifiers_owed(&self) -> Result<Vec<String>, StoreError> {
        Ok(query_scalar("SELECT DISTINCT notifier FROM notices").fetch_all(&mut self.read().await?).await?)
    }

    /// Takes a Notifier's next message under a lease, if one is due.
    pub async fn claim_batch(&self, notifier: &str, now: Timestamp) -> Result<Option<Batch>, StoreError> {
        if due(&mut self.read().await?, notifier, now).await?.is_none() {
            return Ok(None);
        }
        let mut write = self.write().await?;
        let Some((begun, created_at, attempts)) = due(&mut write, notifier, now).await? else { return Ok(None) };
        let id = begun.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        query(
            "UPDATE notices SET message = $2, attempts = attempts + 1, next_attempt = $3 WHERE notifier = $1 \
             AND COALESCE(message, '') = $4 AND position < (SELECT MIN(position) FROM notices WHERE notifier = $1) + $5",
        )
        .bind(notifier)
        .bind(&id)
        .bind((now + SENDING_LEASE).as_millisecond())
        .bind(begun.unwrap_or_default())
        .bind(MOST_NOTICES)
        .execute(&mut *write)
        .await?;
        let sql = "SELECT document FROM notices WHERE notifier = $1 AND message = $2 ORDER BY position";
        let notices = read_all(query_scalar(sql).bind(notifier).bind(&id).fetch_all(&mut *write).await?)?;
        write.commit().await?;
        let (notifier, created_at) = (notifier.to_owned(), time(created_at));
        Ok(Some(Batch { id, notifier, created_at, attempts: attempts as u32, notices }))
    }

    /// Takes a message out of the outbox, or leaves it there until `retry_at`.
    pub async fn settle_batch(&self, batch: &Batch, retry_at: Option<Timestamp>) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        let change = match retry_at {
            Some(at) => query("UPDATE notices SET next_attempt = $1 WHERE notifier = $2 AND message = $3")
                .bind(at.as_millisecond()),
            None => query("DELETE FROM notices WHERE notifier = $1 AND message = $2"),
        };
        change.bind(&batch.notifier).bind(&batch.id).execute(&mut *write).await?;
        write.commit().await
    }
}
