//! An SQLite file, opened read-only.

mod catalog;
mod rows;
mod time;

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

use super::connection::{feed, prepared_shape, reason};
use super::{Connection, DatastoreError, Ending, Shape, Sink, TRUSTED_IDLE};
use crate::definition::Resource;
use crate::sql::cast::SQLITE_TIME;

/// SQLite runs inside this process, and all its connections share this much.
const HEAP_BYTES: i64 = 256 << 20;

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
    let zone = resource.zone().clone();
    let options = options.collation(SQLITE_TIME, move |left, right| time::order(left, right, &zone));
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
        time::add_function(database);
    }
    drop(handle);
    let connection = Arc::new(Mutex::new(connection));
    Ok(Box::new(Sqlite { connection, must_stop, zone: resource.zone().clone(), opened: Instant::now() }))
}

#[async_trait]
impl Connection for Sqlite {
    async fn query(&mut self, sql: &str, _: Duration, sink: &mut Sink<'_>) -> Result<Ending, DatastoreError> {
        let rows = rows::read(self.connection.clone().lock_owned().await, sql.to_owned(), self.zone.clone());
        feed(rows, |row| sink(&row)).await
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

/// Fills an empty database file. Nothing else in this module can write.
pub async fn create_sample_database(path: &Path, script: &str) -> Result<(), DatastoreError> {
    let mut connection = SqliteConnectOptions::new().filename(path).connect().await?;
    raw_sql(AssertSqlSafe(script)).execute(&mut connection).await?;
    Ok(sqlx::Connection::close(connection).await?)
}
