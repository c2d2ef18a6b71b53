//! Streams two lists at once, without ever holding one connection while it waits in a circle for another.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::batch::{Batch, BatchBuilder, Cell, Packer};
use super::{Datastore, DatastoreError, Limits};

/// What a query would return.
#[derive(Debug, Clone, Default)]
pub struct Shape {
    pub columns: Vec<String>,
    /// Whether it reads a text file, in which empty text and NULL look alike.
    pub reads_text_file: bool,
}

/// A query whose rows are to go to `batches`.
pub struct ListQuery {
    pub datastore: Arc<Datastore>,
    pub sql: String,
    pub most_rows: u64,
    pub batches: mpsc::Sender<Batch>,
}

/// Where a connection puts its batches. It also knows how long the engine has been silent.
pub(super) struct Outlet {
    batches: mpsc::Sender<Batch>,
    most_rows: u64,
    rows: AtomicU64,
    all_rows: Arc<AtomicU64>,
    /// Whether the engine has been heard from since the last look.
    has_pulse: AtomicBool,
    /// Waiting for the reader is not the engine's doing.
    is_held_up: AtomicBool,
}

impl Outlet {
    pub fn new(query: &ListQuery, all_rows: Arc<AtomicU64>) -> Self {
        let (batches, most_rows) = (query.batches.clone(), query.most_rows);
        Self { batches, most_rows, rows: 0.into(), all_rows, has_pulse: false.into(), is_held_up: false.into() }
    }

    #[inline]
    pub fn pulse(&self) {
        self.has_pulse.store(true, Relaxed);
    }

    pub async fn send(&self, batch: Batch) -> Result<(), DatastoreError> {
        let rows = batch.rows as u64;
        self.all_rows.fetch_add(rows, Relaxed);
        if self.rows.fetch_add(rows, Relaxed) + rows > self.most_rows {
            return Err(DatastoreError::TooManyRows(self.most_rows));
        }
        self.is_held_up.store(true, Relaxed);
        let sent = self.batches.send(batch).await;
        self.pulse();
        self.is_held_up.store(false, Relaxed);
        sent.map_err(|_| DatastoreError::Cancelled)
    }

    /// Ends once the engine has kept us waiting for `timeout`.
    pub async fn silence(&self, timeout: Duration) {
        let mut heard = Instant::now();
        while heard.elapsed() < timeout {
            sleep((timeout / 8).min(Duration::from_secs(1))).await;
            if self.has_pulse.swap(false, Relaxed) || self.is_held_up.load(Relaxed) {
                heard = Instant::now();
            }
        }
    }
}

/// Streams up to two queries. Only `Ok` says that the lists are whole: a channel also closes after a fault.
pub async fn stream_lists(mut queries: Vec<ListQuery>, limits: &Limits) -> Result<(), DatastoreError> {
    let limits = &Limits { cancel: limits.cancel.child_token(), ..limits.clone() };
    // Every run reserves in the order of the names, and all that it needs of one datastore at once.
    queries.sort_by(|a, b| a.datastore.resource.name().cmp(b.datastore.resource.name()));
    let mut permits = Vec::new();
    for alike in queries.chunk_by(|a, b| Arc::ptr_eq(&a.datastore, &b.datastore)) {
        let datastore = &alike[0].datastore;
        let wanted = datastore.resource.spec.max_connections.min(alike.len() as u32);
        let mut reserved = datastore.reserve(wanted, limits).await?;
        permits.extend(std::iter::from_fn(|| reserved.split(1)));
    }
    let mut running = Vec::new();
    if permits.len() < queries.len()
        && let (Some(first), Some(permit)) = (queries.pop(), permits.pop())
    {
        let (datastore, batches) = (first.datastore.clone(), first.batches.clone());
        let spooled = spool(first, permit, limits).await?;
        permits.push(datastore.reserve(1, limits).await?);
        running.push(AbortOnDropHandle::new(spawn_blocking(move || replay(spooled, &batches).map_err(no_room))));
    }
    running.extend(queries.into_iter().zip(permits).map(|(query, permit)| start(query, permit, limits)));
    let ends = running.into_iter().map(async |task| ended(task.await).inspect_err(|_| limits.cancel.cancel()));
    let faults = futures::future::join_all(ends).await.into_iter().filter_map(Result::err);
    // The fault of one side cancels the other.
    faults.min_by_key(|fault| *fault == DatastoreError::Cancelled).map_or(Ok(()), Err)
}

type Streaming = AbortOnDropHandle<Result<(), DatastoreError>>;

fn start(query: ListQuery, permit: OwnedSemaphorePermit, limits: &Limits) -> Streaming {
    let limits = limits.clone();
    AbortOnDropHandle::new(tokio::spawn(async move { query.datastore.stream(&query, permit, &limits).await }))
}

fn ended<T>(task: Result<Result<T, DatastoreError>, tokio::task::JoinError>) -> Result<T, DatastoreError> {
    task.map_err(|error| DatastoreError::Lost(error.to_string()))?
}

fn no_room(error: io::Error) -> DatastoreError {
    DatastoreError::Query(format!("a temporary file could not be used: {error}"))
}

/// With one connection for both lists, the first waits in a temporary file.
async fn spool(query: ListQuery, permit: OwnedSemaphorePermit, limits: &Limits) -> Result<File, DatastoreError> {
    let (batches, mut received) = mpsc::channel::<Batch>(2);
    let mut write = move || {
        let (mut file, mut packed) = (BufWriter::new(tempfile::tempfile()?), Packer::default());
        while let Some(batch) = received.blocking_recv() {
            for row in 0..batch.rows {
                packed.0.clear();
                batch.columns.iter().for_each(|column| column.pack(row, &mut packed));
                file.write_all(&packed.0.len().to_le_bytes())?;
                file.write_all(&packed.0)?;
            }
        }
        file.into_inner().map_err(io::IntoInnerError::into_error)
    };
    let writing = spawn_blocking(move || write().map_err(no_room));
    let (streamed, file) = tokio::join!(start(ListQuery { batches, ..query }, permit, limits), writing);
    let file = ended(file)?;
    ended(streamed).map(|()| file)
}

fn replay(mut file: File, batches: &mpsc::Sender<Batch>) -> io::Result<()> {
    file.rewind()?;
    let (mut file, mut builder, mut packed) = (BufReader::new(file), BatchBuilder::default(), Vec::new());
    while !file.fill_buf()?.is_empty() {
        let mut length = 0_usize.to_le_bytes();
        file.read_exact(&mut length)?;
        packed.resize(usize::from_le_bytes(length), 0);
        file.read_exact(&mut packed)?;
        let columns = builder.next_row(Cell::all(&packed).count());
        columns.iter_mut().zip(Cell::all(&packed)).for_each(|(column, cell)| column.push(|out| out.cell(cell)));
        if builder.is_full() && batches.blocking_send(builder.take()).is_err() {
            break;
        }
    }
    // A reader that has gone has a fault of its own to report.
    let _ = batches.blocking_send(builder.take());
    Ok(())
}
