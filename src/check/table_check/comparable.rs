//! Brings a column and a rule's values to one type.

use itertools::Itertools;

use super::condition::Conditions;
use crate::check::prepared::Obstacle;
use crate::datastore::{Column, ColumnKind};
use crate::sql::{Dialect, cast};
use crate::value::{Value, ValueType, parse_boolean, parse_number};

/// A column and some values, spelt so that the engine compares them as we would.
pub struct Comparable {
    pub column: String,
    /// Whether `column` is NULL for a cell that is not of the values' type.
    pub may_be_unreadable: bool,
    pub values: Vec<String>,
}

impl Conditions<'_> {
    /// A column that has a type, with the values read as that type.
    pub fn typed(&self, column: &Column, values: &[Value], minds_nan: bool) -> Result<Comparable, Obstacle> {
        let name = self.quote(column);
        let plain = |values| Comparable { column: name.clone(), may_be_unreadable: false, values };
        match type_of(column.kind) {
            ValueType::Number => {
                let is_float = column.kind != ColumnKind::Exact;
                let spell = |number: &Value| match is_float {
                    true => self.dialect.as_float(number, column.kind == ColumnKind::Float32),
                    false => self.dialect.literal(number, self.zone),
                };
                let literals = self.read_as(column, values, ValueType::Number)?.iter().map(spell).collect();
                let may_be_nan = (is_float && matches!(self.dialect, Dialect::Files | Dialect::Trino))
                    || (minds_nan && (is_float || column.type_name.starts_with("numeric")));
                Ok(match self.dialect.only_numbers(&name, may_be_nan) {
                    Some(numbers) => Comparable { column: numbers, may_be_unreadable: true, values: literals },
                    None => plain(literals),
                })
            }
            ValueType::Date | ValueType::Timestamp if self.dialect == Dialect::Sqlite => {
                self.sqlite_times(column, values)
            }
            time @ (ValueType::Date | ValueType::Timestamp) if self.dialect == Dialect::MySql => {
                let values = self.literals(column, values, time)?;
                Ok(Comparable { column: cast::mysql_time(&name), may_be_unreadable: true, values })
            }
            other => self.literals(column, values, other).map(plain),
        }
    }

    /// A text column, read as the type of the values.
    pub fn text_as_type_of(&self, column: &Column, values: &[Value]) -> Result<Comparable, Obstacle> {
        let are_numbers = values.iter().any(|value| value.value_type() == Some(ValueType::Number));
        let are_times = values.iter().all(|value| value.moment(self.zone).is_ok());
        if are_numbers || are_times {
            self.refuse_spoilt(column)?;
        }
        let is_text = column.kind != ColumnKind::Other;
        match () {
            () if are_numbers && is_text => {
                let values = self.literals(column, values, ValueType::Number)?;
                Ok(Comparable {
                    column: self.dialect.text_as_number(&self.readable(column, &self.quote(column))),
                    may_be_unreadable: true,
                    values,
                })
            }
            () if are_times && self.dialect == Dialect::Sqlite => self.sqlite_times(column, values),
            () if is_text && !are_times => Ok(self.text(column, values, false)),
            () => {
                let message = format!(
                    "`{}` is of type {}, which has no order against these bounds: use an EXPRESSION with a cast",
                    column.name, column.type_name
                );
                Err(Obstacle::unable(format!("{}/column", self.at), message))
            }
        }
    }

    pub fn text(&self, column: &Column, values: &[Value], needs_no_cast: bool) -> Comparable {
        let name = self.quote(column);
        Comparable {
            column: if needs_no_cast { name } else { self.dialect.exact_text(&self.readable(column, &name)) },
            may_be_unreadable: false,
            values: values.iter().map(|value| self.dialect.text(&value.to_string())).collect(),
        }
    }

    fn sqlite_times(&self, column: &Column, values: &[Value]) -> Result<Comparable, Obstacle> {
        let name = self.quote(column);
        let spell = |value: &Value| match value.moment(self.zone) {
            Ok(moment) => Ok(cast::sqlite_moment(moment, &name, self.zone)),
            Err(_) => Err(self.mismatch(column, value, ValueType::Date)),
        };
        Ok(Comparable {
            column: cast::sqlite_time(&name),
            may_be_unreadable: true,
            values: values.iter().map(spell).try_collect()?,
        })
    }

    pub fn literals<'v>(
        &self,
        column: &Column,
        values: impl IntoIterator<Item = &'v Value>,
        wanted: ValueType,
    ) -> Result<Vec<String>, Obstacle> {
        Ok(self.read_as(column, values, wanted)?.iter().map(|value| self.dialect.literal(value, self.zone)).collect())
    }

    fn read_as<'v>(
        &self,
        column: &Column,
        values: impl IntoIterator<Item = &'v Value>,
        wanted: ValueType,
    ) -> Result<Vec<Value>, Obstacle> {
        let read = |value: &Value| match (wanted, value) {
            (ValueType::Number, Value::Boolean(boolean)) => Some(Value::integer(u8::from(*boolean))),
            (ValueType::Number, _) => parse_number(&value.to_string()).map(Value::Number),
            (ValueType::Boolean, _) => parse_boolean(&value.to_string()).map(Value::Boolean),
            (ValueType::Date, _) => Value::parse(&value.to_string(), wanted, self.zone),
            _ => value.moment(self.zone).ok().map(Value::Timestamp),
        };
        values.into_iter().map(|value| read(value).ok_or_else(|| self.mismatch(column, value, wanted))).collect()
    }

    fn mismatch(&self, column: &Column, value: &Value, wanted: ValueType) -> Obstacle {
        Obstacle::unable(
            "",
            format!("{} is not {wanted}, so it can't be held against `{}`", value.quoted(), column.name),
        )
    }
}

pub fn type_of(kind: ColumnKind) -> ValueType {
    match kind {
        ColumnKind::Boolean => ValueType::Boolean,
        ColumnKind::Exact | ColumnKind::Float32 | ColumnKind::Float64 => ValueType::Number,
        ColumnKind::Date => ValueType::Date,
        ColumnKind::Timestamp => ValueType::Timestamp,
        ColumnKind::Text | ColumnKind::Other | ColumnKind::Untyped => ValueType::Text,
    }
}
