//! Puts every row of two streams on a shelf.
//!
//! Where the lists happen to run in step, a pair that plainly matches is shelved as its key alone. That saves work and
//! decides nothing: any other row is shelved whole, and finds its partner there wherever it came.

use tokio::sync::mpsc::Receiver;

use super::key::{self, KeyMaker};
use super::lists::ListError;
use super::plan::{ListPlan, SIDES};
use super::shelves::{Origin, Shelves};
use crate::datastore::batch::{Batch, Packed, Packer};

/// How many rows ahead a partner is looked for, for each row that would be given up without one.
const REACH: usize = 64;

pub struct Aligned {
    pub shelves: Shelves,
    pub rows: u64,
}

struct Cursor<'a> {
    side: usize,
    plan: &'a ListPlan,
    batches: Receiver<Batch>,
    batch: Batch,
    keys: Packed,
    /// The next row of the batch.
    at: usize,
    shelved: u64,
}

/// The first `whole_rows` rows, of both sides together, keep their values even if they match.
pub fn align(
    plan: &ListPlan,
    [left, right]: [Receiver<Batch>; 2],
    whole_rows: u64,
    mut shelves: Shelves,
) -> Result<Aligned, ListError> {
    let (mut left, mut right) = (Cursor::new(0, plan, left)?, Cursor::new(1, plan, right)?);
    let maker = KeyMaker::new(plan, [&left, &right].map(|cursor| (cursor.batch.rows > 0).then_some(&cursor.batch)));
    for cursor in [&mut left, &mut right].into_iter().filter(|cursor| cursor.batch.rows > 0) {
        cursor.keys = maker.keys(&cursor.batch, cursor.side);
    }
    let mut stride = 1;
    loop {
        let (left_rest, right_rest) = (left.fill(&maker)?, right.fill(&maker)?);
        let rows = left.shelved + right.shelved;
        let (skip_left, skip_right) = match left_rest.min(right_rest) {
            0 if left_rest + right_rest == 0 => return Ok(Aligned { shelves, rows }),
            0 => (left_rest, right_rest),
            both if rows < whole_rows => (both, both),
            both => match left.keys.common_run(left.at, &right.keys, right.at, both) {
                0 => find_step(&left, &right, stride * REACH).unwrap_or_else(|| {
                    let skipped = both.min(stride);
                    stride = (stride * 4).min(1 << 16);
                    (skipped, skipped)
                }),
                run => {
                    shelve_pairs(&mut left, &mut right, run, &mut shelves)?;
                    stride = 1;
                    continue;
                }
            },
        };
        (0..skip_left).try_for_each(|_| left.shelve(&mut shelves))?;
        (0..skip_right).try_for_each(|_| right.shelve(&mut shelves))?;
    }
}

/// The fewest rows that one side must skip to be in step again.
fn find_step(left: &Cursor, right: &Cursor, reach: usize) -> Option<(usize, usize)> {
    (1..reach.min(left.rest().max(right.rest()))).find_map(|ahead| {
        if ahead < left.rest() && left.key(ahead) == right.key(0) {
            Some((ahead, 0))
        } else {
            (ahead < right.rest() && right.key(ahead) == left.key(0)).then_some((0, ahead))
        }
    })
}

/// Shelves the next `count` rows of both sides, whose keys are equal.
fn shelve_pairs(left: &mut Cursor, right: &mut Cursor, count: usize, shelves: &mut Shelves) -> Result<(), ListError> {
    let plan = left.plan;
    let mut is_in_doubt = vec![false; count];
    let (mut left_scratch, mut right_scratch) = (Packer::default(), Packer::default());
    for (pick, rule) in (plan.key_count()..).zip(&plan.rules) {
        let [observed, expected] =
            [&*left, &*right].map(|cursor| &cursor.batch.columns[plan.sides[cursor.side].picks[pick]]);
        let mut look_closer = |ahead: usize| {
            if !is_in_doubt[ahead] {
                let cells = (
                    observed.cell(left.at + ahead, &mut left_scratch),
                    expected.cell(right.at + ahead, &mut right_scratch),
                );
                is_in_doubt[ahead] = rule.quick(cells.0, cells.1) != Some(true);
            }
        };
        if rule.trusts_sameness() {
            observed.unless_same(left.at, expected, right.at, count, look_closer);
        } else {
            (0..count).for_each(&mut look_closer);
        }
    }
    for is_in_doubt in is_in_doubt {
        if is_in_doubt || key::is_blank(left.key(0)) {
            left.shelve(shelves)?;
            right.shelve(shelves)?;
        } else {
            shelves.put(Origin::MatchingPair, left.key(0), |_| {})?;
            left.advance();
            right.advance();
        }
    }
    Ok(())
}

impl<'a> Cursor<'a> {
    fn new(side: usize, plan: &'a ListPlan, batches: Receiver<Batch>) -> Result<Self, ListError> {
        let batch = Batch { columns: Vec::new(), rows: 0 };
        let mut cursor = Self { side, plan, batches, batch, keys: Packed::default(), at: 0, shelved: 0 };
        cursor.receive().map(|_| cursor)
    }

    /// Waits for a batch with rows, and says whether one came.
    fn receive(&mut self) -> Result<bool, ListError> {
        let Some(batch) = std::iter::from_fn(|| self.batches.blocking_recv()).find(|batch| batch.rows > 0) else {
            return Ok(false);
        };
        if batch.columns.len() != self.plan.sides[self.side].columns.len() {
            return Err(ListError::ColumnsChanged(SIDES[self.side]));
        }
        (self.batch, self.at) = (batch, 0);
        Ok(true)
    }

    /// The number of rows at hand, which is 0 only at the end of the list.
    fn fill(&mut self, maker: &KeyMaker) -> Result<usize, ListError> {
        if self.rest() == 0 && self.receive()? {
            self.keys = maker.keys(&self.batch, self.side);
        }
        Ok(self.rest())
    }

    fn rest(&self) -> usize {
        self.batch.rows - self.at
    }

    #[inline]
    fn key(&self, ahead: usize) -> &[u8] {
        self.keys.entries(self.at + ahead, 1)
    }

    fn advance(&mut self) {
        self.at += 1;
        self.shelved += 1;
    }

    fn shelve(&mut self, shelves: &mut Shelves) -> Result<(), ListError> {
        let picks = &self.plan.sides[self.side].picks;
        let values = |out: &mut Packer| picks.iter().for_each(|pick| self.batch.columns[*pick].pack(self.at, out));
        shelves.put([Origin::Left, Origin::Right][self.side], self.key(0), values)?;
        self.advance();
        Ok(())
    }
}
