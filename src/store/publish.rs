//! Applies a plan, whole or not at all.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use sqlx::{query, query_as};

use super::{Link, Store, StoreError, anomalies, audit, notices, outbox, overrides, standing, sync};
use crate::definition::load::Definitions;
use crate::definition::{Content, Family, Kind, Task, spelling};
use crate::outcome::status::{CommitStatus, Light, Topic};
use crate::plan::drift::OverrideAction;
use crate::plan::{Action, Change, Plan};

/// The one repository, path and environment that a store belongs to.
#[derive(Debug, Clone, PartialEq)]
pub struct Home {
    pub repository: String,
    pub path: String,
    pub environment: Option<String>,
    /// Whether the store's file lies inside the repository, so that the two move together.
    pub is_inside: bool,
}

pub struct Publication<'a> {
    pub plan: &'a Plan,
    pub definitions: &'a Definitions,
    pub home: &'a Home,
    /// Takes the store over if it belongs elsewhere.
    pub adopt: bool,
    /// Whether a controller publishes it, as the head of its branch.
    pub is_followed: bool,
    pub commit: &'a str,
    pub author: &'a str,
    /// The newest commit that touches the definitions path.
    pub results_commit: &'a str,
    pub data_root: Option<&'a str>,
}

impl fmt::Display for Home {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the repository {} (path `{}`",
            self.repository,
            if self.path.is_empty() { "." } else { &self.path }
        )?;
        self.environment.iter().try_for_each(|name| write!(f, ", environment `{name}`"))?;
        f.write_str(")")
    }
}

async fn check_home(connection: &mut Link, wanted: &Home) -> Result<(), StoreError> {
    match query_as::<_, (_, _, _, i64)>("SELECT repository, path, environment, is_inside FROM store")
        .fetch_one(connection)
        .await?
    {
        (Some(repository), Some(path), environment, is_inside) => {
            let home = Home { repository, path, environment, is_inside: is_inside == 1 };
            let is_same_repository = home.repository == wanted.repository || (home.is_inside && wanted.is_inside);
            let is_same = is_same_repository && home.path == wanted.path && home.environment == wanted.environment;
            if is_same { Ok(()) } else { Err(StoreError::Foreign(home)) }
        }
        _ => Ok(()),
    }
}

impl Store {
    /// Refuses a store that belongs elsewhere.
    pub async fn check_home(&self, home: &Home) -> Result<(), StoreError> {
        check_home(&mut self.read().await?, home).await
    }

    /// Counts publications.
    pub async fn serial(&self) -> Result<i64, StoreError> {
        Ok(sqlx::query_scalar("SELECT serial FROM store").fetch_one(&mut self.read().await?).await?)
    }

    /// Returns the store's new serial.
    pub async fn publish(&self, publication: &Publication<'_>, now: Timestamp) -> Result<i64, StoreError> {
        let Publication { plan, definitions, home, commit, .. } = *publication;
        let mut write = self.write().await?;
        let sql = "SELECT serial, published_commit, results_commit, data_root FROM store";
        let (serial, published, results, data_root): (i64, Option<String>, Option<String>, Option<String>) =
            query_as(sql).fetch_one(&mut *write).await?;
        if serial != plan.serial {
            return Err(StoreError::StalePlan);
        } else if !publication.adopt {
            check_home(&mut write, home).await?;
        }
        let is_new_commit = published.as_deref() != Some(commit);
        let is_news = is_new_commit
            || !plan.changes.is_empty()
            || !plan.released.is_empty()
            || data_root.as_deref() != publication.data_root;
        let serial = serial + i64::from(is_news);
        query("UPDATE store SET serial = $1, repository = $2, path = $3, environment = $4, data_root = $5, published_commit = $6, head_commit = $6, results_commit = $7, is_inside = $8")
            .bind(serial)
            .bind(&home.repository)
            .bind(&home.path)
            .bind(&home.environment)
            .bind(publication.data_root)
            .bind(commit)
            .bind(publication.results_commit)
.bind(i64::from(home.is_inside))
            .execute(&mut *write)
            .await?;

        if is_news {
            query("DELETE FROM file_index").execute(&mut *write).await?;
            query("INSERT INTO file_index VALUES ($1)")
                .bind(serde_json::to_string(&definitions.index())?)
                .execute(&mut *write)
                .await?;
        }
        if !plan.changes.is_empty() {
            let request = serde_json::json!({"commit": commit, "changes": plan.changes.len()});
            audit::add(&mut write, publication.author, "publish", &request, Some(audit::DONE), now).await?;
        }
        for change in &plan.changes {
            record(&mut write, change, publication, now).await?;
        }
        let changed = |family| -> BTreeSet<&str> {
            plan.changes
                .iter()
                .filter(|change| change.kind.family() == family)
                .map(|change| change.name.as_str())
                .collect()
        };
        let (tasks, resources) = (changed(Family::Task), changed(Family::Resource));
        // A verdict from the old database says nothing about the new one.
        let is_affected = |task: &Task| {
            tasks.contains(task.name()) || (!resources.is_empty() && !task.resource_names().is_disjoint(&resources))
        };
        for task in definitions.tasks() {
            if is_affected(task) {
                renew(&mut write, task, serial, now).await?;
            }
        }

        if !plan.changes.is_empty() {
            anomalies::end_those_of_inactive_tasks(&mut write, now).await?;
            notices::drop_those_of_archived_notifiers(&mut write).await?;
        }

        if publication.is_followed {
            let sql =
                "DELETE FROM drift WHERE is_healed = 1 AND EXISTS (SELECT 1 FROM store WHERE followed_commit <> $1)";
            query(sql).bind(commit).execute(&mut *write).await?;
            query("UPDATE store SET followed_commit = $1").bind(commit).execute(&mut *write).await?;
        }
        for task in &plan.released {
            overrides::end(&mut write, task, None).await?;
        }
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

async fn record(
    write: &mut Link,
    change: &Change,
    publication: &Publication<'_>,
    now: Timestamp,
) -> Result<(), StoreError> {
    let Publication { plan, commit, author, .. } = *publication;
    let (family, name) = (change.kind.family(), &change.name);
    if family == Family::Task && change.action == Action::Update {
        overrides::end(write, name, Some(OverrideAction::Rollback)).await?;
    }
    if let Some(content) = &change.after {
        let healed = plan.healed.iter().find(|drift| drift.name == *name && drift.kind.family() == family);
        let origin = Origin { commit, author, note: healed.map(|drift| format!("healed: {}", drift.reason)), at: now };
        return add_version(write, change.kind, name, content, origin).await;
    } else if family == Family::Task {
        query("DELETE FROM tasks WHERE name = $1").bind(name).execute(&mut *write).await?;
    }
    let sql = "UPDATE deployed SET is_archived = 1 WHERE family = $1 AND name = $2";
    query(sql).bind(spelling(&family)).bind(name).execute(write).await?;
    Ok(())
}

/// Where a version comes from.
pub(super) struct Origin<'a> {
    pub commit: &'a str,
    pub author: &'a str,
    pub note: Option<String>,
    pub at: Timestamp,
}

/// Makes a definition's next version, and deploys it. The number comes from the history, which an edit can't wind back.
pub(super) async fn add_version(
    write: &mut Link,
    kind: Kind,
    name: &str,
    content: &Content,
    origin: Origin<'_>,
) -> Result<(), StoreError> {
    let family = spelling(&kind.family());
    let version: i64 = sqlx::query_scalar(
        "INSERT INTO versions SELECT $1, $2, COALESCE(MAX(version), 0) + 1, $3, $4, $5, $6, $7, $8, $9 \
         FROM versions WHERE family = $1 AND name = $2 RETURNING version",
    )
    .bind(&family)
    .bind(name)
    .bind(kind.as_str())
    .bind(&content.json)
    .bind(&content.hash)
    .bind(origin.commit)
    .bind(origin.author)
    .bind(origin.at.as_millisecond())
    .bind(origin.note)
    .fetch_one(&mut *write)
    .await?;
    query("INSERT INTO deployed VALUES ($1, $2, $3, 0) ON CONFLICT (family, name) DO UPDATE SET version = $3, is_archived = 0")
        .bind(&family)
        .bind(name)
        .bind(version)
        .execute(write)
        .await?;
    Ok(())
}

/// Sets a task up for its new version. It keeps its slots unless its schedule changed, and keeps a bad verdict until it runs.
pub(super) async fn renew(write: &mut Link, task: &Task, serial: i64, now: Timestamp) -> Result<(), StoreError> {
    let settings = &task.settings;
    let zone = &settings.timezone.0;
    let schedule = settings.schedule.as_deref().filter(|_| !task.is_draft());
    let calendar = settings.period.map(|period| format!("{} {zone}", spelling(&period))).unwrap_or_default();
    query("DELETE FROM drift WHERE cause = 'missing' AND name = $1").bind(task.name()).execute(&mut *write).await?;
    // No rerun could reach a period of the old calendar.
    query("DELETE FROM failed_periods WHERE task = $1 AND ($2 = '' OR EXISTS (SELECT 1 FROM tasks WHERE name = $1 AND calendar <> $2))")
        .bind(task.name())
        .bind(&calendar)
        .execute(&mut *write)
        .await?;
    query(
        "INSERT INTO tasks (name, is_draft, schedule, calendar, next_slot, changed_in, awaits_first_run) VALUES ($1, $2, $3, $4, $5, $6, $7) \
         ON CONFLICT (name) DO UPDATE SET is_draft = $2, schedule = $3, calendar = $4, changed_in = $6, awaits_first_run = $7, \
           next_slot = CASE WHEN tasks.schedule = $3 THEN tasks.next_slot ELSE $5 END, \
           latest_period = CASE WHEN tasks.calendar = $4 THEN tasks.latest_period END, \
           latest_verdict = CASE WHEN tasks.latest_verdict IN ('failed', 'unknown') THEN tasks.latest_verdict END",
    )
    .bind(task.name())
    .bind(i64::from(task.is_draft()))
    .bind(schedule.map(|schedule| format!("{schedule} {zone}")).unwrap_or_default())
    .bind(&calendar)
    .bind(schedule.and_then(|schedule| schedule.next_after(now, task.zone())).map(|slot| slot.as_millisecond()))
    .bind(serial)
    .bind(i64::from(settings.run_on_publish && !task.is_draft()))
    .execute(write)
    .await?;
    Ok(())
}
