//! What Git has against what is deployed: `plan`, `apply` and `drift`, and the overrides.

use std::path::PathBuf;

use clap::Args;

use super::flags::{Actor, Data, Environment};
use super::output::{Output, print_aside};
use super::progress::Progress;
use super::session::forge_token;
use super::{Exit, Session, on_signal};
use crate::datastore::DataRoot;
use crate::operation::calls::tasks::{GetDrift, OverrideGit};
use crate::operation::project::{Planned, Project, Settings};
use crate::operation::{Error, drift};
use crate::plan::drift::OverrideAction;
use crate::report;

#[derive(Args, Default)]
pub struct RepositoryFlags {
    /// A folder in a Git repository, or a URL
    #[arg(default_value = ".", env = "TALLYLINE_REPO", hide_env_values = true)]
    pub repo: String,
    /// The folder of definitions inside it
    #[arg(long, env = "TALLYLINE_PATH", default_value = ".")]
    pub path: PathBuf,
    #[command(flatten)]
    pub environment: Environment,
    /// The private key for an SSH URL [default: the agent, then ~/.ssh]
    #[arg(long, env = "TALLYLINE_SSH_KEY", value_name = "FILE")]
    pub ssh_key: Option<PathBuf>,
    /// Accept a commit that archives every task
    #[arg(long, env = "TALLYLINE_ALLOW_EMPTY")]
    pub allow_empty: bool,
    /// Take over a state store that belongs to another repository, path or environment
    #[arg(long, env = "TALLYLINE_ADOPT")]
    pub adopt: bool,
    #[command(flatten)]
    pub data: Data,
}

#[derive(Args)]
pub struct Deploy {
    #[command(flatten)]
    pub repository: RepositoryFlags,
    /// The branch, tag or commit [default: the current or default branch]
    #[arg(long = "ref", env = "TALLYLINE_REF", value_name = "REF")]
    pub reference: Option<String>,
}

#[derive(Args)]
pub struct OverrideFlags {
    /// The task
    task: String,
    /// Why, for the history and for `tallyline/sync`
    #[arg(long, env = "TALLYLINE_REASON", value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    actor: Actor,
}

impl RepositoryFlags {
    pub(super) fn open(&self, session: &Session) -> Result<Project, Error> {
        let settings = Settings {
            location: &self.repo,
            path: &self.path,
            token: forge_token(),
            ssh_key: self.ssh_key.clone(),
            environment: self.environment.name.clone(),
            data_root: self.data.data_root.as_deref(),
            allow_empty: self.allow_empty,
            adopt: self.adopt,
        };
        Project::open(settings, &session.state)
    }
}

pub async fn plan(flags: Deploy, base: Option<String>, session: &Session) -> Result<Exit, Error> {
    let progress = Progress::start("Planning", None);
    let (project, reference) = (flags.repository.open(session)?, flags.reference.as_deref());
    let planned = match &base {
        Some(base) => project.compare(reference, base)?,
        None => session.with_store(async |store| project.plan(reference, store).await).await?,
    };
    drop(progress);
    Ok(print_plan(&planned, false, session))
}

pub async fn apply(flags: Deploy, session: &Session) -> Result<Exit, Error> {
    let progress = Progress::start("Publishing", None);
    let applied = flags.repository.open(session)?.apply(flags.reference.as_deref(), &session.state).await?;
    drop(progress);
    Ok(print_plan(&applied, true, session))
}

fn print_plan(planned: &Planned, is_applied: bool, session: &Session) -> Exit {
    let Planned { revision, changes, warnings, .. } = planned;
    print_aside(&report::diagnostics::list(warnings));
    Output::Plan { revision, changes }.print(session.format, || report::plan::text(changes, revision, is_applied));
    if planned.misses_uncommitted {
        print_aside("Some YAML files have changes that are not committed. Only commits are planned and published.\n");
    }
    Exit::Fine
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
    let project = flags.repository.open(session)?;
    let (desired, access) =
        (project.read(flags.reference.as_deref())?, session.access(&flags.repository.data, DataRoot::None));
    let found =
        session.with_store(async |store| drift::find(&project.target, &desired, store, access, &cancel).await).await?;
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
    let made = session
        .call_as(flags.actor.by, OverrideGit { task: flags.task, action, version, reason: flags.reason })
        .await?;
    Output::Override { task: &made.task, r#override: &made.r#override }
        .print(session.format, || report::drift::overridden(&made.task, &made.r#override));
    Ok(Exit::Fine)
}
