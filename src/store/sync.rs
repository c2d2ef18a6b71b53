//! The drift that a controller has found, and `tallyline/sync`, which sums it up.

use std::collections::HashSet;

use itertools::Itertools;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{query, query_as, query_scalar};

use super::bulk::{cells, column};
use super::{Link, Store, StoreError, Write, outbox, standing, word};
use crate::definition::spelling;
use crate::outcome::status::{CommitStatus, Light, Topic};
use crate::plan::drift::{self, Drift};

pub(super) async fn add(write: &mut Link, found: &[Drift], is_healed: bool) -> Result<(), StoreError> {
    // PostgreSQL lets one statement write a row only once.
    let found = found.iter().unique_by(|drift| (drift.kind.as_str(), &drift.name, spelling(&drift.cause)));
    let rows = found.map(|Drift { kind, name, cause, reason }| {
        cells![kind.as_str(), name.as_str(), spelling(cause), i64::from(is_healed), reason.as_str()]
    });
    let sql =
        "INSERT INTO drift {rows} ON CONFLICT (kind, name, cause, is_healed) DO UPDATE SET reason = excluded.reason";
    let rows = rows.collect();
    write.write_all(sql, &[], rows).await
}

/// The tasks that are known to be damaged. They are not run, so their last verdict must not stand.
pub(super) const DAMAGED: &str = "SELECT name FROM drift \
    WHERE cause = 'damaged' AND is_healed = 0 AND kind NOT IN ('Resource', 'Notifier', 'Template')";

/// A reconciler that has seen no valid commit yet has nothing to hold the store to, and so finds no damage itself.
pub(super) async fn note_damage(write: &mut Write<'_>) -> Result<(), StoreError> {
    let deployment = write.deployment().await?;
    let found = deployment.damaged_tasks.iter().map(|(name, (kind, version))| Drift::of_damage(*kind, name, *version));
    add(write, &found.collect_vec(), false).await
}

/// Forgets that these tasks lack a table or column.
pub(super) async fn clear_missing(write: &mut Link, tasks: Vec<&str>) -> Result<(), StoreError> {
    write.write_all("DELETE FROM drift WHERE cause = 'missing' AND name IN ({rows})", &[], column(tasks)).await
}

/// Forgets the versions that were found astray and left so.
pub(super) async fn clear_unhealed(write: &mut Link) -> Result<(), StoreError> {
    query("DELETE FROM drift WHERE is_healed = 0 AND cause <> 'missing'").execute(write).await?;
    Ok(())
}

/// Puts `tallyline/sync` in the outbox, if it has changed: on `commit`, else on the one that is followed.
pub(super) async fn report(write: &mut Link, commit: Option<&str>, now: Timestamp) -> Result<(), StoreError> {
    let sql = "SELECT COALESCE($1, followed_commit, published_commit), (SELECT COUNT(*) FROM tasks) FROM store";
    let (Some(commit), tasks): (Option<String>, i64) = query_as(sql).bind(commit).fetch_one(&mut *write).await? else {
        return Ok(());
    };
    let (lasting, healed) = known(write).await?;
    outbox::set(write, &commit, Topic::Sync, &drift::status(tasks as usize, &lasting, &healed), now).await
}

/// The drift that lasts, and the drift that was healed.
async fn known(connection: &mut Link) -> Result<(Vec<Drift>, Vec<Drift>), StoreError> {
    let (mut lasting, mut healed) = (Vec::new(), Vec::new());
    let sql = "SELECT kind, name, document FROM overrides JOIN versions ON family = 'task' AND name = task AND version = git_version \
               WHERE in_force = 1 ORDER BY serial";
    for (kind, name, document) in query_as::<_, (String, String, String)>(sql).fetch_all(&mut *connection).await? {
        lasting.push(Drift::of_override(word(kind)?, &name, &serde_json::from_str(&document)?));
    }
    let sql = "SELECT kind, name, cause, reason, is_healed FROM drift \
               WHERE cause <> 'missing' OR name IN (SELECT name FROM tasks) ORDER BY name, cause";
    let rows: Vec<(String, String, String, String, i64)> = query_as(sql).fetch_all(&mut *connection).await?;
    for (kind, name, cause, reason, is_healed) in rows {
        let list = if is_healed == 0 { &mut lasting } else { &mut healed };
        list.push(Drift { kind: word(kind)?, name, cause: word(cause)?, reason });
    }
    Ok((lasting, healed))
}

/// Whether what runs is what the branch has, as far as the controller knows.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sync {
    /// The newest commit that was published or rejected.
    pub commit: Option<String>,
    /// What `tallyline/sync` says of it.
    pub status: Option<CommitStatus>,
    /// Why no newer commit can be seen.
    pub fetch_error: Option<String>,
    pub drift: Vec<Drift>,
}

impl Sync {
    pub fn is_fine(&self) -> bool {
        self.fetch_error.is_none()
            && self.drift.is_empty()
            && self.status.as_ref().is_some_and(|status| status.light == Light::Success)
    }
}

impl Store {
    pub async fn sync(&self) -> Result<Sync, StoreError> {
        let mut snapshot = self.snapshot().await?;
        let sql = "SELECT head_commit, fetch_error, light, description FROM store LEFT JOIN statuses ON commit_id = head_commit AND topic = 'sync'";
        let (commit, fetch_error, light, description): (_, _, Option<String>, Option<String>) =
            query_as(sql).fetch_one(&mut snapshot).await?;
        let status = light
            .map(word)
            .transpose()?
            .zip(description)
            .map(|(light, description)| CommitStatus { light, description });
        Ok(Sync { commit, status, fetch_error, drift: known(&mut snapshot).await?.0 })
    }

    /// Notes why the branch can't be followed, or that it can again.
    pub async fn note_fetch_error(&self, error: Option<&str>) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        query("UPDATE store SET fetch_error = $1").bind(error).execute(&mut *write).await?;
        write.commit().await
    }

    /// Reports versions that differ from `commit`, and are not to be healed.
    pub async fn note_unhealed(
        &self,
        commit: &str,
        is_head: bool,
        found: &[Drift],
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        query("UPDATE store SET followed_commit = $1, head_commit = COALESCE($2, head_commit)")
            .bind(commit)
            .bind(is_head.then_some(commit))
            .execute(&mut *write)
            .await?;
        clear_unhealed(&mut write).await?;
        add(&mut write, found, false).await?;
        report(&mut write, None, now).await?;
        standing::report(&mut write, now).await?;
        write.commit().await
    }

    /// Reports the tasks of publication `serial` that lack a table or column. What was known of the `unchecked` stands.
    pub async fn note_missing(
        &self,
        serial: i64,
        found: &[Drift],
        unchecked: &HashSet<&str>,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        if query_scalar::<_, i64>("SELECT serial FROM store").fetch_one(&mut *write).await? != serial {
            return Ok(());
        }
        let known: Vec<String> =
            query_scalar("SELECT name FROM drift WHERE cause = 'missing'").fetch_all(&mut *write).await?;
        clear_missing(&mut write, known.iter().map(String::as_str).filter(|name| !unchecked.contains(name)).collect())
            .await?;
        add(&mut write, found, false).await?;
        report(&mut write, None, now).await?;
        write.commit().await
    }
}
