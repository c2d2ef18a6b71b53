//! Trino, over HTTP. Each query has a read-only transaction of its own, so that it sees the data as it is now.

mod client;
mod row;
mod tables;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use url::Url;

use self::client::{Client, Field, Page, Reply, lost};
use self::row::JsonRow;
use super::connection::STREAM_BACKSTOP;
use super::{Connection, DatastoreError, Ending, Shape, Sink};
use crate::definition::Resource;

const BEGIN: &str = "START TRANSACTION READ ONLY";
/// Tells the server that this client knows of transactions, and is in none.
const NO_TRANSACTION: &str = "NONE";
/// After this long the secrets are read again, since tokens expire.
const LONGEST_LIFE: Duration = Duration::from_secs(60);
/// How long a query may take to end by itself once its rows are no longer wanted. A cancelled one is logged as failed.
const PATIENCE: Duration = Duration::from_millis(500);

struct Trino {
    client: Client,
    zone: TimeZone,
    opened: Instant,
    /// The answer to the `BEGIN` that showed the server to be there, until the first query follows it.
    greeting: Option<Reply>,
    underway: Arc<Underway>,
    /// Access control may forbid session properties. The server then ends a query only when nobody polls it.
    may_set_backstop: bool,
}

/// What the server holds for us.
#[derive(Default)]
struct Underway {
    next_page: Mutex<Option<Url>>,
    transaction: Mutex<Option<String>>,
}

type Reader<'a> = dyn FnMut(Page) -> Result<ControlFlow<()>, DatastoreError> + Send + 'a;

pub(super) async fn connect(resource: &Resource, address: &str) -> Result<Box<dyn Connection>, String> {
    let client = Client::new(&resource.spec, address)?;
    let greeting = client.submit(BEGIN, NO_TRANSACTION, None).await;
    let greeting = greeting.and_then(|reply| client.next_of(&reply.page()?).map(|_| reply));
    let greeting =
        greeting.map_err(|error| if let DatastoreError::Lost(reason) = error { reason } else { error.to_string() })?;
    Ok(Box::new(Trino {
        client,
        zone: resource.zone().clone(),
        opened: Instant::now(),
        greeting: Some(greeting),
        underway: Arc::default(),
        may_set_backstop: true,
    }))
}

impl Underway {
    /// Hands pages to `read` until they end or it has enough. None is fetched before the last one is read.
    async fn follow(&self, client: &Client, mut reply: Reply, read: &mut Reader<'_>) -> Result<(), DatastoreError> {
        loop {
            if let Some(id) = reply.started_transaction.take() {
                *self.transaction.lock() = Some(id);
            }
            let page = reply.page()?;
            let next = client.next_of(&page)?;
            self.next_page.lock().clone_from(&next);
            match (read(page)?, next) {
                (ControlFlow::Continue(()), Some(next)) => reply = client.fetch(&next).await?,
                _ => return Ok(()),
            }
        }
    }

    /// Lets a query that has no more rows to give come to its end.
    async fn linger(&self, client: &Client) {
        let Some(next) = self.next_page.lock().clone() else { return };
        let mut until_rows = |page: Page| match page.data.is_some_and(|rows| !rows.is_empty()) {
            true => Ok(ControlFlow::Break(())),
            false => Ok(ControlFlow::Continue(())),
        };
        let rest = async { self.follow(client, client.fetch(&next).await?, &mut until_rows).await };
        let _ = tokio::time::timeout(PATIENCE, rest).await;
    }

    /// Stops the query, if it still runs, and ends the transaction. The server would do both after some minutes.
    async fn end(&self, client: &Client) {
        let next = self.next_page.lock().clone();
        if let Some(next) = next {
            client.cancel(&next).await;
        }
        let transaction = self.transaction.lock().clone();
        if let Some(transaction) = transaction
            && let Ok(reply) = client.submit("ROLLBACK", &transaction, None).await
        {
            let _ = self.follow(client, reply, &mut |_| Ok(ControlFlow::Continue(()))).await;
        }
        (*self.next_page.lock(), *self.transaction.lock()) = (None, None);
    }
}

impl Trino {
    async fn run(&mut self, sql: &str, backstop: Duration, read: &mut Reader<'_>) -> Result<(), DatastoreError> {
        loop {
            let limit = (self.may_set_backstop && backstop < STREAM_BACKSTOP).then_some(backstop);
            let result = self.run_read_only(sql, limit, read).await;
            // After any other fault, the pool does this with a time-out of its own.
            if matches!(result, Ok(()) | Err(DatastoreError::Query(_))) {
                self.underway.end(&self.client).await;
            }
            match result {
                Err(DatastoreError::Query(message))
                    if limit.is_some() && message.starts_with("Access Denied: Cannot set system session property") =>
                {
                    self.may_set_backstop = false;
                }
                result => return result,
            }
        }
    }

    async fn run_read_only(
        &mut self,
        sql: &str,
        limit: Option<Duration>,
        read: &mut Reader<'_>,
    ) -> Result<(), DatastoreError> {
        let Self { client, underway, greeting, .. } = self;
        let begun = match greeting.take() {
            Some(reply) => reply,
            None => client.submit(BEGIN, NO_TRANSACTION, None).await?,
        };
        underway.follow(client, begun, &mut |_| Ok(ControlFlow::Continue(()))).await?;
        let transaction = underway.transaction.lock().clone();
        let transaction = transaction.ok_or_else(|| lost("Trino started no read-only transaction, so nothing ran"))?;
        underway.follow(client, client.submit(sql, &transaction, limit).await?, read).await?;
        underway.linger(client).await;
        Ok(())
    }
}

#[async_trait]
impl Connection for Trino {
    async fn query(&mut self, sql: &str, backstop: Duration, sink: &mut Sink<'_>) -> Result<Ending, DatastoreError> {
        let (zone, mut fields) = (self.zone.clone(), Vec::<Field>::new());
        let mut read = |page: Page| {
            fields = page.columns.unwrap_or_else(|| std::mem::take(&mut fields));
            for row in page.data.into_iter().flatten() {
                let cells = serde_json::from_str(row.get()).ok().filter(|cells: &Vec<_>| cells.len() == fields.len());
                let cells = cells.ok_or_else(|| lost("a row from Trino does not fit its columns"))?;
                if sink(&JsonRow { fields: &fields, cells, zone: &zone }).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        self.run(sql, backstop, &mut read).await.map(|()| Ending::Complete)
    }

    async fn shape(&mut self, sql: &str, backstop: Duration) -> Result<(Shape, Ending), DatastoreError> {
        let mut shape = Shape::default();
        let mut read = |page: Page| {
            if let Some(fields) = page.columns {
                shape.columns = fields.into_iter().map(|field| field.name).collect();
            }
            Ok(ControlFlow::Continue(()))
        };
        self.run(&format!("SELECT * FROM ({sql}) AS list LIMIT 0"), backstop, &mut read).await?;
        Ok((shape, Ending::Complete))
    }

    fn stopper(&self) -> BoxFuture<'static, ()> {
        let (client, underway) = (self.client.clone(), self.underway.clone());
        async move { underway.end(&client).await }.boxed()
    }

    async fn is_usable(&mut self, _: Duration) -> bool {
        self.opened.elapsed() < LONGEST_LIFE
    }
}
