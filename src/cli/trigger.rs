//! `trigger`.

use clap::Args;

use super::flags::{Data, Filters, InputFlags};
use super::progress::Progress;
use super::{Exit, Session, on_signal};
use crate::datastore::DataRoot;
use crate::definition::Scalar;
use crate::operation::calls::runs::{self, GetRun};
use crate::operation::{Error, trigger};
use crate::outcome::{Run, State};
use crate::store::Store;
use crate::value::Value;

#[derive(Args)]
pub struct Trigger {
    /// The tasks to run. Without any, and without `--tag`, all of them
    pub tasks: Vec<String>,
    #[command(flatten)]
    pub filters: Filters,
    #[command(flatten)]
    pub inputs: InputFlags,
    #[command(flatten)]
    pub data: Data,
}

pub async fn trigger(flags: Trigger, session: &Session) -> Result<Exit, Error> {
    let Trigger { tasks, filters: Filters { tags, owners }, inputs, data } = flags;
    let variables =
        inputs.variables.given.into_iter().map(|(name, value)| (name, Scalar(Value::Text(value)))).collect();
    let (cancel, at) = (on_signal()?, inputs.at.map(|at| at.to_string()));
    let queued = session.call(runs::Trigger { task: None, tasks, tags, owners, variables, at }).await?.runs;
    let ids: Vec<i64> = queued.iter().filter_map(|run| run.id).collect();
    let access = session.access(&data, data.data_root.clone().map_or(DataRoot::None, DataRoot::Confined));
    let progress = Progress::start("Running", Some(ids.len())).counting(&access);
    let runs = if session.server.is_some() {
        cancel.run_until_cancelled(ask_until_ended(&ids, &progress, session)).await.unwrap_or(Err(Error::Interrupted))
    } else {
        let store = Store::open(&session.state).await?.ok_or_else(|| session.nothing_published())?;
        let runs = trigger::wait(&store, &ids, access, &cancel, |done| progress.set(done)).await;
        store.close().await;
        runs
    };
    drop(progress);
    Ok(session.conclude(&runs?, &[], &|_, _| None))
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
