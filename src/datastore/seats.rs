//! The right to use a connection. How many there are can change while they are in use, as controllers come and go.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

pub(super) struct Seats {
    free: Semaphore,
    limit: watch::Sender<u32>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    taken: u32,
    /// Seats that are past a lowered limit, and go when they are given back.
    owed: u32,
    waiting: usize,
    /// Since when somebody or other has been waiting.
    crowded_since: Option<Instant>,
}

pub(super) struct Seat(Arc<Seats>);

/// How a datastore's connections stand.
#[derive(Debug, Clone, Copy)]
pub struct Occupancy {
    pub limit: u32,
    pub taken: u32,
    pub crowded_for: Option<Duration>,
}

struct InLine<'a>(&'a Seats);

impl Default for Seats {
    fn default() -> Self {
        Self { free: Semaphore::new(0), limit: watch::Sender::new(0), tally: Mutex::default() }
    }
}

impl Seats {
    pub fn set_limit(&self, limit: u32) {
        let mut tally = self.tally.lock();
        let before = *self.limit.borrow();
        if limit != before {
            self.limit.send_replace(limit);
            tally.owed += before.saturating_sub(limit);
            tally.owed -= self.free.forget_permits(tally.owed as usize) as u32;
            self.release(&mut tally, limit.saturating_sub(before));
        }
    }

    pub fn occupancy(&self) -> Occupancy {
        let tally = self.tally.lock();
        let crowded_for = tally.crowded_since.map(|since| since.elapsed());
        Occupancy { limit: *self.limit.borrow(), taken: tally.taken, crowded_for }
    }

    /// Waits in line for `most` seats at once, or for all if there are fewer.
    pub async fn take(self: &Arc<Self>, most: u32) -> Vec<Seat> {
        let _in_line = InLine::join(self);
        let mut limit = self.limit.subscribe();
        loop {
            let count = most.min(*limit.borrow_and_update()).max(1);
            tokio::select! {
                biased;
                Ok(permits) = self.free.acquire_many(count) => permits.forget(),
                _ = limit.changed(), if count > 1 => continue,
            }
            let mut tally = self.tally.lock();
            if tally.owed == 0 {
                tally.taken += count;
                return (0..count).map(|_| Seat(self.clone())).collect();
            }
            // These were on their way to us when the limit fell.
            self.release(&mut tally, count);
        }
    }

    fn release(&self, tally: &mut Tally, count: u32) {
        let paid = tally.owed.min(count);
        tally.owed -= paid;
        self.free.add_permits((count - paid) as usize);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut tally = self.0.tally.lock();
        tally.taken -= 1;
        self.0.release(&mut tally, 1);
    }
}

impl<'a> InLine<'a> {
    fn join(seats: &'a Seats) -> Self {
        let mut tally = seats.tally.lock();
        tally.waiting += 1;
        tally.crowded_since.get_or_insert_with(Instant::now);
        Self(seats)
    }
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        let mut tally = self.0.tally.lock();
        tally.waiting -= 1;
        if tally.waiting == 0 {
            tally.crowded_since = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn no_seat_is_given_past_the_limit_and_none_is_lost_however_it_changes() {
        let mut random = fastrand::Rng::with_seed(8);
        let (seats, mut held, mut waiting) = (Arc::new(Seats::default()), Vec::new(), Vec::new());
        for _ in 0..5_000 {
            match random.u8(..5) {
                0 => seats.set_limit(random.u32(..5)),
                1 => waiting.push(tokio::task::unconstrained(seats.take(random.u32(1..3))).boxed()),
                2 if !waiting.is_empty() => drop(waiting.remove(random.usize(..waiting.len()))),
                _ => drop(held.pop()),
            }
            waiting.retain_mut(|taking| {
                let Some(taken) = taking.now_or_never() else { return true };
                held.extend(taken);
                assert!(held.len() as u32 <= seats.occupancy().limit);
                false
            });
        }
        drop((held, waiting));
        seats.set_limit(3);
        assert_eq!(seats.take(9).await.len(), 3);
        assert_eq!(seats.occupancy().crowded_for, None);
    }
}
