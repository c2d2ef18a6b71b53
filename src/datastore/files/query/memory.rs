//! The memory that all queries on files share.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};

/// Past this, sorts, groups and joins spill to temporary files.
const SHARED_BYTES: usize = 384 << 20;
/// What any one step of a query may hold, however much the others have taken.
const ASSURED_BYTES: usize = 24 << 20;

/// DataFusion's fair pool spills while most memory is free, and its greedy one lets a large query fail the small ones.
#[derive(Debug, Default)]
pub struct SharedMemory {
    used: AtomicUsize,
}

impl fmt::Display for SharedMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} MiB", SHARED_BYTES >> 20)
    }
}

impl MemoryPool for SharedMemory {
    fn name(&self) -> &str {
        "files"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.used.fetch_add(bytes, Ordering::Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.used.fetch_sub(bytes, Ordering::Relaxed);
    }

    fn try_grow(&self, step: &MemoryReservation, bytes: usize) -> Result<()> {
        let is_assured = step.size().saturating_add(bytes) <= ASSURED_BYTES;
        let grown = |used: usize| used.checked_add(bytes).filter(|grown| is_assured || *grown <= SHARED_BYTES);
        self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grown).map(drop).map_err(|_| {
            DataFusionError::ResourcesExhausted(format!("{} can't keep within {self}", step.consumer().name()))
        })
    }

    fn reserved(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(SHARED_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::execution::memory_pool::MemoryConsumer;

    use super::*;

    #[test]
    fn a_step_may_take_all_that_is_free_and_small_ones_still_run() {
        let memory: Arc<dyn MemoryPool> = Arc::new(SharedMemory::default());
        let [large, small] = ["large", "small"].map(|name| MemoryConsumer::new(name).register(&memory));
        assert!(large.try_grow(SHARED_BYTES).is_ok() && large.try_grow(1).is_err());
        assert!(small.try_grow(ASSURED_BYTES).is_ok() && small.try_grow(1).is_err());
        drop(large);
        assert!(small.try_grow(1).is_ok());
    }
}
