//! What people do about findings.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Caller, LARGEST_PAGE, cut, existing, page_size};
use crate::operation::{Error, require_task};
use crate::outcome::Role;
use crate::outcome::anomaly::{Act, Anomaly, SignedAct};
use crate::store::{Acted, AnomalyFilter, Store};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Anomalies {
    pub anomalies: Vec<Anomaly>,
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
        let filter = AnomalyFilter { task: self.task, includes_closed: self.all, before: self.cursor, limit: size + 1 };
        let mut found = store.anomalies(&filter).await?;
        if let Some(task) = filter.task.as_ref().filter(|_| found.is_empty()) {
            require_task(store, task).await?;
        }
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
        let (store, Self { id, action, assignee, comment }) = (existing(store)?, self);
        let act = match (action, assignee.filter(|name| !name.trim().is_empty())) {
            (Handling::Ack, _) => Act::Acknowledge,
            (Handling::Invalid, _) => Act::Invalid,
            (Handling::Assign, Some(assignee)) => Act::Assign(assignee),
            (Handling::Assign, None) => return Err(Error::Usage("name someone to assign the anomaly to".to_owned())),
        };
        match store
            .act_on_anomaly(id, SignedAct { act, by: caller.name.clone(), at: Timestamp::now(), comment })
            .await?
        {
            Acted::Done(anomaly) => Ok(Anomalies { anomalies: vec![*anomaly], next: None }),
            Acted::HasEnded => Err(Error::Usage(format!("anomaly {id} has ended, so there is nothing left to do"))),
            Acted::Unknown => {
                Err(Error::NotFound(format!("there is no anomaly {id}: `tallyline anomalies list` lists them")))
            }
        }
    }
}
