//! CSV that is safe to open in a spreadsheet.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::value::{Value, parse_number};

/// The file appears only when it is complete, so half a list of failing rows can't pass for the whole.
pub struct CsvFile {
    writer: csv::Writer<NamedTempFile>,
    path: PathBuf,
}

impl CsvFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        Ok(Self { writer: csv::WriterBuilder::new().buffer_capacity(1 << 16).from_writer(file), path: path.to_owned() })
    }

    pub fn write(&mut self, row: &[Value]) -> io::Result<()> {
        row.iter().try_for_each(|value| self.writer.write_field(cell(value).as_bytes()))?;
        Ok(self.writer.write_record(None::<&[u8]>)?)
    }

    pub fn finish(self) -> io::Result<()> {
        let file = self.writer.into_inner().map_err(|error| error.into_error())?;
        file.persist(&self.path).map(drop).map_err(|error| error.error)
    }
}

pub fn write_whole(path: &Path, rows: &[Vec<Value>]) -> io::Result<()> {
    let mut file = CsvFile::create(path)?;
    rows.iter().try_for_each(|row| file.write(row))?;
    file.finish()
}

/// Stored rows, for a download.
pub fn whole(rows: &[Vec<serde_json::Value>]) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
    for row in rows {
        // Writing to memory can't fail.
        let _ = writer.write_record(row.iter().map(|json| cell(&Value::from_json(json)).into_owned()));
    }
    writer.into_inner().unwrap_or_default()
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
