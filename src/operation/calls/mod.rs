//! What can be asked of the state. The command line, the API and the pages all make these calls, so a role's
//! rights and the audit trail are settled in one place. A call's comments describe it in the OpenAPI document.

pub mod admin;
pub mod anomalies;
pub mod mutes;
pub mod reviews;
pub mod runs;
pub mod tasks;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Error;
use crate::definition::spelling;
use crate::outcome::Role;
use crate::store::{self, Store};

const USUAL_PAGE: u32 = 100;
/// Of a list that has no end.
pub const LARGEST_PAGE: u32 = 1_000;

#[derive(Debug, Clone)]
pub struct Caller {
    /// A token's name, or the system's name for whoever can open the store.
    pub name: String,
    pub role: Role,
    pub forge_login: Option<String>,
    /// Whether they opened the store themselves, and so need no token.
    pub has_store: bool,
}

pub trait Call: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {
    /// The least role that may make it.
    const ROLE: Role;
    /// What the audit trail calls it. A call without one changes nothing.
    const CHANGE: Option<&'static str> = None;

    type Reply: Serialize + DeserializeOwned + JsonSchema + Send;

    /// The reply holds only what the caller's role may see. Where there is no store yet, there is nothing in it.
    fn answer(self, caller: &Caller, store: Option<&Store>) -> impl Future<Output = Result<Self::Reply, Error>> + Send;
}

impl Caller {
    pub async fn call<C: Call>(&self, call: C, store: Option<&Store>) -> Result<C::Reply, Error> {
        self.require(C::ROLE)?;
        let (Some(action), Some(store)) = (C::CHANGE, store) else { return call.answer(self, store).await };
        let request = serde_json::to_value(&call).unwrap_or_default();
        self.audited(store, action, &request, call.answer(self, Some(store))).await
    }

    /// Does the work between the two halves of an entry in the audit trail.
    pub(super) async fn audited<T>(
        &self,
        store: &Store,
        action: &str,
        request: &serde_json::Value,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let entry = store.begin_audit(&self.name, action, request, Timestamp::now()).await?;
        let reply = work.await;
        let result = reply.as_ref().map_or_else(ToString::to_string, |_| store::DONE.to_owned());
        // The change has been made, so it must not be reported as failed.
        if let Err(error) = store.end_audit(entry, &result).await {
            tracing::error!("entry {entry} of the audit trail has no result: {error}");
        }
        reply
    }

    pub fn require(&self, role: Role) -> Result<(), Error> {
        if self.role >= role {
            return Ok(());
        }
        Err(Error::Forbidden(format!(
            "this needs the role {}, and `{}` has {}",
            spelling(&role),
            self.name,
            spelling(&self.role)
        )))
    }
}

fn existing(store: Option<&Store>) -> Result<&Store, Error> {
    store.ok_or_else(|| Error::Usage("nothing is published in this state store: `tallyline apply` first".to_owned()))
}

fn page_size(limit: Option<u32>, most: u32) -> u32 {
    limit.unwrap_or(USUAL_PAGE).clamp(1, most)
}

/// Cuts a list to one page, and gives the cursor of the next if there is more.
fn cut<T, C>(items: &mut Vec<T>, size: u32, cursor: impl Fn(&T) -> C) -> Option<C> {
    let has_more = items.len() > size as usize;
    items.truncate(size as usize);
    items.last().filter(|_| has_more).map(cursor)
}
