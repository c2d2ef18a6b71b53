//! What people do about findings: list, acknowledge and assign anomalies, and mute notifications.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Error;
use super::require_task;
pub use crate::outcome::anomaly::Act;
use crate::outcome::anomaly::SignedAct;
use crate::outcome::mute::{Lifting, Mute, Target};
pub use crate::store::AnomalyFilter as Filter;
use crate::store::{Acted, AnomalyRow, Store};
use crate::value::{Duration, parse_time};

/// Send no notifications about some tasks for a while. Each name gets a mute of its own.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MuteRequest {
    pub tasks: Vec<String>,
    pub tags: Vec<String>,
    pub resources: Vec<String>,
    /// A length of time from now, such as `2h`, or a time. One without an offset is in UTC.
    pub until: String,
    pub reason: String,
}

/// End mutes early. The names are those that were muted: a task that is muted by its tag is not unmuted by its name.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UnmuteRequest {
    pub tasks: Vec<String>,
    pub tags: Vec<String>,
    pub resources: Vec<String>,
    pub reason: Option<String>,
}

/// Newest first.
pub async fn list(store: &Store, filter: &Filter) -> Result<Vec<AnomalyRow>, Error> {
    let anomalies = store.anomalies(filter).await?;
    if let Some(task) = filter.task.as_ref().filter(|_| anomalies.is_empty()) {
        require_task(store, task).await?;
    }
    Ok(anomalies)
}

pub async fn act(store: &Store, id: i64, act: Act, who: &str, comment: Option<&str>) -> Result<AnomalyRow, Error> {
    if matches!(&act, Act::Assign(assignee) if assignee.trim().is_empty()) {
        return Err(Error::Usage("name someone to assign the anomaly to".to_owned()));
    }
    let signed = SignedAct { act, by: who.to_owned(), at: Timestamp::now(), comment: comment.map(Into::into) };
    match store.act_on_anomaly(id, signed).await? {
        Acted::Done(anomaly) => Ok(*anomaly),
        Acted::HasEnded => Err(Error::Usage(format!("anomaly {id} has ended, so there is nothing left to do"))),
        Acted::Unknown => {
            Err(Error::NotFound(format!("there is no anomaly {id}: `tallyline anomalies list` lists them")))
        }
    }
}

/// The mutes in force, the first to end first.
pub async fn mutes(store: &Store) -> Result<Vec<Mute>, Error> {
    Ok(store.mutes(Timestamp::now()).await?)
}

/// Returns the new mutes.
pub async fn mute(store: &Store, request: &MuteRequest, who: &str) -> Result<Vec<Mute>, Error> {
    let MuteRequest { tasks, tags, resources, until, reason } = request;
    let (targets, now) = (targets(tasks, tags, resources)?, Timestamp::now());
    let until = end(until, now).filter(|until| *until > now).ok_or_else(|| {
        Error::Usage("`until` must be a length of time, such as `2h`, or a time that has not passed".to_owned())
    })?;
    if reason.trim().is_empty() {
        return Err(Error::Usage("a mute needs a reason".to_owned()));
    }
    let deployment = store.deployment().await?;
    let is_idle = |target: &&Target| !deployment.tasks.values().any(|published| target.covers(&published.task));
    if let Some(target) = targets.iter().find(is_idle) {
        return Err(Error::Usage(format!("{target} fits no published task, so nothing was muted")));
    }
    let mute = |target| Mute { target, until, reason: reason.clone(), by: who.to_owned(), at: now, lifted: None };
    let mutes: Vec<Mute> = targets.into_iter().map(mute).collect();
    store.mute(&mutes, now).await?;
    Ok(mutes)
}

/// Returns the mutes that it ended.
pub async fn unmute(store: &Store, request: &UnmuteRequest, who: &str) -> Result<Vec<Mute>, Error> {
    let UnmuteRequest { tasks, tags, resources, reason } = request;
    let (targets, in_force) = (targets(tasks, tags, resources)?, mutes(store).await?);
    if let Some(target) = targets.iter().find(|target| !in_force.iter().any(|mute| mute.target == **target)) {
        return Err(Error::Usage(format!("{target} has no mute of its own: `tallyline mutes` lists them")));
    }
    Ok(store.unmute(&targets, &Lifting { by: who.to_owned(), at: Timestamp::now(), reason: reason.clone() }).await?)
}

fn targets(tasks: &[String], tags: &[String], resources: &[String]) -> Result<Vec<Target>, Error> {
    let targets: Vec<Target> = (tasks.iter().cloned().map(Target::Task))
        .chain(tags.iter().cloned().map(Target::Tag))
        .chain(resources.iter().cloned().map(Target::Resource))
        .collect();
    if targets.is_empty() { Err(Error::Usage("name a task, a tag or a Resource".to_owned())) } else { Ok(targets) }
}

/// In whole milliseconds, as the store compares it.
fn end(text: &str, now: Timestamp) -> Option<Timestamp> {
    let end = match parse_time(text) {
        Some(time) => Timestamp::from_nanosecond(time.moment(&TimeZone::UTC).0).ok()?,
        None => now.checked_add(text.parse::<Duration>().ok()?.0).ok()?,
    };
    Timestamp::from_millisecond(end.as_millisecond()).ok()
}
