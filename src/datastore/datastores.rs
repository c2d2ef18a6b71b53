//! The datastores that a process has open, and the connections that it may have to each.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::limits::ERRAND_TIMEOUT;
use super::pool::Pool;
use super::{Access, Datastore, Occupancy, Typed};
use crate::definition::{Engine, Resource};

const LONGEST_IDLE: Duration = Duration::from_secs(90);

/// The open datastores, by resource.
pub struct Datastores {
    access: Arc<Access>,
    open: Mutex<HashMap<String, Arc<Datastore>>>,
    /// They outlast a change of the Resource, so that its old and new runs stay within one limit.
    pools: Arc<Mutex<HashMap<String, Arc<Pool>>>>,
    is_rationed: bool,
    is_aside: bool,
}

impl Datastores {
    /// Each may have its Resource's `maxConnections`.
    pub fn new(access: Access) -> Self {
        Self {
            access: Arc::new(access),
            open: Mutex::default(),
            pools: Arc::default(),
            is_rationed: false,
            is_aside: false,
        }
    }

    /// None may have a connection until [`Self::allow`] says so.
    pub fn rationed(access: Access) -> Self {
        Self { is_rationed: true, ..Self::new(access) }
    }

    /// For planning queries beside the runs, on one of their connections at a time.
    pub fn for_planning(&self) -> Self {
        let access = Arc::new(Access { typed: Typed::ByTheStart, ..Access::clone(&self.access) });
        Self {
            access,
            open: Mutex::default(),
            pools: self.pools.clone(),
            is_rationed: self.is_rationed,
            is_aside: true,
        }
    }

    pub fn get(&self, resource: &Arc<Resource>) -> Arc<Datastore> {
        let mut open = self.open.lock();
        if let Some(datastore) = open.get(resource.name()).filter(|datastore| datastore.resource.spec == resource.spec)
        {
            return datastore.clone();
        }
        let mut pool = self.pool(resource.name());
        if !self.is_rationed {
            pool.allow(resource.spec.max_connections);
        }
        if self.is_aside && resource.spec.engine == Engine::Files {
            pool = pool.with_connections_apart();
        }
        let datastore = Arc::new(Datastore::new(resource.clone(), self.access.clone(), pool, self.is_aside));
        open.insert(resource.name().to_owned(), datastore.clone());
        datastore
    }

    /// The files of a Resource, for one whole scan that can be made again on [`Self::get`] if it fails.
    pub fn presuming(&self, resource: &Arc<Resource>) -> Arc<Datastore> {
        let access = Arc::new(Access { typed: Typed::WhileRead, ..Access::clone(&self.access) });
        Arc::new(Datastore::new(resource.clone(), access, self.get(resource).pool.with_connections_apart(), false))
    }

    /// Sets how many connections a Resource may have. Those past it are closed as soon as they are not in use.
    pub fn allow(&self, resource: &str, connections: u32) {
        self.pool(resource).allow(connections);
    }

    pub fn occupancy(&self, resource: &str) -> Occupancy {
        self.pool(resource).seats.occupancy()
    }

    fn pool(&self, resource: &str) -> Arc<Pool> {
        self.pools.lock().entry(resource.to_owned()).or_default().clone()
    }

    /// Closes the connections that nobody has used for a while.
    pub async fn close_unused(&self) {
        self.close_older_than(LONGEST_IDLE).await;
    }

    /// Says goodbye to every server, which would otherwise log a lost client.
    pub async fn close(&self) {
        self.close_older_than(Duration::ZERO).await;
    }

    async fn close_older_than(&self, age: Duration) {
        let old: Vec<_> = self.pools.lock().values().flat_map(|pool| pool.take_older_than(age)).collect();
        let _ = timeout(ERRAND_TIMEOUT, join_all(old.into_iter().map(|connection| connection.close()))).await;
    }
}
