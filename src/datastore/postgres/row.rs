//! From the text protocol's rows to exact values.

use bigdecimal::BigDecimal;
use jiff::tz::TimeZone;
use sqlx::postgres::PgRow;
use sqlx::{Column as _, Row as _};

use super::oid;
use crate::datastore::Row;
use crate::value::{Value, ValueType, parse_number, parse_time};

pub struct TextRow<'a> {
    pub row: PgRow,
    pub zone: &'a TimeZone,
    /// The number of decimals that `money` has in the server's locale.
    pub money_scale: i32,
}

impl TextRow<'_> {
    fn bytes(&self, index: usize) -> Option<&[u8]> {
        self.row.try_get_raw(index).ok()?.as_bytes().ok()
    }
}

impl Row for TextRow<'_> {
    fn names(&self) -> Vec<String> {
        self.row.columns().iter().map(|column| column.name().to_owned()).collect()
    }

    fn width(&self) -> usize {
        self.row.len()
    }

    fn size(&self) -> usize {
        (0..self.width()).filter_map(|index| self.bytes(index)).map(<[u8]>::len).sum()
    }

    fn value(&self, index: usize) -> Value {
        let Some(bytes) = self.bytes(index) else { return Value::Null };
        let Ok(text) = str::from_utf8(bytes) else { return Value::Bytes(bytes.to_vec()) };
        let float = || text.parse().ok().map(Value::Float);
        let typed = match oid::of(self.row.column(index)) {
            oid::BOOL => Some(Value::Boolean(text == "t")),
            // A numeric may be NaN or infinite.
            oid::INT2 | oid::INT4 | oid::INT8 | oid::OID | oid::NUMERIC => {
                parse_number(text).map(Value::Number).or_else(float)
            }
            oid::MONEY => money(text, self.money_scale),
            oid::FLOAT4 | oid::FLOAT8 => float(),
            oid::DATE | oid::TIMESTAMP | oid::TIMESTAMPTZ => parse_time(text).map(|time| time.in_zone(self.zone)),
            oid::BPCHAR => Some(Value::text(text.trim_end_matches(' '))),
            oid::BYTEA => Value::parse(text, ValueType::Bytes, self.zone),
            _ => None,
        };
        typed.unwrap_or_else(|| Value::text(text))
    }
}

/// Every locale prints all the digits, whatever it puts between and around them.
fn money(text: &str, scale: i32) -> Option<Value> {
    let digits = text.matches(|it: char| it.is_ascii_digit()).collect::<String>().parse().ok()?;
    let amount = BigDecimal::new(digits, scale.into());
    Some(Value::Number(if text.contains(['-', '−', '(']) { -amount } else { amount }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn money_is_read_in_any_locale() {
        for (text, scale, number) in [("-1.234,50 €", 2, "-1234.50"), ("($0.05)", 2, "-0.05"), ("￥1,234", 0, "1234")]
        {
            assert_eq!(money(text, scale).unwrap().to_string(), number);
        }
    }
}
