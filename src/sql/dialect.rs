use jiff::tz::TimeZone;
use sqlparser::dialect::{GenericDialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};

use crate::value::{Moment, Value, float_to_decimal, parse_number};

/// How an engine spells things. All quoting and every literal comes from here.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Dialect {
    Sqlite,
    Postgres,
    MySql,
    Trino,
    /// DataFusion, over a folder of files.
    Files,
}

impl Dialect {
    pub(super) fn grammar(self) -> &'static dyn sqlparser::dialect::Dialect {
        match self {
            Self::Sqlite => &SQLiteDialect {},
            Self::Postgres => &PostgreSqlDialect {},
            Self::MySql => &MySqlDialect {},
            Self::Trino | Self::Files => &GenericDialect {},
        }
    }

    pub fn quote(self, name: &str) -> String {
        match self {
            Self::MySql => format!("`{}`", name.replace('`', "``")),
            _ => format!("\"{}\"", name.replace('"', "\"\"")),
        }
    }

    pub fn text(self, text: &str) -> String {
        let doubled = text.replace('\'', "''");
        match self {
            Self::MySql => format!("'{}'", doubled.replace('\\', "\\\\").replace('\0', "\\0")),
            // A NUL would end the statement early. PostgreSQL can't hold one, and says so.
            Self::Postgres if text.contains('\0') => {
                format!("E'{}'", doubled.replace('\\', "\\\\").replace('\0', "\\000"))
            }
            Self::Sqlite if text.contains('\0') => format!("CAST(X'{}' AS TEXT)", hex::encode(text)),
            _ => format!("'{doubled}'"),
        }
    }

    /// One typed literal. `zone` is that of the datastore's timestamps that carry none.
    pub fn literal(self, value: &Value, zone: &TimeZone) -> String {
        match value {
            Value::Null => "NULL".to_owned(),
            Value::Boolean(true) => "TRUE".to_owned(),
            Value::Boolean(false) => "FALSE".to_owned(),
            Value::Number(_) | Value::Float(_) if self == Self::Trino => trino_number(value),
            Value::Float(float) if !float.is_finite() => self.text(&value.to_string()),
            Value::Number(_) | Value::Float(_) => match value.to_string() {
                // After another minus, a bare one would start a comment.
                negative if negative.starts_with('-') => format!("({negative})"),
                digits => digits,
            },
            Value::Text(text) => self.text(text),
            Value::Date(date) if self == Self::Sqlite => format!("'{date}'"),
            Value::Date(date) => format!("DATE '{date}'"),
            Value::Timestamp(moment) => self.timestamp(*moment, zone),
            Value::Bytes(bytes) if self == Self::Postgres => format!("decode('{}', 'hex')", hex::encode(bytes)),
            Value::Bytes(bytes) => format!("X'{}'", hex::encode(bytes)),
        }
    }

    fn timestamp(self, moment: Moment, zone: &TimeZone) -> String {
        let Some(clock) = moment.clock(zone) else { return self.text(&moment.to_string()) };
        match self {
            Self::Postgres => format!("TIMESTAMPTZ '{moment}'"),
            Self::Trino => format!("TIMESTAMP '{}'", moment.to_string().replace('T', " ").replace('Z', " UTC")),
            Self::Files => format!("CAST('{moment}' AS TIMESTAMP(6) WITH TIME ZONE)"),
            Self::MySql => format!("TIMESTAMP '{} {:.6}'", clock.date(), clock.time()),
            // SQLite compares text, and the bare date sorts before every spelling of that day's times.
            Self::Sqlite if clock.time() == jiff::civil::Time::midnight() => format!("'{}'", clock.date()),
            Self::Sqlite => format!("'{} {}'", clock.date(), clock.time()),
        }
    }

    /// A column of this type as the functions on text below need it. Only Trino can't simply cast every type.
    pub fn readable(self, column: &str, type_name: &str) -> String {
        match (self, type_name.split('(').next().unwrap_or_default()) {
            (Self::Trino, "char") => format!("RTRIM(CAST({column} AS VARCHAR), ' ')"),
            (Self::Trino, "varbinary") => format!("('\\x' || LOWER(TO_HEX({column})))"),
            (Self::Trino, "json" | "array" | "map" | "row") => format!("JSON_FORMAT(CAST({column} AS JSON))"),
            _ => column.to_owned(),
        }
    }

    /// A column as text that compares by code point, whatever its collation.
    pub fn exact_text(self, column: &str) -> String {
        match self {
            Self::Sqlite => format!("CAST({column} AS TEXT) COLLATE BINARY"),
            Self::Postgres => format!("CAST({column} AS TEXT) COLLATE \"C\""),
            // Even utf8mb4_bin ignores trailing spaces.
            Self::MySql => format!("CAST(CONVERT({column} USING utf8mb4) AS BINARY)"),
            // Trino would hand a plain comparison to the source, which has a collation of its own.
            Self::Trino => format!("SUBSTR(CAST({column} AS VARCHAR), 1)"),
            Self::Files => format!("CAST({column} AS VARCHAR)"),
        }
    }

    /// Like [`Self::exact_text`], for grouping and joining.
    pub fn exact_key(self, column: &str) -> String {
        match self {
            // MySQL groups by the first kilobyte only, and can't index a long value for a join.
            Self::MySql => format!("UNHEX(SHA2(CONVERT({column} USING utf8mb4), 256))"),
            _ => self.exact_text(column),
        }
    }

    /// The number of code points in a column's text.
    pub fn length(self, column: &str) -> String {
        match self {
            Self::Sqlite | Self::Postgres => format!("LENGTH(CAST({column} AS TEXT))"),
            Self::MySql => format!("CHAR_LENGTH({column})"),
            Self::Trino => format!("LENGTH(CAST({column} AS VARCHAR))"),
            Self::Files => format!("CHARACTER_LENGTH(CAST({column} AS VARCHAR))"),
        }
    }

    /// Whether a column's text holds a match of `pattern`, which [`super::pattern`] has spelt for this engine.
    pub fn matches(self, column: &str, pattern: &str) -> String {
        let pattern = self.text(pattern);
        match self {
            Self::Sqlite => format!("CAST({column} AS TEXT) REGEXP {pattern}"),
            Self::MySql => format!("CONVERT({column} USING utf8mb4) COLLATE utf8mb4_bin REGEXP {pattern}"),
            Self::Trino => format!("REGEXP_LIKE(CAST({column} AS VARCHAR), {pattern})"),
            Self::Postgres | Self::Files => format!("{} ~ {pattern}", self.exact_text(column)),
        }
    }

    /// Whether a condition is NULL, or the opposite of `truth`.
    pub fn is_not(self, condition: &str, truth: bool) -> String {
        let operator = if self == Self::Trino { "IS DISTINCT FROM" } else { "IS NOT" };
        format!("({condition}) {operator} {}", if truth { "TRUE" } else { "FALSE" })
    }

    /// Whether no row of `parent` has `value` as its `key`.
    pub fn is_absent(self, value: &str, parent: &str, key: &str) -> String {
        match self {
            Self::Postgres | Self::Files => format!("NOT EXISTS (SELECT 1 FROM {parent} WHERE {key} = {value})"),
            // These index the list once. With a correlated subquery, two would scan the parent for each row.
            Self::Sqlite | Self::MySql | Self::Trino => {
                format!("{value} NOT IN (SELECT {key} FROM {parent} WHERE {key} IS NOT NULL)")
            }
        }
    }

    /// A query for the number of rows that `query` returns, where the engine takes any query as a table.
    pub fn count_rows(self, query: &str) -> Option<String> {
        // MySQL refuses a derived table with two columns of one name.
        (self != Self::MySql).then(|| format!("SELECT COUNT(*) FROM ({query}) AS counted"))
    }

    /// A statement that plans `query` without running it.
    pub fn explain(self, query: &str) -> String {
        match self {
            Self::Sqlite => format!("EXPLAIN QUERY PLAN {query}"),
            Self::Trino => format!("EXPLAIN (TYPE VALIDATE) {query}"),
            _ => format!("EXPLAIN {query}"),
        }
    }
}

/// Trino's decimals have 38 digits. A longer number is a double if one stands for it, and else is refused, never rounded.
fn trino_number(value: &Value) -> String {
    const MOST_DIGITS: usize = 38;
    let text = value.to_string();
    let number = parse_number(&text).map(|number| number.normalized());
    let digits = |text: &str| text.trim_start_matches(['-', '0']).bytes().filter(u8::is_ascii_digit).count();
    let float: f64 = text.parse().unwrap_or(f64::NAN);
    match number.as_ref().map(|number| number.to_plain_string()) {
        None => format!("DOUBLE '{}'", text.replace("inf", "Infinity")),
        Some(_) if text.parse::<u64>().is_ok_and(|integer| i64::try_from(integer).is_ok()) => text,
        Some(_) if text.parse::<i64>().is_ok() => format!("({text})"),
        Some(_) if digits(&text) <= MOST_DIGITS => format!("DECIMAL '{text}'"),
        Some(short) if digits(&short) > MOST_DIGITS && float_to_decimal(float) == number => {
            format!("DOUBLE '{float:e}'")
        }
        Some(short) => format!("DECIMAL '{short}'"),
    }
}
