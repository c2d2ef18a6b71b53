//! Escalations, the runs that wait for them, and the rows that reviewers have accepted.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde_json::Value as Json;
use sqlx::{query, query_as, query_scalar};

use super::bulk::{cells, column};
use super::{Link, Store, StoreError, Write, period_key, read_all, record, standing};
use crate::definition::{Body, Definition, Kind};
use crate::outcome::review::{Ending, Review};
use crate::outcome::{Correctable, Evidence, Finding, Port, Resolution, Run, State};

/// An open review, as one reviewer meets it.
pub struct Desk<'a> {
    pub review: &'a mut Review,
    pub correctable: &'a BTreeMap<String, Correctable>,
    /// The revision that they were last shown. Without one, that of the run that opened the review.
    pub seen: i64,
}

impl Store {
    /// The open reviews, oldest first.
    pub async fn open_reviews(&self, task: Option<&str>, after: i64, limit: u32) -> Result<Vec<Review>, StoreError> {
        let sql = "SELECT document FROM reviews WHERE deadline IS NOT NULL AND task = COALESCE($1, task) AND id > $2 ORDER BY id LIMIT $3";
        read_all(
            query_scalar(sql).bind(task).bind(after).bind(i64::from(limit)).fetch_all(&mut self.read().await?).await?,
        )
    }

    /// A task's review with this id, or its newest.
    pub async fn review(&self, task: &str, id: Option<i64>) -> Result<Option<Review>, StoreError> {
        let sql = "SELECT document FROM reviews WHERE task = $1 AND id = COALESCE($2, id) ORDER BY id DESC LIMIT 1";
        Ok(read_all(query_scalar(sql).bind(task).bind(id).fetch_all(&mut self.read().await?).await?)?.pop())
    }

    /// Notes which findings a reviewer has been shown.
    pub async fn note_seen(&self, review: &Review, reviewer: &str) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        query("INSERT INTO review_views VALUES ($1, $2, $3, $4) ON CONFLICT (task, period, reviewer) DO UPDATE SET revision = $4")
            .bind(&review.task)
            .bind(period_key(review.period))
            .bind(reviewer)
            .bind(review.revision)
            .execute(&mut *write)
            .await?;
        write.commit().await
    }

    /// Makes a decision and all that follows from it in one transaction. It gives `None` if the review is not open.
    pub async fn decide<E: From<StoreError>>(
        &self,
        id: i64,
        reviewer: &str,
        now: Timestamp,
        decide: impl FnOnce(Desk) -> Result<(), E>,
    ) -> Result<Option<Review>, E> {
        let mut write = self.write().await?;
        let Some((mut review, correctable, seen)) = for_reviewer(&mut write, id, reviewer, now).await? else {
            return Ok(None);
        };
        decide(Desk { review: &mut review, correctable: &correctable, seen })?;
        record_decision(&mut write, &review, reviewer, now).await?;
        write.commit().await?;
        Ok(Some(review))
    }

    /// Changes a review's own record, and nothing that follows from it.
    pub async fn amend_review(&self, id: i64, change: impl FnOnce(&mut Review)) -> Result<Review, StoreError> {
        let mut write = self.write().await?;
        let review = amend(&mut write, id, change).await?;
        write.commit().await.map(|()| review)
    }

    /// Ends the reviews whose time is up.
    pub async fn expire_reviews(&self, now: Timestamp) -> Result<(), StoreError> {
        let sql = "SELECT COUNT(*) FROM reviews WHERE deadline <= $1";
        let due: i64 = query_scalar(sql).bind(now.as_millisecond()).fetch_one(&mut self.read().await?).await?;
        if due > 0 { self.catch_up_with_clock(now).await } else { Ok(()) }
    }

    /// The lines of a Checklist run's results file.
    pub async fn result_lines(&self, run: i64) -> Result<Option<Vec<Vec<Json>>>, StoreError> {
        let sql = "SELECT lines FROM result_lines WHERE run = $1";
        let lines: Option<String> = query_scalar(sql).bind(run).fetch_optional(&mut self.read().await?).await?;
        Ok(lines.map(|lines| serde_json::from_str(&lines)).transpose()?)
    }
}

pub(super) async fn amend(write: &mut Link, id: i64, change: impl FnOnce(&mut Review)) -> Result<Review, StoreError> {
    let document: String =
        query_scalar("SELECT document FROM reviews WHERE id = $1").bind(id).fetch_one(&mut *write).await?;
    let mut review = serde_json::from_str(&document)?;
    change(&mut review);
    let update = query("UPDATE reviews SET document = $2 WHERE id = $1").bind(id);
    update.bind(serde_json::to_string(&review)?).execute(write).await?;
    Ok(review)
}

async fn for_reviewer(
    write: &mut Link,
    id: i64,
    reviewer: &str,
    now: Timestamp,
) -> Result<Option<(Review, BTreeMap<String, Correctable>, i64)>, StoreError> {
    let sql = "SELECT document, correctable, COALESCE((SELECT revision FROM review_views AS v \
               WHERE v.task = reviews.task AND v.period = reviews.period AND reviewer = $2), id) \
               FROM reviews WHERE id = $1 AND deadline > $3";
    let found: Option<(String, String, i64)> =
        query_as(sql).bind(id).bind(reviewer).bind(now.as_millisecond()).fetch_optional(write).await?;
    let Some((review, correctable, seen)) = found else { return Ok(None) };
    Ok(Some((serde_json::from_str(&review)?, serde_json::from_str(&correctable)?, seen)))
}

async fn record_decision(
    write: &mut Write<'_>,
    review: &Review,
    reviewer: &str,
    now: Timestamp,
) -> Result<(), StoreError> {
    let covered = review.decisions.last().into_iter().flat_map(|decision| &decision.findings);
    let accepted = covered.filter(|finding| finding.resolution == Some(Resolution::Accepted));
    let rows = column(accepted.map(|finding| finding.fingerprint.as_str()));
    let sql =
        "INSERT INTO accepted_rows SELECT $1, $2, v.column1, $3 FROM ({rows}) AS v WHERE true ON CONFLICT DO NOTHING";
    let shared = cells![review.task.as_str(), period_key(review.period), review.id];
    write.write_all(sql, &shared, rows).await?;
    // Others who saw this review keep their view of it, so that their word on it can't fall on the next one.
    if review.ending.is_some() {
        let sql = "DELETE FROM review_views WHERE task = $1 AND period = $2 AND reviewer = $3";
        query(sql).bind(&review.task).bind(period_key(review.period)).bind(reviewer).execute(&mut **write).await?;
    }
    save(write, review, now).await?;
    standing::report(write, now).await
}

/// Takes in a Checklist's run that has just ended. It may open a review, update one, or end one.
pub(super) async fn take_in(
    write: &mut Write<'_>,
    run: &mut Run,
    claimed_in: i64,
    now: Timestamp,
) -> Result<(), StoreError> {
    let (Some(id), Some(evidence), Kind::Checklist) = (run.id, run.result.evidence.take(), run.kind) else {
        return Ok(());
    };
    let Evidence { lines, findings, correctable } = &*evidence;
    query("INSERT INTO result_lines VALUES ($1, $2)")
        .bind(id)
        .bind(serde_json::to_string(lines)?)
        .execute(&mut **write)
        .await?;
    if run.trial || run.draft || run.result.state.is_fault() {
        return Ok(());
    }
    expire(write, now).await?;
    let period = period_key(run.period);
    let sql = "SELECT document FROM reviews WHERE task = $1 AND period = $2 AND deadline IS NOT NULL";
    let open = read_all(query_scalar(sql).bind(&run.task).bind(period).fetch_all(&mut **write).await?)?.pop();
    let accepted = still_accepted(write, &run.task, period, findings).await?;
    if run.result.state != State::AwaitingReview {
        let ending = if run.result.port == Some(Port::Approved) { Ending::Cleared } else { Ending::Withdrawn };
        let Some(review) = open else { return Ok(()) };
        return save(write, &Review { ending: Some(ending), ..review }, now).await;
    }

    let is_new = open.is_none();
    let mut review = match open {
        Some(review) => review,
        None => Review::open(id, &run.task, run.period, now, deadline(write, run, now).await?),
    };
    review.correctable = correctable.keys().cloned().collect();
    review.update(id, findings, &accepted);
    review.apply_to(&mut run.result);
    // If every finding was accepted earlier, there is nothing to open.
    if is_new && review.ending.is_some() {
        return Ok(());
    }
    query("INSERT INTO reviews VALUES ($1, $2, $3, NULL, $4, '') ON CONFLICT (id) DO UPDATE SET correctable = $4")
        .bind(review.id)
        .bind(&run.task)
        .bind(period)
        .bind(serde_json::to_string(correctable)?)
        .execute(&mut **write)
        .await?;
    run.result.review = Some(review.id);
    if review.ending.is_none() {
        query("INSERT INTO waiting_runs VALUES ($1, $2, $3)")
            .bind(id)
            .bind(review.id)
            .bind(claimed_in)
            .execute(&mut **write)
            .await?;
    }
    save(write, &review, now).await
}

/// From the time-out of the version that ran.
async fn deadline(write: &mut Link, run: &Run, now: Timestamp) -> Result<Timestamp, StoreError> {
    let sql = "SELECT content FROM versions WHERE family = 'task' AND name = $1 AND version = $2";
    let content: String = query_scalar(sql).bind(&run.task).bind(run.version).fetch_one(write).await?;
    let timeout = match Definition::from_json(&content)?.as_task().map(|task| &task.body) {
        Some(Body::Checklist(task)) => task.review.as_ref().map(|review| review.timeout.0.0),
        _ => None,
    };
    Ok(now.checked_add(timeout.unwrap_or_default()).unwrap_or(Timestamp::MAX))
}

/// An acceptance lapses with the first run that doesn't have its finding, so a fault that comes back is seen again.
async fn still_accepted(
    write: &mut Link,
    task: &str,
    period: i64,
    findings: &[Finding],
) -> Result<HashSet<String>, StoreError> {
    let sql = "SELECT fingerprint FROM accepted_rows WHERE task = $1 AND period = $2";
    let accepted: Vec<String> = query_scalar(sql).bind(task).bind(period).fetch_all(&mut *write).await?;
    let found: HashSet<&String> = findings.iter().map(|finding| &finding.fingerprint).collect();
    let (accepted, lapsed): (HashSet<String>, _) = accepted.into_iter().partition(|accepted| found.contains(accepted));
    let sql = "DELETE FROM accepted_rows WHERE task = $1 AND period = $2 AND fingerprint IN ({rows})";
    write.write_all(sql, &[task.into(), period.into()], column(lapsed)).await?;
    Ok(accepted)
}

pub(super) async fn expire(write: &mut Write<'_>, now: Timestamp) -> Result<(), StoreError> {
    let sql = "SELECT document FROM reviews WHERE deadline <= $1";
    for review in read_all(query_scalar(sql).bind(now.as_millisecond()).fetch_all(&mut **write).await?)? {
        save(write, &Review { ending: Some(Ending::TimedOut), ..review }, now).await?;
    }
    Ok(())
}

/// Saves a review. If it has ended, so do all the runs that wait for it.
async fn save(write: &mut Write<'_>, review: &Review, now: Timestamp) -> Result<(), StoreError> {
    query("UPDATE reviews SET deadline = $2, document = $3 WHERE id = $1")
        .bind(review.id)
        .bind(review.ending.is_none().then(|| review.deadline.as_millisecond()))
        .bind(serde_json::to_string(review)?)
        .execute(&mut **write)
        .await?;
    if review.ending.is_none() {
        return Ok(());
    }
    let sql = "DELETE FROM waiting_runs WHERE review = $1 RETURNING run, claimed_in";
    let mut waiting: Vec<(i64, i64)> = query_as(sql).bind(review.id).fetch_all(&mut **write).await?;
    waiting.sort_unstable();
    for (id, claimed_in) in waiting {
        let sql = "SELECT document, COALESCE((SELECT latest_run FROM tasks WHERE name = runs.task), 0) FROM runs WHERE id = $1";
        let (document, latest): (String, i64) = query_as(sql).bind(id).fetch_one(&mut **write).await?;
        let mut run: Run = serde_json::from_str(&document)?;
        review.apply_to(&mut run.result);
        record::save(write, vec![&run], now).await?;
        // A run that is no longer the latest still counts for its period, but belongs to no publication's verdict.
        standing::count_in(write, &[(run, if latest == id { claimed_in } else { -1 })], now).await?;
    }
    Ok(())
}
