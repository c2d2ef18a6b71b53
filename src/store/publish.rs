//! Applies a plan, whole or not at all.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use jiff::Timestamp;
use sqlx::{query, query_as};

use super::bulk::cells;
use super::{Link, Store, StoreError, anomalies, audit, notices, outbox, overrides, standing, sync};
use crate::definition::load::Definitions;
use crate::definition::{Content, Family, Key, Kind, Task, spelling};
use crate::outcome::status::{CommitStatus, Light, Topic};
use crate::plan::{Action, Plan};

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
    /// Whether a controller publishes it, from its branch.
    pub is_followed: bool,
    /// It is not while a later commit stands rejected.
    pub is_head: bool,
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
        match &self.environment {
            Some(name) => write!(f, ", environment `{name}`)"),
            None => f.write_str(", no environment)"),
        }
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
        query("UPDATE store SET serial = $1, repository = $2, path = $3, environment = $4, data_root = $5, published_commit = $6, head_commit = COALESCE($9, head_commit), results_commit = $7, is_inside = $8")
            .bind(serial)
            .bind(&home.repository)
            .bind(&home.path)
            .bind(&home.environment)
            .bind(publication.data_root)
            .bind(commit)
            .bind(publication.results_commit)
.bind(i64::from(home.is_inside))
.bind(publication.is_head.then_some(commit))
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
        record(&mut write, publication, now).await?;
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
        renew(
            &mut write,
            definitions.tasks().map(|task| &**task).filter(|task| is_affected(task)).collect(),
            serial,
            now,
        )
        .await?;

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

async fn record(write: &mut Link, publication: &Publication<'_>, now: Timestamp) -> Result<(), StoreError> {
    let Publication { plan, commit, author, .. } = *publication;
    let healed: HashMap<Key, &str> =
        plan.healed.iter().map(|drift| (Key::new(drift.kind.family(), &drift.name), drift.reason.as_str())).collect();
    let (mut versions, mut updated, mut archived) = (Vec::new(), Vec::new(), Vec::new());
    for change in &plan.changes {
        let (kind, name) = (change.kind, change.name.as_str());
        updated.extend((kind.family() == Family::Task && change.action == Action::Update).then(|| cells![name]));
        let note = healed.get(&change.key()).map(|reason| format!("healed: {reason}"));
        match &change.after {
            Some(content) => versions.push(Version { kind, name, content, note }),
            None => archived.push(cells![spelling(&kind.family()), name]),
        }
    }
    let sql = "UPDATE overrides SET in_force = 0 WHERE in_force = 1 AND action = 'rollback' AND task IN ({rows})";
    write.bulk::<()>(sql, &[], updated).await?;
    let sql = "DELETE FROM tasks WHERE name IN (SELECT v.column2 FROM ({rows}) AS v WHERE v.column1 = 'task')";
    write.bulk::<()>(sql, &[], archived.clone()).await?;
    let sql = "UPDATE deployed SET is_archived = 1 FROM ({rows}) AS v WHERE family = v.column1 AND name = v.column2";
    write.bulk::<()>(sql, &[], archived).await?;
    add_versions(write, versions, Origin { commit, author, at: now }).await
}

/// The next version of one definition.
pub(super) struct Version<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub content: &'a Content,
    /// Why it is made, if not for a change in Git.
    pub note: Option<String>,
}

/// Where versions come from.
pub(super) struct Origin<'a> {
    pub commit: &'a str,
    pub author: &'a str,
    pub at: Timestamp,
}

/// Makes versions, and deploys them. Each number comes from the history, which an edit can't wind back.
pub(super) async fn add_versions(
    write: &mut Link,
    versions: Vec<Version<'_>>,
    origin: Origin<'_>,
) -> Result<(), StoreError> {
    let row = |Version { kind, name, content, note }| {
        cells![spelling(&kind.family()), name, kind.as_str(), content.json.as_str(), content.hash.as_str(), note]
    };
    let sql = "INSERT INTO versions SELECT v.column1, v.column2, \
               COALESCE((SELECT MAX(version) FROM versions WHERE family = v.column1 AND name = v.column2), 0) + 1, \
               v.column3, v.column4, v.column5, $1, $2, $3, v.column6 FROM ({rows}) AS v RETURNING family, name, version";
    let origin = cells![origin.commit, origin.author, origin.at.as_millisecond()];
    let made: Vec<(String, String, i64)> = write.bulk(sql, &origin, versions.into_iter().map(row).collect()).await?;
    let sql = "INSERT INTO deployed {rows} ON CONFLICT (family, name) DO UPDATE SET version = excluded.version, is_archived = 0";
    let rows = made.into_iter().map(|(family, name, version)| cells![family, name, version, 0]).collect();
    write.bulk::<()>(sql, &[], rows).await.map(drop)
}

/// Sets tasks up for their new versions. Each keeps its slots unless its schedule changed, and keeps a bad verdict until it runs.
pub(super) async fn renew(write: &mut Link, tasks: Vec<&Task>, serial: i64, now: Timestamp) -> Result<(), StoreError> {
    let (mut names, mut calendars, mut rows) = (Vec::new(), Vec::new(), Vec::new());
    for task in tasks {
        let (settings, zone) = (&task.settings, &task.settings.timezone.0);
        let schedule = settings.schedule.as_deref().filter(|_| !task.is_draft());
        let calendar = settings.period.map(|period| format!("{} {zone}", spelling(&period))).unwrap_or_default();
        names.push(cells![task.name()]);
        calendars.push(cells![task.name(), calendar.as_str()]);
        rows.push(cells![
            task.name(),
            i64::from(task.is_draft()),
            schedule.map(|schedule| format!("{schedule} {zone}")).unwrap_or_default(),
            calendar,
            schedule.and_then(|schedule| schedule.next_after(now, task.zone())).map(|slot| slot.as_millisecond()),
            serial,
            i64::from(settings.run_on_publish && !task.is_draft())
        ]);
    }
    write.bulk::<()>("DELETE FROM drift WHERE cause = 'missing' AND name IN ({rows})", &[], names).await?;
    // No rerun could reach a period of the old calendar.
    let sql = "DELETE FROM failed_periods WHERE task IN (SELECT v.column1 FROM ({rows}) AS v \
               WHERE v.column2 = '' OR EXISTS (SELECT 1 FROM tasks WHERE name = v.column1 AND calendar <> v.column2))";
    write.bulk::<()>(sql, &[], calendars).await?;
    let sql = "INSERT INTO tasks (name, is_draft, schedule, calendar, next_slot, changed_in, awaits_first_run) {rows} \
         ON CONFLICT (name) DO UPDATE SET is_draft = excluded.is_draft, schedule = excluded.schedule, calendar = excluded.calendar, \
           changed_in = excluded.changed_in, awaits_first_run = excluded.awaits_first_run, \
           next_slot = CASE WHEN tasks.schedule = excluded.schedule THEN tasks.next_slot ELSE excluded.next_slot END, \
           latest_period = CASE WHEN tasks.calendar = excluded.calendar THEN tasks.latest_period END, \
           latest_verdict = CASE WHEN tasks.latest_verdict IN ('failed', 'unknown') THEN tasks.latest_verdict END";
    write.bulk::<()>(sql, &[], rows).await.map(drop)
}
