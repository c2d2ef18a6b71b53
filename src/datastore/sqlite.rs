use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::tz::TimeZone;
use libsqlite3_sys as ffi;
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, SqlSafeStr, raw_sql};
use tokio::sync::Mutex;

use super::catalog::{self, Catalog};
use super::{
    Column, ColumnKind, Connection, Constraints, DatastoreError, Ending, Shape, Sink, TRUSTED_IDLE, Table, feed,
    prepared_shape, reason, sqlite_rows,
};
use crate::definition::Resource;
use crate::sql::Dialect;
use crate::value::Value;

/// SQLite runs inside this process, and all its connections share this much.
pub(super) const HEAP_BYTES: i64 = 256 << 20;

struct Sqlite {
    connection: Arc<Mutex<SqliteConnection>>,
    must_stop: Arc<AtomicBool>,
    zone: TimeZone,
    opened: Instant,
}

pub(super) async fn connect(resource: &Resource, path: &Path) -> Result<Box<dyn Connection>, String> {
    let options = SqliteConnectOptions::new().filename(path).read_only(true).pragma("query_only", "ON").with_regexp();
    // The query's own time-out is what ends a wait for a writer's lock.
    let options = options.busy_timeout(Duration::from_secs(3600)).disable_statement_logging();
    let mut connection = options.connect().await.map_err(reason)?;
    let must_stop = Arc::new(AtomicBool::new(false));
    let flag = must_stop.clone();
    let mut handle = connection.lock_handle().await.map_err(reason)?;
    handle.set_progress_handler(10_000, move || !flag.load(Ordering::Relaxed));
    let database = handle.as_raw_handle().as_ptr();
    // SAFETY: the handle is open and locked, and the calls take the arguments that SQLite documents.
    unsafe {
        ffi::sqlite3_hard_heap_limit64(HEAP_BYTES);
        // Even a read-only connection can write another file by ATTACH or VACUUM INTO.
        ffi::sqlite3_limit(database, ffi::SQLITE_LIMIT_ATTACHED, 0);
        // Otherwise a misspelt "column" is taken for text, which is never NULL, and the check passes.
        ffi::sqlite3_db_config(database, ffi::SQLITE_DBCONFIG_DQS_DML, 0, std::ptr::null_mut::<i32>());
    }
    drop(handle);
    let connection = Arc::new(Mutex::new(connection));
    Ok(Box::new(Sqlite { connection, must_stop, zone: resource.zone().clone(), opened: Instant::now() }))
}

#[async_trait]
impl Connection for Sqlite {
    async fn query(&mut self, sql: &str, _: Duration, sink: &mut Sink<'_>) -> Result<Ending, DatastoreError> {
        let rows = sqlite_rows::rows(self.connection.clone().lock_owned().await, sql.to_owned(), self.zone.clone());
        feed(rows, |row| sink(&row)).await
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
        // A statement that was prepared earlier would show the columns of that time.
        let mut connection = self.connection.lock().await;
        sqlx::Connection::clear_cached_statements(&mut *connection).await?;
        Ok(prepared_shape(&connection.prepare(AssertSqlSafe(sql).into_sql_str()).await?))
    }

    fn stopper(&self) -> BoxFuture<'static, ()> {
        let must_stop = self.must_stop.clone();
        async move { must_stop.store(true, Ordering::Relaxed) }.boxed()
    }

    /// Opening is cheap, and an old connection would go on reading a file that has since been replaced.
    async fn is_usable(&mut self, _: Duration) -> bool {
        self.opened.elapsed() < TRUSTED_IDLE
    }
}

impl Catalog for Sqlite {
    const DIALECT: Dialect = Dialect::Sqlite;

    fn tables(_: bool) -> String {
        "SELECT 'main', 'main', name FROM sqlite_master WHERE type IN ('table', 'view')".to_owned()
    }

    fn offered_tables(is_qualified: bool) -> String {
        format!("{} AND name NOT GLOB 'sqlite_*'", Self::tables(is_qualified))
    }

    fn constraints_query(_: &str, table: &str) -> Option<String> {
        let table = Self::DIALECT.text(table);
        // A foreign key that names no columns refers to its parent's primary key.
        Some(format!(
            "SELECT 'required', '', cid, CAST(name AS BLOB), NULL, NULL, NULL FROM pragma_table_xinfo({table}) \
               WHERE \"notnull\" \
             UNION ALL SELECT 'primary', '', pk, CAST(name AS BLOB), NULL, NULL, NULL FROM pragma_table_xinfo({table}) \
               WHERE pk > 0 \
             UNION ALL SELECT 'unique', i.seq, c.seqno, CAST(c.name AS BLOB), NULL, NULL, NULL \
               FROM pragma_index_list({table}) i, pragma_index_info(i.name) c WHERE i.\"unique\" AND NOT i.partial \
             UNION ALL SELECT 'foreign', f.id, f.seq, CAST(f.\"from\" AS BLOB), NULL, CAST(f.\"table\" AS BLOB), \
               CAST(COALESCE(f.\"to\", (SELECT name FROM pragma_table_info(f.\"table\") WHERE pk = f.seq + 1)) AS BLOB) \
               FROM pragma_foreign_key_list({table}) f \
             ORDER BY 1, 2, 3"
        ))
    }

    fn columns(_: &str, table: &str) -> String {
        format!(
            "SELECT CAST(name AS BLOB), UPPER(type) FROM pragma_table_xinfo({}) WHERE hidden <> 1",
            Self::DIALECT.text(table)
        )
    }

    fn column(row: &[Value]) -> Option<Column> {
        let [Value::Bytes(name), Value::Text(declared)] = row else { return None };
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        let kind = match () {
            () if has(&["INT", "NUM", "DEC"]) => ColumnKind::Exact,
            () if has(&["CHAR", "CLOB", "TEXT"]) => ColumnKind::Text,
            () if has(&["REAL", "FLOA", "DOUB"]) => ColumnKind::Float64,
            () if has(&["BOOL"]) => ColumnKind::Boolean,
            () if has(&["DATETIME", "TIMESTAMP"]) => ColumnKind::Timestamp,
            () if has(&["DATE"]) => ColumnKind::Date,
            () => ColumnKind::Untyped,
        };
        Some(Column::new(String::from_utf8_lossy(name).into_owned(), declared.clone(), kind))
    }
}

/// Fills an empty database file. Nothing else in this module can write.
pub async fn create_sample_database(path: &Path, script: &str) -> Result<(), DatastoreError> {
    let mut connection = SqliteConnectOptions::new().filename(path).connect().await?;
    raw_sql(AssertSqlSafe(script)).execute(&mut connection).await?;
    Ok(sqlx::Connection::close(connection).await?)
}
