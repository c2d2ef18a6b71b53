//! List mode, from the two streams to the result.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::Value as Json;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::align::{Aligned, align};
use super::item::Item;
use super::plan::{KEYS_CHECK, ListPlan};
use super::settle::{MOST_KEPT_BYTES, MOST_TIME_OUTS, Settling, Tally};
use super::shelves::Shelves;
use super::{Compared, is_reviewed, is_stored, item, stored_line, summary, write_results};
use crate::check::ask::{Ask, Wanted};
use crate::check::prepared::{Context, Obstacle};
use crate::datastore::{DatastoreError, ListQuery, stream_lists};
use crate::definition::{Checklist, Duplicates, Engine, Lists, MOST_HELD_ROWS};
use crate::outcome::{CheckResult, Fault, Kept, RunResult, SHOWN_FINDINGS, stored_size};
use crate::report::csv::CsvFile;
use crate::words::count;

/// What one comparison may shelve in memory.
const SHELF_BYTES: usize = 128 << 20;
const CHUNK_BYTES: usize = 32 << 10;
/// How many batches a side may be ahead.
const BATCHES_AHEAD: usize = 4;
/// Up to this many rows, of both sides together, every item is held in memory.
const FEW_ROWS: u64 = 2 * MOST_HELD_ROWS as u64;
const FEW_BYTES: u64 = MOST_KEPT_BYTES as u64 / 2;
/// Of the results file of a stored run.
const MOST_STORED_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("{}", .0.iter().map(|obstacle| &obstacle.message).unique().join("; "))]
    Unplanned(Vec<Obstacle>),
    #[error(transparent)]
    Datastore(#[from] DatastoreError),
    #[error("the columns of the {0} list changed while it was read")]
    ColumnsChanged(&'static str),
    #[error("a temporary file could not be used: {0}")]
    Spill(#[from] io::Error),
    #[error("the results file could not be written: {0}")]
    ResultsFile(io::Error),
    #[error("the script of `{0}` ran into its time limit on {MOST_TIME_OUTS} rows, so the rest were not tried")]
    ScriptHangs(String),
    #[error("the comparison ended unexpectedly")]
    Crashed,
}

impl ListError {
    pub fn is_cancellation(&self) -> bool {
        matches!(self, Self::Datastore(DatastoreError::Cancelled))
    }

    /// Whether a second try would only meet the same limit.
    fn is_final(&self) -> bool {
        matches!(
            self,
            Self::Datastore(DatastoreError::TooManyRows(_) | DatastoreError::RowTooLong) | Self::ScriptHangs(_)
        )
    }

    fn fault(&self) -> Fault {
        let fault = match self {
            Self::Unplanned(obstacles) => obstacles.first().and_then(|obstacle| obstacle.fault),
            Self::Datastore(error) => Obstacle::of("", error).fault,
            _ => None,
        };
        fault.unwrap_or(Fault::Failed)
    }
}

/// Half a list says nothing about the whole, so a fault leaves a run without counts or findings.
pub async fn compare(task: &Checklist, lists: &Lists, context: &Context<'_>) -> Result<Compared, Box<RunResult>> {
    let (mut attempts, mut presumes) = (1, are_whole_files(lists, context));
    let error = loop {
        match attempt(task, lists, presumes, context).await {
            Ok(compared) => return Ok(Compared { attempts, ..compared }),
            // This is no retry: the files are now surveyed first, and have their say in their own words.
            Err(ListError::Unplanned(_) | ListError::Datastore(DatastoreError::Query(_))) if presumes => {
                presumes = false
            }
            Err(error) if error.is_final() => break error,
            Err(error) if !context.waits_to_retry(&mut attempts).await => break error,
            Err(_) => {}
        }
    };
    let heads =
        [(KEYS_CHECK, lists.level)].into_iter().chain(task.checks.iter().map(|check| (&*check.name, check.level)));
    let checks = heads.map(|(name, level)| CheckResult::faulty(name, level, error.fault(), &error));
    Err(Box::new(RunResult { attempts, findings: Some(Vec::new()), ..RunResult::of(checks.collect()) }))
}

/// Whether the lists may be read in one pass. Beside a database, that would gain little and risk a second scan of it.
fn are_whole_files(lists: &Lists, context: &Context) -> bool {
    lists.sides().iter().all(|(_, list)| {
        let resource = list.resource_id.as_ref().and_then(|name| context.job.resources.get(name.as_str()));
        list.filter.is_none() && list.sql.is_none() && resource.is_none_or(|it| it.spec.engine == Engine::Files)
    })
}

pub async fn try_queries(task: &Checklist, lists: &Lists, context: &Context<'_>) -> Vec<Obstacle> {
    let plan = match ListPlan::new(task, lists, false, context).await {
        Ok(plan) => plan,
        Err(obstacles) => return obstacles,
    };
    // Only planning shows whether the user may read what a query names.
    let mut obstacles = Vec::new();
    for (side, (at, _)) in plan.sides.into_iter().zip(lists.sides()) {
        let Some((datastore, sql)) = side.query else { continue };
        let planned = Ask::alone(&datastore, sql, Wanted::Plan).answer(&context.limits).await;
        obstacles.extend(planned.err().map(|error| Obstacle::of(at, &error)));
    }
    obstacles
}

async fn attempt(
    task: &Checklist,
    lists: &Lists,
    presumes: bool,
    context: &Context<'_>,
) -> Result<Compared, ListError> {
    let plan = Arc::new(ListPlan::new(task, lists, presumes, context).await.map_err(ListError::Unplanned)?);
    let aligned = shelve(&plan, context).await?;
    let has_few_rows = are_few(&aligned);
    let most_findings = if is_stored(context) || is_reviewed(task, context) { MOST_HELD_ROWS } else { SHOWN_FINDINGS };

    let stop = CancellationToken::new();
    let (own_plan, own_stop, path) =
        (plan.clone(), stop.clone(), context.job.results_file.clone().filter(|_| !has_few_rows));
    let _stop_settling = stop.drop_guard();
    let settling = spawn_blocking(move || settle(&own_plan, &aligned, most_findings, path, &own_stop));
    let tally = tokio::select! {
        reason = context.limits.run_is_over() => return Err(reason.into()),
        tally = settling => tally.map_err(|_| ListError::Crashed)??,
    };

    let wrong = || tally.kept.iter().filter(|item| item.is_finding(&plan));
    let unwritten = match context.job.results_file {
        Some(_) if has_few_rows => {
            let lines = [item::header(&plan)].into_iter().chain(tally.kept.iter().map(|item| item.line(&plan)));
            write_results(&lines.collect_vec(), context)
        }
        _ => None,
    };
    let (kept, lines) =
        if is_stored(context) { stored_lines(&plan, &tally, has_few_rows) } else { (Kept::FirstFindings, Vec::new()) };
    let mut findings = summary::general_findings(&plan, &tally);
    let finding_count = tally.findings + findings.len() as u64;
    let wanted = if is_reviewed(task, context) { MOST_HELD_ROWS } else { SHOWN_FINDINGS };
    findings.extend(wrong().take(wanted).map(|item| item.finding(&plan)));
    let repeated = (lists.duplicates == Duplicates::Fail && tally.rows.duplicate_keys > 0).then(|| {
        format!("`duplicates` is FAIL, and the lists have {}", count(tally.rows.duplicate_keys, "repeated key"))
    });
    Ok(Compared {
        attempts: 1,
        checks: summary::checks(&plan, &tally),
        rules: plan.rules.clone(),
        rows: Some(tally.rows),
        is_abridged: (findings.len() as u64) < finding_count,
        findings,
        finding_count,
        lines,
        kept,
        failure: repeated.or(unwritten),
    })
}

/// Whether every item can be held in memory.
fn are_few(aligned: &Aligned) -> bool {
    aligned.rows <= FEW_ROWS && aligned.shelves.bytes() <= FEW_BYTES
}

/// The results file as it is stored: every item if they fit, else the findings, else the first of those.
pub(super) fn stored_lines(plan: &ListPlan, tally: &Tally, has_every_item: bool) -> (Kept, Vec<Vec<Json>>) {
    let lines_of = |is_wanted: &dyn Fn(&Item) -> bool| {
        let mut size = 0;
        let lines = tally.kept.iter().filter(|item| is_wanted(item)).map(|item| stored_line(&item.line(plan)));
        let fitting = lines.take(MOST_HELD_ROWS).take_while(|line| {
            size += stored_size(line);
            size <= MOST_STORED_BYTES
        });
        [stored_line(&item::header(plan))].into_iter().chain(fitting).collect_vec()
    };
    let every_item = (has_every_item && tally.kept.len() <= MOST_HELD_ROWS).then(|| lines_of(&|_| true));
    if let Some(lines) = every_item.filter(|lines| lines.len() > tally.kept.len()) {
        return (Kept::EveryItem, lines);
    }
    let lines = lines_of(&|item| item.is_finding(plan));
    (if lines.len() as u64 > tally.findings { Kept::EveryFinding } else { Kept::FirstFindings }, lines)
}

/// Streams both lists to their ends.
async fn shelve(plan: &Arc<ListPlan>, context: &Context<'_>) -> Result<Aligned, ListError> {
    let most_rows = plan.lists.max_rows.into();
    let [(to_left, left), (to_right, right)] = [(); 2].map(|()| mpsc::channel(BATCHES_AHEAD));
    let mut queries = Vec::new();
    for ((side, (_, list)), batches) in plan.sides.iter().zip(plan.lists.sides()).zip([to_left, to_right]) {
        match side.query.clone() {
            Some((datastore, sql)) => queries.push(ListQuery { datastore, sql, most_rows, batches }),
            None if list.records.iter().flatten().count() as u64 > most_rows => {
                return Err(DatastoreError::TooManyRows(most_rows).into());
            }
            None => batches.send(side.inline_rows(list)).await.map_err(|_| ListError::Crashed)?,
        }
    }
    let whole_rows = if context.job.results_file.is_some() { u64::MAX } else { FEW_ROWS };
    let own_plan = plan.clone();
    let aligning =
        spawn_blocking(move || align(&own_plan, [left, right], whole_rows, Shelves::new(SHELF_BYTES, CHUNK_BYTES)));
    let streamed = stream_lists(queries, &context.limits).await;
    let aligned = aligning.await.map_err(|_| ListError::Crashed)??;
    Ok(streamed.map(|()| aligned)?)
}

/// With a `path`, every item is written there as it is settled.
fn settle(
    plan: &ListPlan,
    aligned: &Aligned,
    most_findings: usize,
    path: Option<PathBuf>,
    stop: &CancellationToken,
) -> Result<Tally, ListError> {
    let start = |path: &PathBuf| {
        let mut file = CsvFile::create(path)?;
        file.write(&item::header(plan)).map(|()| Mutex::new(file))
    };
    let file = path.as_ref().map(start).transpose().map_err(ListError::ResultsFile)?;
    let Aligned { ref shelves, rows } = *aligned;
    let keeps_all = are_few(aligned);
    let most_kept = if keeps_all { usize::MAX } else { most_findings };
    let tally = Settling { plan, shelves, rows, most_kept, keeps_all, file: file.as_ref(), stop }.run()?;
    let finished = file.map(|file| file.into_inner().finish());
    finished.transpose().map_err(ListError::ResultsFile).map(|_| tally)
}
