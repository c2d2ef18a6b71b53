//! `review` and its flags. The comments on them are the help text.

use clap::{Args, Subcommand};

use super::output::Output;
use super::session::gather;
use super::{Exit, Session};
use crate::operation::Error;
use crate::operation::calls::reviews::{Decide, GetReview, ListReviews, Reviews};
use crate::outcome::review::Action;
use crate::report;

#[derive(Subcommand)]
pub enum ReviewCommand {
    /// List the open reviews
    List,
    /// Show a task's findings, and what has been decided
    Show(Which),
    /// Put another value in place of an observed one, and check it again. The source data is not changed
    Correct {
        #[command(flatten)]
        decision: DecisionFlags,
        #[command(flatten)]
        row: RowFlag,
        /// The check, which must have `allowCorrection: true`
        #[arg(long, value_name = "NAME")]
        check: String,
        /// The right value
        #[arg(long, allow_hyphen_values = true)]
        value: String,
    },
    /// Accept a row as it is, in later runs too, until its values or its check change
    Accept {
        #[command(flatten)]
        decision: DecisionFlags,
        #[command(flatten)]
        row: RowFlag,
    },
    /// Let the waiting runs pass with their findings
    Approve(DecisionFlags),
    /// Fail the waiting runs
    Reject(DecisionFlags),
}

#[derive(Args)]
pub struct Which {
    /// The Checklist
    task: String,
    /// The review, if the task has one for each of several periods [default: the open one]
    #[arg(long, value_name = "N")]
    id: Option<i64>,
    /// Who is reviewing [default: TALLYLINE_BY, else the user's login name]
    #[arg(long, visible_alias = "by", env = "TALLYLINE_REVIEWER", value_name = "NAME")]
    reviewer: Option<String>,
}

#[derive(Args)]
pub struct DecisionFlags {
    #[command(flatten)]
    which: Which,
    /// Why. It is kept with the decision
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
    /// Decide only if the findings are still at this revision [default: what `review show` last showed you]
    #[arg(long, value_name = "N")]
    revision: Option<i64>,
}

#[derive(Args)]
pub struct RowFlag {
    /// The row, as `review show` names it [default: the only open one]
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    row: Option<String>,
}

pub async fn review(command: ReviewCommand, session: &Session) -> Result<Exit, Error> {
    let decide =
        async |DecisionFlags { which, comment, revision }, action, row, correction: Option<(String, String)>| {
            let (Which { task, id, reviewer }, (check, value)) = (which, correction.unzip());
            session.call_as(reviewer, Decide { task, action, id, row, check, value, comment, revision }).await
        };
    let shows_all = matches!(command, ReviewCommand::Show(_));
    let Reviews { reviews, .. } = match command {
        ReviewCommand::List => {
            let page = async |cursor, limit| {
                session.call(ListReviews { cursor, limit }).await.map(|page| (page.reviews, page.next))
            };
            let reviews = gather(u32::MAX, page).await?;
            Output::Reviews { reviews: &reviews }.print(session.format, || report::review::list(&reviews));
            return Ok(Exit::Fine);
        }
        ReviewCommand::Show(Which { task, id, reviewer }) => {
            session.call_as(reviewer, GetReview { task, id, peek: false }).await?
        }
        ReviewCommand::Correct { decision, row: RowFlag { row }, check, value } => {
            decide(decision, Action::Correct, row, Some((check, value))).await?
        }
        ReviewCommand::Accept { decision, row: RowFlag { row } } => decide(decision, Action::Accept, row, None).await?,
        ReviewCommand::Approve(decision) => decide(decision, Action::Approve, None, None).await?,
        ReviewCommand::Reject(decision) => decide(decision, Action::Reject, None, None).await?,
    };
    let draw = if shows_all { report::review::whole } else { report::review::decided };
    Output::Reviews { reviews: &reviews }.print(session.format, || reviews.iter().map(draw).collect());
    Ok(Exit::Fine)
}
