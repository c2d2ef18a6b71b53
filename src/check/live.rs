//! `validate --live`: has each datastore plan a task's queries, without running them.

use futures::future::join_all;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::ask::Ask;
use super::prepared::{Check, Context, Obstacle};
use super::{Job, checklist, prepare};
use crate::datastore::{Datastores, Limits};
use crate::definition::{Body, Used};

/// Each fault, with a JSON pointer from the task's `spec` to its cause.
pub async fn try_queries(job: &Job, datastores: &Datastores, cancel: &CancellationToken) -> Vec<(String, String)> {
    let limits = Limits::new(job.task.query_timeout(), cancel);
    let context = Context { job, datastores, limits, started_at: Timestamp::now() };
    if let Body::Checklist(task) = &job.task.body {
        return checklist::try_queries(task, &context).await.into_iter().map(|it| (it.at, it.message)).collect();
    }
    let checks = prepare(&context).await;
    let obstacles = join_all(checks.iter().map(|check| try_check(check, &context))).await;
    let located = checks
        .iter()
        .zip(obstacles)
        .flat_map(|(check, found)| found.into_iter().map(|obstacle| locate(obstacle, check, job)));
    located.collect()
}

async fn try_check(check: &Check<'_>, context: &Context<'_>) -> Vec<Obstacle> {
    let plan = match &check.plan {
        Ok(plan) => plan,
        Err(obstacle) => return vec![obstacle.clone()],
    };
    let asks =
        plan.asks.iter().flat_map(|ask| if ask.sides.is_empty() { std::slice::from_ref(ask) } else { &ask.sides });
    join_all(asks.map(|ask| explain(ask, context))).await.into_iter().flatten().collect()
}

pub(super) async fn explain(ask: &Ask, context: &Context<'_>) -> Option<Obstacle> {
    let planned =
        ask.datastore.first_rows(&ask.datastore.dialect().explain(&ask.sql), &context.limits, usize::MAX).await;
    planned.err().map(|error| Obstacle::of(&ask.at, &error))
}

/// Points at the piece of SQL that holds the name which the engine complains of, else at the check.
fn locate(obstacle: Obstacle, check: &Check, job: &Job) -> (String, String) {
    let Obstacle { at, message, .. } = obstacle;
    let within = if at.is_empty() { &check.head.at } else { &at };
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let quoted =
        message.split(['"', '\'', '`']).nth(1).or_else(|| message.rsplit([' ', '.']).find(|word| !word.is_empty()));
    let name = quoted.unwrap_or_default().rsplit('.').next().unwrap_or_default();
    let mut pieces = job.task.usages();
    pieces.retain(|usage| usage.at.starts_with(&format!("{within}/")) || (at.is_empty() && usage.at == "/filter"));
    let holds_name =
        |text: &str| text.split(|c| !is_word(c)).any(|word| !word.is_empty() && word.eq_ignore_ascii_case(name));
    let culprit = pieces.iter().rev().find(|usage| matches!(usage.used, Used::Sql { text, .. } if holds_name(text)));
    (culprit.map_or(within, |usage| &usage.at).clone(), message)
}
