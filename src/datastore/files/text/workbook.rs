//! A sheet of an xlsx workbook, as the cells that its CSV export would have.

use std::io::{BufReader, Read, Seek};
use std::sync::Arc;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use super::super::error::Result;
use super::super::file::DataFile;
use super::grid::Grid;
use super::number::Short;
use super::settings::Settings;
use crate::sql::resolve_name;

const GRID_CELLS: usize = 1 << 17;
/// A sheet is held in memory, and a small file can unpack to any size.
const MOST_BYTES: usize = 1 << 29;
const LAST_ROW: u32 = 1 << 20;
const LAST_COLUMN: u32 = 1 << 14;
/// Stands for a formula that no spreadsheet has worked out, as in a file that a program wrote.
pub const UNSAVED: &str = "#UNSAVED!";

/// Reads the sheet that `settings` name, or else the only one that holds a table.
pub fn read(file: &DataFile, settings: &Settings, stop: &CancellationToken) -> Result<Vec<Arc<Grid>>> {
    let mut workbook = Xlsx::new(BufReader::new(file.open()?)).map_err(|error| match error {
        XlsxError::Zip(_) => file.unreadable("it is empty, cut short, or no xlsx workbook at all"),
        other => file.unreadable(other),
    })?;
    let sheets = workbook.sheets_metadata().to_vec();
    let mut read = |name: &str| read_sheet(&mut workbook, name, settings, stop).map_err(|why| file.unreadable(why));
    if let Some(wanted) = &settings.given.sheet {
        return read(&sheets[resolve_name("sheet", wanted, sheets.iter().map(|sheet| &sheet.name))?].name);
    }
    let shown = sheets.iter().filter(|it| it.visible == SheetVisible::Visible && it.typ == SheetType::WorkSheet);
    let mut filled: Vec<(&str, Vec<Arc<Grid>>)> = Vec::new();
    for sheet in shown {
        filled.extend(Some((&*sheet.name, read(&sheet.name)?)).filter(|(_, grids)| !grids.is_empty()));
    }
    // After a table, a sheet with no two cells side by side is taken for notes.
    let is_wide = |grids: &[Arc<Grid>]| grids.iter().any(|it| it.rows.iter().any(|row| it.filled(row).count() > 1));
    if filled.first().is_some_and(|(_, grids)| is_wide(grids)) {
        filled.retain(|(_, grids)| is_wide(grids));
    }
    if filled.len() > 1 {
        let names = filled.iter().map(|(name, _)| name).join("`, `");
        return Err(file.unreadable(format!("set `sheet` under the resource's `tables` to one of `{names}`")));
    }
    file.expect_unchanged()?;
    Ok(filled.pop().map(|(_, grids)| grids).unwrap_or_default())
}

fn read_sheet(
    workbook: &mut Xlsx<impl Read + Seek>,
    name: &str,
    settings: &Settings,
    stop: &CancellationToken,
) -> Result<Vec<Arc<Grid>>, String> {
    let mut cells = workbook.worksheet_cells_reader(name).map_err(|error| error.to_string())?;
    let (mut grids, mut grid) = (Vec::new(), Grid::default());
    let (mut rows, mut bytes) = (0, 0);
    while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(|error| error.to_string())? {
        let (row, column) = cell.pos;
        let is_unsaved = cell.formula.is_some() && cell.value == DataRef::Empty;
        let text = if is_unsaved { UNSAVED.to_owned() } else { spell(&cell.value, settings) };
        if stop.is_cancelled() {
            return Err("the reading was stopped".to_owned());
        }
        if row >= LAST_ROW || column >= LAST_COLUMN || row + 1 < rows {
            return Err(format!("the sheet `{name}` has a cell out of place"));
        }
        if text.is_empty() {
            continue;
        }
        while rows <= row {
            if grid.cells.len() >= GRID_CELLS {
                bytes += grid.text.len() + size_of_val(&grid.cells[..]);
                grids.push(Arc::new(std::mem::take(&mut grid)));
            }
            rows += 1;
            grid.start_row(rows.into());
        }
        grid.set(column as usize, &text);
        if is_unsaved || matches!(cell.value, DataRef::Error(_)) {
            grid.set_broken(column);
        }
        if bytes + grid.text.len() > MOST_BYTES {
            return Err(format!("the sheet `{name}` holds over {} MiB: save it as CSV", MOST_BYTES >> 20));
        }
    }
    grids.extend((rows > 0).then(|| Arc::new(grid)));
    Ok(grids)
}

fn spell(cell: &DataRef, settings: &Settings) -> String {
    match cell {
        DataRef::Empty => String::new(),
        DataRef::Bool(boolean) => boolean.to_string(),
        DataRef::Int(integer) => integer.to_string(),
        DataRef::Float(float) => settings.spell_number(&spell_float(*float)).into_owned(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::Error(error) => error.to_string(),
        DataRef::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let seconds = (time.as_f64().abs() * 86_400.0).round() as u64;
            let sign = if time.as_f64() < 0.0 { "-" } else { "" };
            format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
        }
        DataRef::DateTime(time) => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, 0) => format!("{year:04}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, milli) => {
                format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{milli:03}")
            }
        },
    }
}

/// A fraction has the 15 digits that a spreadsheet shows, so that a cell with `=0.1+0.2` is 0.3.
fn spell_float(float: f64) -> String {
    let shown = if float.fract() == 0.0 { float } else { format!("{float:.14e}").parse().unwrap_or(float) };
    let plain = shown.to_string();
    // One more zero keeps 1.234 from being taken for a number with a thousands mark.
    if Short::read(&plain).is_some_and(|short| short.is_ambiguous()) { plain + "0" } else { plain }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sheet_may_have_512_mebibytes_of_cells() {
        // With a value in its last column, a row has 128 KiB of cells.
        let rows_read = |rows: u32| {
            let mut written = rust_xlsxwriter::Workbook::new();
            written.add_worksheet().write_column(0, 16_383, (0..rows).map(|_| "x")).unwrap();
            let mut workbook = Xlsx::new(std::io::Cursor::new(written.save_to_buffer().unwrap())).unwrap();
            let grids = read_sheet(&mut workbook, "Sheet1", &Settings::default(), &CancellationToken::new());
            grids.map(|grids| grids.iter().map(|grid| grid.rows.len()).sum::<usize>())
        };
        assert_eq!(rows_read(4_096), Ok(4_096));
        assert!(rows_read(4_097).unwrap_err().contains("512 MiB"));
    }
}
