//! Finds the header among a file's first rows, and tells the rows of data from the others.

use itertools::Itertools;

use super::super::error::{Flaw, FlawAt};
use super::grid::{Grid, GridRow, quoted};
use super::number::{Mark, read_number};
use super::settings::Settings;
use super::time::resembles_date;
use crate::definition::TotalRows;

/// How many rows are looked at to find the header.
const SAMPLE_ROWS: usize = 200;
const WORDS_FOR_TOTAL: [&str; 8] = ["total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "totaal"];

#[derive(Debug, Clone, Default)]
pub struct Layout {
    /// Rows up to this line are no data.
    pub header_line: u64,
    /// The header's cells, trimmed. A row that repeats them is skipped.
    header: Vec<String>,
    pub names: Vec<String>,
    /// The columns to the left of the table.
    pub margin: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Look {
    Word,
    Number,
    Date,
}

fn look(cell: &str) -> Look {
    match () {
        () if Mark::BOTH.iter().any(|mark| read_number(cell, *mark).is_some()) => Look::Number,
        () if resembles_date(cell) => Look::Date,
        () => Look::Word,
    }
}

/// A year heads many a column.
fn may_be_name(cell: &str) -> bool {
    look(cell) == Look::Word || cell.len() == 4 && cell.parse().is_ok_and(|year: u16| (1900..=2100).contains(&year))
}

/// The first rows that are not blank, from `first_line` on.
pub fn sample(grid: &Grid, first_line: u64) -> Vec<GridRow> {
    let rows = grid.rows.iter().filter(|row| row.line >= first_line && grid.filled(row).next().is_some());
    rows.take(SAMPLE_ROWS).copied().collect()
}

/// Which of the sampled `rows` is the header: the first, unless there are signs that it is a title.
pub fn header_index(grid: &Grid, rows: &[GridRow], settings: &Settings) -> usize {
    let counts = rows.iter().map(|row| grid.filled(row).count()).collect_vec();
    let sorted = counts.iter().copied().sorted().collect_vec();
    let (Some(median), Some(most), None) = (sorted.get(sorted.len() / 2), sorted.last(), settings.given.skip_rows)
    else {
        return 0;
    };
    let index = counts.iter().position(|count| count >= median.max(most.min(&2))).unwrap_or_default();
    let (above, header, below) = (&rows[..index], &rows[index], &rows[index + 1..]);
    let Some(last_above) = above.last() else { return 0 };

    let is_set_apart = last_above.line + 1 < header.line;
    let is_title = |row: &GridRow| match grid.filled(row).collect_vec()[..] {
        [(0, first), ..] if first.starts_with('#') => true,
        [(0, _)] => row.width > 1,
        _ => false,
    };
    let heads_values = grid.filled(header).any(|(column, _)| {
        let cells = below.iter().map(|row| grid.cell(row, column).trim()).filter(|cell| !cell.is_empty());
        let (words, values): (Vec<_>, Vec<_>) = cells.take(20).partition(|cell| look(cell) == Look::Word);
        values.len() > words.len()
    });
    let is_names = grid.filled(header).all(|(_, cell)| may_be_name(cell));
    if is_names && (is_set_apart || heads_values || above.iter().all(is_title)) { index } else { 0 }
}

/// Whether `rows` read as well as a table under a title as they do as one column whose values hold the delimiter.
pub fn may_be_titled(grid: &Grid, rows: &[GridRow], settings: &Settings) -> bool {
    let titles = rows.iter().take_while(|row| row.width == 1).count();
    let ([header, below @ ..], None) = (&rows[titles..], settings.given.skip_rows) else { return false };
    titles <= below.len() + 1
        && grid.filled(header).all(|(_, cell)| may_be_name(cell))
        // A space after the delimiter is the mark of prose, as in `Doe, Jane`.
        && !grid.cells_of(header).any(|cell| cell.starts_with(' '))
        && below.iter().all(|row| row.width == header.width)
}

impl Layout {
    /// The layout of a file whose rows name their own columns.
    pub fn of_names(names: Vec<String>) -> Self {
        Self { names, ..Self::default() }
    }

    /// Gives nothing if all rows are blank.
    pub fn find(grid: &Grid, first_line: u64, settings: &Settings) -> Result<Option<Self>, FlawAt> {
        let rows = sample(grid, first_line);
        let rows = &rows[header_index(grid, &rows, settings)..];
        let Some((header, below)) = rows.split_first() else { return Ok(None) };
        if grid.cells_of(header).any(|cell| cell.contains('\0')) {
            return Err((header.line, Flaw::Encoding));
        }
        let is_data = |(column, cell): &(usize, &str)| {
            !may_be_name(cell) && below.first().is_none_or(|row| look(grid.cell(row, *column).trim()) == look(cell))
        };
        if let Some((_, cell)) = grid.filled(header).find(is_data).filter(|_| settings.given.skip_rows.is_none()) {
            return Err((header.line, Flaw::NoHeader(quoted(cell))));
        }

        // Columns at the edges with neither a name nor a value are not part of the table.
        let used = rows.iter().flat_map(|row| grid.filled(row)).map(|(column, _)| column);
        let (margin, last) =
            used.filter(|column| *column < header.width as usize).minmax().into_option().unwrap_or_default();
        let cells = (margin..=last).map(|column| grid.cell(header, column).trim().to_owned()).collect_vec();
        Ok(Some(Self { header_line: header.line, names: name_columns(&cells), header: cells, margin }))
    }

    /// The rows of `grid` that hold data. Rows that are `complete` have no cells left out.
    pub fn data_rows(&self, grid: &Grid, settings: &Settings, complete: bool) -> Result<Vec<GridRow>, FlawAt> {
        if self.header.is_empty() {
            return Ok(grid.rows.clone());
        }
        let (columns, end) = (self.header.len(), self.margin + self.header.len());
        let skips_totals = settings.given.total_rows == Some(TotalRows::Skip);
        let mut rows = Vec::with_capacity(grid.rows.len());
        // Nearly every row shows by its first byte that it is neither blank nor the header again.
        let is_plain = |row: &GridRow| {
            let first = grid.cell(row, 0).as_bytes().first();
            first.is_some_and(u8::is_ascii_graphic) && first != self.header[0].as_bytes().first()
        };
        for row in grid.rows.iter().filter(|row| row.line > self.header_line) {
            if row.width as usize == columns && self.margin == 0 && !skips_totals && is_plain(row) {
                rows.push(*row);
                continue;
            }
            let Some((_, first)) = grid.filled(row).next() else {
                rows.extend((columns == 1).then_some(row));
                continue;
            };
            if columns > 1 && self.is_repeated_header(grid, row) || skips_totals && is_word_for_total(first) {
                continue;
            }
            if row.width as usize != end || self.margin > 0 {
                if let Some((_, cell)) = grid.filled(row).find(|(column, _)| !(self.margin..end).contains(column)) {
                    return Err((row.line, Flaw::LongRow(quoted(cell), columns)));
                }
                if (row.width as usize) < end && !complete && !settings.given.pad_short_rows {
                    let cells = row.width as usize - self.margin;
                    return Err((row.line, Flaw::ShortRow { first: quoted(first), cells, columns }));
                }
            }
            rows.push(*row);
        }
        Ok(rows)
    }

    /// Files that were joined end to end bring their headers, and their byte order marks, along.
    #[inline]
    fn is_repeated_header(&self, grid: &Grid, row: &GridRow) -> bool {
        self.header.iter().enumerate().all(|(index, name)| {
            let cell = grid.cell(row, self.margin + index).trim_ascii();
            cell == name || index == 0 && cell.strip_prefix('\u{feff}').is_some_and(|it| it.trim_matches('"') == name)
        })
    }

    /// The flaw that `row` is if it turns out to be the file's last, since sums would then count everything twice.
    pub fn totals(&self, grid: &Grid, row: &GridRow, settings: &Settings) -> Option<FlawAt> {
        let mut cells = grid.filled(row).map(|(_, cell)| cell);
        let label = cells.next().filter(|label| is_word_for_total(label))?;
        let is_unsettled = !self.header.is_empty() && settings.given.total_rows.is_none();
        (is_unsettled && cells.any(|cell| look(cell) == Look::Number)).then(|| (row.line, Flaw::Totals(quoted(label))))
    }
}

fn is_word_for_total(cell: &str) -> bool {
    WORDS_FOR_TOTAL.iter().any(|word| word.eq_ignore_ascii_case(cell.trim_end_matches(':')))
}

/// A name that several columns have is given to none of them, so that no check reads the wrong one unawares.
fn name_columns(header: &[String]) -> Vec<String> {
    let counts = header.iter().counts();
    let name = |(index, cell): (usize, &String)| {
        if !cell.is_empty() && counts[cell] == 1 {
            return cell.clone();
        }
        let mut name = format!("{}_{}", if cell.is_empty() { "column" } else { cell }, index + 1);
        while counts.contains_key(&name) {
            name.push('_');
        }
        name
    };
    header.iter().enumerate().map(name).collect()
}
