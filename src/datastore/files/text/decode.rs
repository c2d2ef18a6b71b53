//! Turns a column's cells into an Arrow array.

use std::sync::Arc;

use bigdecimal::ToPrimitive;
use bigdecimal::num_bigint::{BigInt, Sign};
use datafusion::arrow::array::{
    ArrayRef, BooleanBuilder, NullArray, NullBufferBuilder, PrimitiveArray, StringViewBuilder,
};
use datafusion::arrow::datatypes::*;
use jiff::tz::TimeZone;

use super::super::cell::nanoseconds_in;
use super::super::dataset::zone_name;
use super::infer::Reading;
use super::number::{MOST_SHORT_DIGITS, Mark, Short, read_number};
use super::settings::Settings;
use super::time::{days_since_1970, read_iso_day, read_time};
use crate::value::{Time, parse_boolean};

const POWERS_OF_TEN: [i64; MOST_SHORT_DIGITS + 1] = {
    let mut powers = [1; MOST_SHORT_DIGITS + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

impl Reading {
    pub fn data_type(self, zone: &TimeZone) -> DataType {
        match self {
            Self::Empty => DataType::Null,
            Self::Text => DataType::Utf8View,
            Self::Boolean => DataType::Boolean,
            Self::Date(_) => DataType::Date32,
            Self::Timestamp(_, unit) => DataType::Timestamp(unit, Some(zone_name(zone))),
            Self::Number(_, digits) => match ((digits.whole + digits.scale) as u8, digits.scale as i8) {
                (precision, 0) if usize::from(precision) <= MOST_SHORT_DIGITS => DataType::Int64,
                (precision @ ..=DECIMAL128_MAX_PRECISION, scale) => DataType::Decimal128(precision, scale),
                (precision, scale) => DataType::Decimal256(precision, scale),
            },
        }
    }

    /// Fails with the first cell that doesn't fit.
    pub fn decode<'a>(
        self,
        cells: impl ExactSizeIterator<Item = &'a str>,
        settings: &Settings,
        zone: &TimeZone,
    ) -> Result<ArrayRef, &'a str> {
        let format = settings.date_format();
        let column = Cells { cells, settings, data_type: self.data_type(zone) };
        match self {
            Self::Empty => Ok(Arc::new(NullArray::new(column.cells.len()))),
            Self::Text => Ok(column.text()),
            Self::Boolean => column.booleans(),
            Self::Number(mark, digits) => column.numbers(mark, digits.scale),
            Self::Date(order) => column.values::<Date32Type>(|cell| {
                let usual = if format.is_none() { read_iso_day(cell) } else { None };
                usual.or_else(|| match read_time(cell, order, format)? {
                    Time::Date(date) => Some(days_since_1970(date)),
                    _ => None,
                })
            }),
            Self::Timestamp(order, unit) => {
                let step = nanoseconds_in(unit);
                let read = |cell: &str| i64::try_from(read_time(cell, order, format)?.moment(zone).0 / step).ok();
                match unit {
                    TimeUnit::Nanosecond => column.values::<TimestampNanosecondType>(read),
                    _ => column.values::<TimestampMicrosecondType>(read),
                }
            }
        }
    }

    /// Gives nothing unless every cell is a short number that is no code, or an ISO date, or NULL.
    pub fn decode_usual<'a>(
        self,
        cells: impl ExactSizeIterator<Item = &'a str>,
        settings: &Settings,
        zone: &TimeZone,
    ) -> Option<ArrayRef> {
        let column = Cells { cells, settings, data_type: self.data_type(zone) };
        let usual = |cell: &str, mark, scale| {
            short_scaled(Short::read(cell).filter(|short| !(short.starts_with_zero & (short.whole > 1)))?, mark, scale)
        };
        match (self, &column.data_type) {
            (Self::Number(mark, _), DataType::Int64) => {
                column.values::<Int64Type>(|cell| usual(cell, mark, 0)?.try_into().ok()).ok()
            }
            (Self::Number(mark, digits), DataType::Decimal128(..)) => {
                column.values::<Decimal128Type>(|cell| usual(cell, mark, digits.scale)).ok()
            }
            (Self::Date(_), _) => column.values::<Date32Type>(read_iso_day).ok(),
            _ => None,
        }
    }
}

struct Cells<'s, I> {
    cells: I,
    settings: &'s Settings,
    data_type: DataType,
}

impl<'a, I: ExactSizeIterator<Item = &'a str>> Cells<'_, I> {
    fn text(self) -> ArrayRef {
        let mut texts = StringViewBuilder::with_capacity(self.cells.len());
        self.cells
            .for_each(|cell| if self.settings.is_null(cell) { texts.append_null() } else { texts.append_value(cell) });
        Arc::new(texts.finish())
    }

    fn booleans(self) -> Result<ArrayRef, &'a str> {
        let mut booleans = BooleanBuilder::with_capacity(self.cells.len());
        for cell in self.cells {
            let is_null = self.settings.is_null(cell) || cell.trim().is_empty();
            booleans.append_option(if is_null { None } else { Some(parse_boolean(cell).ok_or(cell)?) });
        }
        Ok(Arc::new(booleans.finish()))
    }

    fn numbers(self, mark: Mark, scale: usize) -> Result<ArrayRef, &'a str> {
        match self.data_type {
            DataType::Int64 => self.values::<Int64Type>(|cell| scaled(cell, mark, 0)?.try_into().ok()),
            DataType::Decimal128(..) => self.values::<Decimal128Type>(|cell| scaled(cell, mark, scale)),
            _ => self.values::<Decimal256Type>(|cell| {
                let digits = long_scaled(cell, mark, scale)?;
                let mut bytes = [if digits.sign() == Sign::Minus { u8::MAX } else { 0 }; 32];
                let own = digits.to_signed_bytes_le();
                bytes.get_mut(..own.len())?.copy_from_slice(&own);
                Some(i256::from_le_bytes(bytes))
            }),
        }
    }

    #[inline]
    fn values<T: ArrowPrimitiveType>(self, read: impl Fn(&str) -> Option<T::Native>) -> Result<ArrayRef, &'a str> {
        let mut values = Vec::with_capacity(self.cells.len());
        let mut nulls = NullBufferBuilder::new(self.cells.len());
        for cell in self.cells {
            let is_null = self.settings.is_null(cell);
            let value = if is_null { None } else { read(cell) };
            if value.is_none() {
                if !is_null && !cell.trim().is_empty() {
                    return Err(cell);
                }
                nulls.append_n_non_nulls(values.len() - nulls.len());
                nulls.append_null();
            }
            values.push(value.unwrap_or_default());
        }
        nulls.append_n_non_nulls(values.len() - nulls.len());
        Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.finish()).with_data_type(self.data_type)))
    }
}

/// A number's digits, with `scale` of them after the decimal mark.
#[inline(always)]
fn scaled(cell: &str, mark: Mark, scale: usize) -> Option<i128> {
    Short::read(cell)
        .and_then(|short| short_scaled(short, mark, scale))
        .or_else(|| long_scaled(cell, mark, scale)?.to_i128())
}

#[inline(always)]
fn short_scaled(short: Short, mark: Mark, scale: usize) -> Option<i128> {
    let factor = POWERS_OF_TEN.get(scale.checked_sub(short.scale)?).filter(|_| short.mark != Some(mark.other()))?;
    Some(i128::from(short.digits) * i128::from(*factor))
}

#[inline(never)]
fn long_scaled(cell: &str, mark: Mark, scale: usize) -> Option<BigInt> {
    let number = read_number(cell, mark).filter(|number| number.fractional_digit_count() <= scale as i64)?;
    Some(number.with_scale(scale as i64).into_bigint_and_scale().0)
}
