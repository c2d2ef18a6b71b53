//! A table whose files have been looked through, whatever their format.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use futures::stream::BoxStream;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::error::Result;
use super::file::{DataFile, Format};
use super::locate::Located;
use super::{Folder, blocking, parquet, text};
use crate::datastore::{Column, ColumnKind, Typed};

/// How long an unused dataset is remembered. One of a workbook holds its cells.
const KEPT_FOR: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub struct Dataset {
    pub columns: Vec<DataColumn>,
    /// Unknown while its types are only presumed.
    pub rows: Option<usize>,
    /// Whether its cells were read as text, in which empty text and NULL look alike.
    pub is_text: bool,
    pub reader: Arc<dyn Reader>,
}

#[derive(Debug, Clone)]
pub struct DataColumn {
    pub name: String,
    pub data_type: DataType,
    pub has_few_values: bool,
    pub why_text: Option<WhyText>,
}

/// Why a column that looks like numbers, dates or booleans is text.
#[derive(Debug, Clone, PartialEq)]
pub struct WhyText {
    pub cause: Cause,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// Codes such as `042`, which are rightly text.
    Codes,
    StrayCell,
    Ambiguity,
    /// Its decimal mark may be a comma, so whoever read its `1.000` as a number could be wrong.
    DecimalMark,
    /// A cell is a formula that gave no value, or is not of the declared type. The column can be shown, and no more.
    Broken,
}

/// Some rows of the columns that were asked for.
pub struct Block {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
}

pub trait Reader: Send + Sync {
    /// Into how many parts the rows are best split, up to `most`.
    fn parts(&self, most: usize) -> usize;

    /// The rows of one of `parts` parts, in the files' order. Past its last column, a table of text has each column
    /// again, as it was written.
    fn read(self: Arc<Self>, columns: Vec<usize>, part: usize, parts: usize) -> BoxStream<'static, Result<Block>>;
}

impl std::fmt::Debug for dyn Reader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Reader")
    }
}

/// All that a dataset depends on. A file that changes has another stamp, and so makes another key.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    located: Located,
    zone: Arc<str>,
    typed: Typed,
}

type Slot = Arc<OnceCell<Arc<Dataset>>>;

static KNOWN: LazyLock<Mutex<HashMap<Key, (Slot, Instant)>>> = LazyLock::new(Mutex::default);

impl Folder {
    pub(super) async fn dataset(self: &Arc<Self>, name: &str) -> Result<Arc<Dataset>> {
        let (folder, name) = (self.clone(), name.to_owned());
        let located = blocking(move || folder.locate(&name)).await?;
        let key = |typed| Key { located: located.clone(), zone: zone_name(&self.zone), typed };
        // A workbook is read once in any case, and a table that was surveyed lately needs no presuming.
        let is_read_once = || located.files.iter().any(|file| file.format() == Format::Workbook);
        let typed = match self.access.typed {
            Typed::WhileRead if is_read_once() || slot(key(Typed::ByEveryCell)).initialized() => Typed::ByEveryCell,
            typed => typed,
        };
        let slot = slot(key(typed));
        slot.get_or_try_init(|| load(located, self.zone.clone(), typed)).await.cloned()
    }
}

fn slot(key: Key) -> Slot {
    if !key.located.files.iter().all(DataFile::is_settled) {
        return Slot::default();
    }
    let mut known = KNOWN.lock();
    known.retain(|_, (_, used)| used.elapsed() < KEPT_FOR);
    let (slot, used) = known.entry(key).or_insert_with(|| (Slot::default(), Instant::now()));
    *used = Instant::now();
    slot.clone()
}

async fn load(located: Located, zone: TimeZone, typed: Typed) -> Result<Arc<Dataset>> {
    let (parquet, text): (Vec<_>, Vec<_>) = located.files.iter().partition(|file| file.format() == Format::Parquet);
    let dataset = match (parquet.first(), text.first()) {
        (Some(one), Some(other)) => return Err(one.unlike(other, "only one of them is Parquet".to_owned())),
        (Some(_), None) => blocking(move || parquet::load(located.files, zone, typed)).await,
        (None, _) => text::load(located, zone, typed).await,
    };
    dataset.map(Arc::new)
}

/// A zone as Arrow names it.
pub fn zone_name(zone: &TimeZone) -> Arc<str> {
    let offset = || zone.to_fixed_offset().ok().map(|offset| offset.seconds() / 60).unwrap_or_default();
    let spell = |minutes: i32| {
        format!("{}{:02}:{:02}", if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60, minutes.abs() % 60)
    };
    zone.iana_name().map_or_else(|| spell(offset()).into(), Into::into)
}

impl Dataset {
    /// The name by which a query gets a column's cells as they were written, if it would else get them read as a type.
    pub fn as_written(&self, column: usize) -> Option<String> {
        let is_typed = self.is_text && !matches!(self.columns[column].data_type, DataType::Utf8View | DataType::Null);
        is_typed.then(|| format!("tallyline_written_{column}"))
    }

    pub fn describe(&self) -> Vec<Column> {
        let columns = self.columns.iter().enumerate();
        columns.map(|(index, column)| Column { as_written: self.as_written(index), ..column.describe() }).collect()
    }
}

impl DataColumn {
    fn describe(&self) -> Column {
        let (type_name, kind) = match &self.data_type {
            DataType::Boolean => ("BOOLEAN", ColumnKind::Boolean),
            DataType::Float32 => ("REAL", ColumnKind::Float32),
            DataType::Float64 => ("DOUBLE", ColumnKind::Float64),
            exact if exact.is_integer() || exact.is_decimal() => ("NUMBER", ColumnKind::Exact),
            DataType::Utf8View => ("TEXT", ColumnKind::Text),
            DataType::Date32 => ("DATE", ColumnKind::Date),
            DataType::Timestamp(..) => ("TIMESTAMP", ColumnKind::Timestamp),
            DataType::Null => ("NULL", ColumnKind::Untyped),
            other => (&*other.to_string(), ColumnKind::Other),
        };
        Column {
            compares_exactly: true,
            has_few_values: self.has_few_values,
            why_text: self.why_text.as_ref().map(|why| why.message.clone()),
            ..Column::new(self.name.clone(), type_name.to_owned(), kind)
        }
    }
}
