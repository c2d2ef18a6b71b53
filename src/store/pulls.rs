//! What each open pull request was last told, and the comments that wait to be posted.

use std::collections::BTreeMap;

use jiff::Timestamp;
use sqlx::{query, query_as, query_scalar};

use super::{Link, Store, StoreError, outbox, word};
use crate::definition::{Content, spelling};
use crate::outcome::status::{CommitStatus, Light, Topic};

/// What was made of a pull request.
pub struct PullReport<'a> {
    pub number: i64,
    pub head: &'a str,
    /// When the head was first seen.
    pub pushed_at: Timestamp,
    pub branch: Option<&'a str>,
    /// All that the report follows from. There is none while it is not final.
    pub basis: Option<&'a str>,
    pub statuses: &'a [(Topic, CommitStatus)],
    /// Without one, the comment is left as it is.
    pub comment: Option<&'a str>,
    /// Whether a comment is made where there is none yet.
    pub starts_comment: bool,
}

#[derive(Debug, Clone)]
pub struct KnownPull {
    pub head: String,
    pub basis: Option<String>,
}

/// A comment that the forge doesn't have yet.
#[derive(Debug, Clone)]
pub struct OutgoingComment {
    pub pull: i64,
    /// Its id on the forge, if it was posted before.
    pub id: Option<i64>,
    pub body: String,
    pub attempts: u32,
}

impl Store {
    pub async fn pulls(&self) -> Result<BTreeMap<i64, KnownPull>, StoreError> {
        let rows: Vec<(i64, String, Option<String>)> =
            query_as("SELECT number, head, basis FROM pulls").fetch_all(&mut self.read().await?).await?;
        Ok(rows.into_iter().map(|(number, head, basis)| (number, KnownPull { head, basis })).collect())
    }

    pub async fn report_pull(&self, report: &PullReport<'_>, now: Timestamp) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        let earlier = forget(&mut write, report.number).await?;
        let insert = query("INSERT INTO pulls VALUES ($1, $2, $3, $4, $5)").bind(report.number).bind(report.head);
        insert
            .bind(report.branch)
            .bind(report.basis)
            .bind(report.pushed_at.as_millisecond())
            .execute(&mut *write)
            .await?;
        for (topic, status) in report.statuses {
            let insert =
                query("INSERT INTO pull_statuses VALUES ($1, $2, $3, $4)").bind(report.number).bind(spelling(topic));
            insert.bind(spelling(&status.light)).bind(&status.description).execute(&mut *write).await?;
        }
        for head in earlier.as_deref().filter(|earlier| *earlier != report.head).into_iter().chain([report.head]) {
            settle(&mut write, head, now).await?;
        }
        if report.starts_comment {
            let sql = "INSERT INTO comments (pull, hash, attempts, next_attempt) VALUES ($1, '', 0, 0) ON CONFLICT DO NOTHING";
            query(sql).bind(report.number).execute(&mut *write).await?;
        }
        if let Some(body) = report.comment {
            let update = query("UPDATE comments SET body = $2, hash = $3 WHERE pull = $1 AND hash <> $3");
            update.bind(report.number).bind(body).bind(Content::hash_of(body)).execute(&mut *write).await?;
        }
        write.commit().await
    }

    pub async fn close_pull(&self, number: i64, now: Timestamp) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        if let Some(head) = forget(&mut write, number).await? {
            settle(&mut write, &head, now).await?;
        }
        write.commit().await
    }

    /// If the comment has changed meanwhile, it stays in the outbox.
    pub async fn comment_posted(&self, sent: &OutgoingComment, id: i64) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        let sql = "UPDATE comments SET forge_id = $2, attempts = 0, body = NULLIF(body, $3) WHERE pull = $1";
        query(sql).bind(sent.pull).bind(id).bind(&sent.body).execute(&mut *write).await?;
        // A controller that has been replaced may have posted an old text over the new one, which is then made again.
        let sql = "UPDATE comments SET hash = '' WHERE pull = $1 AND body IS NULL AND hash <> $2";
        if query(sql).bind(sent.pull).bind(Content::hash_of(&sent.body)).execute(&mut *write).await?.rows_affected() > 0
        {
            query("UPDATE pulls SET basis = NULL WHERE number = $1").bind(sent.pull).execute(&mut *write).await?;
        }
        write.commit().await
    }

    /// A pull request that is closed may be locked too, so its comment is not tried for ever.
    pub async fn postpone_comment(&self, failed: &OutgoingComment, until: Timestamp) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        let sql = "UPDATE comments SET attempts = attempts + 1, next_attempt = $2 WHERE pull = $1";
        query(sql).bind(failed.pull).bind(until.as_millisecond()).execute(&mut *write).await?;
        let sql =
            "UPDATE comments SET body = NULL, hash = '' WHERE attempts > 10 AND pull NOT IN (SELECT number FROM pulls)";
        query(sql).execute(&mut *write).await?;
        write.commit().await
    }
}

pub(super) async fn due_comment(
    connection: &mut Link,
    pull: i64,
    now: Timestamp,
) -> Result<Option<OutgoingComment>, StoreError> {
    let sql =
        "SELECT forge_id, body, attempts FROM comments WHERE pull = $1 AND body IS NOT NULL AND next_attempt <= $2";
    let row: Option<(Option<i64>, String, i64)> =
        query_as(sql).bind(pull).bind(now.as_millisecond()).fetch_optional(connection).await?;
    Ok(row.map(|(id, body, attempts)| OutgoingComment { pull, id, body, attempts: attempts as u32 }))
}

/// Returns the head that the pull request had.
async fn forget(write: &mut Link, number: i64) -> Result<Option<String>, StoreError> {
    query("DELETE FROM pull_statuses WHERE pull = $1").bind(number).execute(&mut *write).await?;
    Ok(query_scalar("DELETE FROM pulls WHERE number = $1 RETURNING head").bind(number).fetch_optional(write).await?)
}

/// A status belongs to a commit, which two pull requests can share. The worse one shows, or an author's would clear a stranger's.
async fn settle(write: &mut Link, head: &str, now: Timestamp) -> Result<(), StoreError> {
    let sql = "SELECT topic, light, description, number, branch FROM pulls JOIN pull_statuses ON pull = number WHERE head = $1 \
               ORDER BY topic, light = 'success', light = 'pending', number";
    let mut rows: Vec<(String, String, String, i64, Option<String>)> =
        query_as(sql).bind(head).fetch_all(&mut *write).await?;
    if rows.is_empty() {
        let status = CommitStatus::new(Light::Error, "Closed or replaced before its preview had ended");
        return outbox::end_pending(write, head, Topic::Preview, &status, now).await;
    }
    rows.dedup_by(|later, first| later.0 == first.0);
    for (topic, light, description, number, branch) in rows {
        outbox::set(write, head, word(topic.clone())?, &CommitStatus { light: word(light)?, description }, now).await?;
        let update = query("UPDATE statuses SET pull = $3, branch = $4 WHERE commit_id = $1 AND topic = $2");
        update.bind(head).bind(topic).bind(number).bind(branch).execute(&mut *write).await?;
    }
    Ok(())
}
