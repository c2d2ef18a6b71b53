//! Exact values, and the one comparison that serves every task kind and engine.

mod compare;
mod duration;
mod interval;
mod moment;
mod number;
pub mod script;

use std::fmt;

use bigdecimal::BigDecimal;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub use compare::{Comparer, Tolerance, Unable};
pub use duration::Duration;
pub use interval::order_intervals;
pub use moment::{Moment, Time, parse_time};
pub use number::{float_to_decimal, floats_around, has_leading_zero, parse_number};

/// One cell of a query's result, or one scalar of a definition.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Boolean(bool),
    Number(BigDecimal),
    /// A binary float. It stands for its shortest decimal form.
    Float(f64),
    Text(String),
    Date(Date),
    Timestamp(Moment),
    Bytes(Vec<u8>),
}

/// The type of a value that is not NULL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    Boolean,
    Number,
    Text,
    Date,
    Timestamp,
    Bytes,
}

impl Value {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub fn integer(number: impl Into<BigDecimal>) -> Self {
        Self::Number(number.into())
    }

    /// A 32-bit float keeps its own shortest form: widening it would turn 0.1 into 0.10000000149.
    pub fn from_f32(float: f32) -> Self {
        Self::Float(float.to_string().parse().unwrap_or(f64::NAN))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn value_type(&self) -> Option<ValueType> {
        match self {
            Self::Null => None,
            Self::Boolean(_) => Some(ValueType::Boolean),
            Self::Number(_) | Self::Float(_) => Some(ValueType::Number),
            Self::Text(_) => Some(ValueType::Text),
            Self::Date(_) => Some(ValueType::Date),
            Self::Timestamp(_) => Some(ValueType::Timestamp),
            Self::Bytes(_) => Some(ValueType::Bytes),
        }
    }

    /// Reads text as the given type. A time that carries no zone is taken to be in `zone`.
    pub fn parse(text: &str, wanted: ValueType, zone: &TimeZone) -> Option<Self> {
        match wanted {
            ValueType::Text => Some(Self::text(text)),
            ValueType::Boolean => parse_boolean(text).map(Self::Boolean),
            ValueType::Number => parse_number(text).map(Self::Number),
            ValueType::Date | ValueType::Timestamp => parse_time(text).map(|time| time.in_zone(zone)),
            ValueType::Bytes => hex::decode(text.strip_prefix("\\x")?).ok().map(Self::Bytes),
        }
    }

    /// The value as a count of rows.
    pub fn as_count(&self) -> Option<u64> {
        match self {
            Self::Number(number) if number.is_integer() => bigdecimal::ToPrimitive::to_u64(number),
            _ => None,
        }
    }

    /// Lists and maps become their JSON text.
    pub fn from_json(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(boolean) => Self::Boolean(*boolean),
            Json::Number(number) => {
                parse_number(number.as_str()).map_or_else(|| Self::text(number.as_str()), Self::Number)
            }
            Json::String(text) => Self::text(text),
            nested => Self::Text(nested.to_string()),
        }
    }

    /// Numbers keep all their digits. What JSON has no type for becomes text.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Boolean(boolean) => Json::Bool(*boolean),
            Self::Number(_) | Self::Float(_) => {
                let text = self.to_string();
                text.parse().map_or(Json::String(text), Json::Number)
            }
            other => Json::String(other.to_string()),
        }
    }

    /// The value for a message: text in quotes, and cut short if it is long.
    pub fn quoted(&self) -> String {
        const LONGEST: usize = 80;
        let text = self.to_string();
        let shown = match text.char_indices().nth(LONGEST) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        };
        if matches!(self, Self::Text(_)) { format!("{shown:?}") } else { shown }
    }
}

pub fn parse_boolean(text: &str) -> Option<bool> {
    let is = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
    if is(["true", "t", "1"]) { Some(true) } else { is(["false", "f", "0"]).then_some(false) }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean(boolean) => boolean.fmt(f),
            Self::Number(number) => number.write_plain_string(f),
            Self::Float(float) => float.fmt(f),
            Self::Text(text) => f.write_str(text),
            Self::Date(date) => date.fmt(f),
            Self::Timestamp(moment) => moment.fmt(f),
            Self::Bytes(bytes) => write!(f, "\\x{}", hex::encode(bytes)),
        }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "a boolean",
            Self::Number => "a number",
            Self::Text => "text",
            Self::Date => "a date",
            Self::Timestamp => "a timestamp",
            Self::Bytes => "bytes",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_every_digit() {
        for digits in ["9007199254740993", "1.00000000000000000001", "-340282366920938463463374607431768211457"] {
            let json = Value::Number(digits.parse().unwrap()).to_json();
            assert_eq!(json.to_string(), digits);
            assert_eq!(Value::from_json(&json).to_string(), digits);
        }
    }

    #[test]
    fn a_float_that_json_cannot_hold_becomes_text() {
        assert_eq!(Value::Float(f64::NAN).to_json(), Json::from("NaN"));
        assert_eq!(Value::from_f32(0.1).to_json().to_string(), "0.1");
    }
}
