//! The names that a form offers: a resource's tables, and a table's columns.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::datastore::{Access, Datastores, Limits, Typed};
use crate::definition::Resource;

/// Someone is waiting, and can type the name instead.
const PATIENCE: Duration = Duration::from_secs(10);
const FRESH_FOR: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub struct Offer {
    pub name: String,
    /// A column's type.
    pub note: String,
}

/// Or why there are none.
pub type Offers = Result<Arc<[Offer]>, String>;

/// By resource and table.
type Remembered = HashMap<(String, Option<String>), (Instant, Offers)>;

pub struct Catalog {
    access: Access,
    remembered: Mutex<Remembered>,
}

impl Catalog {
    pub fn new(access: Access) -> Self {
        Self { access: Access { typed: Typed::ByTheStart, ..access }, remembered: Mutex::default() }
    }

    pub async fn offers(&self, resource: &Arc<Resource>, table: Option<&str>, cancel: &CancellationToken) -> Offers {
        let key = (resource.name().to_owned(), table.map(Into::into));
        self.remembered.lock().retain(|_, (at, _)| at.elapsed() < FRESH_FOR);
        if let Some((_, offers)) = self.remembered.lock().get(&key) {
            return offers.clone();
        }
        let offers = self.ask(resource, table, cancel).await;
        self.remembered.lock().insert(key, (Instant::now(), offers.clone()));
        offers
    }

    pub(super) async fn ask(
        &self,
        resource: &Arc<Resource>,
        table: Option<&str>,
        cancel: &CancellationToken,
    ) -> Offers {
        if !resource.spec.enabled {
            return Err(format!("the Resource `{}` is disabled", resource.name()));
        }
        let deadline = Some(tokio::time::Instant::now() + 2 * PATIENCE);
        let limits = Limits { deadline, ..Limits::new(PATIENCE, cancel) };
        let datastores = Datastores::new(self.access.clone());
        let datastore = datastores.get(resource);
        let offers = match table {
            Some(table) => (datastore.table(table, &limits).await)
                .map(|it| it.columns.into_iter().map(|it| Offer { name: it.name, note: it.type_name }).collect()),
            None => (datastore.tables(&limits).await)
                .map(|names| names.into_iter().map(|name| Offer { name, note: String::new() }).collect()),
        };
        datastores.close().await;
        offers.map_err(|error| error.to_string())
    }
}
