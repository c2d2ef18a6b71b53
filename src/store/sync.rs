//! The drift that a controller has found, and `tallyline/sync`, which sums it up.

use jiff::Timestamp;
use sqlx::{AnyConnection, query, query_as};

use super::{Store, StoreError, outbox, word};
use crate::definition::spelling;
use crate::outcome::status::Topic;
use crate::plan::drift::{self, Drift};

pub(super) async fn add(write: &mut AnyConnection, found: &[Drift], is_healed: bool) -> Result<(), StoreError> {
    for Drift { kind, name, cause, reason } in found {
        query("INSERT INTO drift VALUES ($1, $2, $3, $4, $5) ON CONFLICT (kind, name, cause, is_healed) DO UPDATE SET reason = $5")
            .bind(kind.as_str())
            .bind(name)
            .bind(spelling(cause))
            .bind(i64::from(is_healed))
            .bind(reason)
            .execute(&mut *write)
            .await?;
    }
    Ok(())
}

/// Forgets the versions that were found astray and left so.
pub(super) async fn clear_unhealed(write: &mut AnyConnection) -> Result<(), StoreError> {
    query("DELETE FROM drift WHERE is_healed = 0 AND cause <> 'missing'").execute(write).await?;
    Ok(())
}

/// Puts `tallyline/sync` in the outbox, if it has changed: on `commit`, else on the one that is followed.
pub(super) async fn report(write: &mut AnyConnection, commit: Option<&str>, now: Timestamp) -> Result<(), StoreError> {
    let sql = "SELECT COALESCE($1, followed_commit, published_commit), (SELECT COUNT(*) FROM tasks) FROM store";
    let (Some(commit), tasks): (Option<String>, i64) = query_as(sql).bind(commit).fetch_one(&mut *write).await? else {
        return Ok(());
    };
    let (mut lasting, mut healed) = (Vec::new(), Vec::new());
    let sql = "SELECT kind, name, document FROM overrides JOIN versions ON family = 'task' AND name = task AND version = git_version \
               WHERE in_force = 1 ORDER BY serial";
    for (kind, name, document) in query_as::<_, (String, String, String)>(sql).fetch_all(&mut *write).await? {
        lasting.push(Drift::of_override(word(kind)?, &name, &serde_json::from_str(&document)?));
    }
    let sql = "SELECT kind, name, cause, reason, is_healed FROM drift \
               WHERE cause <> 'missing' OR name IN (SELECT name FROM tasks) ORDER BY name, cause";
    let rows: Vec<(String, String, String, String, i64)> = query_as(sql).fetch_all(&mut *write).await?;
    for (kind, name, cause, reason, is_healed) in rows {
        let list = if is_healed == 0 { &mut lasting } else { &mut healed };
        list.push(Drift { kind: word(kind)?, name, cause: word(cause)?, reason });
    }
    outbox::set(write, &commit, Topic::Sync, &drift::status(tasks as usize, &lasting, &healed), now).await
}

impl Store {
    /// Reports versions that differ from `commit`, and are not to be healed.
    pub async fn note_unhealed(&self, commit: &str, found: &[Drift], now: Timestamp) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        query("UPDATE store SET followed_commit = $1").bind(commit).execute(&mut *write).await?;
        clear_unhealed(&mut write).await?;
        add(&mut write, found, false).await?;
        report(&mut write, None, now).await?;
        write.commit().await
    }

    /// Reports the tasks of publication `serial` that lack a table or column. What was known of the `unchecked` stands.
    pub async fn note_missing(
        &self,
        serial: i64,
        found: &[Drift],
        unchecked: &[&str],
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        if sqlx::query_scalar::<_, i64>("SELECT serial FROM store").fetch_one(&mut *write).await? != serial {
            return Ok(());
        }
        let known: Vec<String> =
            sqlx::query_scalar("SELECT name FROM drift WHERE cause = 'missing'").fetch_all(&mut *write).await?;
        for name in known.iter().filter(|name| !unchecked.contains(&name.as_str())) {
            query("DELETE FROM drift WHERE cause = 'missing' AND name = $1").bind(name).execute(&mut *write).await?;
        }
        add(&mut write, found, false).await?;
        report(&mut write, None, now).await?;
        write.commit().await
    }
}
