//! Readings of a column that give NULL, never a wrong value, for a cell that is not of the wanted type.

use jiff::tz::TimeZone;

use super::Dialect;
use super::pattern::Pattern;
use crate::value::{Moment, Value};

/// The collation that orders text as times, and the function that refuses a number. Each SQLite connection has both.
pub const SQLITE_TIME: &str = "tallyline_time";

impl Dialect {
    /// A column's text as a number. MySQL's and SQLite's own cast would take `abc` for 0.
    pub fn text_as_number(self, column: &str) -> String {
        let number = Pattern::parse(r"^ *[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})? *$")
            .and_then(|p| p.for_dialect(self));
        let wide = match self {
            Self::Sqlite | Self::Postgres => "NUMERIC",
            Self::MySql => "DECIMAL(65, 30)",
            Self::Trino => "DECIMAL(38, 18)",
            Self::Files => "DECIMAL(76, 38)",
        };
        format!(
            "CASE WHEN {} THEN CAST(TRIM({column}) AS {wide}) END",
            self.matches(column, &number.expect("the pattern is valid"))
        )
    }

    /// A column of numbers without what is no number: NaN, which sorts above them all, and SQLite's stray text.
    pub fn only_numbers(self, column: &str, may_be_nan: bool) -> Option<String> {
        match self {
            Self::Sqlite => Some(format!("CASE WHEN TYPEOF({column}) IN ('integer', 'real') THEN {column} END")),
            Self::Postgres if may_be_nan => Some(format!("NULLIF({column}, 'NaN')")),
            Self::Files if may_be_nan => Some(format!("CASE WHEN NOT ISNAN({column}) THEN {column} END")),
            Self::Trino if may_be_nan => Some(format!("CASE WHEN NOT IS_NAN({column}) THEN {column} END")),
            _ => None,
        }
    }

    /// A column of MySQL's bytes without those that are not UTF-8, which it would read as `?`.
    pub fn only_text(self, column: &str, type_name: &str) -> Option<String> {
        (self == Self::MySql && (type_name.contains("binary") || type_name.contains("blob")))
            .then(|| format!("CASE WHEN {} = {column} THEN {column} END", self.exact_text(column)))
    }

    /// A number as the nearest float of a column's width, so that a stored 0.1 equals 0.1.
    pub fn as_float(self, number: &Value, is_32_bit: bool) -> String {
        let literal = match self {
            // Its cast from a long decimal can miss the nearest float.
            Self::Trino => self.text(&number.to_string()),
            _ => self.literal(number, &TimeZone::UTC),
        };
        let name = match (self, is_32_bit) {
            (Self::Sqlite, _) => return literal,
            (Self::MySql, true) => "FLOAT",
            (_, true) => "REAL",
            (Self::Postgres, false) => "DOUBLE PRECISION",
            (_, false) => "DOUBLE",
        };
        format!("CAST({literal} AS {name})")
    }
}

/// SQLite keeps times as text in many spellings. This is a column as a number that orders them.
pub fn sqlite_time(column: &str) -> String {
    // JULIANDAY alone takes 30 February for a day in March, and reads `now`, `12:00` and `2460000` too.
    let day = format!("SUBSTR({column}, 1, 10)");
    format!("CASE WHEN TYPEOF({column}) = 'text' AND DATE({day}, '+0 days') = {day} THEN JULIANDAY({column}) END")
}

/// A column of MySQL's dates or times without those that no calendar has, such as `0000-00-00` and `2031-02-30`.
pub fn mysql_time(column: &str) -> String {
    format!("CASE WHEN DAYOFMONTH({column}) BETWEEN 1 AND DAYOFMONTH(LAST_DAY({column})) THEN {column} END")
}

/// A moment as the number to hold against [`sqlite_time`] of `column`.
pub fn sqlite_moment(moment: Moment, column: &str, zone: &TimeZone) -> String {
    let day = |zone| format!("JULIANDAY({})", Dialect::Sqlite.literal(&Value::Timestamp(moment), zone));
    if *zone == TimeZone::UTC {
        return day(zone);
    }
    // SQLite takes a time with an offset to UTC, and leaves any other as it is.
    format!("CASE WHEN {column} REGEXP ':.*[-+Zz]' THEN {} ELSE {} END", day(&TimeZone::UTC), day(zone))
}

/// A date or a time as a literal that SQLite compares as one, however the other side is spelt.
pub(super) fn sqlite_time_literal(value: &Value, zone: &TimeZone) -> Option<String> {
    let literal = match value {
        // A clock alone can't name the second pass through an hour that daylight saving repeats.
        Value::Timestamp(moment) if moment.clock(zone).is_some_and(|it| Moment::in_zone(it, zone) != *moment) => {
            format!("'{moment}'")
        }
        Value::Date(_) | Value::Timestamp(_) => Dialect::Sqlite.literal(value, zone),
        _ => return None,
    };
    Some(format!("{literal} COLLATE {SQLITE_TIME}"))
}
