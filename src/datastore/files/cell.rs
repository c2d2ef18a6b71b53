//! From Arrow's cells to exact values.

use std::ops::Range;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::*;
use datafusion::arrow::util::display::array_value_to_string;
use jiff::SignedDuration;
use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use serde_json::Value as Json;

use crate::datastore::Row;
use crate::datastore::batch::{Cells, Packed};
use crate::value::{Moment, Value};

pub const FIRST_DAY: Date = date(1970, 1, 1);
/// From this scale on, zeros at a number's end come from division, and not from how it was written.
pub const QUOTIENT_SCALE: i8 = 20;

/// The value of one cell. A timestamp that carries no zone is taken to be in `zone`.
pub fn cell_value(array: &dyn Array, row: usize, zone: &TimeZone) -> Value {
    macro_rules! cell {
        ($type:ty) => {
            array.as_primitive::<$type>().value(row)
        };
    }
    if array.is_null(row) {
        return Value::Null;
    }
    let as_text = || Value::Text(array_value_to_string(array, row).unwrap_or_else(|error| error.to_string()));
    let day = |since_1970| FIRST_DAY.checked_add(since_1970).map_or_else(|_| as_text(), Value::Date);
    match array.data_type() {
        DataType::Null => Value::Null,
        DataType::Boolean => Value::Boolean(array.as_boolean().value(row)),
        DataType::Int8 => Value::integer(cell!(Int8Type)),
        DataType::Int16 => Value::integer(cell!(Int16Type)),
        DataType::Int32 => Value::integer(cell!(Int32Type)),
        DataType::Int64 => Value::integer(cell!(Int64Type)),
        DataType::UInt8 => Value::integer(cell!(UInt8Type)),
        DataType::UInt16 => Value::integer(cell!(UInt16Type)),
        DataType::UInt32 => Value::integer(cell!(UInt32Type)),
        DataType::UInt64 => Value::integer(cell!(UInt64Type)),
        DataType::Float16 => Value::from_f32(cell!(Float16Type).to_f32()),
        DataType::Float32 => Value::from_f32(cell!(Float32Type)),
        DataType::Float64 => Value::Float(cell!(Float64Type)),
        DataType::Decimal32(_, scale) => decimal(cell!(Decimal32Type).into(), *scale),
        DataType::Decimal64(_, scale) => decimal(cell!(Decimal64Type).into(), *scale),
        DataType::Decimal128(_, scale) => decimal(cell!(Decimal128Type).into(), *scale),
        DataType::Decimal256(_, scale) => {
            decimal(BigInt::from_signed_bytes_le(&cell!(Decimal256Type).to_le_bytes()), *scale)
        }
        DataType::Utf8 => Value::text(array.as_string::<i32>().value(row)),
        DataType::LargeUtf8 => Value::text(array.as_string::<i64>().value(row)),
        DataType::Utf8View => Value::text(array.as_string_view().value(row)),
        DataType::Binary => Value::Bytes(array.as_binary::<i32>().value(row).to_vec()),
        DataType::LargeBinary => Value::Bytes(array.as_binary::<i64>().value(row).to_vec()),
        DataType::BinaryView => Value::Bytes(array.as_binary_view().value(row).to_vec()),
        DataType::FixedSizeBinary(_) => Value::Bytes(array.as_fixed_size_binary().value(row).to_vec()),
        DataType::Date32 => day(SignedDuration::from_hours(i64::from(cell!(Date32Type)) * 24)),
        DataType::Date64 => day(SignedDuration::from_millis(cell!(Date64Type))),
        DataType::Timestamp(unit, own_zone) => {
            let count = match unit {
                TimeUnit::Second => cell!(TimestampSecondType),
                TimeUnit::Millisecond => cell!(TimestampMillisecondType),
                TimeUnit::Microsecond => cell!(TimestampMicrosecondType),
                TimeUnit::Nanosecond => cell!(TimestampNanosecondType),
            };
            let nanoseconds = i128::from(count) * nanoseconds_in(*unit);
            Value::Timestamp(if own_zone.is_some() { Moment(nanoseconds) } else { clock_in_zone(nanoseconds, zone) })
        }
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let key = cell_value(dictionary.keys(), row, zone).as_count();
            key.map_or(Value::Null, |key| cell_value(dictionary.values(), key as usize, zone))
        }
        nested if nested.is_nested() => {
            as_json(array, row, zone).map_or_else(as_text, |json| Value::Text(json.to_string()))
        }
        _ => as_text(),
    }
}

/// Arrow's own text for lists and structs is the same for `["a, b"]` and `["a", "b"]`.
fn as_json(array: &dyn Array, row: usize, zone: &TimeZone) -> Option<Json> {
    let list = |items: &dyn Array| (0..items.len()).map(|at| as_json(items, at, zone)).collect();
    match array.data_type() {
        _ if array.is_null(row) => Some(Json::Null),
        DataType::List(_) => list(&array.as_list::<i32>().value(row)),
        DataType::LargeList(_) => list(&array.as_list::<i64>().value(row)),
        DataType::FixedSizeList(..) => list(&array.as_fixed_size_list().value(row)),
        DataType::Map(..) => list(&array.as_map().value(row)),
        DataType::Struct(fields) => {
            let parts = fields.iter().zip(array.as_struct().columns());
            parts.map(|(field, part)| Some((field.name().clone(), as_json(part, row, zone)?))).collect()
        }
        nested if nested.is_nested() => None,
        _ => Some(cell_value(array, row, zone).to_json()),
    }
}

/// A column for a list, with the values that [`cell_value`] gives.
pub fn list_cells(array: &dyn Array, zone: &TimeZone) -> Cells {
    match *array.data_type() {
        DataType::Int64 => Cells::Short(array.as_primitive().clone(), 0),
        DataType::Int32 => Cells::Short(array.as_primitive::<Int32Type>().unary(i64::from), 0),
        DataType::Decimal64(_, scale @ 0..) => {
            Cells::Short(array.as_primitive::<Decimal64Type>().reinterpret_cast(), scale as u8)
        }
        DataType::Decimal128(_, scale @ 0..QUOTIENT_SCALE) => Cells::Long(array.as_primitive().clone(), scale as u8),
        DataType::Date32 => Cells::Days(array.as_primitive().clone()),
        DataType::Utf8View => Cells::Texts(array.as_string_view().clone()),
        _ => {
            let mut cells = Packed::with_room(array.len(), array.len() * 12);
            (0..array.len()).for_each(|row| cells.push(|out| out.value(&cell_value(array, row, zone))));
            Cells::Packed(cells)
        }
    }
}

fn decimal(digits: BigInt, scale: i8) -> Value {
    let number = BigDecimal::new(digits, scale.into());
    Value::Number(if scale >= QUOTIENT_SCALE { number.normalized() } else { number })
}

pub fn nanoseconds_in(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// The moment at which a clock in `zone` shows so many nanoseconds since 1970.
pub fn clock_in_zone(nanoseconds: i128, zone: &TimeZone) -> Moment {
    let as_utc = Moment(nanoseconds);
    if *zone == TimeZone::UTC {
        return as_utc;
    }
    as_utc.clock(&TimeZone::UTC).map_or(as_utc, |clock| Moment::in_zone(clock, zone))
}

/// The bytes of text in some rows. Rows can share their text, so this may be far more than the batch takes in memory.
pub fn size_of_rows(batch: &RecordBatch, rows: Range<usize>) -> usize {
    let of_views = |views: &[u128]| views[rows.clone()].iter().map(|view| *view as u32 as usize).sum();
    let size = |array: &ArrayRef| match array.data_type() {
        DataType::Utf8View => of_views(array.as_string_view().views()),
        DataType::BinaryView => of_views(array.as_binary_view().views()),
        DataType::Utf8 => span(array.as_string::<i32>().value_offsets(), &rows),
        DataType::LargeUtf8 => span(array.as_string::<i64>().value_offsets(), &rows),
        DataType::Binary => span(array.as_binary::<i32>().value_offsets(), &rows),
        DataType::LargeBinary => span(array.as_binary::<i64>().value_offsets(), &rows),
        _ => 0,
    };
    batch.columns().iter().map(size).sum()
}

fn span<Offset: ArrowNativeType>(offsets: &[Offset], rows: &Range<usize>) -> usize {
    offsets[rows.end].as_usize() - offsets[rows.start].as_usize()
}

pub struct BatchRow<'a> {
    pub batch: &'a RecordBatch,
    pub row: usize,
    pub zone: &'a TimeZone,
}

impl Row for BatchRow<'_> {
    fn names(&self) -> Vec<String> {
        self.batch.schema_ref().fields().iter().map(|field| field.name().clone()).collect()
    }

    fn width(&self) -> usize {
        self.batch.num_columns()
    }

    fn size(&self) -> usize {
        size_of_rows(self.batch, self.row..self.row + 1)
    }

    fn value(&self, index: usize) -> Value {
        self.batch.columns().get(index).map_or(Value::Null, |array| cell_value(array, self.row, self.zone))
    }
}
