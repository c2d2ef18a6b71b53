//! Gives each key one spelling, so that keys are equal exactly if their bytes are.

use std::cmp::Ordering;

use jiff::tz::TimeZone;

use super::plan::ListPlan;
use crate::datastore::batch::{Batch, Cell, Packed, Packer};
use crate::definition::KeySettings;
use crate::value::{Time, Value, ValueType, float_to_decimal, parse_boolean, parse_number, parse_time};

/// What one part of the key is read as. A value that can't be read so stays what it is, and pairs only with its like.
#[derive(Debug, Clone)]
enum Reading {
    Number,
    Boolean,
    /// With the zone in which a date has its midnight.
    Time(TimeZone),
    Bytes,
    Text,
}

pub struct KeyMaker<'a> {
    plan: &'a ListPlan,
    readings: Vec<Reading>,
}

impl<'a> KeyMaker<'a> {
    /// The first batch of each side shows what its key columns hold, even where no column has a type.
    pub fn new(plan: &'a ListPlan, first: [Option<&Batch>; 2]) -> Self {
        let reading = |part: usize| {
            let types =
                [0, 1].map(|side| first[side].map(|it| types_in(it, plan.sides[side].picks[part])).unwrap_or_default());
            let holder = |wanted| types.iter().position(|types| types.contains(&wanted));
            let holds = |wanted| holder(wanted).is_some();
            let zone =
                || holder(ValueType::Timestamp).or(holder(ValueType::Text)).map(|side| plan.sides[side].zone.clone());
            match () {
                () if holds(ValueType::Boolean) => Reading::Boolean,
                () if holds(ValueType::Number) => Reading::Number,
                () if holds(ValueType::Timestamp) || holds(ValueType::Date) => {
                    Reading::Time(zone().unwrap_or(TimeZone::UTC))
                }
                () if holds(ValueType::Bytes) => Reading::Bytes,
                () => Reading::Text,
            }
        };
        Self { plan, readings: (0..plan.key_count()).map(reading).collect() }
    }

    /// The key of each row. A part that is blank is NULL.
    pub fn keys(&self, batch: &Batch, side: usize) -> Packed {
        let (side, settings) = (&self.plan.sides[side], self.plan.lists.key_settings);
        let parts: Vec<_> =
            self.readings.iter().zip(&side.picks).map(|(reading, pick)| (reading, &batch.columns[*pick])).collect();
        let (mut keys, mut scratch) = (Packed::with_room(batch.rows, batch.rows * parts.len() * 8), Packer::default());
        for row in 0..batch.rows {
            keys.push(|out| {
                for (reading, column) in &parts {
                    match reading {
                        Reading::Number if let Some(integer) = column.integer(row) => out.decimal(integer, 0),
                        _ => reading.spell(column.cell(row, &mut scratch), &side.zone, settings, out),
                    }
                }
            });
        }
        keys
    }
}

fn types_in(batch: &Batch, column: usize) -> Vec<ValueType> {
    let mut scratch = Packer::default();
    let mut types: Vec<_> =
        (0..batch.rows).filter_map(|row| batch.columns[column].cell(row, &mut scratch).value().value_type()).collect();
    types.dedup();
    types
}

impl Reading {
    fn spell(&self, cell: Cell, zone: &TimeZone, settings: KeySettings, out: &mut Packer) {
        match (cell.as_text().map(str::from_utf8), self) {
            (Some(Ok(text)), _) if text.trim().is_empty() => out.null(),
            (Some(Ok(text)), _) => match self.read(text, zone) {
                Some(value) => self.spell_value(value, out),
                None => spell_text(text, settings, out),
            },
            _ if cell.is_void() => out.null(),
            _ => self.spell_value(cell.value(), out),
        }
    }

    fn read(&self, text: &str, zone: &TimeZone) -> Option<Value> {
        match self {
            Self::Number => parse_number(text).map(Value::Number),
            Self::Boolean => parse_boolean(text).map(Value::Boolean).or_else(|| Self::Number.read(text, zone)),
            Self::Time(_) => parse_time(text).map(|time| time.in_zone(zone)),
            Self::Bytes => {
                Some(Value::parse(text, ValueType::Bytes, zone).unwrap_or_else(|| Value::Bytes(text.into())))
            }
            Self::Text => None,
        }
    }

    fn spell_value(&self, value: Value, out: &mut Packer) {
        let number = match &value {
            Value::Boolean(boolean) => Some(u8::from(*boolean).into()),
            Value::Number(number) => Some(number.normalized()),
            Value::Float(float) => float_to_decimal(*float).map(|number| number.normalized()),
            _ => None,
        };
        match (number.map_or(value, Value::Number), self) {
            (Value::Date(date), Self::Time(zone)) => out.moment(Time::Date(date).moment(zone)),
            // The column seemed to hold text alone, and a later row shows that it doesn't.
            (value, Self::Text) => out.text(value.to_string().as_bytes()),
            (value, _) => out.value(&value),
        }
    }
}

fn spell_text(text: &str, settings: KeySettings, out: &mut Packer) {
    let text = if settings.trim_spaces { text.trim() } else { text };
    if settings.ignore_case && !text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        out.text(text.to_lowercase().as_bytes());
    } else {
        out.text(text.as_bytes());
    }
}

#[inline]
pub fn is_blank(key: &[u8]) -> bool {
    Cell::all(key).any(Cell::is_null)
}

/// The order of findings: numbers and times by value, text by code point, and blanks first.
pub fn order(a: &[u8], b: &[u8]) -> Ordering {
    let parts = Cell::all(a).zip(Cell::all(b)).map(|(a, b)| a.total_order(b));
    parts.into_iter().find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}
