//! Rows of cells as they were written, before any of them is a header or has a type.

use crate::value::Value;

/// Some consecutive rows of a file.
#[derive(Debug, Default)]
pub struct Grid {
    pub text: String,
    /// The start and end of each cell in `text`.
    pub cells: Vec<(u32, u32)>,
    pub rows: Vec<GridRow>,
    /// In order, the places in `cells` of a sheet's formulas that gave no value.
    pub broken: Vec<u32>,
}

#[derive(Debug, Clone, Copy)]
pub struct GridRow {
    pub first_cell: u32,
    pub width: u32,
    /// The line of the file, or row of the sheet, on which it starts.
    pub line: u64,
}

impl Grid {
    /// Past a row's end, cells are empty.
    #[inline(always)]
    pub fn cell(&self, row: &GridRow, column: usize) -> &str {
        if column >= row.width as usize {
            return "";
        }
        let (start, end) = self.cells[row.first_cell as usize + column];
        self.text.get(start as usize..end as usize).unwrap_or_default()
    }

    pub fn cells_of(&self, row: &GridRow) -> impl Iterator<Item = &str> + Clone {
        (0..row.width as usize).map(|column| self.cell(row, column))
    }

    /// The cells that hold more than spaces, trimmed, with their columns.
    pub fn filled(&self, row: &GridRow) -> impl Iterator<Item = (usize, &str)> + Clone {
        self.cells_of(row).map(str::trim_ascii).enumerate().filter(|(_, cell)| !cell.is_empty())
    }

    pub fn is_broken(&self, row: &GridRow, column: usize) -> bool {
        column < row.width as usize && self.broken.binary_search(&(row.first_cell + column as u32)).is_ok()
    }

    /// Marks a cell of the last row.
    pub fn set_broken(&mut self, column: u32) {
        let Some(place) = self.rows.last().map(|row| row.first_cell + column) else { return };
        self.broken.insert(self.broken.partition_point(|earlier| *earlier < place), place);
    }

    pub fn start_row(&mut self, line: u64) {
        self.rows.push(GridRow { first_cell: self.cells.len() as u32, width: 0, line });
    }

    /// Sets a cell of the last row.
    #[inline]
    pub fn set(&mut self, column: usize, cell: &str) {
        let Some(row) = self.rows.last_mut() else { return };
        for _ in row.width as usize..=column {
            self.cells.push((0, 0));
            row.width += 1;
        }
        let start = self.text.len() as u32;
        self.text.push_str(cell);
        self.cells[row.first_cell as usize + column] = (start, self.text.len() as u32);
    }
}

/// A cell for a message.
pub fn quoted(cell: &str) -> String {
    Value::text(cell).quoted()
}
