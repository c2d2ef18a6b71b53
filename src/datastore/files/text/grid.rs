//! Rows of cells as they were written, before any of them is a header or has a type.

use crate::value::Value;

/// Some consecutive rows of a file.
#[derive(Debug, Default)]
pub struct Grid {
    pub text: String,
    /// The start and end of each cell in `text`.
    pub cells: Vec<(u32, u32)>,
    pub rows: Vec<GridRow>,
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

    pub fn start_row(&mut self, line: u64) {
        self.rows.push(GridRow { first_cell: self.cells.len() as u32, width: 0, line });
    }

    /// Sets a cell of the last row.
    pub fn set(&mut self, column: usize, cell: &str) {
        let Some(row) = self.rows.last_mut() else { return };
        row.width = row.width.max(column as u32 + 1);
        self.cells.resize((row.first_cell + row.width) as usize, (0, 0));
        let start = self.text.len() as u32;
        self.text.push_str(cell);
        self.cells[row.first_cell as usize + column] = (start, self.text.len() as u32);
    }
}

/// A cell for a message.
pub fn quoted(cell: &str) -> String {
    Value::text(cell).quoted()
}
