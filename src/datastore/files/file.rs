//! One version of one file.

use std::fmt::Display;
use std::fs::{File, Metadata};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::error::{FileError, FlawAt, Result};

/// Two writes closer than a step of the file system's clock may leave the same stamp. These are the longest steps of
/// those that keep whole seconds, and of those that keep fractions.
const COARSE_STEP: Duration = Duration::from_secs(2);
const FINE_STEP: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Delimited,
    JsonLines,
    Workbook,
    Parquet,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct DataFile {
    /// Its path inside the resource's folder.
    pub name: String,
    path: PathBuf,
    stamp: Stamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Stamp {
    length: u64,
    inode: u64,
    changed: Option<SystemTime>,
}

impl Stamp {
    /// Unlike the time of modification, the inode's time of change can't be set back by a tool that copies files.
    #[cfg(unix)]
    fn of(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let since_1970 = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
        Self { length: metadata.len(), inode: metadata.ino(), changed: SystemTime::UNIX_EPOCH.checked_add(since_1970) }
    }

    #[cfg(not(unix))]
    fn of(metadata: &Metadata) -> Self {
        Self { length: metadata.len(), inode: 0, changed: metadata.modified().ok() }
    }
}

/// A file's stem and format, if its extension is one that we know.
pub fn split_extension(name: &str) -> Option<(&str, Format)> {
    let (stem, extension) = name.rsplit_once('.')?;
    match &*extension.to_ascii_lowercase() {
        "csv" | "tsv" | "tab" | "txt" => Some((stem, Format::Delimited)),
        "jsonl" | "ndjson" | "json" => Some((stem, Format::JsonLines)),
        "xlsx" | "xlsm" => Some((stem, Format::Workbook)),
        "parquet" => Some((stem, Format::Parquet)),
        "gz" => split_extension(stem),
        _ => None,
    }
}

impl DataFile {
    pub fn new(name: String, path: PathBuf) -> Result<Self> {
        match path.metadata() {
            Ok(metadata) if metadata.is_file() => Ok(Self { name, path, stamp: Stamp::of(&metadata) }),
            Ok(_) => Err(FileError::Unreadable { file: name, reason: "this is not a regular file".to_owned() }),
            Err(error) => Err(FileError::Unreadable { file: name, reason: error.to_string() }),
        }
    }

    pub fn format(&self) -> Format {
        split_extension(&self.name).map_or(Format::Delimited, |(_, format)| format)
    }

    pub fn is_gzipped(&self) -> bool {
        self.name.to_ascii_lowercase().ends_with(".gz")
    }

    /// Whether any further write is sure to change the stamp.
    pub fn is_settled(&self) -> bool {
        let Some(changed) = self.stamp.changed else { return false };
        let has_fraction = changed.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() > 0);
        changed.elapsed().is_ok_and(|age| age > if has_fraction { FINE_STEP } else { COARSE_STEP })
    }

    pub fn open(&self) -> Result<File> {
        let file = File::open(&self.path).map_err(|error| self.unreadable(error))?;
        self.expect_stamp(file.metadata()).map(|()| file)
    }

    pub fn expect_unchanged(&self) -> Result<()> {
        self.expect_stamp(self.path.metadata())
    }

    fn expect_stamp(&self, now: std::io::Result<Metadata>) -> Result<()> {
        if now.is_ok_and(|now| Stamp::of(&now) == self.stamp) { Ok(()) } else { Err(self.changed()) }
    }

    pub fn changed(&self) -> FileError {
        FileError::Changed(self.name.clone())
    }

    pub fn unreadable(&self, reason: impl Display) -> FileError {
        FileError::Unreadable { file: self.name.clone(), reason: reason.to_string() }
    }

    pub fn flawed(&self, (line, flaw): FlawAt) -> FileError {
        FileError::Flawed { file: self.name.clone(), line, flaw }
    }

    pub fn unlike(&self, other: &Self, difference: String) -> FileError {
        FileError::Unlike { first: self.name.clone(), other: other.name.clone(), difference }
    }

    /// Where each of this file's `columns` is among those of another file of its table.
    pub fn match_columns(&self, columns: &[String], other: &Self, theirs: &[String]) -> Result<Vec<usize>> {
        let find = |names: &[String], among: &[String]| {
            let lone = |name| self.unlike(other, format!("only one of them has the column `{name}`"));
            let position =
                |name: &String| crate::sql::resolve_name("column", name, among).map_err(|_| lone(name.clone()));
            names.iter().map(position).collect::<Result<Vec<usize>>>()
        };
        find(theirs, columns).and_then(|_| find(columns, theirs))
    }
}
