//! Streams two lists at once, without ever holding one connection while it waits in a circle for another.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::batch::{Batch, BatchBuilder, Cell, Packer};
use super::pool::Pool;
use super::seats::Seat;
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
    // Where every run asks in the order of the names, two seldom wait for each other.
    queries.sort_by(|a, b| a.datastore.resource.name().cmp(b.datastore.resource.name()));
    let (mut seats, _paced) = limits.within_run(reserve(&queries)).await?;
    let mut running = Vec::new();
    if seats.len() < queries.len()
        && let (Some(first), Some(seat)) = (queries.pop(), seats.pop())
    {
        let (datastore, batches) = (first.datastore.clone(), first.batches.clone());
        let spooled = spool(first, seat, limits).await?;
        seats.extend(limits.within_run(datastore.pool.seats.take(1)).await?);
        running.push(AbortOnDropHandle::new(spawn_blocking(move || replay(spooled, &batches).map_err(no_room))));
    }
    running.extend(queries.into_iter().zip(seats).map(|(query, seat)| start(query, seat, limits)));
    let ends = running.into_iter().map(async |task| ended(task.await).inspect_err(|_| limits.cancel.cancel()));
    let faults = futures::future::join_all(ends).await.into_iter().filter_map(Result::err);
    // The fault of one side cancels the other.
    faults.min_by_key(|fault| *fault == DatastoreError::Cancelled).map_or(Ok(()), Err)
}

/// How long a connection to one datastore is kept idle for the sake of another's. It grows, for two that are both busy.
const FIRST_HOLD: Duration = Duration::from_millis(200);
const LONGEST_HOLD: Duration = Duration::from_secs(3);

/// A seat for each query, or one for both where there is no more, and then the places among the paced.
async fn reserve(queries: &[ListQuery]) -> (Vec<Seat>, Vec<Seat>) {
    let pools: Vec<_> = queries.iter().map(|query| &query.datastore.pool).collect();
    match pools[..] {
        [left, right] if !Arc::ptr_eq(&left.seats, &right.seats) => {
            let take = async |pool: &Pool| (pool.paced_seats.take(1).await, pool.seats.take(1).await);
            // Waiting for each in turn keeps a slow datastore from tying up the other's connections.
            let (mut first, mut second, mut hold) = (left, right, FIRST_HOLD);
            loop {
                let (paced, mut seats) = take(first).await;
                if let Ok((also_paced, more)) = timeout(hold, take(second)).await {
                    seats.extend(more);
                    if Arc::ptr_eq(first, right) {
                        seats.reverse();
                    }
                    return (seats, paced.into_iter().chain(also_paced).collect());
                }
                (first, second, hold) = (second, first, LONGEST_HOLD.min(hold * 2));
            }
        }
        [only, ..] => (only.seats.take(queries.len() as u32).await, Vec::new()),
        [] => Default::default(),
    }
}

type Streaming = AbortOnDropHandle<Result<(), DatastoreError>>;

fn start(query: ListQuery, seat: Seat, limits: &Limits) -> Streaming {
    let limits = limits.clone();
    AbortOnDropHandle::new(tokio::spawn(async move { query.datastore.stream(&query, seat, &limits).await }))
}

fn ended<T>(task: Result<Result<T, DatastoreError>, tokio::task::JoinError>) -> Result<T, DatastoreError> {
    task.map_err(|error| DatastoreError::Lost(error.to_string()))?
}

fn no_room(error: io::Error) -> DatastoreError {
    DatastoreError::Query(format!("a temporary file could not be used: {error}"))
}

/// With one connection for both lists, the first waits in a temporary file.
async fn spool(query: ListQuery, seat: Seat, limits: &Limits) -> Result<File, DatastoreError> {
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
    let (streamed, file) = tokio::join!(start(ListQuery { batches, ..query }, seat, limits), writing);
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
