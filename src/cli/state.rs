//! The commands that read or change the state store.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use super::args::{Deploy, Filters, OverrideFlags, RepositoryFlags, Trigger};
use super::output::{Output, print_aside};
use super::progress::Progress;
use super::{Exit, Session, on_signal};
use crate::datastore::DataRoot;
use crate::operation::deploy::{Desired, Target};
use crate::operation::{Error, drift, history, overrides, trigger};
use crate::plan::Plan;
use crate::plan::drift::{Override, OverrideAction};
use crate::report;
use crate::source::{Credentials, Repository};
use crate::store::Store;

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
    let read = |reference| target.read(&repository, repository.resolve(reference)?);
    let desired = read(flags.reference.as_deref())?;
    let plan = match &base {
        Some(base) => target.plan_against(&desired, &read(Some(base))?)?,
        None => with_store(session, async |store| target.plan(&desired, store).await).await?,
    };
    drop(progress);
    Ok(print_plan(&plan, &desired, &repository, false, session))
}

pub async fn apply(flags: Deploy, session: &Session) -> Result<Exit, Error> {
    let progress = Progress::start("Publishing", None);
    let (repository, target) = flags.repository.open(session)?;
    let desired = target.read(&repository, repository.resolve(flags.reference.as_deref())?)?;
    let store = Store::create(&session.state).await?;
    let plan = target.apply(&desired, &store).await;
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
    let (progress, cancel) = (Progress::start("Looking for drift", None), on_signal()?);
    let (repository, target) = flags.repository.open(session)?;
    let desired = target.read(&repository, repository.resolve(flags.reference.as_deref())?)?;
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
    let by = flags.by.unwrap_or_else(user_name);
    let wanted = Override { action, version, by, reason: flags.reason, at: Timestamp::now() };
    let apply = async |store: Option<&Store>| {
        overrides::apply(store.ok_or_else(|| unpublished(session))?, &flags.task, &wanted).await
    };
    with_store(session, apply).await?;
    Output::Override { task: &flags.task, r#override: &wanted }
        .print(session.format, || report::drift::overridden(&flags.task, &wanted));
    Ok(Exit::Fine)
}

pub(super) fn user_name() -> String {
    ["USER", "USERNAME", "LOGNAME"]
        .iter()
        .find_map(|name| std::env::var(name).ok())
        .unwrap_or_else(|| "unknown".to_owned())
}

pub(super) fn unpublished(session: &Session) -> Error {
    Error::Usage(format!("nothing is published in {}: `tallyline apply` first", session.state.file.display()))
}

pub async fn tasks(filters: Filters, session: &Session) -> Result<Exit, Error> {
    let tasks = with_store(session, async |store| history::tasks(store, &filters.with_tasks(Vec::new())).await).await?;
    Output::Tasks { tasks: &tasks }.print(session.format, || report::history::tasks(&tasks));
    Ok(Exit::Fine)
}

pub async fn versions(name: &str, session: &Session) -> Result<Exit, Error> {
    let (versions, overrides) = with_store(session, async |store| history::versions(store, name).await).await?;
    Output::Versions { versions: &versions, overrides: &overrides }
        .print(session.format, || report::history::versions(&versions, &overrides));
    Ok(Exit::Fine)
}

pub async fn runs(task: Option<&str>, limit: u32, session: &Session) -> Result<Exit, Error> {
    let runs = with_store(session, async |store| history::runs(store, task, limit).await).await?;
    Output::Runs { runs: &runs }.print(session.format, || report::history::runs(&runs));
    Ok(Exit::Fine)
}

pub async fn show(id: i64, results: Option<&Path>, session: &Session) -> Result<Exit, Error> {
    let run = with_store(session, async |store| {
        let run = history::run(store, id).await?;
        if let Some(path) = results {
            let kept = history::write_results(store, &run, path).await?;
            print_aside(&format!("{} holds {}.\n", path.display(), report::checklist::kept(kept)));
        }
        Ok(run)
    });
    let run = run.await?;
    Output::Runs { runs: std::slice::from_ref(&run) }.print(session.format, || report::history::run(&run));
    Ok(Exit::Fine)
}

pub async fn trigger(flags: Trigger, session: &Session) -> Result<Exit, Error> {
    let store = Arc::new(Store::open(&session.state).await?.ok_or_else(|| unpublished(session))?);
    let access = session.access(&flags.data, flags.data.data_root.clone().map_or(DataRoot::None, DataRoot::Confined));
    let runs = async {
        let cancel = on_signal()?;
        let ids = trigger::enqueue(&store, &flags.filters.with_tasks(flags.tasks), &flags.inputs.into_inputs()).await?;
        let progress = Progress::start("Running", Some(ids.len())).counting(&access);
        trigger::wait(&store, &ids, access, &cancel, |done| progress.set(done)).await
    };
    let runs = runs.await;
    store.close().await;
    Ok(session.conclude(&runs?, &|_, _| None))
}
