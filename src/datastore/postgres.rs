use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use jiff::tz::TimeZone;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgRow, PgSslMode, PgStatement};
use sqlx::{
    AssertSqlSafe, Column as _, ConnectOptions, Connection as _, Executor, Row as _, SqlSafeStr, Statement, raw_sql,
};

use super::catalog::{self, Catalog};
use super::meter::{MessageLengths, Meter};
use super::{
    Access, Column, ColumnKind, Connection, Constraints, DatastoreError, Ending, LONGEST_ROW, Outlet, Row,
    STREAM_BACKSTOP, Shape, Sink, TRUSTED_IDLE, Table, feed, postgres_copy, postgres_tls, prepared_shape, reason,
};
use crate::address::{parameter, postgres_url};
use crate::definition::Resource;
use crate::sql::Dialect;
use crate::value::{Value, ValueType, parse_number, parse_time};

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

/// The object ids of the built-in types.
pub(super) mod oid {
    pub const BOOL: u32 = 16;
    pub const BYTEA: u32 = 17;
    pub const INT8: u32 = 20;
    pub const INT2: u32 = 21;
    pub const INT4: u32 = 23;
    pub const TEXT: u32 = 25;
    pub const OID: u32 = 26;
    pub const FLOAT4: u32 = 700;
    pub const FLOAT8: u32 = 701;
    pub const BPCHAR: u32 = 1042;
    pub const VARCHAR: u32 = 1043;
    pub const DATE: u32 = 1082;
    pub const TIMESTAMP: u32 = 1114;
    pub const TIMESTAMPTZ: u32 = 1184;
    pub const NUMERIC: u32 = 1700;
}

struct Postgres {
    connection: PgConnection,
    meter: Meter,
    options: PgConnectOptions,
    zone: TimeZone,
    /// Set anew in each transaction, so that neither an earlier check nor a pooler's other clients can change them.
    settings: String,
    /// The server process of the current transaction.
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
    let zone = Dialect::Postgres.text(&resource.spec.timezone.to_string());
    let mut settings = format!(
        "SET LOCAL standard_conforming_strings = on; SET LOCAL bytea_output = hex; SET LOCAL TimeZone = {zone};"
    );
    if let Some(schema) = &resource.spec.schema {
        settings += &format!(" SET LOCAL search_path = {};", Dialect::Postgres.quote(schema));
    }
    let driver = |folder: Option<&Path>| {
        let relayed = folder.map(|folder| options.clone().socket(folder).ssl_mode(PgSslMode::Disable));
        let options = relayed.unwrap_or_else(|| options.clone());
        async move { options.connect().await }
    };
    let (server, socket) = (postgres_tls::connect(&options, &url).boxed(), postgres_tls::socket_name(&options));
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
        options,
        zone: resource.zone().clone(),
        settings,
        process: Default::default(),
        is_out_of_step: false,
    }))
}

impl Postgres {
    async fn begin(&mut self, backstop: Duration) -> Result<(), DatastoreError> {
        let (settings, milliseconds) = (&self.settings, backstop.as_millis());
        let begin = format!(
            "BEGIN READ ONLY; {settings} SET LOCAL statement_timeout = {milliseconds}; SELECT pg_backend_pid()"
        );
        let rows = raw_sql(AssertSqlSafe(begin)).fetch_all(&mut self.connection).await?;
        let process = rows.first().map(|row| row.try_get(0)).transpose()?;
        self.process.store(process.unwrap_or_default(), Ordering::Relaxed);
        Ok(())
    }

    async fn read(&mut self, sql: &str, backstop: Duration, sink: &mut Sink<'_>) -> Result<Ending, DatastoreError> {
        self.begin(backstop).await?;
        // Only the text protocol gives every type exactly, but it would run a second statement. Preparing refuses one.
        self.connection.prepare(AssertSqlSafe(sql).into_sql_str()).await?;
        let zone = &self.zone;
        feed(raw_sql(AssertSqlSafe(sql)).fetch(&mut self.connection), |row| sink(&TextRow { row, zone })).await
    }

    /// Starts a transaction, whose locks keep the query's columns as they are now.
    async fn describe(&mut self, sql: &str, backstop: Duration) -> Result<PgStatement, DatastoreError> {
        self.connection.clear_cached_statements().await?;
        self.begin(backstop).await?;
        Ok(self.connection.prepare(AssertSqlSafe(sql).into_sql_str()).await?)
    }

    async fn copy(&mut self, sql: &str, outlet: &Outlet) -> Result<(), DatastoreError> {
        let statement = self.describe(sql, STREAM_BACKSTOP).await?;
        let types = statement.columns().iter().map(|column| column.type_info().oid().map_or(0, |oid| oid.0));
        let types: Vec<u32> = types.collect();
        // Two lists are paired fastest when both start at their first row.
        raw_sql("SET LOCAL synchronize_seqscans = off").execute(&mut self.connection).await?;
        let started = self.connection.copy_out_raw(&postgres_copy::statement(sql, &types)).await;
        self.is_out_of_step = started.is_err();
        let mut messages = started?;
        let mut decoder = postgres_copy::Decoder::new(types, self.zone.clone());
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
        let result = result.map_err(|error| self.meter.explain(error));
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

    async fn table(&mut self, name: &str, backstop: Duration) -> Result<Table, DatastoreError> {
        catalog::find(self, name, backstop).await
    }

    async fn table_names(&mut self, backstop: Duration) -> Result<Vec<String>, DatastoreError> {
        catalog::list(self, backstop).await
    }

    async fn constraints(&mut self, table: &str, backstop: Duration) -> Result<Constraints, DatastoreError> {
        catalog::constraints(self, table, backstop).await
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

/// A table's object id, in SQL.
fn relation(schema: &str, table: &str) -> String {
    let dialect = Dialect::Postgres;
    format!("{}::regclass", dialect.text(&format!("{}.{}", dialect.quote(schema), dialect.quote(table))))
}

impl Catalog for Postgres {
    const DIALECT: Dialect = Dialect::Postgres;

    fn tables(is_qualified: bool) -> String {
        format!(
            "SELECT current_database() AS catalog, n.nspname AS schema, c.relname AS name FROM pg_catalog.pg_class c \
             JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace \
             WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND ({is_qualified} OR pg_catalog.pg_table_is_visible(c.oid))"
        )
    }

    fn offered_tables(is_qualified: bool) -> String {
        format!(
            "{} AND n.nspname !~ '^pg_' AND NOT c.relispartition AND pg_catalog.has_schema_privilege(n.oid, 'USAGE') \
             AND pg_catalog.has_any_column_privilege(c.oid, 'SELECT')",
            Self::tables(is_qualified)
        )
    }

    fn constraints_query(schema: &str, table: &str) -> Option<String> {
        let relation = relation(schema, table);
        let column = |table: &str, number: &str| {
            format!("(SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = {table} AND attnum = {number})")
        };
        let (own, referred) = (column(&relation, "k.own"), column("f.confrelid", "k.referred"));
        Some(format!(
            "SELECT 'required', 0::oid, attnum::bigint, attname, NULL::name, NULL::name, NULL::name \
               FROM pg_catalog.pg_attribute WHERE attrelid = {relation} AND attnum > 0 AND attnotnull AND NOT attisdropped \
             UNION ALL SELECT CASE WHEN i.indisprimary THEN 'primary' ELSE 'unique' END, i.indexrelid, k.nth, {own}, \
               NULL, NULL, NULL FROM pg_catalog.pg_index i, unnest(i.indkey) WITH ORDINALITY AS k(own, nth) \
               WHERE i.indrelid = {relation} AND i.indisunique AND i.indisvalid AND i.indpred IS NULL \
                 AND k.nth <= i.indnkeyatts \
             UNION ALL SELECT 'foreign', f.oid, k.nth, {own}, \
               CASE WHEN NOT pg_catalog.pg_table_is_visible(p.oid) THEN n.nspname END, p.relname, {referred} \
               FROM pg_catalog.pg_constraint f JOIN pg_catalog.pg_class p ON p.oid = f.confrelid \
               JOIN pg_catalog.pg_namespace n ON n.oid = p.relnamespace, \
               unnest(f.conkey, f.confkey) WITH ORDINALITY AS k(own, referred, nth) \
               WHERE f.conrelid = {relation} AND f.contype = 'f' AND (f.conparentid = 0 OR NOT p.relispartition) \
             ORDER BY 1, 2, 3"
        ))
    }

    fn columns(schema: &str, table: &str) -> String {
        let relation = relation(schema, table);
        // pg_stats is a view of many joins, so it is read once and not for each column.
        format!(
            "SELECT a.attname, pg_catalog.format_type(a.atttypid, a.atttypmod), \
               (SELECT COALESCE(NULLIF(t.typbasetype, 0), t.oid) FROM pg_catalog.pg_type t WHERE t.oid = a.atttypid), \
               (SELECT c.collisdeterministic FROM pg_catalog.pg_collation c WHERE c.oid = a.attcollation), \
               a.attname = ANY (ARRAY(SELECT s.attname FROM pg_catalog.pg_stats s \
                 WHERE s.schemaname = {} AND s.tablename = {} AND s.n_distinct BETWEEN 1 AND 2000)) \
             FROM pg_catalog.pg_attribute a WHERE a.attrelid = {relation} AND a.attnum > 0 AND NOT a.attisdropped \
             ORDER BY a.attnum",
            Self::DIALECT.text(schema),
            Self::DIALECT.text(table),
        )
    }

    fn column(row: &[Value]) -> Option<Column> {
        let [name, type_name, base_type, is_deterministic, has_few_values] = row else { return None };
        let base_type = u32::try_from(base_type.as_count()?).ok()?;
        let kind = match base_type {
            oid::BOOL => ColumnKind::Boolean,
            oid::INT2 | oid::INT4 | oid::INT8 | oid::NUMERIC => ColumnKind::Exact,
            oid::FLOAT4 => ColumnKind::Float32,
            oid::FLOAT8 => ColumnKind::Float64,
            oid::TEXT | oid::VARCHAR | oid::BPCHAR => ColumnKind::Text,
            oid::DATE => ColumnKind::Date,
            oid::TIMESTAMP | oid::TIMESTAMPTZ => ColumnKind::Timestamp,
            _ => ColumnKind::Other,
        };
        Some(Column {
            compares_exactly: matches!(base_type, oid::TEXT | oid::VARCHAR)
                && *is_deterministic == Value::Boolean(true),
            has_few_values: *has_few_values == Value::Boolean(true),
            ..Column::new(name.to_string(), type_name.to_string(), kind)
        })
    }
}

struct TextRow<'a> {
    row: PgRow,
    zone: &'a TimeZone,
}

impl TextRow<'_> {
    fn bytes(&self, index: usize) -> Option<&[u8]> {
        self.row.try_get_raw(index).ok()?.as_bytes().ok()
    }
}

impl Row for TextRow<'_> {
    fn names(&self) -> Vec<String> {
        self.row.columns().iter().map(|column| column.name().to_owned()).collect()
    }

    fn width(&self) -> usize {
        self.row.len()
    }

    fn size(&self) -> usize {
        (0..self.width()).filter_map(|index| self.bytes(index)).map(<[u8]>::len).sum()
    }

    fn value(&self, index: usize) -> Value {
        let Some(bytes) = self.bytes(index) else { return Value::Null };
        let Ok(text) = str::from_utf8(bytes) else { return Value::Bytes(bytes.to_vec()) };
        let float = || text.parse().ok().map(Value::Float);
        let typed = match self.row.column(index).type_info().oid().map_or(0, |oid| oid.0) {
            oid::BOOL => Some(Value::Boolean(text == "t")),
            // A numeric may be NaN or infinite.
            oid::INT2 | oid::INT4 | oid::INT8 | oid::OID | oid::NUMERIC => {
                parse_number(text).map(Value::Number).or_else(float)
            }
            oid::FLOAT4 | oid::FLOAT8 => float(),
            oid::DATE | oid::TIMESTAMP | oid::TIMESTAMPTZ => parse_time(text).map(|time| time.in_zone(self.zone)),
            oid::BPCHAR => Some(Value::text(text.trim_end_matches(' '))),
            oid::BYTEA => Value::parse(text, ValueType::Bytes, self.zone),
            _ => None,
        };
        typed.unwrap_or_else(|| Value::text(text))
    }
}
