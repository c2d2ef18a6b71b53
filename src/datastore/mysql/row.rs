//! From the binary protocol's rows to exact values.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use sqlx::mysql::{MySql, MySqlRow};
use sqlx::{Column as _, Row as _, Type, TypeInfo};

use super::zone::Zones;
use crate::datastore::Row;
use crate::value::{Moment, Value, parse_number};

pub struct BinaryRow<'a> {
    pub row: MySqlRow,
    pub zones: &'a Zones,
}

impl Row for BinaryRow<'_> {
    fn names(&self) -> Vec<String> {
        self.row.columns().iter().map(|column| column.name().to_owned()).collect()
    }

    fn width(&self) -> usize {
        self.row.len()
    }

    fn size(&self) -> usize {
        (0..self.width()).filter_map(|index| self.row.try_get_unchecked::<&[u8], _>(index).ok()).map(<[u8]>::len).sum()
    }

    fn value(&self, index: usize) -> Value {
        // Read as bytes, since the driver takes a zero date for NULL, and a TINYINT(1) that holds 5 for true.
        let Ok(bytes) = self.row.try_get_unchecked::<&[u8], _>(index) else { return Value::Null };
        let column_type = self.row.column(index).type_info();
        let text = || str::from_utf8(bytes).ok();
        let typed = match column_type.name().split(' ').next().unwrap_or_default() {
            "BOOLEAN" | "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" | "YEAR" => {
                Some(integer(bytes, !<u64 as Type<MySql>>::compatible(column_type)))
            }
            "BIT" => Some(Value::integer(bytes.iter().fold(0_u64, |bits, byte| bits << 8 | u64::from(*byte)))),
            "FLOAT" => bytes.try_into().ok().map(|bytes| Value::from_f32(f32::from_le_bytes(bytes))),
            "DOUBLE" => bytes.try_into().ok().map(|bytes| Value::Float(f64::from_le_bytes(bytes))),
            "DECIMAL" => text().and_then(parse_number).map(Value::Number),
            "DATE" => Some(calendar(bytes, None)),
            "DATETIME" => Some(calendar(bytes, Some(&self.zones.resource))),
            "TIMESTAMP" => Some(calendar(bytes, Some(&self.zones.session))),
            "TIME" => Some(time_of_day(bytes)),
            "BINARY" | "VARBINARY" | "TINYBLOB" | "BLOB" | "MEDIUMBLOB" | "LONGBLOB" | "GEOMETRY"
                if !<str as Type<MySql>>::compatible(column_type) =>
            {
                None
            }
            _ => text().map(Value::text),
        };
        typed.unwrap_or_else(|| Value::Bytes(bytes.to_vec()))
    }
}

fn integer(bytes: &[u8], is_signed: bool) -> Value {
    let is_negative = is_signed && bytes.last().is_some_and(|highest| *highest >= 0x80);
    Value::integer(bytes.iter().rev().fold(-i128::from(is_negative), |number, byte| number << 8 | i128::from(*byte)))
}

/// After its length byte, a time leaves off the fields at its end that are zero.
fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| bytes.get(index + 1).copied().unwrap_or(0))
}

/// A DATE, or with a zone a DATETIME. One that no calendar has, such as 0000-00-00, stays text.
fn calendar(bytes: &[u8], zone: Option<&TimeZone>) -> Value {
    let [year_low, year_high, month, day, hour, minute, second, microseconds @ ..] = padded::<11>(bytes);
    let year = i16::from_le_bytes([year_low, year_high]);
    let time = Time::new(hour as i8, minute as i8, second as i8, i32::from_le_bytes(microseconds).saturating_mul(1000));
    match (Date::new(year, month as i8, day as i8), time, zone) {
        (Ok(date), _, None) => Value::Date(date),
        (Ok(date), Ok(time), Some(zone)) => Value::Timestamp(Moment::in_zone(date.to_datetime(time), zone)),
        (.., None) => Value::Text(format!("{year:04}-{month:02}-{day:02}")),
        _ => Value::Text(format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")),
    }
}

fn time_of_day(bytes: &[u8]) -> Value {
    let [is_negative, days, _, _, _, hour, minute, second, microseconds @ ..] = padded::<12>(bytes);
    let (sign, hours) = (if is_negative == 1 { "-" } else { "" }, u32::from(days) * 24 + u32::from(hour));
    let fraction = format!(".{:06}", u32::from_le_bytes(microseconds));
    Value::Text(format!(
        "{sign}{hours:02}:{minute:02}:{second:02}{}",
        fraction.trim_end_matches('0').trim_end_matches('.')
    ))
}
