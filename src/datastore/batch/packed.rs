//! Any exact value as a few bytes: a tag, a length, and the content.
//!
//! No Arrow type holds every `numeric`, an infinite date, or a SQLite column whose values differ in type.

use std::cmp::Ordering;

use bigdecimal::{BigDecimal, ToPrimitive};
use jiff::SignedDuration;
use jiff::civil::{Date, date};

use crate::value::{Moment, Value};

const FIRST_DAY: Date = date(1970, 1, 1);
/// A length byte that says that eight more hold the length.
const LONG: u8 = u8::MAX;

const NULL: u8 = 0;
const NAN: u8 = 1;
const BOOLEAN: u8 = 2;
/// A scale, then the digits as an integer.
const DECIMAL: u8 = 3;
/// The text of a number that is too long for `DECIMAL`.
const LONG_NUMBER: u8 = 4;
const FLOAT: u8 = 5;
const DATE: u8 = 6;
const TIMESTAMP: u8 = 7;
const TEXT: u8 = 8;
const BYTES: u8 = 9;

/// One packed value. Equal bytes are the same value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cell<'a>(&'a [u8]);

/// Cells, one after the other.
#[derive(Debug, Clone, Default)]
pub struct Packer(pub Vec<u8>);

impl Packer {
    #[inline]
    fn put(&mut self, tag: u8, content: &[u8]) {
        match u8::try_from(content.len()) {
            Ok(length) if length < LONG => self.0.extend_from_slice(&[tag, length]),
            _ => {
                self.0.extend_from_slice(&[tag, LONG]);
                self.0.extend_from_slice(&(content.len() as u64).to_le_bytes());
            }
        }
        self.0.extend_from_slice(content);
    }

    /// A scale, then an integer without the bytes that only repeat its sign.
    #[inline]
    fn put_integer(&mut self, tag: u8, scale: u8, integer: i128) {
        let length = (136 - (integer ^ (integer >> 127)).leading_zeros() as usize) / 8;
        let end = self.0.len() + 3 + length;
        // Copying a fixed size and cutting it back is faster than copying a varying size.
        self.0.extend_from_slice(&[tag, 1 + length as u8, scale]);
        self.0.extend_from_slice(&integer.to_le_bytes());
        self.0.truncate(end);
    }

    #[inline]
    pub fn null(&mut self) {
        self.put(NULL, &[]);
    }

    #[inline]
    pub fn decimal(&mut self, digits: i128, scale: u8) {
        self.put_integer(DECIMAL, scale, digits);
    }

    /// A date, in days since 1970.
    #[inline]
    pub fn day(&mut self, day: i64) {
        self.put_integer(DATE, 0, day.into());
    }

    #[inline]
    pub fn moment(&mut self, moment: Moment) {
        self.put_integer(TIMESTAMP, 0, moment.0);
    }

    #[inline]
    pub fn text(&mut self, text: &[u8]) {
        self.put(TEXT, text);
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.put(BYTES, bytes);
    }

    #[inline]
    pub fn cell(&mut self, cell: Cell) {
        self.0.extend_from_slice(cell.0);
    }

    /// Empties itself, and gives the one cell that `pack` then writes.
    #[inline]
    pub(super) fn only(&mut self, pack: impl FnOnce(&mut Self)) -> Cell<'_> {
        self.0.clear();
        pack(self);
        Cell(&self.0)
    }

    pub fn value(&mut self, value: &Value) {
        match value {
            Value::Null => self.null(),
            Value::Boolean(boolean) => self.put(BOOLEAN, &[u8::from(*boolean)]),
            Value::Number(number) => {
                let number = number.with_scale(number.fractional_digit_count().max(0));
                let (digits, scale) = number.as_bigint_and_scale();
                match (digits.to_i128(), u8::try_from(scale)) {
                    (Some(digits), Ok(scale)) => self.decimal(digits, scale),
                    _ => self.put(LONG_NUMBER, number.to_plain_string().as_bytes()),
                }
            }
            Value::Float(float) if float.is_nan() => self.put(NAN, &[]),
            Value::Float(float) => self.put(FLOAT, &float.to_le_bytes()),
            Value::Text(text) => self.text(text.as_bytes()),
            Value::Date(date) => self.day(date.duration_since(FIRST_DAY).as_hours() / 24),
            Value::Timestamp(moment) => self.moment(*moment),
            Value::Bytes(bytes) => self.bytes(bytes),
        }
    }
}

impl<'a> Cell<'a> {
    /// Takes the first cell off bytes that a [`Packer`] wrote.
    #[inline]
    pub fn take(packed: &mut &'a [u8]) -> Option<Self> {
        let length = match *packed.get(1)? {
            LONG => 10 + u64::from_le_bytes(*packed[2..].first_chunk()?) as usize,
            short => 2 + usize::from(short),
        };
        packed.split_off(..length).map(Self)
    }

    pub fn all(mut packed: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || Self::take(&mut packed))
    }

    #[inline]
    fn content(self) -> &'a [u8] {
        &self.0[if self.0[1] == LONG { 10 } else { 2 }..]
    }

    #[inline]
    fn integer(self) -> i128 {
        let bytes = &self.0[3..];
        let sign = bytes.last().map_or(0, |highest| i128::from(*highest as i8 >> 7));
        bytes.iter().rev().fold(sign, |integer, byte| integer << 8 | i128::from(*byte))
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.0[0] == NULL
    }

    /// Whether it is NULL, NaN or empty: the cells of which two alike need not match.
    #[inline]
    pub fn is_void(self) -> bool {
        self.0[1] == 0
    }

    #[inline]
    pub fn is_number(self) -> bool {
        matches!(self.0[0], DECIMAL | LONG_NUMBER | FLOAT)
    }

    #[inline]
    pub fn is_time(self) -> bool {
        matches!(self.0[0], DATE | TIMESTAMP)
    }

    #[inline]
    pub fn as_text(self) -> Option<&'a [u8]> {
        (self.0[0] == TEXT).then(|| self.content())
    }

    /// A number that was written without a fraction, and is not too long.
    #[inline]
    pub fn as_integer(self) -> Option<i128> {
        (self.0[0] == DECIMAL && self.0[2] == 0).then(|| self.integer())
    }

    /// The order of two values of one type, where it shows without unpacking them.
    #[inline]
    pub fn quick_order(self, other: Cell) -> Option<Ordering> {
        match (self.0[0], other.0[0]) {
            (TEXT, TEXT) => Some(self.content().cmp(other.content())),
            (DECIMAL, DECIMAL) | (DATE, DATE) | (TIMESTAMP, TIMESTAMP) => {
                let scale = self.0[2].max(other.0[2]);
                let scaled = |cell: Cell| match scale - cell.0[2] {
                    0 => Some(cell.integer()),
                    more => cell.integer().checked_mul(10_i128.checked_pow(more.into())?),
                };
                Some(scaled(self)?.cmp(&scaled(other)?))
            }
            _ => None,
        }
    }

    /// An order for listing cells of any types: by type, then by value.
    pub fn total_order(self, other: Cell) -> Ordering {
        self.quick_order(other).unwrap_or_else(|| match (self.value(), other.value()) {
            (Value::Number(a), Value::Number(b)) => a.cmp(&b),
            _ => self.0.cmp(other.0),
        })
    }

    pub fn value(self) -> Value {
        let content = self.content();
        let typed = match self.0[0] {
            NULL => Some(Value::Null),
            NAN => Some(Value::Float(f64::NAN)),
            BOOLEAN => Some(Value::Boolean(content == [1])),
            DECIMAL => Some(Value::Number(BigDecimal::new(self.integer().into(), self.0[2].into()))),
            LONG_NUMBER => BigDecimal::parse_bytes(content, 10).map(Value::Number),
            FLOAT => content.try_into().ok().map(|bytes| Value::Float(f64::from_le_bytes(bytes))),
            DATE => {
                let day = self.integer() as i64;
                let date = FIRST_DAY.checked_add(SignedDuration::from_hours(day * 24));
                Some(date.map_or_else(|_| Value::Text(format!("{day} days since 1970")), Value::Date))
            }
            TIMESTAMP => Some(Value::Timestamp(Moment(self.integer()))),
            TEXT => str::from_utf8(content).ok().map(Value::text),
            _ => None,
        };
        typed.unwrap_or_else(|| Value::Bytes(content.to_vec()))
    }
}

/// Entries of packed cells that can be found by their number.
#[derive(Debug, Clone)]
pub struct Packed {
    cells: Packer,
    bounds: Vec<usize>,
}

impl Default for Packed {
    fn default() -> Self {
        Self::with_room(0, 0)
    }
}

impl Packed {
    pub fn with_room(rows: usize, bytes: usize) -> Self {
        let mut bounds = Vec::with_capacity(rows + 1);
        bounds.push(0);
        Self { cells: Packer(Vec::with_capacity(bytes)), bounds }
    }

    /// Adds what `pack` writes as one entry.
    #[inline]
    pub fn push<T>(&mut self, pack: impl FnOnce(&mut Packer) -> T) -> T {
        let packed = pack(&mut self.cells);
        self.bounds.push(self.cells.0.len());
        packed
    }

    pub fn size(&self) -> usize {
        self.cells.0.len()
    }

    /// The bytes of so many entries.
    #[inline]
    pub fn entries(&self, first: usize, count: usize) -> &[u8] {
        &self.cells.0[self.bounds[first]..self.bounds[first + count]]
    }

    /// How many entries from `first` on, up to `most`, equal those of `other` from `other_first` on. All entries must
    /// have the same number of cells, so that equal bytes are equal entries.
    pub fn common_run(&self, first: usize, other: &Self, other_first: usize, most: usize) -> usize {
        let mut run = 0;
        for step in [64, 1] {
            while run + step <= most && self.entries(first + run, step) == other.entries(other_first + run, step) {
                run += step;
            }
        }
        run
    }

    /// An entry that is one cell.
    #[inline]
    pub fn cell(&self, row: usize) -> Cell<'_> {
        Cell(self.entries(row, 1))
    }
}
