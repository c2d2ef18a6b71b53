//! The commands that read or change the state store.

use std::path::Path;
use std::sync::Arc;

use super::args::{Deploy, Filters, OverrideFlags, RepositoryFlags, Trigger};
use super::call::gather;
use super::output::{Output, print_aside};
use super::progress::Progress;
use super::{Exit, Session, on_signal};
use crate::datastore::DataRoot;
use crate::definition::Scalar;
use crate::operation::calls::runs::{self, GetResults, GetRun, ListRuns};
use crate::operation::calls::tasks::{GetDrift, ListTasks, ListVersions, OverrideGit};
use crate::operation::deploy::{Desired, Target};
use crate::operation::{Error, drift, trigger};
use crate::outcome::{Run, State};
use crate::plan::Plan;
use crate::plan::drift::OverrideAction;
use crate::report;
use crate::source::{Credentials, Repository};
use crate::store::Store;
use crate::value::Value;

/// A secret has no flag, so that it can't show in a list of processes.
pub fn secret_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|secret| secret.trim().to_owned()).filter(|secret| !secret.is_empty())
}

pub fn forge_token() -> Option<String> {
    secret_variable("TALLYLINE_FORGE_TOKEN")
}

impl RepositoryFlags {
    pub(super) fn open(&self, session: &Session) -> Result<(Repository, Target), Error> {
        let repository = Repository::open(
            &self.repo,
            &self.path,
            Credentials { token: forge_token(), ssh_key: self.ssh_key.clone() },
        )?;
        let target = Target::new(&repository, &session.state, self.env.clone(), self.data.data_root.as_deref())?;
        Ok((repository, Target { allow_empty: self.allow_empty, adopt: self.adopt, ..target }))
    }
}

pub async fn plan(flags: Deploy, base: Option<String>, session: &Session) -> Result<Exit, Error> {
    let progress = Progress::start("Planning", None);
    let (repository, target) = flags.repository.open(session)?;
    let commit = repository.resolve(flags.reference.as_deref())?;
    let (desired, plan) = match &base {
        Some(base) => target.compare(&repository, commit, repository.resolve(Some(base))?)?,
        None => with_store(session, async |store| target.propose(&repository, commit, store).await).await?,
    };
    drop(progress);
    Ok(print_plan(&plan, &desired, &repository, false, session))
}

pub async fn apply(flags: Deploy, session: &Session) -> Result<Exit, Error> {
    let progress = Progress::start("Publishing", None);
    let (repository, target) = flags.repository.open(session)?;
    let commit = repository.resolve(flags.reference.as_deref())?;
    // A commit that can't be published makes no store.
    let store = Store::open(&session.state).await?;
    let (desired, plan) = target.propose(&repository, commit, store.as_ref()).await?;
    let store = match store {
        Some(store) => store,
        None => Store::create(&session.state).await?,
    };
    let plan = target.apply(&desired, plan, &store).await;
    store.close().await;
    drop(progress);
    Ok(print_plan(&plan?, &desired, &repository, true, session))
}

fn print_plan(plan: &Plan, desired: &Desired, repository: &Repository, is_applied: bool, session: &Session) -> Exit {
    print_aside(&report::diagnostics::list(&desired.warnings));
    let (revision, changes) = (&desired.commit.id, &plan.changes);
    Output::Plan { revision, changes }.print(session.format, || report::plan::text(changes, revision, is_applied));
    if changes.is_empty() && repository.has_uncommitted_yaml() {
        print_aside("Some YAML files have changes that are not committed. Only commits are planned and published.\n");
    }
    Exit::Fine
}

/// A command that only reads makes no store.
pub(super) async fn with_store<T>(
    session: &Session,
    read: impl AsyncFnOnce(Option<&Store>) -> Result<T, Error>,
) -> Result<T, Error> {
    let store = Store::open(&session.state).await?;
    // Where no controller runs, nobody else would notice.
    if let Some(store) = &store {
        store.expire_reviews(jiff::Timestamp::now()).await?;
    }
    let found = read(store.as_ref()).await;
    if let Some(store) = store {
        store.close().await;
    }
    found
}

pub async fn drift(flags: Deploy, session: &Session) -> Result<Exit, Error> {
    if session.server.is_some() {
        let sync = session.call(GetDrift {}).await?;
        Output::Sync(&sync).print(session.format, || report::drift::sync(&sync));
        return Ok(if sync.fetch_error.is_some() {
            Exit::Fault
        } else if sync.is_fine() {
            Exit::Fine
        } else {
            Exit::Failed
        });
    }
    let (progress, cancel) = (Progress::start("Looking for drift", None), on_signal()?);
    let (repository, target) = flags.repository.open(session)?;
    let desired = target.read(&repository, repository.resolve(flags.reference.as_deref())?, &Default::default())?;
    let access = session.access(&flags.repository.data, DataRoot::None);
    let found = with_store(session, async |store| drift::find(&target, &desired, store, access, &cancel).await).await?;
    drop(progress);
    Output::Drift(&found).print(session.format, || report::drift::text(&found));
    Ok(match (found.unchecked.is_empty(), found.drift.is_empty()) {
        (false, _) => Exit::Fault,
        (true, false) => Exit::Failed,
        (true, true) => Exit::Fine,
    })
}

pub async fn override_task(
    action: OverrideAction,
    version: Option<i64>,
    flags: OverrideFlags,
    session: &Session,
) -> Result<Exit, Error> {
    let made =
        session.call_as(flags.by, OverrideGit { task: flags.task, action, version, reason: flags.reason }).await?;
    Output::Override { task: &made.task, r#override: &made.r#override }
        .print(session.format, || report::drift::overridden(&made.task, &made.r#override));
    Ok(Exit::Fine)
}

pub(super) fn user_name() -> String {
    ["USER", "USERNAME", "LOGNAME"]
        .iter()
        .find_map(|name| std::env::var(name).ok())
        .or_else(|| whoami::username().ok())
        .unwrap_or_else(|| "unknown".to_owned())
}

pub(super) fn unpublished(session: &Session) -> Error {
    Error::Usage(format!("nothing is published in {}: `tallyline apply` first", session.state))
}

pub async fn tasks(filters: Filters, session: &Session) -> Result<Exit, Error> {
    let is_filtered = !filters.tags.is_empty() || !filters.owners.is_empty();
    let tasks = session
        .call(ListTasks { tag: filters.tags, owner: filters.owners, limit: Some(u32::MAX), ..ListTasks::default() })
        .await?
        .tasks;
    Output::Tasks { tasks: &tasks }.print(session.format, || report::history::tasks(&tasks, is_filtered));
    Ok(Exit::Fine)
}

pub async fn versions(name: &str, session: &Session) -> Result<Exit, Error> {
    let mut overrides = Vec::new();
    let versions = gather(u32::MAX, async |cursor, limit| {
        let page = session.call(ListVersions { task: name.to_owned(), cursor, limit }).await?;
        overrides = page.overrides;
        Ok((page.versions, page.next))
    });
    let versions = versions.await?;
    Output::Versions { versions: &versions, overrides: &overrides }
        .print(session.format, || report::history::versions(&versions, &overrides));
    Ok(Exit::Fine)
}

pub async fn runs(task: Option<&str>, limit: u32, session: &Session) -> Result<Exit, Error> {
    let list = |cursor, limit| ListRuns { task: task.map(Into::into), cursor, limit };
    let runs =
        gather(limit, async |cursor, limit| session.call(list(cursor, limit)).await.map(|page| (page.runs, page.next)))
            .await?;
    Output::Runs { runs: &runs }.print(session.format, || report::history::runs(&runs));
    Ok(Exit::Fine)
}

pub async fn show(id: i64, results: Option<&Path>, session: &Session) -> Result<Exit, Error> {
    let runs = session.call(GetRun { id }).await?.runs;
    if let Some(path) = results {
        let found = session.call(GetResults { id }).await?;
        let written = std::fs::write(path, report::csv::whole(&found.lines));
        written.map_err(|error| Error::Environment(format!("{} could not be written: {error}", path.display())))?;
        print_aside(&format!(
            "{} holds {}.\n",
            path.display(),
            found.kept.map_or("the samples of failing rows", report::checklist::kept)
        ));
    }
    Output::Runs { runs: &runs }.print(session.format, || runs.iter().map(report::history::run).collect());
    Ok(Exit::Fine)
}

pub async fn trigger(flags: Trigger, session: &Session) -> Result<Exit, Error> {
    let Trigger { tasks, filters: Filters { tags, owners }, inputs, data } = flags;
    let variables = inputs.variables.into_iter().map(|(name, value)| (name, Scalar(Value::Text(value)))).collect();
    let (cancel, at) = (on_signal()?, inputs.at.map(|at| at.to_string()));
    let queued = session.call(runs::Trigger { task: None, tasks, tags, owners, variables, at }).await?.runs;
    let ids: Vec<i64> = queued.iter().filter_map(|run| run.id).collect();
    let access = session.access(&data, data.data_root.clone().map_or(DataRoot::None, DataRoot::Confined));
    let progress = Progress::start("Running", Some(ids.len())).counting(&access);
    let runs = if session.server.is_some() {
        cancel.run_until_cancelled(ask_until_ended(&ids, &progress, session)).await.unwrap_or(Err(Error::Interrupted))
    } else {
        let store = Arc::new(Store::open(&session.state).await?.ok_or_else(|| unpublished(session))?);
        let runs = trigger::wait(&store, &ids, access, &cancel, |done| progress.set(done)).await;
        store.close().await;
        runs
    };
    drop(progress);
    Ok(session.conclude(&runs?, &|_, _| None))
}

async fn ask_until_ended(ids: &[i64], progress: &Progress, session: &Session) -> Result<Vec<Run>, Error> {
    let mut runs = Vec::new();
    while let Some(&id) = ids.get(runs.len()) {
        match session.call(GetRun { id }).await?.runs.pop() {
            Some(run) if !matches!(run.result.state, State::Queued | State::Running) => runs.push(run),
            _ => tokio::time::sleep(std::time::Duration::from_millis(200)).await,
        }
        progress.set(runs.len());
    }
    Ok(runs)
}
