//! Makes a call on the state store, or with `--server` on a controller. The commands don't know which.

use super::Session;
use super::output::print_aside;
use super::state::{user_name, with_store};
use crate::operation::Error;
use crate::operation::calls::{Call, Caller};
use crate::outcome::Role;

impl Session {
    pub(super) async fn call<C: Call>(&self, call: C) -> Result<C::Reply, Error> {
        self.call_as(None, call).await
    }

    /// Whoever can open the store may do anything, under any name. On a controller, the token gives both.
    pub(super) async fn call_as<C: Call>(&self, name: Option<String>, call: C) -> Result<C::Reply, Error> {
        if let Some(server) = &self.server {
            return server.call(call).await;
        }
        let caller =
            Caller { name: name.unwrap_or_else(user_name), role: Role::Admin, forge_login: None, has_store: true };
        with_store(self, async |store| {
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
