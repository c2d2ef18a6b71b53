//! Lends connections within `maxConnections`, and runs queries on them.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, OptionFuture};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use super::limits::{ERRAND_TIMEOUT, is_at_rest};
use super::seats::{Seat, Seats};
use super::{
    Access, Connection, Constraints, DatastoreError, Ending, Limits, ListQuery, Outlet, Row, Shape, Sink, Table,
};
use crate::definition::Resource;
use crate::outcome::cut_short;
use crate::secrets::Revealed;
use crate::sql::Dialect;
use crate::value::Value;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// An engine's error may quote a whole value.
const LONGEST_MESSAGE: usize = 2_000;

/// The first rows of a result.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rows {
    /// Empty if no row came back.
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

/// The connections to one Resource.
#[derive(Default)]
pub(super) struct Pool {
    pub seats: Arc<Seats>,
    /// For lists that go at another datastore's pace. It leaves a seat for the rest, where there are two.
    pub paced_seats: Arc<Seats>,
    idle: Mutex<Vec<(Open, Instant)>>,
}

pub struct Datastore {
    pub resource: Arc<Resource>,
    access: Arc<Access>,
    pub(super) pool: Arc<Pool>,
    /// Set for work beside the runs, which asks for one connection at a time.
    turn: Option<Arc<Semaphore>>,
    last_refusal: Mutex<Option<(Instant, DatastoreError)>>,
}

struct Open {
    connection: Box<dyn Connection>,
    /// The version that it was made for.
    resource: Arc<Resource>,
    secrets: Revealed,
}

/// A connection that is in use.
struct Lease {
    open: Open,
    _seat: Seat,
    _turn: Option<OwnedSemaphorePermit>,
}

impl Pool {
    pub fn allow(&self, connections: u32) {
        self.seats.set_limit(connections);
        self.paced_seats.set_limit(connections.saturating_sub(1).max(1));
        self.idle.lock().truncate(connections.saturating_sub(self.seats.occupancy().taken) as usize);
    }

    /// The same seats. A connection to files knows how it types them, so it must not serve another way.
    pub fn with_connections_apart(&self) -> Arc<Self> {
        Arc::new(Self { seats: self.seats.clone(), paced_seats: self.paced_seats.clone(), idle: Mutex::default() })
    }

    pub fn take_older_than(&self, age: Duration) -> Vec<Box<dyn Connection>> {
        self.idle.lock().extract_if(.., |(_, since)| since.elapsed() >= age).map(|(open, _)| open.connection).collect()
    }
}

impl Datastore {
    pub(super) fn new(resource: Arc<Resource>, access: Arc<Access>, pool: Arc<Pool>, is_aside: bool) -> Self {
        let turn = is_aside.then(|| Arc::new(Semaphore::new(1)));
        Self { resource, access, pool, turn, last_refusal: Mutex::default() }
    }

    pub fn dialect(&self) -> Dialect {
        self.resource.dialect()
    }

    /// Runs one query, and hands its rows to `sink`.
    pub async fn query(&self, sql: &str, limits: &Limits, sink: &mut Sink<'_>) -> Result<(), DatastoreError> {
        let mut lease = self.lease(limits).await?;
        tracing::debug!(target: "tallyline::sql", resource = self.resource.name(), "{sql}");
        let connection = &mut lease.open.connection;
        let stopper = connection.stopper();
        let result = limits
            .bound(stopper, async { Ok(((), connection.query_within_limit(sql, limits.backstop(), sink).await?)) })
            .await;
        self.give_back(lease, result)
    }

    /// The first rows of a query's result, and no more than `most`.
    pub async fn first_rows(&self, sql: &str, limits: &Limits, most: usize) -> Result<Rows, DatastoreError> {
        let mut found = Rows::default();
        let mut keep = |row: &dyn Row| {
            if found.rows.is_empty() {
                found.columns = row.names();
            }
            found.rows.push(row.values());
            if found.rows.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        self.query(sql, limits, &mut keep).await.map(|()| found)
    }

    pub async fn table(&self, name: &str, limits: &Limits) -> Result<Table, DatastoreError> {
        let name = name.to_owned();
        self.look_up(limits, |connection, backstop| Box::pin(async move { connection.table(&name, backstop).await }))
            .await
    }

    /// The tables and views that a definition could use, by the names it would give them. Bare names come first.
    pub async fn tables(&self, limits: &Limits) -> Result<Vec<String>, DatastoreError> {
        self.look_up(limits, |connection, backstop| connection.table_names(backstop)).await
    }

    pub async fn constraints(&self, table: &str, limits: &Limits) -> Result<Constraints, DatastoreError> {
        let table = table.to_owned();
        self.look_up(limits, |connection, backstop| {
            Box::pin(async move { connection.constraints(&table, backstop).await })
        })
        .await
    }

    async fn look_up<T>(
        &self,
        limits: &Limits,
        ask: impl FnOnce(&mut dyn Connection, Duration) -> BoxFuture<'_, Result<T, DatastoreError>>,
    ) -> Result<T, DatastoreError> {
        let mut lease = self.lease(limits).await?;
        let connection = &mut *lease.open.connection;
        let stopper = connection.stopper();
        let answer = ask(connection, limits.backstop());
        let result = limits.bound(stopper, async { Ok((answer.await?, Ending::Complete)) }).await;
        self.give_back(lease, result)
    }

    /// What a query would return, without its rows.
    pub async fn shape(&self, sql: &str, limits: &Limits) -> Result<Shape, DatastoreError> {
        let mut lease = self.lease(limits).await?;
        let connection = &mut lease.open.connection;
        let result = limits.bound(connection.stopper(), connection.shape(sql, limits.backstop())).await;
        self.give_back(lease, result)
    }

    /// Streams a list, on a connection that was reserved. The time-out holds for each wait, not for the whole.
    pub(super) async fn stream(&self, query: &ListQuery, seat: Seat, limits: &Limits) -> Result<(), DatastoreError> {
        let mut lease = limits.within_run(self.lease_with(seat, Instant::now())).await??;
        tracing::debug!(target: "tallyline::sql", resource = self.resource.name(), "{}", query.sql);
        let (connection, outlet) = (&mut lease.open.connection, Outlet::new(query, self.access.rows_read.clone()));
        let stopper = connection.stopper();
        let work = async { Ok((connection.stream(&query.sql, &outlet).await?, Ending::Complete)) };
        let result = limits.bound_by(outlet.silence(limits.timeout), stopper, work).await;
        self.give_back(lease, result)
    }

    async fn lease(&self, limits: &Limits) -> Result<Lease, DatastoreError> {
        let asked = Instant::now();
        let lease = async {
            let turn = OptionFuture::from(self.turn.clone().map(Semaphore::acquire_owned)).await.and_then(Result::ok);
            let seat = self.pool.seats.take(1).await.remove(0);
            // Boxed, since thousands may be waiting above, and only a few are ever here.
            Ok(Lease { _turn: turn, ..Box::pin(self.lease_with(seat, asked)).await? })
        };
        limits.within_run(lease).await?
    }

    async fn lease_with(&self, seat: Seat, asked: Instant) -> Result<Lease, DatastoreError> {
        while let Some((mut open, since)) = self.take_idle() {
            if (Arc::ptr_eq(&open.resource, &self.resource) || open.resource.spec == self.resource.spec)
                && timeout(ERRAND_TIMEOUT, open.connection.is_usable(since.elapsed())).await == Ok(true)
            {
                return Ok(Lease { open, _seat: seat, _turn: None });
            }
        }
        // Those who queued behind a failed attempt share its answer, instead of each waiting for their own.
        // Work beside the runs is all one queue.
        if let Some((_, refusal)) =
            self.last_refusal.lock().clone().filter(|(when, _)| *when > asked || self.turn.is_some())
        {
            return Err(refusal);
        }
        let open = self
            .connect()
            .await
            .inspect_err(|refusal| *self.last_refusal.lock() = Some((Instant::now(), refusal.clone())));
        Ok(Lease { open: open?, _seat: seat, _turn: None })
    }

    fn take_idle(&self) -> Option<(Open, Instant)> {
        self.pool.idle.lock().pop()
    }

    async fn connect(&self) -> Result<Open, DatastoreError> {
        let refused = |reason| DatastoreError::Connect { resource: self.resource.name().to_owned(), reason };
        let spec = &self.resource.spec;
        let secrets = spec.url.as_ref().map(|url| self.access.secrets.reveal(url)).transpose();
        let secrets = secrets.map_err(|error| refused(error.to_string()))?.unwrap_or_default();
        let address = spec.path.as_ref().unwrap_or(&secrets.text);
        match timeout(CONNECT_TIMEOUT, super::connect(&self.resource, address, &self.access)).await {
            Ok(Ok(connection)) => Ok(Open { connection, resource: self.resource.clone(), secrets }),
            Ok(Err(reason)) => Err(refused(secrets.scrub(&reason))),
            Err(_) => Err(refused(format!("no answer in {} s", CONNECT_TIMEOUT.as_secs()))),
        }
    }

    fn give_back<T>(&self, lease: Lease, result: Result<(T, Ending), DatastoreError>) -> Result<T, DatastoreError> {
        let is_reusable = is_at_rest(&result);
        let shown = |message: String| cut_short(lease.open.secrets.scrub(&message), LONGEST_MESSAGE);
        let result = result.map(|(value, _)| value).map_err(|error| match error {
            DatastoreError::Query(message) => DatastoreError::Query(shown(message)),
            DatastoreError::Lost(message) => DatastoreError::Lost(shown(message)),
            other => other,
        });
        let seats = self.pool.seats.occupancy();
        if is_reusable && seats.taken <= seats.limit {
            self.pool.idle.lock().push((lease.open, Instant::now()));
        }
        result
    }
}
