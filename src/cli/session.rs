//! What every command is given. A call goes to the state store, or with `--server` to a controller, and no command knows which.

use super::Exit;
use super::args::{Format, Global};
use super::flags::Data;
use super::output::{Output, print, print_aside};
use crate::datastore::{Access, DataRoot};
use crate::operation::Error;
use crate::operation::calls::{Call, Caller};
use crate::outcome::{Role, Run, State, Verdict};
use crate::report::ci::Locate;
use crate::secrets::Secrets;
use crate::store::{Location, Store};
use crate::{report, web};

pub struct Session {
    pub format: Format,
    pub publishes_values: bool,
    pub state: Location,
    pub server: Option<web::Client>,
}

impl Session {
    pub fn new(Global { format, publish_values, state, server }: Global) -> Result<Self, Error> {
        let state = state.parse().map_err(Error::Usage)?;
        let server = server.map(|url| web::Client::new(&url, variable("TALLYLINE_TOKEN"))).transpose()?;
        Ok(Self { format, publishes_values: publish_values, state, server })
    }

    pub fn access(&self, data: &Data, root: DataRoot) -> Access {
        Access {
            root,
            state_file: self.state.file().map(Into::into),
            secrets: Secrets { folder: data.secrets_dir.clone() },
            typed: Default::default(),
            rows_read: Default::default(),
        }
    }

    /// Prints runs that were just made, and gives the exit code that they earn.
    pub(super) fn conclude(&self, runs: &[Run], left_out: &[(String, String)], locate: Locate) -> Exit {
        match self.format.for_ci() {
            Some(style) => print(&style.runs(runs, left_out, self.publishes_values, locate)),
            None => Output::Runs { runs }.print(self.format, || report::run::text(runs)),
        }
        match () {
            () if runs.iter().any(|run| run.result.state.is_fault()) => Exit::Fault,
            () if runs.iter().any(|run| run.result.verdict == Some(Verdict::Failed)) => Exit::Failed,
            () if runs.iter().any(|run| run.result.state == State::AwaitingReview) => Exit::Waiting,
            () => Exit::Fine,
        }
    }

    /// A command that only reads makes no store.
    pub async fn with_store<T>(&self, read: impl AsyncFnOnce(Option<&Store>) -> Result<T, Error>) -> Result<T, Error> {
        let store = Store::open(&self.state).await?;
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

    pub fn nothing_published(&self) -> Error {
        Error::Usage(format!("nothing is published in {}: `tallyline apply` first", self.state))
    }

    pub async fn call<C: Call>(&self, call: C) -> Result<C::Reply, Error> {
        self.call_as(None, call).await
    }

    /// Whoever can open the store may do anything, under any name. On a controller, the token gives both.
    pub async fn call_as<C: Call>(&self, name: Option<String>, call: C) -> Result<C::Reply, Error> {
        if let Some(server) = &self.server {
            return server.call(call).await;
        }
        let caller =
            Caller { name: name.unwrap_or_else(user_name), role: Role::Admin, forge_login: None, has_store: true };
        self.with_store(async |store| {
            let reply = caller.call(call, store).await?;
            // An empty list from a mistyped `--state` must not read as "all is well".
            if store.is_none() {
                print_aside(&format!("There is no state store at {}.\n", self.state));
            }
            Ok(reply)
        })
        .await
    }
}

/// Up to `most` items of a list. `page` gets a cursor and a size, and gives items and the next cursor.
pub async fn gather<T>(
    most: u32,
    mut page: impl AsyncFnMut(Option<i64>, Option<u32>) -> Result<(Vec<T>, Option<i64>), Error>,
) -> Result<Vec<T>, Error> {
    let (mut all, mut cursor) = (Vec::new(), None);
    while all.len() < most as usize {
        let (items, next) = page(cursor, Some(most - all.len() as u32)).await?;
        all.extend(items);
        cursor = next;
        if cursor.is_none() {
            break;
        }
    }
    Ok(all)
}

/// For what has no flag. A secret has none, so that it can't show in a list of processes.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

pub fn forge_token() -> Option<String> {
    variable("TALLYLINE_FORGE_TOKEN")
}

fn user_name() -> String {
    let named = ["TALLYLINE_BY", "USER", "USERNAME", "LOGNAME"].into_iter().find_map(variable);
    named.or_else(|| whoami::username().ok()).unwrap_or_else(|| "unknown".to_owned())
}
