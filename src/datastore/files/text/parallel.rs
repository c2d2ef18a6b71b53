//! Works through a sequence on all cores, and keeps its order.

use std::sync::{Arc, Mutex};

use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::{mpsc, oneshot};

use super::super::cores;
use super::super::error::{FileError, Result};

/// Reading a file is sequential, so more threads than this would only wait for it.
const MOST_THREADS: usize = 8;
/// How many results each thread may be ahead of their reader.
const LEAD: usize = 4;

/// Each thread takes the next item itself, so that the bytes it has read are still in its core's cache.
///
/// Nothing is done until the stream is polled, and no more once it is dropped.
pub fn map_in_order<Item, T: Send + 'static>(
    items: impl Iterator<Item = Result<Item>> + Send + 'static,
    work: impl Fn(Item) -> Result<T> + Send + Sync + 'static,
) -> BoxStream<'static, Result<T>> {
    let started = async move {
        let threads = cores().min(MOST_THREADS);
        let (places, mut queue) = mpsc::channel(threads * LEAD);
        let shared = Arc::new((Mutex::new(items.fuse()), work, places));
        for shared in std::iter::repeat_n(shared, threads) {
            tokio::task::spawn_blocking(move || {
                let (items, work, places) = &*shared;
                while let Ok(mut items) = items.lock() {
                    // The place in the queue is taken first, so that a thread that dies leaves a gap to be seen.
                    let (result, place) = oneshot::channel();
                    let item = places.blocking_send(place).ok().and_then(|()| items.next());
                    drop(items);
                    let is_over = item.is_none();
                    if result.send(item.map(|item| item.and_then(work))).is_err() || is_over {
                        break;
                    }
                }
            });
        }
        stream::poll_fn(move |context| queue.poll_recv(context))
    };
    let results = stream::once(started).flatten();
    results.filter_map(|place| async { place.await.unwrap_or(Some(Err(FileError::EndedEarly))) }).boxed()
}
