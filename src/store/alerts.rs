//! Keeps what each Notifier has been told, and puts the rest in the outbox, in the transaction of its cause. One outage
//! can trouble thousands of tasks, so each step takes them all at once.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use sqlx::query_scalar;

use super::bulk::{cells, column};
use super::{Deployment, Link, Published, Store, StoreError, Write, anomalies, mutes, notices, overdue, overrides};
use crate::definition::{Kind, Policy};
use crate::outcome::Run;
use crate::outcome::alert::{Alert, Occasion, Problem, Situation, has_passed};
use crate::outcome::mute::Target;
use crate::outcome::review::Review;

/// A task whose alerts are to be brought up to date, and the run that they are to rest on.
struct Case<'a> {
    published: &'a Published,
    run: &'a Run,
    occasion: Occasion,
}

impl Store {
    /// Puts in the outbox what the clock has made due: reminders, and what has outlasted a mute.
    pub async fn remind(&self, now: Timestamp) -> Result<(), StoreError> {
        let sql = "SELECT DISTINCT task FROM alerts WHERE due_at <= $1";
        let due: Vec<String> = query_scalar(sql).bind(now.as_millisecond()).fetch_all(&mut self.read().await?).await?;
        if due.is_empty() {
            return Ok(());
        }
        let mut write = self.write().await?;
        look_again(&mut write, due, now).await?;
        write.commit().await
    }
}

/// Takes in runs of different tasks that count: first their anomalies, and then what is to be sent about them.
pub(super) async fn take_in(write: &mut Write<'_>, runs: &[&Run], now: Timestamp) -> Result<(), StoreError> {
    let deployment = write.deployment().await?;
    let mut runs: Vec<_> = runs.iter().filter_map(|run| Some((deployment.active(&run.task)?, *run))).collect();
    anomalies::take_in(write, &runs, now).await?;

    // Most are passes with nothing to end and nobody to tell.
    let alerted = among_alerted(write, runs.iter().map(|(_, run)| run.task.as_str()).collect()).await?;
    runs.retain(|(published, run)| {
        let is_plain_pass =
            has_passed(run) && run.period.is_none() && run.request.missed == 0 && run.kind != Kind::Checklist;
        let has_news = |(_, policy): &(_, &Policy)| !is_plain_pass || policy.notify_on_success;
        alerted.contains(&run.task) || served(&deployment, published).iter().any(has_news)
    });
    // An earlier period that is rerun, or an earlier run that is approved, is no recovery from what the latest run met.
    let sql = "SELECT document FROM ({rows}) AS v JOIN tasks ON name = v.column1 JOIN runs ON id = latest_run \
               WHERE id <> v.column2";
    let passes =
        runs.iter().filter(|(_, run)| has_passed(run)).map(|(_, run)| cells![run.task.as_str(), run.id]).collect();
    let later: Vec<Run> = write.documents(sql, passes).await?;
    let later: HashMap<&str, &Run> = later.iter().filter(|run| !has_passed(run)).map(|run| (&*run.task, run)).collect();
    let overdue = if alerted.is_empty() { HashSet::new() } else { overdue::tasks(write, now).await? };
    let cases = runs.into_iter().map(|(published, run)| match later.get(&*run.task) {
        Some(later) => Case { published, run: later, occasion: Occasion::Other },
        None => Case { published, run, occasion: Occasion::NewRun { is_overdue: overdue.contains(&run.task) } },
    });
    update(write, &deployment, cases.collect(), now).await
}

/// Updates tasks' alerts after something other than a run has changed.
pub(super) async fn look_again(
    write: &mut Write<'_>,
    mut tasks: Vec<String>,
    now: Timestamp,
) -> Result<(), StoreError> {
    let deployment = write.deployment().await?;
    let gone = column(tasks.extract_if(.., |task| deployment.active(task).is_none()));
    write.write_all("DELETE FROM alerts WHERE task IN ({rows})", &[], gone).await?;
    let sql =
        "SELECT document FROM ({rows}) AS v JOIN runs ON id = (SELECT MAX(run) FROM alerts WHERE task = v.column1)";
    let runs = write.documents(sql, column(tasks)).await?;
    update_from_earlier(write, &deployment, runs, Occasion::Other, now).await
}

/// A check that has silently stopped is nearly as bad as a false pass. One that a person has suspended is not silent.
pub(super) async fn note_overdue(write: &mut Write<'_>, now: Timestamp) -> Result<(), StoreError> {
    let deployment = write.deployment().await?;
    let (overdue, suspended) = (overdue::tasks(write, now).await?, overrides::suspensions(write).await?);
    let mut tasks: Vec<&str> =
        overdue.iter().filter(|task| !suspended.contains_key(*task)).map(String::as_str).collect();
    let alerts = read(write, "SELECT task, notifier, document FROM alerts WHERE task IN ({rows})", &tasks).await?;
    tasks.retain(|&task| {
        let knows = |notifier: &String| {
            alerts.get(&(task.to_owned(), notifier.clone())).is_some_and(|it| it.overdue_since.is_some())
        };
        deployment.active(task).is_some_and(|it| served(&deployment, it).iter().any(|(notifier, _)| !knows(notifier)))
    });
    // A task that has never run has only the run that it is waiting for.
    let sql = "SELECT document FROM ({rows}) AS v JOIN runs ON id = COALESCE((SELECT MAX(run) FROM alerts WHERE task = v.column1), \
               (SELECT latest_run FROM tasks WHERE name = v.column1), (SELECT MIN(run) FROM queue WHERE task = v.column1))";
    let mut runs: Vec<Run> = write.documents(sql, column(tasks)).await?;
    runs.retain(|run| !run.trial);
    update_from_earlier(write, &deployment, runs, Occasion::FellOverdue, now).await
}

async fn update_from_earlier(
    write: &mut Link,
    deployment: &Deployment,
    mut runs: Vec<Run>,
    occasion: Occasion,
    now: Timestamp,
) -> Result<(), StoreError> {
    runs.sort_unstable_by(|a, b| a.task.cmp(&b.task));
    let case = |run| Some(Case { run, published: deployment.active(&run.task)?, occasion });
    update(write, deployment, runs.iter().filter_map(case).collect(), now).await
}

/// Those of these tasks that have an alert.
async fn among_alerted(connection: &mut Link, tasks: Vec<&str>) -> Result<HashSet<String>, StoreError> {
    let sql = "SELECT task FROM alerts WHERE task IN ({rows})";
    Ok(connection.bulk(sql, &[], column(tasks)).await?.into_iter().map(|(task,)| task).collect())
}

/// The Notifiers that serve a task, by name.
fn served<'a>(
    deployment: &'a Deployment,
    Published { task, owner, .. }: &'a Published,
) -> Vec<(&'a String, &'a Policy)> {
    deployment.notifiers.iter().filter_map(|(name, it)| Some((name, it.policy_for(task, owner)?))).collect()
}

async fn update(
    write: &mut Link,
    deployment: &Deployment,
    cases: Vec<Case<'_>>,
    now: Timestamp,
) -> Result<(), StoreError> {
    if cases.is_empty() {
        return Ok(());
    }
    let tasks: Vec<&str> = cases.iter().map(|case| case.run.task.as_str()).collect();
    let mut alerts =
        read(write, "DELETE FROM alerts WHERE task IN ({rows}) RETURNING task, notifier, document", &tasks).await?;
    let mut problems = open_problems(write, &tasks).await?;
    // Of a target's mutes, the last to end comes last.
    let mutes: HashMap<Target, Timestamp> =
        mutes::in_force(write, now).await?.into_iter().map(|(_, mute)| (mute.target, mute.until)).collect();
    let suspended = overrides::suspensions(write).await?;
    let (mut news, mut rows) = (Vec::new(), Vec::new());
    for Case { published, run, occasion } in cases {
        let muted_until = Target::covering(&published.task).filter_map(|target| mutes.get(&target).copied()).max();
        let open = problems.remove(&run.task).unwrap_or_default();
        let is_unscheduled = occasion == Occasion::Other && published.task.settings.schedule.is_none();
        let is_at_rest = is_unscheduled || suspended.contains_key(&run.task);
        let situation = Situation { run, occasion, owner: &published.owner, open, muted_until, is_at_rest };
        for (notifier, policy) in served(deployment, published) {
            let mut alert = alerts.remove(&(run.task.clone(), notifier.clone())).unwrap_or_default();
            news.extend(alert.update(&situation, policy, now).map(|notice| (notifier.as_str(), notice)));
            if alert != Alert::default() {
                let due_at = alert.due_at.map(|due| due.as_millisecond());
                rows.push(cells![run.task.as_str(), notifier.as_str(), run.id, due_at, serde_json::to_string(&alert)?]);
            }
        }
    }
    write.write_all("INSERT INTO alerts {rows}", &[], rows).await?;
    notices::add(write, news, now).await
}

/// The alerts that `sql` gives for these tasks, by task and Notifier.
async fn read(
    connection: &mut Link,
    sql: &str,
    tasks: &[&str],
) -> Result<HashMap<(String, String), Alert>, StoreError> {
    let rows: Vec<(String, String, String)> = connection.bulk(sql, &[], column(tasks.iter().copied())).await?;
    rows.into_iter().map(|(task, notifier, alert)| Ok(((task, notifier), serde_json::from_str(&alert)?))).collect()
}

/// By task: its open reviews and then its open anomalies, each newest first.
async fn open_problems(connection: &mut Link, tasks: &[&str]) -> Result<HashMap<String, Vec<Problem>>, StoreError> {
    let sql = "SELECT document FROM reviews WHERE task IN ({rows}) AND deadline IS NOT NULL ORDER BY task, id DESC";
    let reviews: Vec<Review> = connection.documents(sql, column(tasks.iter().copied())).await?;
    let anomalies = anomalies::open(connection, tasks).await?;
    let reviews = reviews.iter().map(|review| (review.task.clone(), Problem::of_review(review)));
    let anomalies = anomalies.into_iter().map(|anomaly| (anomaly.task.clone(), Problem::of_anomaly(anomaly)));
    Ok(reviews.chain(anomalies).into_group_map())
}
