//! Mutes, with who asked and why.

use jiff::Timestamp;
use sqlx::{query, query_as};

use super::{Link, Store, StoreError, Write, alerts};
use crate::definition::Task;
use crate::outcome::mute::{Lifting, Mute, Target};

impl Store {
    /// Those in force, the first to end first.
    pub async fn mutes(&self, now: Timestamp) -> Result<Vec<Mute>, StoreError> {
        Ok(in_force(&mut self.read().await?, now).await?.into_iter().map(|(_, mute)| mute).collect())
    }

    pub async fn mute(&self, mutes: &[Mute], now: Timestamp) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        for mute in mutes {
            query("INSERT INTO mutes SELECT COALESCE(MAX(id), 0) + 1, $1, $2 FROM mutes")
                .bind(mute.until.as_millisecond())
                .bind(serde_json::to_string(mute)?)
                .execute(&mut *write)
                .await?;
        }
        conclude(write, mutes, now).await
    }

    /// Ends the mutes of these targets, and returns them.
    pub async fn unmute(&self, targets: &[Target], lifting: &Lifting) -> Result<Vec<Mute>, StoreError> {
        let (mut write, mut lifted) = (self.write().await?, Vec::new());
        let mutes = in_force(&mut write, lifting.at).await?;
        for (id, mute) in mutes.into_iter().filter(|(_, mute)| targets.contains(&mute.target)) {
            let mute = Mute { lifted: Some(lifting.clone()), ..mute };
            query("UPDATE mutes SET ends_at = $2, document = $3 WHERE id = $1")
                .bind(id)
                .bind(lifting.at.as_millisecond())
                .bind(serde_json::to_string(&mute)?)
                .execute(&mut *write)
                .await?;
            lifted.push(mute);
        }
        conclude(write, &lifted, lifting.at).await.map(|()| lifted)
    }
}

/// When the last of the mutes that cover a task ends.
pub(super) async fn until(write: &mut Link, task: &Task, now: Timestamp) -> Result<Option<Timestamp>, StoreError> {
    let mutes = in_force(write, now).await?;
    Ok(mutes.iter().filter(|(_, mute)| mute.target.covers(task)).map(|(_, mute)| mute.until).max())
}

async fn in_force(connection: &mut Link, now: Timestamp) -> Result<Vec<(i64, Mute)>, StoreError> {
    let sql = "SELECT id, document FROM mutes WHERE ends_at > $1 ORDER BY ends_at";
    let rows: Vec<(i64, String)> = query_as(sql).bind(now.as_millisecond()).fetch_all(connection).await?;
    rows.iter().map(|(id, document)| Ok((*id, serde_json::from_str(document)?))).collect()
}

/// Holds back, or lets go, what is wrong with the tasks that these mutes cover.
async fn conclude(mut write: Write<'_>, changed: &[Mute], now: Timestamp) -> Result<(), StoreError> {
    for (name, published) in &write.deployment().await?.tasks {
        if changed.iter().any(|mute| mute.target.covers(&published.task)) {
            alerts::look_again(&mut write, name, now).await?;
        }
    }
    write.commit().await
}
