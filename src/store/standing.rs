//! Each task's latest verdict, and `tallyline/results`, which sums them up.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use sqlx::{AssertSqlSafe, query_as};

use super::bulk::{cells, column};
use super::overrides::SUSPENDED;
use super::{Link, Store, StoreError, Write, alerts, outbox, overdue, overrides, review, sync, word};
use crate::definition::spelling;
use crate::outcome::status::{CommitStatus, Standing, Topic};
use crate::outcome::{Run, Span, State, Verdict};
use crate::sql::variable::Exports;

/// Takes runs of different tasks that have ended into their standings, each with the publication that it ran from.
pub(super) async fn count_in(write: &mut Write<'_>, ended: &[(Run, i64)], now: Timestamp) -> Result<(), StoreError> {
    let (mut counted, mut latest, mut failed, mut cleared) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (run, claimed_in) in ended {
        let verdict = run.result.verdict;
        if run.trial || run.draft || (verdict.is_none() && run.result.state != State::AwaitingReview) {
            continue;
        }
        let period = run.period.map(|period| period.end.as_millisecond());
        match verdict {
            Some(Verdict::Failed) => failed.extend(period.map(|period| cells![run.task.as_str(), period, run.id])),
            Some(Verdict::Passed | Verdict::Warned) => cleared.push((run.task.as_str(), run.period)),
            // A rerun that could not execute, or is not decided, clears nothing.
            Some(Verdict::Unknown) | None => {}
        }
        latest.push(cells![run.task.as_str(), run.id, verdict.as_ref().map(spelling), period, *claimed_in]);
        counted.push(run);
    }
    let sql = "INSERT INTO failed_periods SELECT v.* FROM ({rows}) AS v \
               WHERE EXISTS (SELECT 1 FROM tasks WHERE name = v.column1 AND calendar <> '') ON CONFLICT DO NOTHING";
    write.write_all(sql, &[], failed).await?;
    clear_periods(write, cleared).await?;
    let sql = "UPDATE tasks SET latest_run = v.column2, latest_verdict = v.column3, latest_period = v.column4, awaits_first_run = 0 \
               FROM ({rows}) AS v WHERE name = v.column1 AND changed_in <= v.column5 AND (latest_period IS NULL OR latest_period <= v.column4)";
    write.write_all(sql, &[], latest).await?;
    alerts::take_in(write, &counted, now).await
}

/// These periods no longer count against their tasks.
pub(super) async fn clear_periods(write: &mut Link, periods: Vec<(&str, Option<Span>)>) -> Result<(), StoreError> {
    let sql = "DELETE FROM failed_periods WHERE (task, period) IN (SELECT v.column1, v.column2 FROM ({rows}) AS v)";
    let rows =
        periods.into_iter().filter_map(|(task, period)| Some(cells![task, period?.end.as_millisecond()])).collect();
    write.write_all(sql, &[], rows).await
}

/// Puts `tallyline/results` in the outbox, if it has changed.
pub(super) async fn report(write: &mut Link, now: Timestamp) -> Result<(), StoreError> {
    let sql = "SELECT results_commit, (SELECT COUNT(*) FROM tasks WHERE is_draft = 0) FROM store";
    let (Some(commit), active): (Option<String>, i64) = query_as(sql).fetch_one(&mut *write).await? else {
        return Ok(());
    };
    // The names of the tasks that stand alike come as one row, since thousands may be waiting for their first run.
    let (overdue, is_in) = (overdue::sql(), |tasks: &str| format!("CASE WHEN name IN ({tasks}) THEN 1 ELSE 0 END"));
    let sql = format!(
        "SELECT string_agg(name, '/'), latest_verdict, awaits_first_run, is_overdue, has_failed_period, is_suspended, awaits_review, is_damaged \
         FROM (SELECT name, latest_verdict, awaits_first_run, {} AS is_overdue, {} AS has_failed_period, {} AS is_suspended, \
           {} AS awaits_review, {} AS is_damaged FROM tasks WHERE is_draft = 0) AS t \
         WHERE COALESCE(latest_verdict, '') <> 'passed' \
           OR awaits_first_run + is_overdue + has_failed_period + is_suspended + awaits_review + is_damaged > 0 \
         GROUP BY 2, 3, 4, 5, 6, 7, 8",
        is_in(&overdue),
        is_in("SELECT task FROM failed_periods"),
        is_in(SUSPENDED),
        is_in("SELECT task FROM reviews WHERE deadline IS NOT NULL"),
        is_in(sync::DAMAGED),
    );
    type Row = (String, Option<String>, i64, i64, i64, i64, i64, i64);
    let rows: Vec<Row> = query_as(AssertSqlSafe(sql)).bind(overdue::threshold(now)).fetch_all(&mut *write).await?;
    let mut others = Vec::new();
    for (tasks, verdict, awaits, overdue, failed, suspended, in_review, damaged) in rows {
        let verdict = verdict.map(word).transpose()?;
        let (verdict, awaits) = if damaged != 0 { (Some(Verdict::Unknown), 0) } else { (verdict, awaits) };
        others.extend(tasks.split('/').map(|task| Standing {
            task: task.to_owned(),
            verdict,
            awaits_first_run: awaits != 0,
            is_overdue: overdue != 0,
            has_failed_period: failed != 0,
            is_suspended: suspended != 0,
            awaits_review: in_review != 0,
        }));
    }
    let passed = (active as usize).saturating_sub(others.len());
    outbox::set(write, &commit, Topic::Results, &CommitStatus::results(passed, &others), now).await
}

/// What the latest run of each of these tasks exported, unless that is stale.
pub(super) async fn exports(
    connection: &mut Link,
    tasks: BTreeSet<&str>,
    now: Timestamp,
) -> Result<HashMap<String, Exports>, StoreError> {
    if tasks.is_empty() {
        return Ok(HashMap::new());
    }
    let (suspended, overdue) = (overrides::suspensions(connection).await?, overdue::tasks(connection, now).await?);
    let sql = "SELECT v.column1, is_draft, document FROM ({rows}) AS v \
               LEFT JOIN tasks ON name = v.column1 LEFT JOIN runs ON id = latest_run";
    let rows: Vec<(String, Option<i64>, Option<String>)> = connection.bulk(sql, &[], column(tasks)).await?;
    let exports = rows.into_iter().map(|(task, is_draft, latest)| {
        let stale = |why| Err(format!("`{task}` is {why}, so what it exported is stale"));
        let exports = match latest {
            _ if suspended.contains_key(&task) => stale("suspended"),
            None => Err(format!("`{task}` has not run yet")),
            // A rollback can make it one, and then it has no slot to be overdue for.
            Some(_) if is_draft == Some(1) => stale("a draft"),
            Some(_) if overdue.contains(&task) => stale("overdue"),
            Some(run) => Ok(serde_json::from_str::<Run>(&run)?.result.exported()),
        };
        Ok((task, exports))
    });
    exports.collect()
}

impl Store {
    /// Times reviews out, and reports the tasks that have become overdue or can't be run.
    pub async fn catch_up_with_clock(&self, now: Timestamp) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        review::expire(&mut write, now).await?;
        sync::note_damage(&mut write).await?;
        alerts::note_overdue(&mut write, now).await?;
        report(&mut write, now).await?;
        write.commit().await
    }
}
