//! PostgreSQL. Each query has a read-only transaction of its own.

mod catalog;
mod copy;
mod oid;
mod row;
mod schema;
mod tls;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use jiff::tz::TimeZone;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgSslMode, PgStatement};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, Executor, Row as _, SqlSafeStr, Statement, raw_sql};

use self::row::TextRow;
use super::connection::{STREAM_BACKSTOP, feed, prepared_shape, reason};
use super::meter::{MessageLengths, Meter};
use super::{Access, Connection, DatastoreError, Ending, LONGEST_ROW, Outlet, Shape, Sink, TRUSTED_IDLE};
use crate::address::{parameter, postgres_url};
use crate::definition::{Resource, ResourceSpec};
use crate::sql::Dialect;

/// The driver fills gaps in a URL from these, so a definition could send `PGPASSWORD` to any host. They are unset at start.
pub const AMBIENT_VARIABLES: &[&str] = &[
    "PGHOST",
    "PGHOSTADDR",
    "PGPORT",
    "PGUSER",
    "PGPASSWORD",
    "PGPASSFILE",
    "PGDATABASE",
    "PGOPTIONS",
    "PGAPPNAME",
    "PGSSLMODE",
    "PGSSLROOTCERT",
    "PGSSLCERT",
    "PGSSLKEY",
];

struct Postgres {
    connection: PgConnection,
    meter: Meter,
    options: PgConnectOptions,
    zone: TimeZone,
    /// Set anew in each transaction, so that neither an earlier check nor a pooler's other clients can change them.
    settings: String,
    schema: Option<String>,
    /// The server process of the current transaction, or 0, which is none.
    process: Arc<AtomicI32>,
    /// After a `COPY` is refused, the driver would give each query the answer to the one before.
    is_out_of_step: bool,
}

/// Finds a state store whose runs this user can read.
const READABLE_STORE: &str = "SELECT 1 FROM pg_catalog.pg_class AS mark JOIN pg_catalog.pg_class AS runs USING (relnamespace) \
    WHERE mark.relname = 'tallyline_format' AND runs.relname = 'runs' \
    AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(runs.oid, 'SELECT')";

pub(super) async fn connect(
    resource: &Resource,
    address: &str,
    access: &Access,
) -> Result<Box<dyn Connection>, String> {
    let url = postgres_url(address, &[], "tallyline")?;
    let mut options =
        PgConnectOptions::from_url(&url).map_err(reason)?.statement_cache_capacity(1).disable_statement_logging();
    if url.password().is_none() && parameter(&url, "password").is_none() {
        // This overrides what the driver took from ~/.pgpass.
        options = options.password("");
    }
    if let Some(database) = &resource.spec.catalog {
        options = options.database(database);
    }
    let driver = |folder: Option<&Path>| {
        let relayed = folder.map(|folder| options.clone().socket(folder).ssl_mode(PgSslMode::Disable));
        let options = relayed.unwrap_or_else(|| options.clone());
        async move { options.connect().await }
    };
    let (server, socket) = (tls::connect(&options, &url).boxed(), tls::socket_name(&options));
    let (mut connection, meter) =
        Meter::connect(server, MessageLengths::default(), &socket, driver).await.map_err(reason)?;
    if access.state_file.is_none()
        && !raw_sql(READABLE_STORE).fetch_all(&mut connection).await.map_err(reason)?.is_empty()
    {
        return Err(
            "its user can read Tallyline's own state, which no task may: use another user or database".to_owned()
        );
    }
    Ok(Box::new(Postgres {
        connection,
        meter,
        settings: settings(&resource.spec, &options),
        schema: resource.spec.schema.clone(),
        options,
        zone: resource.zone().clone(),
        process: Default::default(),
        is_out_of_step: false,
    }))
}

fn settings(spec: &ResourceSpec, options: &PgConnectOptions) -> String {
    let zone = Dialect::Postgres.text(&spec.timezone.to_string());
    let mut settings = format!(
        "SET LOCAL standard_conforming_strings = on; SET LOCAL bytea_output = hex; SET LOCAL TimeZone = {zone}; \
         SET LOCAL IntervalStyle = postgres;"
    );
    // A query from which a policy would hide rows is then an error.
    if !options.get_options().is_some_and(|options| options.contains("row_security")) {
        settings += " SET LOCAL row_security = off;";
    }
    settings + &spec.schema.as_deref().map(schema::put_first).unwrap_or_default()
}

fn with_remedy(error: DatastoreError) -> DatastoreError {
    match error {
        DatastoreError::Query(message) if message.contains("row-level security policy") => {
            DatastoreError::Query(format!(
                "{message}, which could hide bad rows: give the user BYPASSRLS, or, if policies are meant to apply, \
                 add `options=-crow_security=on` to the Resource's URL"
            ))
        }
        other => other,
    }
}

impl Postgres {
    async fn begin(&mut self, sql: &str, backstop: Duration) -> Result<(), DatastoreError> {
        // Behind a pooler, the last transaction's process may be serving someone else by now.
        self.process.store(0, Ordering::Relaxed);
        let (settings, milliseconds) = (&self.settings, backstop.as_millis());
        let strays = self.schema.as_ref().map(|schema| schema::strays(schema, sql)).unwrap_or_default();
        let begin = format!(
            "BEGIN READ ONLY; {settings} SET LOCAL statement_timeout = {milliseconds}; SELECT pg_backend_pid(){strays}"
        );
        let rows = raw_sql(AssertSqlSafe(begin)).fetch_all(&mut self.connection).await?;
        let row = rows.last().ok_or(sqlx::Error::RowNotFound)?;
        self.process.store(row.try_get(0)?, Ordering::Relaxed);
        self.schema.as_ref().map_or(Ok(()), |schema| schema::expect_no_strays(schema, row))
    }

    async fn read(&mut self, sql: &str, backstop: Duration, sink: &mut Sink<'_>) -> Result<Ending, DatastoreError> {
        self.begin(sql, backstop).await?;
        // Only the text protocol gives every type exactly, but it would run a second statement. Preparing refuses one.
        let statement = self.connection.prepare(AssertSqlSafe(sql).into_sql_str()).await?;
        let mut money_scale = 0;
        if statement.columns().iter().any(|column| oid::of(column) == oid::MONEY) {
            money_scale =
                raw_sql("SELECT scale(0::money::numeric)").fetch_one(&mut self.connection).await?.try_get(0)?;
        }
        let zone = &self.zone;
        feed(raw_sql(AssertSqlSafe(sql)).fetch(&mut self.connection), |row| sink(&TextRow { row, zone, money_scale }))
            .await
    }

    /// Starts a transaction, whose locks keep the query's columns as they are now.
    async fn describe(&mut self, sql: &str, backstop: Duration) -> Result<PgStatement, DatastoreError> {
        self.connection.clear_cached_statements().await?;
        self.begin(sql, backstop).await?;
        Ok(self.connection.prepare(AssertSqlSafe(sql).into_sql_str()).await?)
    }

    async fn copy(&mut self, sql: &str, outlet: &Outlet) -> Result<(), DatastoreError> {
        let statement = self.describe(sql, STREAM_BACKSTOP).await?;
        let types: Vec<u32> = statement.columns().iter().map(oid::of).collect();
        // Two lists are paired fastest when both start at their first row.
        raw_sql("SET LOCAL synchronize_seqscans = off").execute(&mut self.connection).await?;
        let started = self.connection.copy_out_raw(&copy::statement(sql, &types)).await;
        self.is_out_of_step = started.is_err();
        let mut messages = started?;
        let mut decoder = copy::Decoder::new(types, self.zone.clone());
        let damaged = || DatastoreError::Lost("the server's COPY data is incomplete".to_owned());
        while let Some(message) = messages.try_next().await? {
            outlet.pulse();
            if message.len().saturating_sub(decoder.framing()) > LONGEST_ROW {
                return Err(DatastoreError::RowTooLong);
            }
            decoder.read(&message).ok_or_else(damaged)?;
            if decoder.rows.is_full() {
                outlet.send(decoder.rows.take()).await?;
            }
        }
        if decoder.has_ended { outlet.send(decoder.rows.take()).await } else { Err(damaged()) }
    }

    /// Ends the transaction, unless its query may still be running.
    async fn finish<T>(&mut self, result: Result<(T, Ending), DatastoreError>) -> Result<(T, Ending), DatastoreError> {
        let result = result.map_err(|error| with_remedy(self.meter.explain(error)));
        if matches!(result, Ok((_, Ending::Complete)) | Err(DatastoreError::Query(_))) {
            raw_sql("ROLLBACK")
                .execute(&mut self.connection)
                .await
                .map_err(|error| DatastoreError::Lost(reason(error)))?;
        }
        result
    }
}

#[async_trait]
impl Connection for Postgres {
    async fn query(&mut self, sql: &str, backstop: Duration, sink: &mut Sink<'_>) -> Result<Ending, DatastoreError> {
        let result = self.read(sql, backstop, sink).await;
        self.finish(result.map(|ending| ((), ending))).await.map(|((), ending)| ending)
    }

    async fn shape(&mut self, sql: &str, backstop: Duration) -> Result<(Shape, Ending), DatastoreError> {
        let result = self.describe(sql, backstop).await;
        self.finish(result.map(|statement| prepared_shape(&statement))).await
    }

    async fn stream(&mut self, sql: &str, outlet: &Outlet) -> Result<(), DatastoreError> {
        let result = self.copy(sql, outlet).await;
        self.finish(result.map(|()| ((), Ending::Complete))).await.map(drop)
    }

    fn stopper(&self) -> BoxFuture<'static, ()> {
        let (options, process) = (self.options.clone(), self.process.clone());
        async move {
            let cancel = format!("SELECT pg_cancel_backend({})", process.load(Ordering::Relaxed));
            if let Ok(mut other) = options.connect().await {
                let _ = raw_sql(AssertSqlSafe(cancel)).execute(&mut other).await;
                let _ = other.close().await;
            }
        }
        .boxed()
    }

    async fn is_usable(&mut self, idle: Duration) -> bool {
        !self.is_out_of_step && (idle < TRUSTED_IDLE || self.connection.ping().await.is_ok())
    }

    async fn close(self: Box<Self>) {
        let _ = self.connection.close().await;
        self.meter.closed().await;
    }
}
