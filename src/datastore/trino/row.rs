//! From the JSON of a row to exact values.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use jiff::tz::{AmbiguousOffset, TimeZone};
use serde_json::value::RawValue;

use super::client::Field;
use crate::datastore::{ColumnKind, Row};
use crate::value::{Moment, Time, Value, parse_number, parse_time};

pub struct JsonRow<'a> {
    pub fields: &'a [Field],
    pub cells: Vec<&'a RawValue>,
    pub zone: &'a TimeZone,
}

pub fn kind_of(type_name: &str) -> ColumnKind {
    match type_name.split(['(', ' ']).next().unwrap_or_default() {
        "boolean" => ColumnKind::Boolean,
        "tinyint" | "smallint" | "integer" | "bigint" | "decimal" | "number" => ColumnKind::Exact,
        "real" => ColumnKind::Float32,
        "double" => ColumnKind::Float64,
        "varchar" | "char" => ColumnKind::Text,
        "date" => ColumnKind::Date,
        "timestamp" => ColumnKind::Timestamp,
        _ => ColumnKind::Other,
    }
}

impl Row for JsonRow<'_> {
    fn names(&self) -> Vec<String> {
        self.fields.iter().map(|field| field.name.clone()).collect()
    }

    fn width(&self) -> usize {
        self.cells.len()
    }

    fn size(&self) -> usize {
        self.cells.iter().map(|cell| cell.get().trim_matches('"').len()).sum()
    }

    fn value(&self, index: usize) -> Value {
        let cell = self.cells.get(index).map(|cell| cell.get()).filter(|json| *json != "null");
        let Some((json, Field { type_name, .. })) = cell.zip(self.fields.get(index)) else { return Value::Null };
        // Arrays, maps and rows stay JSON text.
        let unquoted: Option<String> = json.starts_with('"').then(|| serde_json::from_str(json).ok()).flatten();
        let text = unquoted.as_deref().unwrap_or(json);
        let float = || text.parse().ok().map(Value::Float);
        let typed = match kind_of(type_name) {
            ColumnKind::Boolean => text.parse().ok().map(Value::Boolean),
            ColumnKind::Exact => parse_number(text).map(Value::Number).or_else(float),
            ColumnKind::Float32 => text.parse().ok().map(Value::from_f32),
            ColumnKind::Float64 => float(),
            ColumnKind::Date => parse_time(text).map(|date| date.in_zone(self.zone)),
            ColumnKind::Timestamp => moment(text, self.zone).map(Value::Timestamp),
            ColumnKind::Text if type_name.starts_with("char") => Some(Value::text(text.trim_end_matches(' '))),
            // Its own `1-2` can't be told from other text.
            _ if type_name.eq_ignore_ascii_case("interval year to month") => {
                text.rsplit_once('-').map(|(years, months)| Value::Text(format!("{years}y {months}mo")))
            }
            _ if type_name == "varbinary" => BASE64_STANDARD.decode(text).ok().map(Value::Bytes),
            _ => None,
        };
        typed.unwrap_or_else(|| Value::Text(unquoted.unwrap_or_else(|| json.to_owned())))
    }
}

/// Reads `2031-07-09 14:00:00.000`, which an offset or the name of a zone may follow.
///
/// There is none for picoseconds, nor for the hour that a named zone has twice: Trino doesn't say which is meant.
fn moment(text: &str, zone: &TimeZone) -> Option<Moment> {
    const UP_TO_NANOSECONDS: usize = "2031-07-09 14:00:00.123456789".len();
    let (clock, own_zone) = match text.rsplit_once(' ') {
        Some((clock, own_zone)) if clock.contains(' ') => (clock, Some(own_zone)),
        _ => (text, None),
    };
    let (clock, finer) = clock.split_at_checked(UP_TO_NANOSECONDS).unwrap_or((clock, ""));
    if finer.bytes().any(|digit| digit != b'0') {
        return None;
    }
    match (parse_time(clock)?, own_zone) {
        (time, None) => Some(time.moment(zone)),
        (_, Some(offset)) if offset.starts_with(['+', '-']) => {
            Some(parse_time(&[clock, offset].concat())?.moment(zone))
        }
        (Time::Clock(clock), Some(name)) => match TimeZone::get(name).ok()?.to_ambiguous_timestamp(clock).offset() {
            AmbiguousOffset::Unambiguous { offset } => Some(Moment::at_offset(clock, offset)),
            _ => None,
        },
        _ => None,
    }
}
