//! Runs tasks. Each kind turns its checks into questions for a datastore, and a way to judge the answers.

mod aggregation;
mod ask;
mod backtest;
mod checklist;
mod data_check;
mod expected;
mod judge;
mod live;
mod prepared;
mod results;
mod scan;
mod table_check;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, join_all};
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, Stream, StreamExt};
use jiff::Timestamp;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use backtest::would_fail;
pub use checklist::check_again;
pub use live::try_queries;

use self::judge::Judged;
use self::prepared::{Check, Context};
use self::scan::Ticket;
use crate::datastore::{Askers, Datastores, Limits};
use crate::definition::{Body, Resources, Task};
use crate::outcome::{Run, RunResult, State};
use crate::sql::variable::Scope;

/// A run, with all that it needs.
pub struct Job {
    pub run: Run,
    pub task: Arc<Task>,
    pub resources: Arc<Resources>,
    pub scope: Scope,
    /// Where to write the run's rows as CSV.
    pub results_file: Option<PathBuf>,
    pub askers: Askers,
}

/// Runs jobs side by side, sharing their scans, and yields each run as it ends.
pub fn run_together<'a>(
    jobs: Vec<Job>,
    datastores: &'a Datastores,
    cancel: &'a CancellationToken,
) -> impl Stream<Item = Run> + 'a {
    let (ticket, scans) = scan::share();
    let runs: FuturesUnordered<_> = jobs.into_iter().map(|job| run(job, ticket.clone(), datastores, cancel)).collect();
    stream::select(runs, scans.into_stream().filter_map(|()| std::future::ready(None)))
}

async fn run(job: Job, ticket: Ticket, datastores: &Datastores, cancel: &CancellationToken) -> Run {
    let started_at = Timestamp::now();
    let deadline =
        job.task.settings.timeout_seconds.map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
    let limits =
        Limits { timeout: job.task.query_timeout(), deadline, cancel: cancel.clone(), askers: job.askers.clone() };
    let context = Context { job: &job, datastores, limits, started_at };
    let disabled =
        job.task.resource_names().into_iter().find(|name| job.resources.get(*name).is_some_and(|r| !r.spec.enabled));
    let mut result = match disabled {
        Some(name) => {
            RunResult::without_checks(State::Skipped, Some(format!("the resource `{name}` has `enabled: false`")))
        }
        None => execute(&context, ticket).await,
    };
    result.inputs = inputs(&job);
    if !job.task.is_draft() {
        result.export(&job.task);
    }
    Run { started_at: Some(started_at), finished_at: Some(Timestamp::now()), result, ..job.run }
}

/// Thousands of runs can wait at once, each as large as its future, so the steps that few take are boxed.
async fn execute(context: &Context<'_>, ticket: Ticket) -> RunResult {
    if let Body::Checklist(task) = &context.job.task.body {
        drop(ticket);
        return Box::pin(checklist::execute(task, context)).await;
    }
    let mut judged = attempt(prepare(context).await, context, ticket).await;
    let mut attempts = 1;
    while judged.iter().any(Judged::is_faulty) && context.waits_to_retry(&mut attempts).await {
        Box::pin(retry_faulty(&mut judged, context)).await;
    }
    let written = match &context.job.results_file {
        Some(path) => Box::pin(results::write(path, &judged, context))
            .await
            .map_err(|error| format!("{} could not be written: {error}", path.display())),
        None => Ok(()),
    };
    let mut result = RunResult { attempts, ..RunResult::of(judged.into_iter().map(|judged| judged.result).collect()) };
    if let Err(message) = written {
        result.fail(message);
    }
    result
}

/// Only what did not execute is tried again: a second try must not overturn a finding.
async fn retry_faulty(judged: &mut [Judged], context: &Context<'_>) {
    let checks = prepare(context).await.into_iter().zip(&*judged);
    let faulty = checks.filter(|(_, last)| last.is_faulty()).map(|(check, _)| check).collect();
    let (ticket, scans) = scan::share();
    let (again, ()) = join(attempt(faulty, context, ticket), scans).await;
    judged.iter_mut().filter(|last| last.is_faulty()).zip(again).for_each(|(last, new)| *last = new);
}

impl Context<'_> {
    /// Waits for the next attempt and counts it, if the run has one left.
    async fn waits_to_retry(&self, attempts: &mut u32) -> bool {
        let settings = &self.job.task.settings;
        let delay = Duration::from_secs(settings.retry_delay_seconds.into());
        let retries =
            *attempts <= settings.retries && tokio::time::timeout(delay, self.limits.run_is_over()).await.is_err();
        *attempts += u32::from(retries);
        retries
    }
}

async fn prepare<'a>(context: &Context<'a>) -> Vec<Check<'a>> {
    let plans = match &context.job.task.body {
        Body::DataCheck(task) => data_check::plan(task, context),
        Body::TableCheck(task) => Box::pin(table_check::plan(task, context)).await,
        Body::AggregationComparison(task) => vec![Box::pin(aggregation::plan(task, context)).await],
        // It asks its own questions.
        Body::Checklist(_) => Vec::new(),
    };
    context.job.task.check_heads().into_iter().zip(plans).map(|(head, plan)| Check { head, plan }).collect()
}

async fn attempt(checks: Vec<Check<'_>>, context: &Context<'_>, ticket: Ticket) -> Vec<Judged> {
    let mut judging = Vec::new();
    for check in checks {
        let asks = check.plan.iter().flat_map(|plan| &plan.asks);
        let answers: Vec<_> = asks.map(|ask| ticket.ask(ask.clone(), &context.limits)).collect();
        judging.push(async move { judge::judge(check, join_all(answers).await, context).await });
    }
    // The shared scans start once every ticket is given up.
    drop(ticket);
    join_all(judging).await
}

fn inputs(job: &Job) -> BTreeMap<String, serde_json::Value> {
    let references = job.task.references(&job.resources);
    references.iter().filter_map(|used| Some((used.name().to_owned(), job.scope.value(used).ok()?.to_json()))).collect()
}
