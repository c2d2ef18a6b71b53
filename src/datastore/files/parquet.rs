//! Parquet files, read by row group.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DECIMAL64_MAX_PRECISION, DataType, Int64Type, Schema, TimeUnit};
use datafusion::parquet::arrow::ArrowStringType;
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use datafusion::parquet::basic::Type as PhysicalType;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use futures::stream::{self, BoxStream, StreamExt};
use itertools::Itertools;
use jiff::tz::TimeZone;
use tokio::sync::mpsc;

use super::cell::{clock_in_zone, nanoseconds_in};
use super::dataset::{Block, DataColumn, Dataset, Reader, zone_name};
use super::error::{FileError, Result};
use super::file::DataFile;
use crate::datastore::Typed;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: i64 = 32 << 20;
/// A value that doesn't fit is an error, not a NULL.
const STRICT: CastOptions =
    CastOptions { safe: false, format_options: datafusion::arrow::util::display::FormatOptions::new() };

struct ParquetFile {
    file: DataFile,
    metadata: ArrowReaderMetadata,
    /// Where the table's columns are in this file.
    positions: Vec<usize>,
}

struct ParquetTable {
    files: Vec<ParquetFile>,
    types: Vec<DataType>,
    zone: TimeZone,
}

/// Long rows come fewer at a time.
fn batch_rows(group: &RowGroupMetaData) -> usize {
    let size =
        |column: &ColumnChunkMetaData| column.unencoded_byte_array_data_bytes().unwrap_or(column.uncompressed_size());
    let row_bytes = group.columns().iter().map(size).fold(0, i64::saturating_add) / group.num_rows().max(1);
    ((BATCH_BYTES / row_bytes.max(1)) as usize).clamp(1, BATCH_ROWS)
}

pub fn load(data_files: Vec<DataFile>, zone: TimeZone, typed: Typed) -> Result<Dataset> {
    let mut columns: Vec<DataColumn> = Vec::new();
    let mut files: Vec<ParquetFile> = Vec::new();
    for file in data_files {
        let metadata = footer(&file, typed)?;
        let fields = metadata.schema().fields();
        let own = fields.iter().map(|field| DataColumn {
            name: field.name().clone(),
            data_type: query_type(field.data_type(), &zone, typed),
            has_few_values: false,
            why_text: None,
        });
        let own = own.collect_vec();
        if files.is_empty() {
            columns.clone_from(&own);
        }
        let first = files.first().map_or(&file, |first| &first.file);
        let names = |columns: &[DataColumn]| columns.iter().map(|column| column.name.clone()).collect_vec();
        let positions = first.match_columns(&names(&columns), &file, &names(&own))?;
        for (DataColumn { name, data_type, .. }, position) in columns.iter_mut().zip(&positions) {
            match &own[*position].data_type {
                DataType::Null => {}
                theirs if data_type.is_null() || data_type == theirs => data_type.clone_from(theirs),
                theirs => return Err(first.unlike(&file, format!("`{name}` is {data_type}, and then {theirs}"))),
            }
        }
        files.push(ParquetFile { file, metadata, positions });
    }
    let groups = files.iter().flat_map(|file| file.metadata.metadata().row_groups());
    let rows = groups.map(|group| usize::try_from(group.num_rows()).unwrap_or_default()).sum();
    let types = columns.iter().map(|column| column.data_type.clone()).collect();
    Ok(Dataset { columns, rows: Some(rows), is_text: false, reader: Arc::new(ParquetTable { files, types, zone }) })
}

fn footer(file: &DataFile, typed: Typed) -> Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let options = options.with_arrow_string_type(Some(ArrowStringType::Utf8View));
    let metadata = ArrowReaderMetadata::load(&file.open()?, options).map_err(|error| file.unreadable(error))?;
    let stored = metadata.parquet_schema().root_schema().get_fields();
    let fields = metadata.schema().fields().iter().enumerate().map(|(index, field)| {
        let physical = stored.get(index).filter(|it| it.is_primitive()).map(|it| it.get_physical_type());
        let read_as = match (field.data_type(), physical) {
            // Spark's old timestamps would be read as nanoseconds, which wrap after the year 2262.
            (DataType::Timestamp(..), Some(PhysicalType::INT96)) => DataType::Timestamp(TimeUnit::Microsecond, None),
            (DataType::Decimal128(digits, scale), Some(PhysicalType::INT64)) => decimal_type(*digits, *scale, typed),
            (other, _) => other.clone(),
        };
        (**field).clone().with_data_type(read_as)
    });
    let schema = Schema::new(fields.collect_vec());
    if schema.fields() == metadata.schema().fields() {
        return Ok(metadata);
    }
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), ArrowReaderOptions::new().with_schema(Arc::new(schema)))
        .map_err(|error| file.unreadable(error))
}

/// The type that queries see for a stored one.
fn query_type(stored: &DataType, zone: &TimeZone, typed: Typed) -> DataType {
    match stored {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            DataType::Timestamp(TimeUnit::Nanosecond, Some(zone_name(zone)))
        }
        DataType::Timestamp(..) => DataType::Timestamp(TimeUnit::Microsecond, Some(zone_name(zone))),
        DataType::Decimal32(digits, scale)
        | DataType::Decimal64(digits, scale)
        | DataType::Decimal128(digits, scale) => decimal_type(*digits, *scale, typed),
        DataType::Float16 => DataType::Float32,
        DataType::Utf8 => DataType::Utf8View,
        other => other.clone(),
    }
}

/// A plain scan does no arithmetic, so its decimals need no room to grow.
fn decimal_type(digits: u8, scale: i8, typed: Typed) -> DataType {
    let is_short = typed == Typed::WhileRead && digits <= DECIMAL64_MAX_PRECISION;
    if is_short { DataType::Decimal64(digits, scale) } else { DataType::Decimal128(digits, scale) }
}

impl Reader for ParquetTable {
    fn parts(&self, most: usize) -> usize {
        self.row_groups().count().clamp(1, most.max(1))
    }

    fn read(self: Arc<Self>, columns: Vec<usize>, part: usize, parts: usize) -> BoxStream<'static, Result<Block>> {
        let (sender, mut receiver) = mpsc::channel(2);
        let reading = super::blocking(move || {
            for (file, group) in self.row_groups().skip(part).step_by(parts) {
                for block in self.read_group(file, group, &columns)? {
                    if sender.blocking_send(block).is_err() {
                        return Ok(());
                    }
                }
                file.file.expect_unchanged()?;
            }
            Ok(())
        });
        let failure = stream::once(reading).filter_map(|ending| async { ending.err().map(Err) });
        stream::poll_fn(move |context| receiver.poll_recv(context)).chain(failure).boxed()
    }
}

impl ParquetTable {
    fn row_groups(&self) -> impl Iterator<Item = (&ParquetFile, usize)> {
        self.files.iter().flat_map(|file| (0..file.metadata.metadata().num_row_groups()).map(move |at| (file, at)))
    }

    fn read_group(
        &self,
        ParquetFile { file, metadata, positions }: &ParquetFile,
        group: usize,
        columns: &[usize],
    ) -> Result<impl Iterator<Item = Result<Block>>> {
        // They come back in the file's order.
        let stored = columns.iter().map(|column| positions[*column]).sorted().dedup().collect_vec();
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(file.open()?, metadata.clone())
            .with_projection(ProjectionMask::roots(metadata.parquet_schema(), stored.iter().copied()))
            .with_row_groups(vec![group])
            .with_batch_size(batch_rows(metadata.metadata().row_group(group)))
            .build()
            .map_err(|error| file.unreadable(error))?;
        let arrange = move |batch: RecordBatch| {
            let array = |column: usize| batch.column(stored.partition_point(|at| *at < positions[column]));
            let columns = columns.iter().map(|column| self.convert(array(*column), &self.types[*column]));
            Ok(Block { columns: columns.try_collect::<_, _, FileError>()?, rows: batch.num_rows() })
        };
        Ok(batches.map(move |batch| arrange(batch.map_err(|error| file.unreadable(error))?)))
    }

    fn convert(&self, array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
        let (DataType::Timestamp(_, None), DataType::Timestamp(unit, _)) = (array.data_type(), wanted) else {
            return Ok(cast_with_options(array, wanted, &STRICT)?);
        };
        // Arrow's own cast refuses the clock times that daylight saving skips or repeats.
        let clocks = cast_with_options(array, &DataType::Timestamp(*unit, None), &STRICT)?;
        let clocks = cast_with_options(&clocks, &DataType::Int64, &STRICT)?;
        let step = nanoseconds_in(*unit);
        let moments = clocks.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(|clock| {
            let moment = clock_in_zone(i128::from(clock) * step, &self.zone);
            i64::try_from(moment.0 / step).map_err(|_| FileError::Query(format!("{moment} is out of range")))
        })?;
        Ok(cast_with_options(&moments, wanted, &STRICT)?)
    }
}
