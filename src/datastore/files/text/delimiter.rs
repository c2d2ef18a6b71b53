//! Works out what separates a text file's cells.

use super::chunk::Chunk;
use super::layout::{header_index, may_be_titled, sample};
use super::settings::Settings;
use super::split::{Syntax, enclosing_quote, is_line_break, split};

/// Where two fit equally well the later one wins, since a comma is the likeliest to be part of a cell.
const CANDIDATES: [u8; 4] = [b',', b'|', b';', b'\t'];
/// No UTF-8 text holds this byte, so it leaves each line one cell.
const NO_DELIMITER: u8 = 0xff;
const SAMPLE_BYTES: usize = 1 << 16;

/// The syntax of a file that starts with `head`, and the first line on which its header may be.
pub fn detect(head: &Chunk, settings: &Settings) -> (Syntax, u64) {
    let hint = excel_hint(&head.bytes);
    let first_line = 1 + u64::from(settings.given.skip_rows.unwrap_or_default().max(hint.is_some().into()));
    let given = settings.delimiter.or(hint);
    let candidates = given.map_or(CANDIDATES.to_vec(), |delimiter| vec![delimiter]);
    let fits = candidates.into_iter().filter_map(|delimiter| fit(head, delimiter, first_line, settings));
    let best = fits.max_by_key(|(score, _)| *score).map(|(_, syntax)| syntax);
    let syntax = best.unwrap_or(plain(given.unwrap_or(NO_DELIMITER)));
    // Many programs write tabs and never quote, so two stray quotes can pair up. Few real cells hold tabs and lines.
    (Syntax { doubts_quotes: given.is_none() && syntax.delimiter == b'\t', ..syntax }, first_line)
}

fn plain(delimiter: u8) -> Syntax {
    Syntax { delimiter, is_spaced: false, doubts_quotes: false }
}

/// A first line such as `sep=;`.
fn excel_hint(bytes: &[u8]) -> Option<u8> {
    match bytes.strip_prefix(b"\"").unwrap_or(bytes) {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, b'"' | b'\r' | b'\n', ..] => {
            Some(*delimiter).filter(|delimiter| CANDIDATES.contains(delimiter) || delimiter.is_ascii_punctuation())
        }
        _ => None,
    }
}

/// How well `delimiter` fits, if it splits the header at all: the share of rows as wide as that, then its width.
fn fit(head: &Chunk, delimiter: u8, first_line: u64, settings: &Settings) -> Option<((usize, u32), Syntax)> {
    let syntax = plain(delimiter);
    let mut bytes = start_of(&head.bytes, delimiter, first_line).to_vec();
    // A flaw is for the real reading to report, which needs the right delimiter to do it well.
    bytes.iter_mut().filter(|byte| !byte.is_ascii()).for_each(|byte| *byte = b'x');
    let grid = split(Chunk { bytes: bytes.clone(), first_line: 1 }, syntax).or_else(|_| {
        bytes.retain(|byte| *byte != b'"');
        split(Chunk { bytes, first_line: 1 }, syntax)
    });
    let grid = grid.ok()?;
    let rows = sample(&grid, first_line);
    let rows = &rows[header_index(&grid, &rows, settings)..];
    let Some(header) = rows.first().filter(|header| header.width > 1) else {
        // Read with this delimiter, the second row is refused with a message that says how to settle it.
        return may_be_titled(&grid, rows, settings).then_some(((0, 0), syntax));
    };
    let alike = rows.iter().filter(|row| row.width == header.width).count();
    let cells = &grid.cells[header.first_cell as usize..][1..header.width as usize];
    let is_spaced = cells.iter().all(|(start, _)| {
        let before = grid.text.get(..*start as usize).unwrap_or_default();
        before.ends_with(" \"") || !before.ends_with('"') && grid.text[before.len()..].starts_with(' ')
    });
    Some(((alike * 10 / rows.len(), header.width), Syntax { is_spaced, ..syntax }))
}

/// Enough whole rows to judge by.
fn start_of(bytes: &[u8], delimiter: u8, first_line: u64) -> &[u8] {
    let skipped: usize = bytes.split_inclusive(|byte| *byte == b'\n').take(first_line as usize).map(<[u8]>::len).sum();
    let is_row_end = |at: &usize| enclosing_quote(bytes, *at, delimiter).is_none();
    let mut breaks = (skipped + SAMPLE_BYTES..bytes.len()).filter(|at| is_line_break(bytes[*at])).take(100);
    &bytes[..breaks.find(is_row_end).unwrap_or(bytes.len())]
}
