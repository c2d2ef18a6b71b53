//! Statuses are written with their cause, and posted afterwards until the forge has them.

use jiff::{SignedDuration, Timestamp};
use sqlx::{query, query_as, query_scalar};

use super::{Link, OutgoingComment, Store, StoreError, pulls, word};
use crate::definition::spelling;
use crate::outcome::status::{CommitStatus, Topic};

/// A forge may never take a status, as for a commit that was not pushed. Only those of the live commit are tried for ever.
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(7 * 24);

/// A status that the forge doesn't have yet.
#[derive(Debug, Clone, PartialEq)]
pub struct Outgoing {
    pub commit: String,
    pub topic: Topic,
    pub status: CommitStatus,
    pub attempts: u32,
    /// The pull request whose head the commit is, and its branch unless that is in a fork.
    pub pull: Option<i64>,
    pub branch: Option<String>,
}

/// The branch's statuses that are due, and then all that is due for the pull request that was last pushed to.
pub struct Round {
    pub pull: Option<i64>,
    pub statuses: Vec<Outgoing>,
    pub comment: Option<OutgoingComment>,
}

impl Outgoing {
    /// As the column `posted` has it.
    fn text(&self) -> String {
        spelling(&self.status.light) + &self.status.description
    }
}

pub(super) async fn set(
    write: &mut Link,
    commit: &str,
    topic: Topic,
    status: &CommitStatus,
    now: Timestamp,
) -> Result<(), StoreError> {
    query(
        "INSERT INTO statuses VALUES ($1, $2, $3, $4, $5, NULL, 0, $5, NULL, NULL) ON CONFLICT (commit_id, topic) DO UPDATE \
         SET light = $3, description = $4, changed_at = $5, \
           next_attempt = CASE WHEN statuses.posted = $3 || $4 THEN NULL ELSE COALESCE(statuses.next_attempt, $5) END \
         WHERE statuses.light <> $3 OR statuses.description <> $4",
    )
    .bind(commit)
    .bind(spelling(&topic))
    .bind(spelling(&status.light))
    .bind(&status.description)
    .bind(now.as_millisecond())
    .execute(write)
    .await?;
    Ok(())
}

/// A commit that is replaced before its runs end gets no more results, so it must not stay pending, nor turn green.
pub(super) async fn end_pending(
    write: &mut Link,
    commit: &str,
    topic: Topic,
    status: &CommitStatus,
    now: Timestamp,
) -> Result<(), StoreError> {
    let sql = "SELECT light FROM statuses WHERE commit_id = $1 AND topic = $2 AND light = 'pending'";
    let pending: Option<String> =
        query_scalar(sql).bind(commit).bind(spelling(&topic)).fetch_optional(&mut *write).await?;
    if pending.is_some() { set(write, commit, topic, status, now).await } else { Ok(()) }
}

impl Store {
    /// Notes where statuses go. A new target is told the statuses of the live commit and of open pull requests again.
    pub async fn direct_statuses_to(&self, target: &str, now: Timestamp) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        query(
            "UPDATE statuses SET posted = NULL, attempts = 0, next_attempt = $2 WHERE EXISTS \
             (SELECT 1 FROM store WHERE status_target <> $1 \
              AND (commit_id IN (published_commit, results_commit) OR commit_id IN (SELECT head FROM pulls)))",
        )
        .bind(target)
        .bind(now.as_millisecond())
        .execute(&mut *write)
        .await?;
        query("UPDATE store SET status_target = $1").bind(target).execute(&mut *write).await?;
        write.commit().await
    }

    /// What is to be posted next. It has only one pull request, so that no backlog can hold up what comes meanwhile.
    pub async fn next_round(&self, with_comments: bool, now: Timestamp) -> Result<Round, StoreError> {
        let mut link = self.read().await?;
        let sql = "SELECT pull FROM (SELECT pull FROM statuses WHERE next_attempt <= $1 AND pull IS NOT NULL \
                     UNION ALL SELECT pull FROM comments WHERE $2 = 1 AND body IS NOT NULL AND next_attempt <= $1) AS due \
                   LEFT JOIN pulls ON number = pull ORDER BY COALESCE(pushed_at, 0) DESC, pull LIMIT 1";
        let pull: Option<i64> = query_scalar(sql)
            .bind(now.as_millisecond())
            .bind(i64::from(with_comments))
            .fetch_optional(&mut link)
            .await?;
        let comment = match pull.filter(|_| with_comments) {
            Some(pull) => pulls::due_comment(&mut link, pull, now).await?,
            None => None,
        };
        let sql = "SELECT commit_id, topic, light, description, attempts, pull, branch FROM statuses \
                   WHERE next_attempt <= $1 AND (pull IS NULL OR pull = $2) \
                   ORDER BY pull IS NOT NULL, next_attempt, topic DESC LIMIT 100";
        type Row = (String, String, String, String, i64, Option<i64>, Option<String>);
        let rows: Vec<Row> = query_as(sql).bind(now.as_millisecond()).bind(pull).fetch_all(&mut link).await?;
        let statuses = rows.into_iter().map(|(commit, topic, light, description, attempts, pull, branch)| {
            let status = CommitStatus { light: word(light)?, description };
            Ok(Outgoing { commit, topic: word(topic)?, status, attempts: attempts as u32, pull, branch })
        });
        Ok(Round { statuses: statuses.collect::<Result<_, StoreError>>()?, comment, pull })
    }

    /// Notes that what the forge holds is about to be unknown, so that a crash can't hide a post. It gives a mark for
    /// [`Self::posted`], unless the status has changed since it was read.
    pub async fn begin_post(&self, outgoing: &Outgoing) -> Result<Option<String>, StoreError> {
        let (mut write, mark) = (self.write().await?, uuid::Uuid::new_v4().to_string());
        let marked = query(
            "UPDATE statuses SET posted = $4 \
             WHERE commit_id = $1 AND topic = $2 AND light || description = $3 AND next_attempt IS NOT NULL",
        )
        .bind(&outgoing.commit)
        .bind(spelling(&outgoing.topic))
        .bind(outgoing.text())
        .bind(&mark)
        .execute(&mut *write)
        .await?;
        write.link.commit().await.map(|()| (marked.rows_affected() > 0).then_some(mark))
    }

    /// Notes what the forge was told. The status stays in the outbox if it has changed meanwhile, or if another
    /// controller has posted it too, since either post may have come last.
    pub async fn posted(&self, sent: &Outgoing, mark: &str, now: Timestamp) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        query(
            "UPDATE statuses SET attempts = 0, posted = CASE WHEN posted = $5 THEN $3 END, \
               next_attempt = CASE WHEN posted = $5 AND light || description = $3 THEN NULL ELSE $4 END \
             WHERE commit_id = $1 AND topic = $2",
        )
        .bind(&sent.commit)
        .bind(spelling(&sent.topic))
        .bind(sent.text())
        .bind(now.as_millisecond())
        .bind(mark)
        .execute(&mut *write)
        .await?;
        write.commit().await
    }

    /// A post that failed may still have arrived, so what the forge holds is no longer known.
    pub async fn postpone(&self, failed: &Outgoing, until: Timestamp) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        query(
            "UPDATE statuses SET posted = NULL, attempts = attempts + 1, next_attempt = CASE WHEN changed_at > $4 OR attempts < 10 \
               OR EXISTS (SELECT 1 FROM store WHERE commit_id IN (published_commit, results_commit)) THEN $3 END \
             WHERE commit_id = $1 AND topic = $2",
        )
        .bind(&failed.commit)
        .bind(spelling(&failed.topic))
        .bind(until.as_millisecond())
        .bind((until - GIVE_UP_AFTER).as_millisecond())
        .execute(&mut *write)
        .await?;
        write.commit().await
    }
}
