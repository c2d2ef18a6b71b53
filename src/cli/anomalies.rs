//! `anomalies`, `mute`, `unmute` and `mutes`, and their flags. The comments on them are the help text.

use clap::{Args, Subcommand};

use super::output::Output;
use super::state::{unpublished, user_name, with_store};
use super::{Exit, Session};
use crate::operation::Error;
use crate::operation::anomalies::{self, Act, Filter, MuteRequest, UnmuteRequest};
use crate::outcome::mute::Mute;
use crate::report;
use crate::store::Store;

#[derive(Subcommand)]
pub enum AnomalyCommand {
    /// List the open and acknowledged anomalies, newest first
    List {
        task: Option<String>,
        /// Also list those that are resolved or invalid
        #[arg(long)]
        all: bool,
        /// Only those with a lower id
        #[arg(long, value_name = "ID")]
        before: Option<i64>,
        /// The most to list
        #[arg(long, env = "TALLYLINE_LIMIT", default_value_t = 100, value_name = "N")]
        limit: u32,
    },
    /// Say that someone is on it, which stops its reminders
    Ack(ActFlags),
    /// Close it as a false alarm. The check keeps its verdict
    Invalid(ActFlags),
    /// Hand it to someone else
    Assign {
        #[command(flatten)]
        flags: ActFlags,
        assignee: String,
    },
}

#[derive(Args)]
pub struct ActFlags {
    /// The anomaly's id
    id: i64,
    /// Why. It is kept with the anomaly
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
    #[command(flatten)]
    actor: Actor,
}

#[derive(Args)]
pub struct Actor {
    /// Who is asking [default: the system's user name]
    #[arg(long, env = "TALLYLINE_BY", value_name = "NAME")]
    by: Option<String>,
}

#[derive(Args)]
#[group(required = true)]
pub struct TargetFlags {
    /// This task
    #[arg(long = "task", value_name = "TASK")]
    tasks: Vec<String>,
    /// The tasks with this tag
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// The tasks that use this Resource
    #[arg(long = "resource", value_name = "RESOURCE")]
    resources: Vec<String>,
}

#[derive(Args)]
pub struct MuteFlags {
    #[command(flatten)]
    targets: TargetFlags,
    /// A length of time, such as 2h, or a time. One without an offset is in UTC
    #[arg(long, value_name = "WHEN")]
    until: String,
    /// Why. It is kept with the mute
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    actor: Actor,
}

#[derive(Args)]
pub struct UnmuteFlags {
    #[command(flatten)]
    targets: TargetFlags,
    /// Why. It is kept with the mute
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    actor: Actor,
}

impl Actor {
    fn name(self) -> String {
        self.by.unwrap_or_else(user_name)
    }
}

pub async fn anomalies(command: AnomalyCommand, session: &Session) -> Result<Exit, Error> {
    let take = async |ActFlags { id, comment, actor }, act| {
        let act = async |store: &Store| anomalies::act(store, id, act, &actor.name(), comment.as_deref()).await;
        change(session, act).await.map(|anomaly| vec![anomaly])
    };
    let found = match command {
        AnomalyCommand::List { task, all, before, limit } => {
            let filter = Filter { task, includes_closed: all, before, limit };
            read(session, async |store| anomalies::list(store, &filter).await).await?
        }
        AnomalyCommand::Ack(flags) => take(flags, Act::Acknowledge).await?,
        AnomalyCommand::Invalid(flags) => take(flags, Act::Invalid).await?,
        AnomalyCommand::Assign { flags, assignee } => take(flags, Act::Assign(assignee)).await?,
    };
    Output::Anomalies { anomalies: &found }.print(session.format, || report::anomalies::list(&found));
    Ok(Exit::Fine)
}

pub async fn mute(flags: MuteFlags, session: &Session) -> Result<Exit, Error> {
    let MuteFlags { targets: TargetFlags { tasks, tags, resources }, until, reason, actor } = flags;
    let request = MuteRequest { tasks, tags, resources, until, reason };
    Ok(print_mutes(
        &change(session, async |store| anomalies::mute(store, &request, &actor.name()).await).await?,
        session,
    ))
}

pub async fn unmute(flags: UnmuteFlags, session: &Session) -> Result<Exit, Error> {
    let UnmuteFlags { targets: TargetFlags { tasks, tags, resources }, reason, actor } = flags;
    let request = UnmuteRequest { tasks, tags, resources, reason };
    Ok(print_mutes(
        &change(session, async |store| anomalies::unmute(store, &request, &actor.name()).await).await?,
        session,
    ))
}

pub async fn mutes(session: &Session) -> Result<Exit, Error> {
    Ok(print_mutes(&read(session, anomalies::mutes).await?, session))
}

fn print_mutes(mutes: &[Mute], session: &Session) -> Exit {
    Output::Mutes { mutes }.print(session.format, || report::anomalies::mutes(mutes));
    Exit::Fine
}

/// Where there is no store yet, there is nothing in it.
async fn read<T>(session: &Session, list: impl AsyncFnOnce(&Store) -> Result<Vec<T>, Error>) -> Result<Vec<T>, Error> {
    with_store(session, async |store| if let Some(store) = store { list(store).await } else { Ok(Vec::new()) }).await
}

async fn change<T>(session: &Session, work: impl AsyncFnOnce(&Store) -> Result<T, Error>) -> Result<T, Error> {
    with_store(session, async |store| work(store.ok_or_else(|| unpublished(session))?).await).await
}
