//! Left and right side by side, and the reviewer's four choices.

use axum::extract::{Path, Query};
use itertools::Itertools;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{
    BAD, GOOD, WARN, badge, cell, comment_field, facts, form, period, run_link, table, task_link, text, verbatim, when,
};
use super::{Page, Visitor};
use crate::definition::spelling;
use crate::operation::calls::reviews::GetReview;
use crate::outcome::review::{Ending, MOST_ROUNDS, Review};
use crate::outcome::{Finding, Outcome, Resolution};
use crate::words::count;

const PAGE: usize = 50;

#[derive(Deserialize)]
pub struct Which {
    id: Option<i64>,
    #[serde(default)]
    page: usize,
}

pub async fn page(visitor: Visitor, Path(task): Path<String>, Query(which): Query<Which>) -> Page {
    let reviews = visitor.call(GetReview { task: task.clone(), id: which.id, peek: true }).await?.reviews;
    let Some(review) = reviews.first() else { return visitor.show("Review", html! {}) };
    let link = |page: usize| format!("/tasks/{task}/review?id={}&page={page}", review.id);
    let back = link(which.page);
    let findings = review.findings.iter().sorted_by_key(|finding| finding.resolution.is_some());
    let open = review.open_findings().count();
    let body = html! {
        div.row {
            h1 { "Review of " (task_link(&task)) }
            @match review.ending {
                None => (badge(WARN, &count(open, "open finding"))),
                Some(ending @ (Ending::Approved | Ending::Bypassed | Ending::Cleared)) => (badge(GOOD, &spelling(&ending))),
                Some(ending) => (badge(BAD, &spelling(&ending))),
            }
        }
        @if let Some(ending) = review.ending { p { "It has ended: " (ending.reason()) "." } }
        (facts([
            ("Opened", Some(when(review.opened_at))),
            ("Decide by", review.ending.is_none().then(|| when(review.deadline))),
            ("Period", review.period.map(period)),
            ("Findings from", Some(run_link(review.revision))),
            ("Corrections", Some(text(format!("{} of {MOST_ROUNDS}", review.rounds)))),
        ]))
        h2 { "Findings" }
        @for found in findings.skip(which.page.saturating_mul(PAGE)).take(PAGE) { (finding(found, choices(review, found, &back))) }
        p.row {
            @if which.page > 0 { a href=(link(which.page - 1)) { "Previous page" } }
            @if which.page < review.findings.len().saturating_sub(1) / PAGE { a href=(link(which.page + 1)) { "Next page" } }
        }
        @if review.ending.is_none() {
            h2 { "Decide on all that is open" }
            section.card {
                p.soft { "Approving lets the waiting runs pass with a warning. Rejecting fails them." }
                (decision(review, "approve", &back, html! {
                    // Enter in the comment presses a form's first button, and must decide nothing.
                    button hidden disabled {}
                    (comment_field("comment", "Comment"))
                    button.primary { "Approve" }
                    button.danger formaction={ "/do/tasks/" (task) "/review/reject" } { "Reject" }
                }))
            }
        }
        @if !review.decisions.is_empty() {
            h2 { "Decisions" }
            (table("Decisions", &["When", "Who", "What", "Comment"], html! {
                @for made in review.decisions.iter().rev().take(PAGE) {
                    tr {
                        td { (when(made.at)) }
                        td { (made.by) }
                        td { (spelling(&made.action)) " " @match &made.findings[..] { [only] => code { (only.row) }, all => (count(all.len(), "finding")) } }
                        td { (made.comment.as_deref().unwrap_or_default()) }
                    }
                }
            }))
        }
    };
    visitor.show(&format!("Review of {task}"), body)
}

/// One finding, with `choices` below it.
pub fn finding(finding: &Finding, choices: Markup) -> Markup {
    let tone = match finding.resolution {
        None | Some(Resolution::Rejected) => BAD,
        Some(_) => GOOD,
    };
    html! {
        section class={ "card " (tone) } {
            div.row {
                h3 { @if finding.key.is_empty() { (finding.row) } @else { "Row " (finding.row) } }
                (badge(tone, &finding.resolution.map_or(spelling(&finding.kind), |resolution| spelling(&resolution))))
                @if let Some(message) = &finding.message { span.soft { (message) } }
            }
            @if !finding.differences.is_empty() {
                (table(&format!("Differences in {}", finding.row), &["Check", "Left, observed", "Right, expected", "~Outcome"], html! {
                    @for difference in &finding.differences {
                        tr {
                            td { (difference.check) }
                            td { (cell(&difference.observed)) @if let Some(corrected) = &difference.corrected { " corrected to " (cell(corrected)) } }
                            td { (cell(&difference.expected)) }
                            td.roomy.soft { @if matches!(difference.outcome, Outcome::Unable | Outcome::Error) { (difference.message) } @else { (spelling(&difference.outcome)) } }
                        }
                    }
                }))
            }
            (choices)
        }
    }
}

fn choices(review: &Review, finding: &Finding, back: &str) -> Markup {
    if review.ending.is_some() || finding.resolution.is_some() {
        return html! {};
    }
    let row = verbatim("row", &finding.row);
    let correctable =
        finding.differences.iter().filter(|it| it.outcome != Outcome::Match && review.correctable.contains(&it.check));
    html! {
        @for difference in correctable {
            (decision(review, "correct", back, html! {
                (row)
                (verbatim("check", &difference.check))
                label { "Right value for " (difference.check) input name="value" required autocomplete="off"; }
                (comment_field("comment", "Why it is corrected"))
                button aria-label={ "Correct " (difference.check) " in " (finding.row) } { "Correct" }
            }))
        }
        (decision(review, "accept", back, html! {
            (row)
            (comment_field("comment", "Why it is fine as it is"))
            button aria-label={ "Accept " (finding.row) } { "Accept" }
        }))
    }
}

/// The form says which findings were on the page, so that it is refused if a later run has changed them.
fn decision(review: &Review, action: &str, back: &str, fields: Markup) -> Markup {
    let seen = html! { input type="hidden" name="id" value=(review.id); input type="hidden" name="revision" value=(review.revision); };
    form(&format!("/tasks/{}/review/{action}", review.task), back, html! { (seen) (fields) })
}
