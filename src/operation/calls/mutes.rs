//! Planned silence.

use std::collections::HashSet;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Caller, existing};
use crate::operation::Error;
use crate::outcome::Role;
use crate::outcome::mute::{Lifting, Mute, Target};
use crate::store::Store;
use crate::value::{Duration, parse_time};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Mutes {
    pub mutes: Vec<Mute>,
}

/// List the mutes in force.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListMutes {}

impl Call for ListMutes {
    const ROLE: Role = Role::Viewer;
    type Reply = Mutes;

    async fn answer(self, _: &Caller, store: Option<&Store>) -> Result<Mutes, Error> {
        let Some(store) = store else { return Ok(Mutes { mutes: Vec::new() }) };
        Ok(Mutes { mutes: store.mutes(Timestamp::now()).await? })
    }
}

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

impl Call for MuteRequest {
    const ROLE: Role = Role::Operator;
    const CHANGE: Option<&str> = Some("mute");
    type Reply = Mutes;

    async fn answer(self, caller: &Caller, store: Option<&Store>) -> Result<Mutes, Error> {
        let (store, Self { tasks, tags, resources, until, reason }) = (existing(store)?, self);
        let (targets, now) = (targets(&tasks, &tags, &resources)?, Timestamp::now());
        let until = end(&until, now).filter(|until| *until > now).ok_or_else(|| {
            Error::Usage("`until` must be a length of time, such as `2h`, or a time that has not passed".to_owned())
        })?;
        if reason.trim().is_empty() {
            return Err(Error::Usage("a mute needs a reason".to_owned()));
        }
        let deployment = store.deployment().await?;
        let fitting: HashSet<Target> = deployment.tasks.values().flat_map(|it| Target::covering(&it.task)).collect();
        if let Some(target) = targets.iter().find(|target| !fitting.contains(target)) {
            return Err(Error::Usage(format!("{target} fits no published task, so nothing was muted")));
        }
        let mute =
            |target| Mute { target, until, reason: reason.clone(), by: caller.name.clone(), at: now, lifted: None };
        let mutes: Vec<Mute> = targets.into_iter().map(mute).collect();
        store.mute(&mutes, now).await?;
        Ok(Mutes { mutes })
    }
}

impl Call for UnmuteRequest {
    const ROLE: Role = Role::Operator;
    const CHANGE: Option<&str> = Some("unmute");
    type Reply = Mutes;

    async fn answer(self, caller: &Caller, store: Option<&Store>) -> Result<Mutes, Error> {
        let (store, Self { tasks, tags, resources, reason }) = (existing(store)?, self);
        let (targets, now) = (targets(&tasks, &tags, &resources)?, Timestamp::now());
        let muted: HashSet<Target> = store.mutes(now).await?.into_iter().map(|mute| mute.target).collect();
        if let Some(target) = targets.iter().find(|target| !muted.contains(target)) {
            return Err(Error::Usage(format!("{target} has no mute of its own: `tallyline mutes` lists them")));
        }
        Ok(Mutes { mutes: store.unmute(&targets, &Lifting { by: caller.name.clone(), at: now, reason }).await? })
    }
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
