//! The rows of a long result, some thousands at a time, by column.

mod cells;
mod packed;

pub use cells::Cells;
pub use packed::{Cell, Packed, Packer};

use crate::value::Value;

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;

pub struct Batch {
    pub columns: Vec<Cells>,
    pub rows: usize,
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
        self.rows >= BATCH_ROWS || self.columns.iter().map(Packed::size).sum::<usize>() >= BATCH_BYTES
    }

    pub fn take(&mut self) -> Batch {
        let columns = self.columns.iter_mut().map(|column| {
            let next = Packed::with_room(self.rows, column.size() + column.size() / 8);
            Cells::Packed(std::mem::replace(column, next))
        });
        Batch { columns: columns.collect(), rows: std::mem::take(&mut self.rows) }
    }
}
