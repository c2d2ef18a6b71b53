//! What an engine must do, and what the engines that sqlx drives have in common.

use std::ops::ControlFlow;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::{Stream, StreamExt};

use super::batch::BatchBuilder;
use super::{Constraints, DatastoreError, LONGEST_ROW, Outlet, Row, Shape, Sink, Table};

/// A connection this fresh is used again without a doubt.
pub const TRUSTED_IDLE: Duration = Duration::from_millis(250);

/// A list may take as long as it keeps coming. A server stops by itself once it finds that its reader has gone.
pub const STREAM_BACKSTOP: Duration = Duration::from_secs(7 * 86_400);

/// How far a result was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Complete,
    /// The query may still be running, so it must be stopped and its connection closed.
    Abandoned,
}

/// How an engine describes its tables. One that has a [`super::catalog::Catalog`] needs nothing more.
#[async_trait]
pub trait Tables: Send {
    /// Finds a table by the name that a definition gives it.
    async fn table(&mut self, name: &str, backstop: Duration) -> Result<Table, DatastoreError>;

    /// The names of its tables and views, as a definition would give them.
    async fn table_names(&mut self, backstop: Duration) -> Result<Vec<String>, DatastoreError>;

    async fn constraints(&mut self, _table: &str, _backstop: Duration) -> Result<Constraints, DatastoreError> {
        Ok(Constraints::default())
    }
}

/// A connection that the engine itself holds read-only.
#[async_trait]
pub trait Connection: Tables {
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

/// The shape of a statement that the engine has prepared.
pub fn prepared_shape(statement: &impl sqlx::Statement) -> (Shape, Ending) {
    let columns = statement.columns().iter().map(|column| sqlx::Column::name(column).to_owned()).collect();
    (Shape { columns, reads_text_file: false }, Ending::Complete)
}

/// Hands rows to `each` until they end or it has enough.
pub async fn feed<R, E: Into<DatastoreError>>(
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
pub fn reason(error: sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Io(error) => error.to_string(),
        other => other.to_string(),
    }
}
