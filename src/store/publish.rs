//! Applies a plan, whole or not at all.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use sqlx::{query, query_as, query_scalar};

use super::bulk::cells;
use super::versions::{Origin, Version, add_versions, renew};
use super::{Home, Link, Store, StoreError, anomalies, audit, home, notices, outbox, overrides, standing, sync};
use crate::definition::load::Definitions;
use crate::definition::{Family, Key, Task, spelling};
use crate::outcome::status::{CommitStatus, Light, Topic};
use crate::plan::drift::OverrideAction;
use crate::plan::{Action, Plan};

pub struct Publication<'a> {
    pub plan: &'a Plan,
    pub definitions: &'a Definitions,
    pub home: &'a Home,
    /// Takes the store over if it belongs elsewhere.
    pub adopt: bool,
    /// Where the branch is, if a controller publishes from one. It is past `commit` while a later one stands rejected.
    pub branch_head: Option<&'a str>,
    pub commit: &'a str,
    pub author: &'a str,
    /// The newest commit that touches the definitions path.
    pub results_commit: &'a str,
    pub data_root: Option<&'a str>,
}

impl Store {
    /// Counts publications.
    pub async fn serial(&self) -> Result<i64, StoreError> {
        Ok(query_scalar("SELECT serial FROM store").fetch_one(&mut self.read().await?).await?)
    }

    /// Returns the store's new serial.
    pub async fn publish(&self, publication: &Publication<'_>, now: Timestamp) -> Result<i64, StoreError> {
        let Publication { plan, commit, .. } = *publication;
        let mut write = self.write().await?;
        let sql = "SELECT serial, published_commit, results_commit, data_root FROM store";
        let (serial, published, results, data_root): (i64, Option<String>, Option<String>, Option<String>) =
            query_as(sql).fetch_one(&mut *write).await?;
        if serial != plan.serial {
            return Err(StoreError::StalePlan);
        } else if !publication.adopt {
            home::check(&mut write, publication.home).await?;
        }
        let is_news = published.as_deref() != Some(commit)
            || !plan.changes.is_empty()
            || !plan.released.is_empty()
            || data_root.as_deref() != publication.data_root;
        let serial = serial + i64::from(is_news);
        note_origin(&mut write, publication, serial).await?;
        if is_news {
            let index = serde_json::to_string(&publication.definitions.index())?;
            query("DELETE FROM file_index").execute(&mut *write).await?;
            query("INSERT INTO file_index VALUES ($1)").bind(index).execute(&mut *write).await?;
        }
        if !plan.changes.is_empty() {
            let request = serde_json::json!({"commit": commit, "changes": plan.changes.len()});
            audit::add(&mut write, publication.author, "publish", &request, Some(audit::DONE), now).await?;
            make_changes(&mut write, publication, now).await?;
            renew(&mut write, publication.affected_tasks(), serial, now).await?;
            anomalies::end_those_of_inactive_tasks(&mut write, now).await?;
            notices::drop_those_of_archived_notifiers(&mut write).await?;
        }
        overrides::end(&mut write, plan.released.iter().map(String::as_str).collect(), None).await?;
        sync::clear_unhealed(&mut write).await?;
        sync::add(&mut write, &plan.healed, true).await?;
        sync::report(&mut write, Some(commit), now).await?;
        if let Some(earlier) = results.filter(|earlier| earlier != publication.results_commit) {
            let status = CommitStatus::new(Light::Error, &format!("Replaced by {commit:.7} before its checks had run"));
            outbox::end_pending(&mut write, &earlier, Topic::Results, &status, now).await?;
        }
        standing::report(&mut write, now).await?;
        write.commit().await.map(|()| serial)
    }

    /// Tells the forge that a commit was not published, and why.
    pub async fn reject(&self, commit: &str, reason: &str, now: Timestamp) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        query("UPDATE store SET head_commit = $1").bind(commit).execute(&mut *write).await?;
        outbox::set(&mut write, commit, Topic::Sync, &CommitStatus::new(Light::Failure, reason), now).await?;
        write.commit().await
    }
}

impl Publication<'_> {
    /// Those that change, and those on a Resource that does: a verdict from the old database says nothing of the new.
    fn affected_tasks(&self) -> Vec<&Task> {
        let changed = |family| -> BTreeSet<&str> {
            let changes = self.plan.changes.iter().filter(|change| change.kind.family() == family);
            changes.map(|change| change.name.as_str()).collect()
        };
        let (tasks, resources) = (changed(Family::Task), changed(Family::Resource));
        let is_affected = |task: &&Task| {
            tasks.contains(task.name()) || (!resources.is_empty() && !task.resource_names().is_disjoint(&resources))
        };
        self.definitions.tasks().map(|task| &**task).filter(is_affected).collect()
    }
}

/// Notes where what is deployed came from.
async fn note_origin(write: &mut Link, publication: &Publication<'_>, serial: i64) -> Result<(), StoreError> {
    let Publication { home, commit, branch_head, .. } = *publication;
    if branch_head.is_some() {
        // What was healed is told of only on the commit that it was healed to.
        let sql = "DELETE FROM drift WHERE is_healed = 1 AND EXISTS (SELECT 1 FROM store WHERE followed_commit <> $1)";
        query(sql).bind(commit).execute(&mut *write).await?;
    }
    query(
        "UPDATE store SET serial = $1, repository = $2, path = $3, environment = $4, is_inside = $5, data_root = $6, \
           published_commit = $7, results_commit = $8, head_commit = COALESCE($9, head_commit), \
           followed_commit = COALESCE($10, followed_commit)",
    )
    .bind(serial)
    .bind(&home.repository)
    .bind(&home.path)
    .bind(&home.environment)
    .bind(i64::from(home.is_inside))
    .bind(publication.data_root)
    .bind(commit)
    .bind(publication.results_commit)
    .bind(branch_head.is_none_or(|head| head == commit).then_some(commit))
    .bind(branch_head.and(Some(commit)))
    .execute(write)
    .await?;
    Ok(())
}

async fn make_changes(write: &mut Link, publication: &Publication<'_>, now: Timestamp) -> Result<(), StoreError> {
    let Publication { plan, commit, author, .. } = *publication;
    let healed: HashMap<Key, &str> =
        plan.healed.iter().map(|drift| (Key::new(drift.kind.family(), &drift.name), drift.reason.as_str())).collect();
    let (mut versions, mut updated, mut archived) = (Vec::new(), Vec::new(), Vec::new());
    for change in &plan.changes {
        let (kind, name) = (change.kind, change.name.as_str());
        updated.extend((kind.family() == Family::Task && change.action == Action::Update).then_some(name));
        let note = healed.get(&change.key()).map(|reason| format!("healed: {reason}"));
        match &change.after {
            Some(content) => versions.push(Version { kind, name, content, note }),
            None => archived.push(cells![spelling(&kind.family()), name]),
        }
    }
    overrides::end(write, updated, Some(OverrideAction::Rollback)).await?;
    let sql = "DELETE FROM tasks WHERE name IN (SELECT v.column2 FROM ({rows}) AS v WHERE v.column1 = 'task')";
    write.write_all(sql, &[], archived.clone()).await?;
    let sql = "UPDATE deployed SET is_archived = 1 FROM ({rows}) AS v WHERE family = v.column1 AND name = v.column2";
    write.write_all(sql, &[], archived).await?;
    add_versions(write, versions, Origin { commit, author, at: now }).await
}
