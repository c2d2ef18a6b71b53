//! Mutes, with who asked and why.

use std::collections::HashSet;

use jiff::Timestamp;
use sqlx::{query_as, query_scalar};

use super::bulk::cells;
use super::{Link, Store, StoreError, Write, alerts};
use crate::outcome::mute::{Lifting, Mute, Target};

impl Store {
    /// Those in force, the first to end first.
    pub async fn mutes(&self, now: Timestamp) -> Result<Vec<Mute>, StoreError> {
        Ok(in_force(&mut self.read().await?, now).await?.into_iter().map(|(_, mute)| mute).collect())
    }

    pub async fn mute(&self, mutes: &[Mute], now: Timestamp) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        let last: i64 = query_scalar("SELECT COALESCE(MAX(id), 0) FROM mutes").fetch_one(&mut *write).await?;
        save(write, &Vec::from_iter((last + 1..).zip(mutes.iter().cloned())), now).await
    }

    /// Ends the mutes of these targets, and returns them.
    pub async fn unmute(&self, targets: &[Target], lifting: &Lifting) -> Result<Vec<Mute>, StoreError> {
        let (mut write, targets) = (self.write().await?, HashSet::<&Target>::from_iter(targets));
        let mut mutes = in_force(&mut write, lifting.at).await?;
        mutes.retain(|(_, mute)| targets.contains(&mute.target));
        mutes.iter_mut().for_each(|(_, mute)| mute.lifted = Some(lifting.clone()));
        save(write, &mutes, lifting.at).await?;
        Ok(mutes.into_iter().map(|(_, mute)| mute).collect())
    }
}

/// Each with its id, the first to end first.
pub(super) async fn in_force(connection: &mut Link, now: Timestamp) -> Result<Vec<(i64, Mute)>, StoreError> {
    let sql = "SELECT id, document FROM mutes WHERE ends_at > $1 ORDER BY ends_at";
    let rows: Vec<(i64, String)> = query_as(sql).bind(now.as_millisecond()).fetch_all(connection).await?;
    rows.iter().map(|(id, document)| Ok((*id, serde_json::from_str(document)?))).collect()
}

/// Also holds back, or lets go, what is wrong with the tasks that these mutes cover.
async fn save(mut write: Write<'_>, mutes: &[(i64, Mute)], now: Timestamp) -> Result<(), StoreError> {
    let row = |(id, mute): &(i64, Mute)| {
        let ends_at = mute.lifted.as_ref().map_or(mute.until, |lifting| lifting.at);
        Ok(cells![*id, ends_at.as_millisecond(), serde_json::to_string(mute)?])
    };
    let sql = "INSERT INTO mutes {rows} ON CONFLICT (id) DO UPDATE SET ends_at = excluded.ends_at, document = excluded.document";
    let rows = mutes.iter().map(row).collect::<Result<_, StoreError>>()?;
    write.write_all(sql, &[], rows).await?;

    let (deployment, targets) =
        (write.deployment().await?, HashSet::<&Target>::from_iter(mutes.iter().map(|(_, mute)| &mute.target)));
    let mut tasks: Vec<String> = query_scalar("SELECT DISTINCT task FROM alerts").fetch_all(&mut *write).await?;
    tasks.retain(|task| {
        deployment.tasks.get(task).is_some_and(|it| Target::covering(&it.task).any(|target| targets.contains(&target)))
    });
    alerts::look_again(&mut write, tasks, now).await?;
    write.commit().await
}
