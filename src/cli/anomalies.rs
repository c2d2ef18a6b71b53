//! `anomalies`, `mute`, `unmute` and `mutes`, and their flags. The comments on them are the help text.

use clap::{Args, Subcommand};

use super::flags::{Actor, limit};
use super::output::Output;
use super::session::gather;
use super::{Exit, Session};
use crate::operation::Error;
use crate::operation::calls::anomalies::{HandleAnomaly, Handling, ListAnomalies};
use crate::operation::calls::mutes::{ListMutes, MuteRequest, Mutes, UnmuteRequest};
use crate::report;

#[derive(Subcommand)]
pub enum AnomalyCommand {
    /// List the open and acknowledged anomalies, newest first
    List {
        /// Only those of this task
        task: Option<String>,
        /// Also list those that are resolved or invalid
        #[arg(long)]
        all: bool,
        /// Only those with a lower id
        #[arg(long, value_name = "ID")]
        before: Option<i64>,
        /// The most to list
        #[arg(long, env = "TALLYLINE_LIMIT", default_value_t = 100, value_parser = limit(), value_name = "N")]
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
        /// Who looks into it from now on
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
    #[arg(long, env = "TALLYLINE_REASON", value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    actor: Actor,
}

#[derive(Args)]
pub struct UnmuteFlags {
    #[command(flatten)]
    targets: TargetFlags,
    /// Why. It is kept with the mute
    #[arg(long, env = "TALLYLINE_REASON", value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    actor: Actor,
}

pub async fn anomalies(command: AnomalyCommand, session: &Session) -> Result<Exit, Error> {
    let handle = async |ActFlags { id, comment, actor }, action, assignee| {
        session.call_as(actor.by, HandleAnomaly { id, action, assignee, comment }).await.map(|reply| reply.anomalies)
    };
    let found = match command {
        AnomalyCommand::List { task, all, before, limit } => {
            let list = |cursor: Option<i64>, limit| ListAnomalies {
                task: task.clone(),
                all,
                cursor: cursor.or(before),
                limit,
            };
            gather(limit, async |cursor, limit| {
                session.call(list(cursor, limit)).await.map(|page| (page.anomalies, page.next))
            })
            .await?
        }
        AnomalyCommand::Ack(flags) => handle(flags, Handling::Ack, None).await?,
        AnomalyCommand::Invalid(flags) => handle(flags, Handling::Invalid, None).await?,
        AnomalyCommand::Assign { flags, assignee } => handle(flags, Handling::Assign, Some(assignee)).await?,
    };
    Output::Anomalies { anomalies: &found }.print(session.format, || report::anomalies::list(&found));
    Ok(Exit::Fine)
}

pub async fn mute(flags: MuteFlags, session: &Session) -> Result<Exit, Error> {
    let MuteFlags { targets: TargetFlags { tasks, tags, resources }, until, reason, actor } = flags;
    Ok(print_mutes(&session.call_as(actor.by, MuteRequest { tasks, tags, resources, until, reason }).await?, session))
}

pub async fn unmute(flags: UnmuteFlags, session: &Session) -> Result<Exit, Error> {
    let UnmuteFlags { targets: TargetFlags { tasks, tags, resources }, reason, actor } = flags;
    Ok(print_mutes(&session.call_as(actor.by, UnmuteRequest { tasks, tags, resources, reason }).await?, session))
}

pub async fn mutes(session: &Session) -> Result<Exit, Error> {
    Ok(print_mutes(&session.call(ListMutes {}).await?, session))
}

fn print_mutes(Mutes { mutes }: &Mutes, session: &Session) -> Exit {
    Output::Mutes { mutes }.print(session.format, || report::anomalies::mutes(mutes));
    Exit::Fine
}
