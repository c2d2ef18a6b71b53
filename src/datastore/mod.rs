//! Reads users' data. Each engine is one file behind [`Connection`]; pooling, time-outs and secrets are shared.

mod access;
pub mod batch;
mod catalog;
mod constraints;
mod datastores;
mod files;
mod meter;
mod mysql;
mod pool;
mod postgres;
mod postgres_copy;
mod postgres_tls;
mod seats;
mod sqlite;
mod sqlite_rows;
mod stream;
mod trino;

use std::ops::ControlFlow;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::{Stream, StreamExt};

pub use access::{Access, DataRoot, Typed};
pub use catalog::{Column, ColumnKind, Table};
pub use constraints::{Constraints, ForeignKey};
pub use datastores::Datastores;
pub use pool::{Datastore, Limits, Rows};
pub use postgres::AMBIENT_VARIABLES;
pub use seats::Occupancy;
pub use sqlite::create_sample_database;
pub use stream::{ListQuery, Shape, stream_lists};

use self::batch::BatchBuilder;
use self::stream::Outlet;
use crate::address::server_url;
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

/// How far a result was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Ending {
    Complete,
    /// The query may still be running, so it must be stopped and its connection closed.
    Abandoned,
}

/// A connection that the engine itself holds read-only.
#[async_trait]
trait Connection: Send {
    /// Runs one query. The server ends it after `backstop`, in case this process can no longer.
    async fn query(&mut self, sql: &str, backstop: Duration, sink: &mut Sink<'_>) -> Result<Ending, DatastoreError>;

    /// Like [`Self::query`], but a row past the limit is an error.
    async fn query_within_limit(
        &mut self,
        sql: &str,
        backstop: Duration,
        sink: &mut Sink<'_>,
    ) -> Result<Ending, DatastoreError> {
        let mut is_too_long = false;
        let mut checked = |row: &dyn Row| {
            is_too_long = row.size() > LONGEST_ROW;
            if is_too_long { ControlFlow::Break(()) } else { sink(row) }
        };
        let ending = self.query(sql, backstop, &mut checked).await?;
        if is_too_long { Err(DatastoreError::RowTooLong) } else { Ok(ending) }
    }

    /// Finds a table by the name that a definition gives it.
    async fn table(&mut self, name: &str, backstop: Duration) -> Result<Table, DatastoreError>;

    /// The names of its tables and views, as a definition would give them.
    async fn table_names(&mut self, backstop: Duration) -> Result<Vec<String>, DatastoreError>;

    async fn constraints(&mut self, _table: &str, _backstop: Duration) -> Result<Constraints, DatastoreError> {
        Ok(Constraints::default())
    }

    /// What a query would return, without running it.
    async fn shape(&mut self, sql: &str, backstop: Duration) -> Result<(Shape, Ending), DatastoreError>;

    /// Runs one query to its end, no faster than `outlet` takes the batches. It needs a task of its own.
    async fn stream(&mut self, sql: &str, outlet: &Outlet) -> Result<(), DatastoreError> {
        let (mut rows, mut sent) = (BatchBuilder::default(), Ok(()));
        let mut gather = |row: &dyn Row| {
            outlet.pulse();
            rows.push(&row.values());
            if rows.is_full() {
                let sending = outlet.send(rows.take());
                sent = tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(sending));
            }
            if sent.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        self.query_within_limit(sql, STREAM_BACKSTOP, &mut gather).await?;
        sent?;
        outlet.send(rows.take()).await
    }

    /// A future that, if it is ever polled, stops the query that is running here.
    fn stopper(&self) -> BoxFuture<'static, ()>;

    /// Whether the connection still leads to the same data, after lying idle.
    async fn is_usable(&mut self, idle: Duration) -> bool;

    async fn close(self: Box<Self>) {}
}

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

/// A connection this fresh is used again without a doubt.
const TRUSTED_IDLE: Duration = Duration::from_millis(250);

/// A list may take as long as it keeps coming. A server stops by itself once it finds that its reader has gone.
const STREAM_BACKSTOP: Duration = Duration::from_secs(7 * 86_400);

/// The shape of a statement that the engine has prepared.
fn prepared_shape(statement: &impl sqlx::Statement) -> (Shape, Ending) {
    let columns = statement.columns().iter().map(|column| sqlx::Column::name(column).to_owned()).collect();
    (Shape { columns, reads_text_file: false }, Ending::Complete)
}

/// Hands rows to `each` until they end or it has enough.
async fn feed<R, E: Into<DatastoreError>>(
    rows: impl Stream<Item = Result<R, E>>,
    mut each: impl FnMut(R) -> ControlFlow<()>,
) -> Result<Ending, DatastoreError> {
    let mut rows = std::pin::pin!(rows);
    while let Some(row) = rows.next().await {
        if each(row.map_err(E::into)?).is_break() {
            // A short rest is cheaper to read than a new connection is to make.
            let started = std::time::Instant::now();
            let patience = Duration::from_millis(50);
            while let Ok(rest) = tokio::time::timeout(patience, rows.next()).await {
                match rest {
                    None => return Ok(Ending::Complete),
                    Some(Ok(_)) if started.elapsed() < patience => {}
                    Some(_) => break,
                }
            }
            return Ok(Ending::Abandoned);
        }
    }
    Ok(Ending::Complete)
}

impl From<sqlx::Error> for DatastoreError {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::Database(error) => Self::Query(error.message().to_owned()),
            other => Self::Lost(other.to_string()),
        }
    }
}

/// Why a connection failed, without the driver's preamble.
fn reason(error: sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Io(error) => error.to_string(),
        other => other.to_string(),
    }
}

/// Asked once, since the answer is read from files.
pub fn cores() -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, Into::into));
    *CORES
}
