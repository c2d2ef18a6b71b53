//! Makes versions, for a publication or a rollback, and sets their tasks up to run.

use jiff::Timestamp;

use super::bulk::cells;
use super::{Link, StoreError, sync};
use crate::definition::{Content, Kind, Task, spelling};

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
    write.write_all(sql, &[], rows).await
}

/// Sets tasks up for their new versions. Each keeps its slots unless its schedule changed, and keeps a bad verdict until it runs.
pub(super) async fn renew(write: &mut Link, tasks: Vec<&Task>, serial: i64, now: Timestamp) -> Result<(), StoreError> {
    let (mut names, mut calendars, mut rows) = (Vec::new(), Vec::new(), Vec::new());
    for task in tasks {
        let (settings, zone) = (&task.settings, &task.settings.timezone.0);
        let schedule = settings.schedule.as_deref().filter(|_| !task.is_draft());
        let calendar = settings.period.map(|period| format!("{} {zone}", spelling(&period))).unwrap_or_default();
        names.push(task.name());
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
    sync::clear_missing(write, names).await?;
    // No rerun could reach a period of the old calendar.
    let sql = "DELETE FROM failed_periods WHERE task IN (SELECT v.column1 FROM ({rows}) AS v \
               WHERE v.column2 = '' OR EXISTS (SELECT 1 FROM tasks WHERE name = v.column1 AND calendar <> v.column2))";
    write.write_all(sql, &[], calendars).await?;
    let sql = "INSERT INTO tasks (name, is_draft, schedule, calendar, next_slot, changed_in, awaits_first_run) {rows} \
         ON CONFLICT (name) DO UPDATE SET is_draft = excluded.is_draft, schedule = excluded.schedule, calendar = excluded.calendar, \
           changed_in = excluded.changed_in, awaits_first_run = excluded.awaits_first_run, \
           next_slot = CASE WHEN tasks.schedule = excluded.schedule THEN tasks.next_slot ELSE excluded.next_slot END, \
           latest_period = CASE WHEN tasks.calendar = excluded.calendar THEN tasks.latest_period END, \
           latest_verdict = CASE WHEN tasks.latest_verdict IN ('failed', 'unknown') THEN tasks.latest_verdict END";
    write.write_all(sql, &[], rows).await
}
