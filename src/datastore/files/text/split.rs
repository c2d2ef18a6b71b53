//! Splits delimited text into cells, 64 bytes at a step.
//!
//! General CSV readers drop empty lines, which are NULLs in a file of one column, and let a quote that is never closed
//! swallow rows in silence.

use std::ops::Range;

use memchr::memchr;
use wide::u8x16;

use super::super::error::{Flaw, FlawAt};
use super::chunk::{Chunk, count_lines};
use super::grid::{Grid, GridRow};

const STEP: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Syntax {
    pub delimiter: u8,
    /// Whether a space after each delimiter belongs to it.
    pub is_spaced: bool,
    /// Whether a cell in quotes that looks like several rows is refused.
    pub doubts_quotes: bool,
}

pub fn is_line_break(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// A quote opens a cell only at its start: the one in `5" nail` is a character like any other.
fn opens_cell(bytes: &[u8], quote: usize, delimiter: u8) -> bool {
    let before = bytes[..quote].iter().rev().find(|byte| **byte != b' ');
    before.is_none_or(|byte| *byte == delimiter || is_line_break(*byte))
}

/// The quote that closes the one at `opening`, and whether doubled ones lie between them.
fn closing_quote(bytes: &[u8], opening: usize) -> Option<(usize, bool)> {
    let mut from = opening + 1;
    loop {
        let quote = from + memchr(b'"', &bytes[from..])?;
        if bytes.get(quote + 1) != Some(&b'"') {
            return Some((quote, from > opening + 1));
        }
        from = quote + 2;
    }
}

/// The quote that opens the cell in which the line break at `at` lies, if that is a cell in quotes.
pub fn enclosing_quote(bytes: &[u8], at: usize, delimiter: u8) -> Option<usize> {
    let bytes = &bytes[..=at];
    let mut quotes = memchr::memrchr_iter(b'"', bytes).peekable();
    quotes.peek()?;
    // A lone quote that can't open a cell either closes one or is plain text, so the search may start behind it.
    let is_lone = |quote: usize| bytes[..quote].last() != Some(&b'"') && bytes.get(quote + 1) != Some(&b'"');
    let mut from = quotes.find(|it| is_lone(*it) && !opens_cell(bytes, *it, delimiter)).map_or(0, |quote| quote + 1);
    loop {
        let quote = from + memchr(b'"', &bytes[from..])?;
        from = quote + 1;
        if opens_cell(bytes, quote, delimiter) {
            let Some((closing, _)) = closing_quote(bytes, quote) else { return Some(quote) };
            from = closing + 1;
        }
    }
}

/// A bit for each of the next 64 bytes: first for delimiters, then for quotes and line breaks.
#[inline]
fn marks(bytes: &[u8], delimiter: u8) -> (u64, u64) {
    let mut padded = [b' '; STEP];
    let block = bytes.first_chunk::<STEP>().unwrap_or_else(|| {
        padded[..bytes.len()].copy_from_slice(bytes);
        &padded
    });
    let (mut delimiters, mut others) = (0, 0);
    for (index, lane) in block.as_chunks::<16>().0.iter().enumerate() {
        let find = |byte| u8x16::from_array(*lane).simd_eq(u8x16::splat(byte));
        delimiters |= u64::from(find(delimiter).to_bitmask()) << (index * 16);
        others |= u64::from((find(b'"') | find(b'\n') | find(b'\r')).to_bitmask()) << (index * 16);
    }
    (delimiters, others)
}

struct Splitter {
    bytes: Vec<u8>,
    delimiter: u8,
    doubts_quotes: bool,
    cells: Vec<(u32, u32)>,
    rows: Vec<GridRow>,
    /// The row that is being read.
    row: GridRow,
    line: u64,
    cell_start: usize,
}

pub fn split(Chunk { mut bytes, first_line }: Chunk, syntax: Syntax) -> Result<Grid, FlawAt> {
    if bytes.last().is_some_and(|last| !is_line_break(*last)) {
        bytes.push(b'\n');
    }
    let mut splitter = Splitter {
        cells: Vec::with_capacity(bytes.len() / 6),
        rows: Vec::with_capacity(bytes.len() / 64),
        bytes,
        delimiter: syntax.delimiter,
        doubts_quotes: syntax.doubts_quotes,
        row: GridRow { first_cell: 0, width: 0, line: first_line },
        line: first_line,
        cell_start: 0,
    };
    splitter.run()?;
    let Splitter { bytes, mut cells, rows, .. } = splitter;
    if syntax.is_spaced {
        for (start, end) in &mut cells {
            let is_padding =
                *start > 0 && bytes[*start as usize - 1..*end as usize].starts_with(&[syntax.delimiter, b' ']);
            *start += u32::from(is_padding);
        }
    }
    Ok(Grid { text: Chunk { bytes, first_line }.into_text()?, cells, rows, broken: Vec::new() })
}

impl Splitter {
    fn run(&mut self) -> Result<(), FlawAt> {
        let mut at = 0;
        while at < self.bytes.len() {
            let (delimiters, others) = marks(&self.bytes[at..], self.delimiter);
            let mut plain = delimiters & others.wrapping_sub(1) & !others;
            let mut start = self.cell_start as u32;
            self.cells.extend((0..plain.count_ones()).map(|_| {
                let end = at as u32 + plain.trailing_zeros();
                plain &= plain - 1;
                (std::mem::replace(&mut start, end + 1), end)
            }));
            self.cell_start = start as usize;
            at += others.trailing_zeros() as usize;
            if others == 0 {
                continue;
            }
            at = match self.bytes[at] {
                b'"' if opens_cell(&self.bytes, at, self.delimiter) => self.quoted_cell(at)?,
                b'"' => at + 1,
                _ => self.end_cell(self.cell_start..at, at),
            };
        }
        Ok(())
    }

    /// Ends a cell at the delimiter or line break at `end`, and gives where the next one starts.
    #[inline]
    fn end_cell(&mut self, content: Range<usize>, end: usize) -> usize {
        self.cells.push((content.start as u32, content.end as u32));
        self.cell_start = end + if self.bytes[end..].starts_with(b"\r\n") { 2 } else { 1 };
        if is_line_break(self.bytes[end]) {
            let next_cell = self.cells.len() as u32;
            self.rows.push(GridRow { width: next_cell - self.row.first_cell, ..self.row });
            self.line += 1;
            self.row = GridRow { first_cell: next_cell, width: 0, line: self.line };
        }
        self.cell_start
    }

    fn quoted_cell(&mut self, opening: usize) -> Result<usize, FlawAt> {
        let unclosed = (self.line, Flaw::OpenQuote);
        let Some((closing, has_doubled)) = closing_quote(&self.bytes, opening) else { return Err(unclosed) };
        let mut content = opening + 1..closing;
        let is_end = |byte: &u8| *byte == self.delimiter || is_line_break(*byte);
        let end = closing + 1 + self.bytes[closing + 1..].iter().take_while(|byte| **byte == b' ').count();
        if !self.bytes.get(end).is_some_and(is_end) {
            // `"Best" buys` is one cell as it stands. But a quote that hides a delimiter may have swallowed others.
            return if self.bytes[content].iter().any(is_end) { Err(unclosed) } else { Ok(closing + 1) };
        }
        if memchr::memchr2(b'\n', b'\r', &self.bytes[content.clone()]).is_some() {
            let cell = &self.bytes[content.clone()];
            let breaks = count_lines(cell);
            if self.doubts_quotes && memchr::memchr_iter(self.delimiter, cell).count() as u64 >= breaks {
                return Err((self.line, Flaw::SwallowedRows));
            }
            self.line += breaks;
        }
        if has_doubled {
            content.end = content.start + undouble_quotes(&mut self.bytes[content.clone()]);
        }
        Ok(self.end_cell(content, end))
    }
}

/// Gives the new length. What is left over becomes quotes, so that the whole stays valid text.
fn undouble_quotes(cell: &mut [u8]) -> usize {
    let (mut from, mut length) = (0, 0);
    while let Some(&byte) = cell.get(from) {
        cell[length] = byte;
        length += 1;
        from += if byte == b'"' { 2 } else { 1 };
    }
    cell[length..].fill(b'"');
    length
}
