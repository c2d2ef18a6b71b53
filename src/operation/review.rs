//! What a reviewer can see and decide.

use itertools::Itertools;
use jiff::Timestamp;

use super::Error;
use super::require_task;
use crate::check::check_again;
use crate::outcome::review::{Ending, Refusal, Review, Signature};
use crate::store::{Desk, Store};

/// Which review is meant, and by whom.
pub struct Visit {
    pub task: String,
    /// Needed if the task has an open review for several periods.
    pub id: Option<i64>,
    pub reviewer: String,
}

pub struct Ruling {
    pub choice: Choice,
    pub comment: Option<String>,
    /// The revision that the reviewer has seen, if not the last that [`show`] gave them.
    pub revision: Option<i64>,
}

pub enum Choice {
    Correct { row: Option<String>, check: String, value: String },
    Accept { row: Option<String> },
    Approve,
    Reject,
}

/// The task's open review, else its latest. Later decisions of this reviewer are about what it shows.
pub async fn show(store: Option<&Store>, visit: &Visit) -> Result<Review, Error> {
    let (store, review) = find(store, visit).await?;
    if review.ending.is_none() {
        store.note_seen(&review, &visit.reviewer).await?;
    }
    Ok(review)
}

pub async fn decide(store: Option<&Store>, visit: &Visit, ruling: Ruling) -> Result<Review, Error> {
    let (store, found) = find(store, visit).await?;
    let Ruling { choice, comment, revision } = ruling;
    let signature = Signature { by: visit.reviewer.clone(), at: Timestamp::now(), comment };
    // Accepting the last row has already done what approving would, so only the word is left to keep.
    if let (Choice::Approve, Some(Ending::Bypassed)) = (&choice, found.ending) {
        return Ok(store.amend_review(found.id, |review| review.approve(signature)).await?);
    }
    let decided = store.decide(found.id, &visit.reviewer, signature.at, |Desk { review, correctable, seen }| {
        review.expect_seen(revision.unwrap_or(seen))?;
        match &choice {
            Choice::Correct { row, check, value } => {
                let again = |before: &_| match correctable.get(check) {
                    Some(correctable) => check_again(correctable, before, value),
                    None => Err(Refusal::NotCorrectable(check.clone())),
                };
                review.correct(row.as_deref(), check, again, signature)?;
            }
            Choice::Accept { row } => review.accept(row.as_deref(), signature)?,
            Choice::Approve => review.approve(signature),
            Choice::Reject => review.reject(signature),
        }
        Ok::<_, Error>(())
    });
    decided.await?.ok_or_else(|| {
        let reason = found.ending.map(|ending| format!(": {}", ending.reason())).unwrap_or_default();
        Error::Usage(format!("review {} of `{}` has ended{reason}", found.id, found.task))
    })
}

pub(super) async fn find<'a>(store: Option<&'a Store>, visit: &Visit) -> Result<(&'a Store, Review), Error> {
    let Visit { task, id, .. } = visit;
    let store = store.ok_or_else(|| super::unknown_task(task, []))?;
    require_task(store, task).await?;
    let mut open = if id.is_some() { Vec::new() } else { store.open_reviews(Some(task), 0, u32::MAX).await? };
    if open.len() > 1 {
        let ids = open.iter().map(|review| review.id).join(", ");
        return Err(Error::Usage(format!(
            "`{task}` has an open review for each of several periods: pick one of {ids} with `--id`"
        )));
    }
    let review = match open.pop() {
        Some(review) => Some(review),
        None => store.review(task, *id).await?,
    };
    let none = || Error::Usage(format!("`{task}` has no such review: `tallyline review list` shows the open ones"));
    Ok((store, review.ok_or_else(none)?))
}
