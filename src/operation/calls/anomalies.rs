//! Anomalies and mutes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Caller, LARGEST_PAGE, cut, existing, page_size};
use crate::operation::Error;
use crate::operation::anomalies::{self, Act, Filter, MuteRequest, UnmuteRequest};
use crate::outcome::Role;
use crate::outcome::mute::Mute;
use crate::store::{AnomalyRow, Store};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Anomalies {
    pub anomalies: Vec<AnomalyRow>,
    pub next: Option<i64>,
}

/// List the open and acknowledged anomalies, newest first.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ListAnomalies {
    pub task: Option<String>,
    /// Also list those that are resolved or invalid.
    pub all: bool,
    /// The `next` of the page before.
    pub cursor: Option<i64>,
    pub limit: Option<u32>,
}

impl Call for ListAnomalies {
    const ROLE: Role = Role::Viewer;
    type Reply = Anomalies;

    async fn answer(self, caller: &Caller, store: Option<&Store>) -> Result<Anomalies, Error> {
        let Some(store) = store else { return Ok(Anomalies { anomalies: Vec::new(), next: None }) };
        let size = page_size(self.limit, LARGEST_PAGE);
        let filter = Filter { task: self.task, includes_closed: self.all, before: self.cursor, limit: size + 1 };
        let mut found = anomalies::list(store, &filter).await?;
        let next = cut(&mut found, size, |anomaly| anomaly.id);
        Ok(Anomalies { anomalies: found.into_iter().map(|anomaly| caller.role.view_anomaly(anomaly)).collect(), next })
    }
}

/// Acknowledge an anomaly, close it as a false alarm, or hand it to someone.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HandleAnomaly {
    pub id: i64,
    pub action: Handling,
    /// For `assign`.
    pub assignee: Option<String>,
    pub comment: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Handling {
    Ack,
    Invalid,
    Assign,
}

impl Call for HandleAnomaly {
    const ROLE: Role = Role::Operator;
    const CHANGE: Option<&str> = Some("anomaly");
    type Reply = Anomalies;

    async fn answer(self, caller: &Caller, store: Option<&Store>) -> Result<Anomalies, Error> {
        let act = match self.action {
            Handling::Ack => Act::Acknowledge,
            Handling::Invalid => Act::Invalid,
            Handling::Assign => Act::Assign(self.assignee.unwrap_or_default()),
        };
        let anomaly = anomalies::act(existing(store)?, self.id, act, &caller.name, self.comment.as_deref()).await?;
        Ok(Anomalies { anomalies: vec![anomaly], next: None })
    }
}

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
        Ok(Mutes { mutes: anomalies::mutes(store).await? })
    }
}

impl Call for MuteRequest {
    const ROLE: Role = Role::Operator;
    const CHANGE: Option<&str> = Some("mute");
    type Reply = Mutes;

    async fn answer(self, caller: &Caller, store: Option<&Store>) -> Result<Mutes, Error> {
        Ok(Mutes { mutes: anomalies::mute(existing(store)?, &self, &caller.name).await? })
    }
}

impl Call for UnmuteRequest {
    const ROLE: Role = Role::Operator;
    const CHANGE: Option<&str> = Some("unmute");
    type Reply = Mutes;

    async fn answer(self, caller: &Caller, store: Option<&Store>) -> Result<Mutes, Error> {
        Ok(Mutes { mutes: anomalies::unmute(existing(store)?, &self, &caller.name).await? })
    }
}
