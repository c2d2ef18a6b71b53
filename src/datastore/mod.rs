//! Reads users' data. Each engine is a module behind [`Connection`]; pooling, time-outs and secrets are shared.

mod access;
mod activity;
pub mod batch;
mod catalog;
mod connection;
mod constraints;
mod datastores;
mod files;
mod limits;
mod meter;
mod mysql;
mod pool;
mod postgres;
mod seats;
mod sqlite;
mod stream;
mod trino;

use std::ops::ControlFlow;
use std::time::Duration;

pub use access::{Access, DataRoot, Typed};
pub use activity::{Activity, Askers};
pub use catalog::{Column, ColumnKind, Table};
pub use constraints::{Constraints, ForeignKey};
pub use datastores::Datastores;
pub use limits::Limits;
pub use pool::{Datastore, Rows};
pub use postgres::AMBIENT_VARIABLES;
pub use seats::Occupancy;
pub use sqlite::create_sample_database;
pub use stream::{ListQuery, Shape, stream_lists};

use self::connection::{Connection, Ending, TRUSTED_IDLE, Tables};
use self::stream::Outlet;
use crate::definition::{Engine, Resource};
use crate::sql::NameError;
use crate::value::Value;

/// The most bytes in one row of a result. A longer row is refused, never cut short.
pub const LONGEST_ROW: usize = 16 << 20;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum DatastoreError {
    #[error("could not connect to `{resource}`: {reason}")]
    Connect { resource: String, reason: String },
    /// The engine's own words. They may quote data.
    #[error("{0}")]
    Query(String),
    #[error("the connection was lost: {0}")]
    Lost(String),
    #[error("the query was stopped after {} s: raise `queryTimeoutSeconds` if it needs longer", .0.as_secs())]
    TimedOut(Duration),
    #[error("the run reached its `timeoutSeconds`")]
    Deadline,
    #[error("a list has more rows than the limit of {0} that `lists.maxRows` sets")]
    TooManyRows(u64),
    #[error("a row is longer than the limit of {} MiB: select less of it, such as a length or a hash", LONGEST_ROW >> 20)]
    RowTooLong,
    #[error("the run was stopped")]
    Cancelled,
    #[error(transparent)]
    Name(#[from] NameError),
}

/// One row of a result. A value is decoded only if it is asked for.
pub trait Row {
    fn names(&self) -> Vec<String>;
    fn width(&self) -> usize;
    /// The bytes of its values, as the engine gives them.
    fn size(&self) -> usize;
    fn value(&self, index: usize) -> Value;

    fn values(&self) -> Vec<Value> {
        (0..self.width()).map(|index| self.value(index)).collect()
    }
}

/// Takes a result row by row, until it has seen enough.
pub type Sink<'a> = dyn FnMut(&dyn Row) -> ControlFlow<()> + Send + 'a;

/// `address` is the resource's URL with its secrets filled in, or its path.
async fn connect(resource: &Resource, address: &str, access: &Access) -> Result<Box<dyn Connection>, String> {
    match resource.spec.engine {
        Engine::Postgres => postgres::connect(resource, address, access).await,
        Engine::Mysql => mysql::connect(resource, address).await,
        Engine::Trino => trino::connect(resource, address).await,
        Engine::Sqlite => sqlite::connect(resource, &access.resolve(address)?).await,
        Engine::Files => files::connect(resource, address, access),
    }
}

/// Asked once, since the answer is read from files.
pub fn cores() -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, Into::into));
    *CORES
}
