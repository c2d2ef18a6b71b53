//! The memory that all queries on files share.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};

/// There is this much for the steps that can spill, such as sorts and groups, and as much again for those that can't.
const SHARED_BYTES: usize = 192 << 20;
/// What any one step of a query may hold, however much the others have taken.
const ASSURED_BYTES: usize = 24 << 20;
/// The step with which a sort spills. It is never refused, since it takes over memory that the sort gives up.
const SPILLING_STEP: &str = "ExternalSorterMerge";
/// Bounds what that step holds when it reads the spilled runs back.
pub const MOST_RUNS_AT_ONCE: usize = 32;

/// DataFusion's fair pool spills while most memory is free, and its greedy one lets a large query fail the small ones.
#[derive(Debug, Default)]
pub struct SharedMemory {
    spillable: AtomicUsize,
    fixed: AtomicUsize,
}

impl SharedMemory {
    fn used_by_kind_of(&self, step: &MemoryReservation) -> &AtomicUsize {
        if step.consumer().can_spill() { &self.spillable } else { &self.fixed }
    }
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

    fn grow(&self, step: &MemoryReservation, bytes: usize) {
        self.used_by_kind_of(step).fetch_add(bytes, Ordering::Relaxed);
    }

    fn shrink(&self, step: &MemoryReservation, bytes: usize) {
        self.used_by_kind_of(step).fetch_sub(bytes, Ordering::Relaxed);
    }

    fn try_grow(&self, step: &MemoryReservation, bytes: usize) -> Result<()> {
        let is_assured =
            step.size().saturating_add(bytes) <= ASSURED_BYTES || step.consumer().name().starts_with(SPILLING_STEP);
        let grown = |used: usize| used.checked_add(bytes).filter(|grown| is_assured || *grown <= SHARED_BYTES);
        self.used_by_kind_of(step).fetch_update(Ordering::Relaxed, Ordering::Relaxed, grown).map(drop).map_err(|_| {
            DataFusionError::ResourcesExhausted(format!("{} can't keep within {self}", step.consumer().name()))
        })
    }

    fn reserved(&self) -> usize {
        self.spillable.load(Ordering::Relaxed) + self.fixed.load(Ordering::Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(2 * SHARED_BYTES)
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
        assert!(large.try_grow(192 << 20).is_ok() && large.try_grow(1).is_err());
        assert!(small.try_grow(ASSURED_BYTES).is_ok() && small.try_grow(1).is_err());
        drop(large);
        assert!(small.try_grow(1).is_ok());
    }

    #[test]
    fn a_sort_can_spill_when_all_memory_is_taken() {
        let memory: Arc<dyn MemoryPool> = Arc::new(SharedMemory::default());
        let sort = MemoryConsumer::new("sort").with_can_spill(true).register(&memory);
        assert!(sort.try_grow(SHARED_BYTES).is_ok() && sort.try_grow(1).is_err());
        let join = MemoryConsumer::new("join").register(&memory);
        assert!(join.try_grow(SHARED_BYTES).is_ok() && join.try_grow(1).is_err());
        assert!(MemoryConsumer::new("ExternalSorterMerge[1]").register(&memory).try_grow(SHARED_BYTES).is_ok());
    }
}
