//! MySQL and MariaDB.

mod catalog;
mod row;
mod zone;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, Executor, SqlSafeStr, raw_sql};

use self::row::BinaryRow;
use self::zone::Zones;
use super::connection::{feed, prepared_shape, reason};
use super::meter::{Meter, SinceLastRow, dial};
use super::{Connection, DatastoreError, Ending, Shape, Sink, TRUSTED_IDLE};
use crate::address::server_url;
use crate::definition::Resource;

const PARAMETERS: &[&str] =
    &["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "sslmode", "sslca", "sslcert", "sslkey", "socket"];
const SOCKET: &str = "mysql.sock";

const SETTINGS: &[&str] = &[
    // Our literals, and the gate, take a backslash to be an escape.
    "sql_mode = REPLACE(REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', ''), 'PAD_CHAR_TO_FULL_LENGTH', '')",
    // A list is read no faster than its partner, which may be silent for the longest query time-out.
    "net_write_timeout = 7200",
    // These two cut a result short without an error, and what is left of two lists or checksums may well be equal.
    "sql_select_limit = 18446744073709551615",
    "group_concat_max_len = 1073741824",
];

struct MySqlServer {
    connection: MySqlConnection,
    meter: Meter,
    pending: SinceLastRow,
    options: MySqlConnectOptions,
    id: u64,
    is_mariadb: bool,
    zones: Zones,
}

pub(super) async fn connect(resource: &Resource, address: &str) -> Result<Box<dyn Connection>, String> {
    let options = options(resource, address)?;
    let server = dial(options.get_socket().cloned(), options.get_host(), options.get_port()).boxed();
    let pending = SinceLastRow::default();
    let driver = |folder: Option<&Path>| {
        let options = folder.map(|it| it.join(SOCKET)).into_iter().fold(options.clone(), MySqlConnectOptions::socket);
        async move { options.connect().await }
    };
    let (mut connection, meter) = Meter::connect(server, pending.clone(), SOCKET, driver).await.map_err(reason)?;
    let settings = format!("SET SESSION {}", SETTINGS.join(", "));
    raw_sql(AssertSqlSafe(settings)).execute(&mut connection).await.map_err(reason)?;
    let identity = sqlx::query_as("SELECT CAST(CONNECTION_ID() AS UNSIGNED), VERSION()");
    let (id, version): (u64, String) = identity.fetch_one(&mut connection).await.map_err(reason)?;
    let (is_mariadb, zones) = (version.contains("MariaDB"), Zones::enter(&mut connection, resource).await?);
    Ok(Box::new(MySqlServer { connection, meter, pending, options, id, is_mariadb, zones }))
}

fn options(resource: &Resource, address: &str) -> Result<MySqlConnectOptions, String> {
    let url = server_url(address, &["mysql", "mariadb"], PARAMETERS)?;
    // `||` keeps the meaning that it has in the user's own client.
    let mut options =
        MySqlConnectOptions::from_url(&url).map_err(reason)?.pipes_as_concat(false).disable_statement_logging();
    let names_authority = url.query_pairs().any(|(key, _)| key == "ssl-ca" || key == "sslca");
    // The driver trusts the public authorities too, and anyone can get a certificate for some other name from those.
    if names_authority && matches!(options.get_ssl_mode(), MySqlSslMode::Preferred | MySqlSslMode::Required) {
        options = options.ssl_mode(MySqlSslMode::VerifyIdentity);
    }
    if let Some(database) = &resource.spec.schema {
        options = options.database(database);
    }
    Ok(options)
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

    async fn shape(&mut self, sql: &str, _: Duration) -> Result<(Shape, Ending), DatastoreError> {
        self.pending.reset();
        // A statement that was prepared earlier would show the columns of that time.
        self.connection.clear_cached_statements().await?;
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
