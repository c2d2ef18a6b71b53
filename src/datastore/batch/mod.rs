//! The rows of a long result, some thousands at a time, by column.

mod packed;

pub use packed::{Cell, Packed, Packer};

use crate::value::Value;

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;

pub struct Batch {
    pub columns: Vec<Cells>,
    pub rows: usize,
}

/// One column of a batch.
pub enum Cells {
    Packed(Packed),
}

impl Cells {
    /// A whole number, where that is quick to see.
    #[inline]
    pub fn integer(&self, row: usize) -> Option<i128> {
        match self {
            Self::Packed(cells) => cells.cell(row).as_integer(),
        }
    }

    /// Holds `count` cells from `first` on against those of `other` from `other_first` on. It calls `in_doubt` with the
    /// offset of each pair, except those that are certainly one value, and neither NULL nor NaN.
    pub fn unless_same(
        &self,
        first: usize,
        other: &Self,
        other_first: usize,
        count: usize,
        in_doubt: impl FnMut(usize),
    ) {
        match (self, other) {
            (Self::Packed(a), Self::Packed(b)) => {
                let are_same = a.entries(first, count) == b.entries(other_first, count);
                let differs = |at: usize| !are_same && a.cell(first + at) != b.cell(other_first + at);
                (0..count).filter(|at| a.cell(first + at).is_void() || differs(*at)).for_each(in_doubt);
            }
        }
    }

    #[inline]
    pub fn pack(&self, row: usize, out: &mut Packer) {
        match self {
            Self::Packed(cells) => out.cell(cells.cell(row)),
        }
    }

    /// One cell, which is packed into `scratch` if it is not packed yet.
    #[inline]
    pub fn cell<'a>(&'a self, row: usize, _scratch: &'a mut Packer) -> Cell<'a> {
        match self {
            Self::Packed(cells) => cells.cell(row),
        }
    }
}

/// Gathers rows into batches.
#[derive(Default)]
pub struct BatchBuilder {
    columns: Vec<Packed>,
    rows: usize,
}

impl BatchBuilder {
    /// Starts a row. The caller adds one cell to each column.
    #[inline]
    pub fn next_row(&mut self, width: usize) -> &mut [Packed] {
        self.columns.resize_with(width, Packed::default);
        self.rows += 1;
        &mut self.columns
    }

    pub fn push(&mut self, row: &[Value]) {
        self.next_row(row.len()).iter_mut().zip(row).for_each(|(column, value)| column.push(|out| out.value(value)));
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        let size = || self.columns.iter().map(Packed::size).sum::<usize>();
        self.rows >= BATCH_ROWS || (self.rows.is_multiple_of(16) && size() >= BATCH_BYTES)
    }

    pub fn take(&mut self) -> Batch {
        let columns = self.columns.iter_mut().map(|column| {
            let next = Packed::with_room(self.rows, column.size() + column.size() / 8);
            Cells::Packed(std::mem::replace(column, next))
        });
        Batch { columns: columns.collect(), rows: std::mem::take(&mut self.rows) }
    }
}
