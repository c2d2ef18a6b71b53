//! MySQL and MariaDB.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use sqlx::mysql::{MySql, MySqlConnectOptions, MySqlConnection, MySqlRow, MySqlSslMode};
use sqlx::{
    AssertSqlSafe, Column as _, ConnectOptions, Connection as _, Executor, Row as _, SqlSafeStr, Type, TypeInfo,
    raw_sql,
};

use super::catalog::{self, Catalog};
use super::meter::{Meter, SinceLastRow, dial};
use super::{
    Column, ColumnKind, Connection, Constraints, DatastoreError, Ending, Row, Shape, Sink, TRUSTED_IDLE, Table, feed,
    prepared_shape, reason, server_url,
};
use crate::definition::Resource;
use crate::sql::Dialect;
use crate::value::{Moment, Value, parse_number};

const PARAMETERS: &[&str] =
    &["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "sslmode", "sslca", "sslcert", "sslkey", "socket"];
const SOCKET: &str = "mysql.sock";

struct MySqlServer {
    connection: MySqlConnection,
    meter: Meter,
    pending: SinceLastRow,
    options: MySqlConnectOptions,
    id: u64,
    is_mariadb: bool,
    zones: Zones,
}

struct Zones {
    /// Of DATETIME values.
    resource: TimeZone,
    /// Of TIMESTAMP values, which the server converts.
    session: TimeZone,
}

pub(super) async fn connect(resource: &Resource, address: &str) -> Result<Box<dyn Connection>, String> {
    let url = server_url(address, &["mysql", "mariadb"], PARAMETERS)?;
    // `||` keeps the meaning that it has in the user's own client.
    let mut options =
        MySqlConnectOptions::from_url(&url).map_err(reason)?.pipes_as_concat(false).disable_statement_logging();
    let names_authority = url.query_pairs().any(|(key, _)| key == "ssl-ca" || key == "sslca");
    if names_authority && matches!(options.get_ssl_mode(), MySqlSslMode::Preferred | MySqlSslMode::Required) {
        options = options.ssl_mode(MySqlSslMode::VerifyCa);
    }
    if let Some(database) = &resource.spec.schema {
        options = options.database(database);
    }
    let server = dial(options.get_socket().cloned(), options.get_host(), options.get_port()).boxed();
    let pending = SinceLastRow::default();
    let driver = |folder: Option<&Path>| {
        let options = folder.map(|it| it.join(SOCKET)).into_iter().fold(options.clone(), MySqlConnectOptions::socket);
        async move { options.connect().await }
    };
    let (mut connection, meter) = Meter::connect(server, pending.clone(), SOCKET, driver).await.map_err(reason)?;
    // Our literals, and the gate, take a backslash to be an escape.
    let modes = "REPLACE(REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', ''), 'PAD_CHAR_TO_FULL_LENGTH', '')";
    // A list is read no faster than its partner, which may be silent for the longest query time-out.
    raw_sql(AssertSqlSafe(format!("SET SESSION sql_mode = {modes}, net_write_timeout = 7200")))
        .execute(&mut connection)
        .await
        .map_err(reason)?;
    let identity = sqlx::query_as("SELECT CAST(CONNECTION_ID() AS UNSIGNED), VERSION()");
    let (id, version): (u64, String) = identity.fetch_one(&mut connection).await.map_err(reason)?;
    let zones = Zones { session: enter_zone(&mut connection, resource).await?, resource: resource.zone().clone() };
    Ok(Box::new(MySqlServer {
        connection,
        meter,
        pending,
        options,
        id,
        is_mariadb: version.contains("MariaDB"),
        zones,
    }))
}

/// Puts the session in the resource's zone. A server without zone tables gets the zone's current offset.
async fn enter_zone(connection: &mut MySqlConnection, resource: &Resource) -> Result<TimeZone, String> {
    let set = |zone: &str| raw_sql(AssertSqlSafe(format!("SET SESSION time_zone = {}", Dialect::MySql.text(zone))));
    let zone = resource.zone();
    if *zone == TimeZone::UTC || set(&resource.spec.timezone.to_string()).execute(&mut *connection).await.is_ok() {
        return Ok(zone.clone());
    }
    let now = jiff::Timestamp::now().to_zoned_datetime(zone.clone());
    set(&now.strftime("%:z").to_string()).execute(connection).await.map_err(reason)?;
    Ok(now.offset().to_time_zone())
}

#[async_trait]
impl Connection for MySqlServer {
    async fn query(&mut self, sql: &str, backstop: Duration, sink: &mut Sink<'_>) -> Result<Ending, DatastoreError> {
        self.pending.reset();
        let limit = match self.is_mariadb {
            true => format!("max_statement_time = {}", backstop.as_secs()),
            false => format!("max_execution_time = {}", backstop.as_millis()),
        };
        // Set before each query, since a stored function could undo it. A read-only transaction alone would allow DDL.
        let guards = format!("SET SESSION TRANSACTION READ ONLY; SET SESSION autocommit = 1, {limit}");
        raw_sql(AssertSqlSafe(guards))
            .execute(&mut self.connection)
            .await
            .map_err(|error| DatastoreError::Lost(reason(error)))?;
        let zones = &self.zones;
        // A prepared query is one statement, and its rows are binary: the text protocol cuts a FLOAT to six digits.
        let rows = sqlx::query(AssertSqlSafe(sql)).persistent(false).fetch(&mut self.connection);
        let ending = feed(rows.inspect(|_| self.pending.reset()), |row| sink(&BinaryRow { row, zones })).await;
        ending.map_err(|error| self.meter.explain(error))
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

    async fn shape(&mut self, sql: &str, _: Duration) -> Result<(Shape, Ending), DatastoreError> {
        self.pending.reset();
        // A statement that was prepared earlier would show the columns of that time.
        sqlx::Connection::clear_cached_statements(&mut self.connection).await?;
        Ok(prepared_shape(&self.connection.prepare(AssertSqlSafe(sql).into_sql_str()).await?))
    }

    fn stopper(&self) -> BoxFuture<'static, ()> {
        let (options, id) = (self.options.clone(), self.id);
        async move {
            if let Ok(mut other) = options.connect().await {
                let _ = raw_sql(AssertSqlSafe(format!("KILL CONNECTION {id}"))).execute(&mut other).await;
                let _ = other.close().await;
            }
        }
        .boxed()
    }

    async fn is_usable(&mut self, idle: Duration) -> bool {
        idle < TRUSTED_IDLE || self.connection.ping().await.is_ok()
    }

    async fn close(self: Box<Self>) {
        let _ = self.connection.close().await;
        self.meter.closed().await;
    }
}

impl Catalog for MySqlServer {
    const DIALECT: Dialect = Dialect::MySql;

    fn tables(is_qualified: bool) -> String {
        let reachable = if is_qualified { "" } else { " WHERE table_schema = DATABASE()" };
        format!(
            "SELECT CAST(table_catalog AS CHAR) AS c, CAST(table_schema AS CHAR) AS s, CAST(table_name AS CHAR) AS name \
             FROM information_schema.tables{reachable}"
        )
    }

    /// The server's other databases are offered only where none is chosen.
    fn offered_tables(is_qualified: bool) -> String {
        let own = Self::tables(false);
        let others = "DATABASE() IS NULL AND table_schema NOT IN ('mysql', 'performance_schema', 'sys')";
        if is_qualified { format!("{own} UNION ALL {} WHERE {others}", Self::tables(true)) } else { own }
    }

    fn constraints_query(schema: &str, table: &str) -> Option<String> {
        let (schema, table) = (Self::DIALECT.text(schema), Self::DIALECT.text(table));
        let here = format!("table_schema = {schema} AND table_name = {table}");
        let column = "CAST(column_name AS CHAR)";
        Some(format!(
            "SELECT 'required', '', ordinal_position, {column}, NULL, NULL, NULL FROM information_schema.columns \
               WHERE {here} AND is_nullable = 'NO' \
             UNION ALL SELECT IF(index_name = 'PRIMARY', 'primary', 'unique'), CAST(index_name AS CHAR), seq_in_index, \
               {column}, NULL, NULL, NULL FROM information_schema.statistics WHERE {here} AND non_unique = 0 \
             UNION ALL SELECT 'foreign', CAST(constraint_name AS CHAR), ordinal_position, {column}, \
               NULLIF(CAST(referenced_table_schema AS CHAR), CAST(DATABASE() AS CHAR)), \
               CAST(referenced_table_name AS CHAR), CAST(referenced_column_name AS CHAR) \
               FROM information_schema.key_column_usage WHERE {here} AND referenced_table_name IS NOT NULL \
             ORDER BY 1, 2, 3"
        ))
    }

    fn columns(schema: &str, table: &str) -> String {
        let (schema, table) = (Self::DIALECT.text(schema), Self::DIALECT.text(table));
        format!(
            "SELECT CAST(column_name AS CHAR), CAST(data_type AS CHAR) FROM information_schema.columns \
             WHERE table_schema = {schema} AND table_name = {table} ORDER BY ordinal_position"
        )
    }

    fn column(row: &[Value]) -> Option<Column> {
        let [name, Value::Text(type_name)] = row else { return None };
        let kind = match type_name.to_lowercase().as_str() {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "decimal" | "bit" | "year" => ColumnKind::Exact,
            "float" => ColumnKind::Float32,
            "double" => ColumnKind::Float64,
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" | "enum" | "set" => ColumnKind::Text,
            "date" => ColumnKind::Date,
            "datetime" | "timestamp" => ColumnKind::Timestamp,
            _ => ColumnKind::Other,
        };
        // Bytes must not pass through a character set, which would turn all that it can't read into `?`.
        let compares_exactly = type_name.contains("binary") || type_name.contains("blob");
        Some(Column { compares_exactly, ..Column::new(name.to_string(), type_name.clone(), kind) })
    }
}

struct BinaryRow<'a> {
    row: MySqlRow,
    zones: &'a Zones,
}

impl Row for BinaryRow<'_> {
    fn names(&self) -> Vec<String> {
        self.row.columns().iter().map(|column| column.name().to_owned()).collect()
    }

    fn width(&self) -> usize {
        self.row.len()
    }

    fn size(&self) -> usize {
        (0..self.width()).filter_map(|index| self.row.try_get_unchecked::<&[u8], _>(index).ok()).map(<[u8]>::len).sum()
    }

    fn value(&self, index: usize) -> Value {
        // Read as bytes, since the driver takes a zero date for NULL, and a TINYINT(1) that holds 5 for true.
        let Ok(bytes) = self.row.try_get_unchecked::<&[u8], _>(index) else { return Value::Null };
        let column_type = self.row.column(index).type_info();
        let text = || str::from_utf8(bytes).ok();
        let typed = match column_type.name().split(' ').next().unwrap_or_default() {
            "BOOLEAN" | "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" | "YEAR" => {
                Some(integer(bytes, !<u64 as Type<MySql>>::compatible(column_type)))
            }
            "BIT" => Some(Value::integer(bytes.iter().fold(0_u64, |bits, byte| bits << 8 | u64::from(*byte)))),
            "FLOAT" => bytes.try_into().ok().map(|bytes| Value::from_f32(f32::from_le_bytes(bytes))),
            "DOUBLE" => bytes.try_into().ok().map(|bytes| Value::Float(f64::from_le_bytes(bytes))),
            "DECIMAL" => text().and_then(parse_number).map(Value::Number),
            "DATE" => Some(calendar(bytes, None)),
            "DATETIME" => Some(calendar(bytes, Some(&self.zones.resource))),
            "TIMESTAMP" => Some(calendar(bytes, Some(&self.zones.session))),
            "TIME" => Some(time_of_day(bytes)),
            "BINARY" | "VARBINARY" | "TINYBLOB" | "BLOB" | "MEDIUMBLOB" | "LONGBLOB" | "GEOMETRY"
                if !<str as Type<MySql>>::compatible(column_type) =>
            {
                None
            }
            _ => text().map(Value::text),
        };
        typed.unwrap_or_else(|| Value::Bytes(bytes.to_vec()))
    }
}

fn integer(bytes: &[u8], is_signed: bool) -> Value {
    let is_negative = is_signed && bytes.last().is_some_and(|highest| *highest >= 0x80);
    Value::integer(bytes.iter().rev().fold(-i128::from(is_negative), |number, byte| number << 8 | i128::from(*byte)))
}

/// After its length byte, a time leaves off the fields at its end that are zero.
fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| bytes.get(index + 1).copied().unwrap_or(0))
}

/// A DATE, or with a zone a DATETIME. One that no calendar has, such as 0000-00-00, stays text.
fn calendar(bytes: &[u8], zone: Option<&TimeZone>) -> Value {
    let [year_low, year_high, month, day, hour, minute, second, microseconds @ ..] = padded::<11>(bytes);
    let year = i16::from_le_bytes([year_low, year_high]);
    let time = Time::new(hour as i8, minute as i8, second as i8, i32::from_le_bytes(microseconds).saturating_mul(1000));
    match (Date::new(year, month as i8, day as i8), time, zone) {
        (Ok(date), _, None) => Value::Date(date),
        (Ok(date), Ok(time), Some(zone)) => Value::Timestamp(Moment::in_zone(date.to_datetime(time), zone)),
        (.., None) => Value::Text(format!("{year:04}-{month:02}-{day:02}")),
        _ => Value::Text(format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")),
    }
}

fn time_of_day(bytes: &[u8]) -> Value {
    let [is_negative, days, _, _, _, hour, minute, second, microseconds @ ..] = padded::<12>(bytes);
    let (sign, hours) = (if is_negative == 1 { "-" } else { "" }, u32::from(days) * 24 + u32::from(hour));
    let fraction = format!(".{:06}", u32::from_le_bytes(microseconds));
    Value::Text(format!(
        "{sign}{hours:02}:{minute:02}:{second:02}{}",
        fraction.trim_end_matches('0').trim_end_matches('.')
    ))
}
