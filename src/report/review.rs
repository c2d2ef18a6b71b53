use itertools::Itertools;

use super::checklist::findings;
use super::history::when;
use super::style::{BOLD, DIM, PLAIN, clipped, listing, paint, table};
use crate::definition::spelling;
use crate::outcome::Finding;
use crate::outcome::review::{Decision, MOST_ROUNDS, Review};
use crate::words::count;

pub fn list(reviews: &[Review]) -> String {
    if reviews.is_empty() {
        return "No review is open.\n".to_owned();
    }
    let row = |review: &Review| {
        let period = review.period.map(|period| when(period.start)).unwrap_or_default();
        let open = review.open_findings().count().to_string();
        let cells =
            [review.id.to_string(), review.task.clone(), open, when(review.opened_at), when(review.deadline), period];
        cells.map(|text| (PLAIN, text)).to_vec()
    };
    listing(["ID", "TASK", "FINDINGS", "OPENED", "TIMES OUT", "PERIOD"], reviews.iter().map(row))
}

/// Every finding and every decision.
pub fn whole(review: &Review) -> String {
    let mut out = standing(review) + &findings("  ", &review.findings);
    if !review.decisions.is_empty() {
        out += &format!("\n{}", table("  ", review.decisions.iter().map(decision_line)));
    }
    if review.ending.is_none() {
        let correctable = match review.correctable.is_empty() {
            true => String::new(),
            false => format!("correct (for {}), ", review.correctable.join(", ")),
        };
        out +=
            &format!("\n{}\n", paint(DIM, format!("`tallyline review` can {correctable}accept, approve or reject.")));
    }
    out
}

/// What a decision on one row has made of it, and where the review now stands.
pub fn decided(review: &Review) -> String {
    let covered = review.decisions.last().map(|decision| &decision.findings).filter(|covered| covered.len() == 1);
    standing(review) + &covered.map(|covered| findings("  ", covered)).unwrap_or_default()
}

/// What a reviewer whose decision was refused has not seen.
pub fn news(new: &[Finding]) -> String {
    if new.is_empty() {
        "No finding is new, but some have gone.\n".to_owned()
    } else {
        format!("New:\n{}", findings("  ", new))
    }
}

fn standing(review: &Review) -> String {
    let state = match review.ending {
        Some(ending) => format!("{}: {}", spelling(&ending).replace('_', " "), ending.reason()),
        None => format!("{} until {}", count(review.open_findings().count(), "open finding"), when(review.deadline)),
    };
    let aside = [format!("review {}", review.id), format!("revision {}", review.revision)]
        .into_iter()
        .chain(review.period.map(|period| format!("period from {}", when(period.start))))
        .chain((review.rounds > 0).then(|| format!("round {} of {MOST_ROUNDS}", review.rounds)))
        .join(", ");
    format!("{} {state} {}\n", paint(BOLD, &review.task), paint(DIM, format!("({aside})")))
}

fn decision_line(decision: &Decision) -> Vec<(anstyle::Style, String)> {
    let covered = match &decision.findings[..] {
        [only] => format!("row {}", clipped(&only.row)),
        many => count(many.len(), "finding"),
    };
    let comment = decision.comment.clone().unwrap_or_default();
    vec![
        (DIM, when(decision.at)),
        (PLAIN, decision.by.clone()),
        (PLAIN, format!("{} {covered}", spelling(&decision.action))),
        (PLAIN, comment),
    ]
}
