//! Steps through an SQLite query. The driver would copy a thousand rows ahead, however long they are.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt, stream};
use jiff::tz::TimeZone;
use libsqlite3_sys as ffi;
use sqlx::SqliteConnection;
use tokio::sync::{OwnedMutexGuard, mpsc, oneshot};

use super::HEAP_BYTES;
use crate::datastore::{DatastoreError, LONGEST_ROW, Row};
use crate::value::{Value, parse_time};

/// Most readers want no more than these, so none of them waits for a later row.
const FIRST_ROWS: usize = 16;
const CHUNK_BYTES: usize = 256 << 10;
const LONGEST_WAIT: Duration = Duration::from_millis(50);

pub struct SqliteRow {
    names: Arc<[String]>,
    values: Vec<Value>,
    size: usize,
}

impl Row for SqliteRow {
    fn names(&self) -> Vec<String> {
        self.names.to_vec()
    }

    fn width(&self) -> usize {
        self.values.len()
    }

    fn size(&self) -> usize {
        self.size
    }

    fn value(&self, index: usize) -> Value {
        self.values.get(index).cloned().unwrap_or(Value::Null)
    }
}

/// Runs a query on a thread of its own, which may wait for a writer's lock without holding up the program's end.
pub fn read(
    mut connection: OwnedMutexGuard<SqliteConnection>,
    sql: String,
    zone: TimeZone,
) -> impl Stream<Item = Result<SqliteRow, DatastoreError>> {
    let ((sender, mut chunks), (tell_ending, ending)) = (mpsc::channel(1), oneshot::channel());
    let mut read = move || {
        let mut handle = futures::executor::block_on(connection.lock_handle())?;
        // SAFETY: the handle stays open and locked for as long as the statement lives.
        let statement = unsafe { Statement::prepare(handle.as_raw_handle(), &sql) }?;
        statement.send_rows(&zone, &sender)
    };
    // A thread that never starts, or panics, tells of no ending.
    let _ = std::thread::Builder::new().name("sqlite".to_owned()).spawn(move || tell_ending.send(read()));
    let failure = stream::once(ending).filter_map(async |ending| match ending {
        Ok(ending) => ending.err().map(Err),
        Err(_) => Some(Err(DatastoreError::Lost("SQLite's thread ended early".to_owned()))),
    });
    stream::poll_fn(move |context| chunks.poll_recv(context)).flat_map(stream::iter).map(Ok).chain(failure)
}

struct Statement {
    database: *mut ffi::sqlite3,
    raw: *mut ffi::sqlite3_stmt,
}

/// # Safety
///
/// `text` is null, or ends in NUL.
unsafe fn owned(text: *const c_char) -> String {
    // SAFETY: the caller vouches for it.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

impl Statement {
    /// # Safety
    ///
    /// `database` is open, and nothing else uses it, until the statement is dropped.
    unsafe fn prepare(database: NonNull<ffi::sqlite3>, sql: &str) -> Result<Self, DatastoreError> {
        let not_one = || DatastoreError::Query("the SQL is not one statement".to_owned());
        let length = c_int::try_from(sql.len()).map_err(|_| not_one())?;
        let (mut statement, mut rest) = (Self { database: database.as_ptr(), raw: ptr::null_mut() }, ptr::null());
        // SAFETY: `sql` has `length` bytes, and SQLite keeps no pointer into it.
        let code = unsafe {
            ffi::sqlite3_prepare_v2(statement.database, sql.as_ptr().cast(), length, &mut statement.raw, &mut rest)
        };
        match code {
            ffi::SQLITE_OK if !statement.raw.is_null() && rest == sql.as_bytes().as_ptr_range().end.cast() => {
                Ok(statement)
            }
            ffi::SQLITE_OK => Err(not_one()),
            code => Err(statement.error(code)),
        }
    }

    fn error(&self, code: c_int) -> DatastoreError {
        DatastoreError::Query(match code {
            ffi::SQLITE_NOMEM => {
                format!("the query needs more memory than the {} MiB that SQLite is given", HEAP_BYTES >> 20)
            }
            // SAFETY: the database is open, and the message is copied at once.
            _ => unsafe { owned(ffi::sqlite3_errmsg(self.database)) },
        })
    }

    fn step(&self) -> Result<bool, DatastoreError> {
        // SAFETY: the statement is prepared.
        match unsafe { ffi::sqlite3_step(self.raw) } {
            ffi::SQLITE_ROW => Ok(true),
            ffi::SQLITE_DONE => Ok(false),
            code => Err(self.error(code)),
        }
    }

    fn send_rows(&self, zone: &TimeZone, sender: &mpsc::Sender<Vec<SqliteRow>>) -> Result<(), DatastoreError> {
        // The first step may prepare the statement anew, with other columns.
        let mut has_row = self.step()?;
        // SAFETY: each index is that of a column.
        let (names, declared): (Vec<String>, Vec<String>) = (0..unsafe { ffi::sqlite3_column_count(self.raw) })
            .map(|at| unsafe {
                (owned(ffi::sqlite3_column_name(self.raw, at)), owned(ffi::sqlite3_column_decltype(self.raw, at)))
            })
            .unzip();
        // SQLite keeps times as ISO text. So that is a time, unless it comes straight from a column declared as text.
        let is_text = |declared: &str| ["CHAR", "CLOB", "TEXT"].iter().any(|word| declared.contains(word));
        let zones: Vec<_> = declared.iter().map(|name| (!is_text(&name.to_uppercase())).then_some(zone)).collect();
        let names: Arc<[String]> = names.into();
        let (mut chunk, mut bytes, mut count, mut sent) = (Vec::new(), 0, 0, Instant::now());
        while has_row {
            let mut size = 0;
            let values = (0..).zip(&zones).map(|(at, zone)| self.value(at, *zone, &mut size));
            let values: Vec<Value> = values.collect::<Result<_, _>>()?;
            (bytes, count) = (bytes + size + size_of_val(&values[..]), count + 1);
            chunk.push(SqliteRow { names: names.clone(), values, size });
            if count <= FIRST_ROWS || bytes >= CHUNK_BYTES || sent.elapsed() >= LONGEST_WAIT {
                sender.blocking_send(std::mem::take(&mut chunk)).map_err(|_| DatastoreError::Cancelled)?;
                (bytes, sent) = (0, Instant::now());
            }
            has_row = self.step()?;
        }
        sender.blocking_send(chunk).map_err(|_| DatastoreError::Cancelled)
    }

    /// With a `zone`, text may be a time. `size` grows by the value's length, and nothing past the limit is copied.
    fn value(&self, at: c_int, zone: Option<&TimeZone>, size: &mut usize) -> Result<Value, DatastoreError> {
        // SAFETY: the statement is at a row that has this column, and the bytes are copied before it moves on.
        let (is_text, bytes) = unsafe {
            let (is_text, start) = match ffi::sqlite3_column_type(self.raw, at) {
                ffi::SQLITE_NULL => return Ok(Value::Null),
                ffi::SQLITE_INTEGER => return Ok(Value::integer(ffi::sqlite3_column_int64(self.raw, at))),
                ffi::SQLITE_FLOAT => return Ok(Value::Float(ffi::sqlite3_column_double(self.raw, at))),
                ffi::SQLITE_TEXT => (true, ffi::sqlite3_column_text(self.raw, at)),
                _ => (false, ffi::sqlite3_column_blob(self.raw, at).cast()),
            };
            // Both an empty blob and a value that found no memory have no address.
            if start.is_null() && (is_text || ffi::sqlite3_errcode(self.database) == ffi::SQLITE_NOMEM) {
                return Err(self.error(ffi::SQLITE_NOMEM));
            }
            let length = ffi::sqlite3_column_bytes(self.raw, at) as usize;
            (is_text, if start.is_null() { &[] } else { std::slice::from_raw_parts(start, length) })
        };
        *size += bytes.len();
        if *size > LONGEST_ROW {
            return Err(DatastoreError::RowTooLong);
        }
        let Some(text) = is_text.then(|| str::from_utf8(bytes).ok()).flatten() else {
            return Ok(Value::Bytes(bytes.to_vec()));
        };
        Ok(zone.and_then(|zone| Some(parse_time(text)?.in_zone(zone))).unwrap_or_else(|| Value::text(text)))
    }
}

impl Drop for Statement {
    fn drop(&mut self) {
        // SAFETY: the statement is prepared or null, and is not used again.
        unsafe { ffi::sqlite3_finalize(self.raw) };
    }
}
