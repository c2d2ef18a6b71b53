//! Each task's latest verdict, and `tallyline/results`, which sums them up.

use jiff::Timestamp;
use sqlx::{AssertSqlSafe, query, query_as};

use super::bulk::cells;
use super::overrides::SUSPENDED;
use super::{Link, Store, StoreError, Write, alerts, outbox, overrides, review, word};
use crate::definition::spelling;
use crate::outcome::status::{CommitStatus, Standing, Topic};
use crate::outcome::{Run, State, Verdict};
use crate::schedule::OVERDUE_AFTER;
use crate::sql::variable::Exports;

/// True of a row of `tasks` with a slot before `$1` for which no run has started, or one is under way that started
/// only after it was overdue.
pub(super) const IS_OVERDUE: &str = "(COALESCE(tasks.next_slot, $1) < $1 \
    OR tasks.name IN (SELECT task FROM unstarted WHERE slot < $1) \
    OR tasks.name IN (SELECT task FROM queue WHERE slot < $1 AND slot < started_at - 300000))";
const _: () = assert!(OVERDUE_AFTER.as_millis() == 300_000);

pub(super) fn overdue_before(now: Timestamp) -> i64 {
    (now - OVERDUE_AFTER).as_millisecond()
}

/// Takes runs of different tasks that have ended into their standings, each with the publication that it ran from.
pub(super) async fn count_in(write: &mut Write<'_>, ended: &[(Run, i64)], now: Timestamp) -> Result<(), StoreError> {
    let (mut counted, mut latest) = (Vec::new(), Vec::new());
    for (run, claimed_in) in ended {
        let verdict = run.result.verdict;
        if run.trial || run.draft || (verdict.is_none() && run.result.state != State::AwaitingReview) {
            continue;
        }
        let period = run.period.map(|period| period.end.as_millisecond());
        let change = match verdict {
            Some(Verdict::Failed) => Some(
                "INSERT INTO failed_periods SELECT $1, $2, $3 FROM tasks WHERE name = $1 AND calendar <> '' ON CONFLICT DO NOTHING",
            ),
            Some(Verdict::Passed | Verdict::Warned) => {
                Some("DELETE FROM failed_periods WHERE task = $1 AND period = $2 AND run <> $3")
            }
            // A rerun that could not execute, or is not decided, clears nothing.
            Some(Verdict::Unknown) | None => None,
        };
        if let (Some(change), Some(period)) = (change, period) {
            query(change).bind(&run.task).bind(period).bind(run.id).execute(&mut **write).await?;
        }
        latest.push(cells![run.task.as_str(), run.id, verdict.as_ref().map(spelling), period, *claimed_in]);
        counted.push(run);
    }
    let sql = "UPDATE tasks SET latest_run = v.column2, latest_verdict = v.column3, latest_period = v.column4, awaits_first_run = 0 \
               FROM ({rows}) AS v WHERE name = v.column1 AND changed_in <= v.column5 AND (latest_period IS NULL OR latest_period <= v.column4)";
    write.bulk::<()>(sql, &[], latest).await?;
    alerts::take_in(write, &counted, now).await
}

/// Puts `tallyline/results` in the outbox, if it has changed.
pub(super) async fn report(write: &mut Link, now: Timestamp) -> Result<(), StoreError> {
    let sql = "SELECT results_commit, (SELECT COUNT(*) FROM tasks WHERE is_draft = 0) FROM store";
    let (Some(commit), active): (Option<String>, i64) = query_as(sql).fetch_one(&mut *write).await? else {
        return Ok(());
    };
    // The names of the tasks that stand alike come as one row, since thousands may be waiting for their first run.
    let sql = format!(
        "SELECT string_agg(name, '/'), latest_verdict, awaits_first_run, is_overdue, has_failed_period, is_suspended, awaits_review \
         FROM (SELECT name, latest_verdict, awaits_first_run, CASE WHEN {IS_OVERDUE} THEN 1 ELSE 0 END AS is_overdue, \
           CASE WHEN name IN (SELECT task FROM failed_periods) THEN 1 ELSE 0 END AS has_failed_period, \
           CASE WHEN name IN ({SUSPENDED}) THEN 1 ELSE 0 END AS is_suspended, \
           CASE WHEN name IN (SELECT task FROM reviews WHERE deadline IS NOT NULL) THEN 1 ELSE 0 END AS awaits_review FROM tasks WHERE is_draft = 0) AS t \
         WHERE COALESCE(latest_verdict, '') <> 'passed' OR awaits_first_run + is_overdue + has_failed_period + is_suspended + awaits_review > 0 \
         GROUP BY 2, 3, 4, 5, 6, 7"
    );
    type Row = (String, Option<String>, i64, i64, i64, i64, i64);
    let rows: Vec<Row> = query_as(AssertSqlSafe(sql)).bind(overdue_before(now)).fetch_all(&mut *write).await?;
    let mut others = Vec::new();
    for (tasks, verdict, awaits, overdue, failed, suspended, in_review) in rows {
        let verdict = verdict.map(word).transpose()?;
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

/// What a task's latest run exported, unless that is stale.
pub(super) async fn exports(connection: &mut Link, task: &str, now: Timestamp) -> Result<Exports, StoreError> {
    let sql = format!(
        "SELECT document, CASE WHEN {IS_OVERDUE} THEN 1 ELSE 0 END FROM tasks JOIN runs ON id = latest_run WHERE name = $2"
    );
    let is_suspended = overrides::suspension(connection, task).await?.is_some();
    let latest: Option<(String, i64)> =
        query_as(AssertSqlSafe(sql)).bind(overdue_before(now)).bind(task).fetch_optional(connection).await?;
    Ok(match latest {
        _ if is_suspended => Err(format!("`{task}` is suspended, so what it exported is stale")),
        None => Err(format!("`{task}` has not run yet")),
        Some((document, 0)) => Ok(serde_json::from_str::<Run>(&document)?.result.exported()),
        Some(_) => Err(format!("`{task}` is overdue, so what it exported is stale")),
    })
}

impl Store {
    /// Brings `tallyline/results` up to date with the clock, by which tasks become overdue and reviews time out.
    pub async fn review_results(&self, now: Timestamp) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        review::expire(&mut write, now).await?;
        report(&mut write, now).await?;
        write.commit().await
    }
}
