//! CSV that is safe to open in a spreadsheet.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::value::{Value, parse_number};

/// Lines are written to their file in pieces of about this size.
const PIECE_BYTES: usize = 64 << 10;

/// Lines that are not in a file yet.
pub struct Lines(csv::Writer<Vec<u8>>);

impl Default for Lines {
    fn default() -> Self {
        Self(csv::WriterBuilder::new().flexible(true).from_writer(Vec::new()))
    }
}

impl Lines {
    pub fn push(&mut self, row: &[Value]) {
        // Writing to memory can't fail.
        row.iter().for_each(|value| drop(self.0.write_field(cell(value).as_bytes())));
        let _ = self.0.write_record(None::<&[u8]>);
    }

    pub fn are_many(&self) -> bool {
        self.0.get_ref().len() >= PIECE_BYTES
    }

    fn take(&mut self) -> Vec<u8> {
        std::mem::take(self).0.into_inner().unwrap_or_default()
    }
}

/// The file appears only when it is complete, so half a list of failing rows can't pass for the whole.
pub struct CsvFile {
    file: NamedTempFile,
    unwritten: Lines,
    path: PathBuf,
}

impl CsvFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        Ok(Self { file, unwritten: Lines::default(), path: path.to_owned() })
    }

    pub fn write(&mut self, row: &[Value]) -> io::Result<()> {
        self.unwritten.push(row);
        if self.unwritten.are_many() { self.flush() } else { Ok(()) }
    }

    /// Moves lines here that another thread has spelt.
    pub fn append(&mut self, lines: &mut Lines) -> io::Result<()> {
        self.flush()?;
        self.file.write_all(&lines.take())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all(&self.unwritten.take())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        self.file.persist(&self.path).map(drop).map_err(|error| error.error)
    }
}

pub fn write_whole(path: &Path, rows: &[Vec<Value>]) -> io::Result<()> {
    let mut file = CsvFile::create(path)?;
    rows.iter().try_for_each(|row| file.write(row))?;
    file.finish()
}

/// Stored rows, for a download.
pub fn whole(rows: &[Vec<serde_json::Value>]) -> Vec<u8> {
    let mut lines = Lines::default();
    rows.iter().for_each(|row| lines.push(&row.iter().map(Value::from_json).collect::<Vec<_>>()));
    lines.take()
}

/// Text that a spreadsheet would take for a formula gets an apostrophe, which makes it text.
fn cell(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::Text(text) => {
            let looks_like_formula =
                text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
            if looks_like_formula && parse_number(text).is_none() { format!("'{text}").into() } else { text.into() }
        }
        other => other.to_string().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_stays_text_and_a_negative_number_stays_a_number() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out/t.csv");
        let mut file = CsvFile::create(&path).unwrap();
        file.write(&[Value::text("=1+1"), Value::text(" @a,b"), Value::text("-2+3"), Value::integer(-5), Value::Null])
            .unwrap();
        assert!(!path.exists());
        file.finish().unwrap();
        assert_eq!(std::fs::read_to_string(path).unwrap(), "'=1+1,\"' @a,b\",'-2+3,-5,\n");
    }
}
