use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;

use crate::datastore::DatastoreError;
use crate::sql::NameError;

pub type Result<T, E = FileError> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Name(#[from] NameError),
    #[error("`{0}` is outside the resource's folder")]
    Outside(String),
    #[error("no file matches `{0}`")]
    NoMatch(String),
    #[error("`{0}` is a folder: to read its files as one table, write `{0}/*`")]
    Folder(String),
    #[error(
        "`pick: LATEST` goes by name, and the date `{0}` doesn't start with its year: name the file by the run's date \
         instead, as in `${{run.date:%d-%m-%Y}}`"
    )]
    YearLast(String),
    #[error("`pick: LATEST` can't tell whether {0} or {1} is the later: give their numbers one length")]
    NoLatest(String, String),
    /// `Access` refuses the file, in its own words.
    #[error("{0}")]
    Refused(String),
    #[error("`{key}` under the resource's `tables` is not valid: {reason}")]
    Setting { key: &'static str, reason: String },
    #[error("{file}: {reason}")]
    Unreadable { file: String, reason: String },
    #[error("{file}, line {line}: {flaw}")]
    Flawed { file: String, line: u64, flaw: Flaw },
    #[error("{first} and {other} can't be read as one table: {difference}")]
    Unlike { first: String, other: String, difference: String },
    #[error("{0} changed while it was being read")]
    Changed(String),
    /// DataFusion's words, or why a query would treat text as what it is not.
    #[error("{0}")]
    Query(String),
    #[error("the query ended early, by a fault of Tallyline's")]
    EndedEarly,
    #[error("the start of a file did not show its types")]
    Presumption,
    #[error("the query needs more memory than files are given: {0}")]
    OutOfMemory(String),
}

/// What is wrong with a line.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("this is not UTF-8 text: set `encoding`, such as `windows-1252`, under the resource's `tables`")]
    Encoding,
    #[error("a quote opens here and is not closed at the end of a cell")]
    OpenQuote,
    #[error(
        "a quote opens here and seems to take in whole rows: correct it, or if they are one cell, set `delimiter` \
         under the resource's `tables`"
    )]
    SwallowedRows,
    #[error("the row that starts here never ends: look for a quote that is not closed")]
    Endless,
    #[error(
        "the cell {0} is in no column, since the header has only {1}: put a cell that holds the delimiter in quotes, \
         or set `delimiter` or `skipRows` under the resource's `tables`"
    )]
    LongRow(String, usize),
    #[error(
        "the row that starts with {first} has {cells} of the header's {columns} cells: if the rest are NULL, set \
         `padShortRows: true` under the resource's `tables`"
    )]
    ShortRow { first: String, cells: usize, columns: usize },
    #[error(
        "{0} looks like data, not a column's name: add a header, or set `skipRows` under the resource's `tables` to \
         the number of lines above it"
    )]
    NoHeader(String),
    #[error("the last row, {0}, looks like totals: set `totalRows` to `SKIP` or `KEEP` under the resource's `tables`")]
    Totals(String),
    #[error("this is a JSON list, and JSON Lines has an object on each line: `jq -c '.[]'` makes that of it")]
    JsonList,
    #[error("this is not one JSON object: {0}")]
    Json(String),
}

/// A flaw and its line, before the file's name is known.
pub type FlawAt = (u64, Flaw);

impl From<DataFusionError> for FileError {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::External(cause) => {
                cause.downcast_ref().cloned().unwrap_or_else(|| Self::Query(cause.to_string()))
            }
            DataFusionError::ResourcesExhausted(reason) => Self::OutOfMemory(reason.clone()),
            DataFusionError::ArrowError(cause, _) => Self::Query(cause.to_string()),
            DataFusionError::SQL(cause, _) => Self::Query(cause.to_string()),
            root => Self::Query(root.message().into_owned()),
        }
    }
}

impl From<ArrowError> for FileError {
    fn from(error: ArrowError) -> Self {
        Self::Query(error.to_string())
    }
}

impl From<tokio::task::JoinError> for FileError {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::EndedEarly
    }
}

impl From<FileError> for DataFusionError {
    fn from(error: FileError) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<FileError> for DatastoreError {
    fn from(error: FileError) -> Self {
        match error {
            FileError::Name(error) => Self::Name(error),
            other => Self::Query(other.to_string()),
        }
    }
}
