use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Caller, LARGEST_PAGE, cut, page_size};
use crate::operation::Error;
use crate::operation::review::{self, Choice, Ruling, Visit};
use crate::outcome::Role;
use crate::outcome::review::{Action, Review};
use crate::store::Store;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Reviews {
    pub reviews: Vec<Review>,
    pub next: Option<i64>,
}

/// List the open reviews, oldest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListReviews {
    /// The `next` of the page before.
    pub cursor: Option<i64>,
    pub limit: Option<u32>,
}

impl Call for ListReviews {
    const ROLE: Role = Role::Viewer;
    type Reply = Reviews;

    async fn answer(self, caller: &Caller, store: Option<&Store>) -> Result<Reviews, Error> {
        let Some(store) = store else { return Ok(Reviews { reviews: Vec::new(), next: None }) };
        let size = page_size(self.limit, LARGEST_PAGE);
        let mut reviews = store.open_reviews(None, self.cursor.unwrap_or(0), size + 1).await?;
        let next = cut(&mut reviews, size, |review| review.id);
        Ok(Reviews { reviews: reviews.into_iter().map(|review| caller.role.view_review(review)).collect(), next })
    }
}

/// Show a task's open review, else its latest. The caller's later decisions are about the findings that this shows.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GetReview {
    pub task: String,
    /// The review, if the task has one for each of several periods.
    pub id: Option<i64>,
    /// Don't count the findings as seen.
    #[serde(default)]
    pub peek: bool,
}

impl Call for GetReview {
    const ROLE: Role = Role::Operator;
    type Reply = Reviews;

    async fn answer(self, caller: &Caller, store: Option<&Store>) -> Result<Reviews, Error> {
        let visit = Visit { task: self.task, id: self.id, reviewer: caller.name.clone() };
        let review = if self.peek { review::find(store, &visit).await?.1 } else { review::show(store, &visit).await? };
        Ok(Reviews { reviews: vec![review], next: None })
    }
}

/// Decide about a review's findings. It is refused, with 409, if a later run has changed them.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Decide {
    pub task: String,
    pub action: Action,
    /// The review, if the task has one for each of several periods.
    pub id: Option<i64>,
    /// For `correct` and `accept`. It may be left out if only one row is open.
    pub row: Option<String>,
    /// For `correct`.
    pub check: Option<String>,
    /// For `correct`.
    pub value: Option<String>,
    pub comment: Option<String>,
    /// The revision that the caller has seen, if not the last that they were shown.
    pub revision: Option<i64>,
}

impl Call for Decide {
    const ROLE: Role = Role::Operator;
    const CHANGE: Option<&str> = Some("review");
    type Reply = Reviews;

    async fn answer(self, caller: &Caller, store: Option<&Store>) -> Result<Reviews, Error> {
        let choice = match (self.action, self.row, self.check, self.value) {
            (Action::Correct, row, Some(check), Some(value)) => Choice::Correct { row, check, value },
            (Action::Accept, row, None, None) => Choice::Accept { row },
            // With a row, these would seem to be about that row, and be about them all.
            (Action::Approve, None, None, None) => Choice::Approve,
            (Action::Reject, None, None, None) => Choice::Reject,
            _ => {
                return Err(Error::Usage(
                    "`correct` needs `check` and `value`, `accept` takes only `row`, and the others take none"
                        .to_owned(),
                ));
            }
        };
        let visit = Visit { task: self.task, id: self.id, reviewer: caller.name.clone() };
        let review =
            review::decide(store, &visit, Ruling { choice, comment: self.comment, revision: self.revision }).await?;
        Ok(Reviews { reviews: vec![review], next: None })
    }
}
