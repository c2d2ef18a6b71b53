//! `validate --live`: has each datastore plan a task's queries, without running them.

use futures::future::{join, join_all};
use itertools::Itertools;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::ask::{Ask, Wanted};
use super::prepared::{Check, Context, Obstacle};
use super::scan::{self, Ticket};
use super::{Job, checklist, prepare};
use crate::datastore::{Datastores, Limits};
use crate::definition::{Body, Used};

/// Each fault of a task, with a JSON pointer from its `spec` to the cause.
pub type Faults = Vec<(String, String)>;

/// The faults of each job. Queries that would share a scan are planned as one.
pub async fn try_queries(jobs: &[Job], datastores: &Datastores, cancel: &CancellationToken) -> Vec<Faults> {
    let (ticket, plans) = scan::share();
    let tries = jobs.iter().map(move |job| {
        let limits = Limits::new(job.task.query_timeout(), cancel);
        try_task(Context { job, datastores, limits, started_at: Timestamp::now() }, ticket.clone())
    });
    join(join_all(tries.collect_vec()), plans).await.0
}

async fn try_task(context: Context<'_>, ticket: Ticket) -> Faults {
    if let Body::Checklist(task) = &context.job.task.body {
        drop(ticket);
        let obstacles = Box::pin(checklist::try_queries(task, &context)).await;
        return obstacles.into_iter().map(|it| (it.at, it.message)).collect();
    }
    let checks = prepare(&context).await;
    let tries = checks.iter().map(|check| try_check(check, &ticket, &context.limits)).collect_vec();
    drop(ticket);
    let found = checks.iter().zip(join_all(tries).await);
    found.flat_map(|(check, obstacles)| obstacles.into_iter().map(|it| locate(it, check, context.job))).collect()
}

/// Puts its questions at once, before it is awaited.
fn try_check(check: &Check, ticket: &Ticket, limits: &Limits) -> impl Future<Output = Vec<Obstacle>> + use<> {
    let asks = check.plan.iter().flat_map(|plan| &plan.asks);
    let asks = asks.flat_map(|ask| if ask.sides.is_empty() { std::slice::from_ref(ask) } else { &ask.sides });
    let answers = join_all(asks.map(|ask| {
        let (at, answer) = (ask.at.clone(), ticket.ask(Ask { wanted: Wanted::Plan, ..ask.clone() }, limits));
        async { answer.await.0.err().map(|error| Obstacle::of(at, &error)) }
    }));
    let unplanned = check.plan.as_ref().err().cloned();
    async { unplanned.into_iter().chain(answers.await.into_iter().flatten()).collect() }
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
