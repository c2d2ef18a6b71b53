//! What a column's cells show about its type. It is gathered piece by piece, and merged.

use std::fmt;
use std::sync::Arc;

use bigdecimal::BigDecimal;

use super::grid::{Grid, GridRow, quoted};
use super::number::{Mark, Short, is_code, is_quantity, read_number};
use super::settings::Settings;
use super::time::{Order, may_start_with_month, read_iso_day, read_time, resembles_date};
use crate::definition::ColumnType;
use crate::value::{Time, parse_boolean, parse_time};

/// How many different words are kept, and how many of a piece's words are looked at for that.
pub const MOST_WORDS: usize = 32;
const WORDS_SAMPLED: u64 = 128;
/// So few different words among numbers are stand-ins for a missing one, however often they occur.
pub const MOST_STAND_INS: usize = 4;
/// Once a column has more, it is text whatever follows. Only its share of numbers is open, and a sample shows that.
const TEXT_STRIDE: usize = 13;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Number,
    Time,
    /// Digits that also fit `dateFormat`.
    NumberOrTime,
    Boolean,
    /// A number with a unit.
    Quantity,
    /// It has the shape of a date, and can't be read as one.
    BadDate,
    Word,
}

const CLASSES: usize = Class::Word as usize + 1;

/// A cell, and where it is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    file: Arc<str>,
    line: u64,
    pub cell: String,
}

impl fmt::Display for Spot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on line {} of {}", quoted(&self.cell), self.line, self.file)
    }
}

/// The first cells that bear on a choice between two readings: of the decimal mark, or of day and month.
#[derive(Debug, Clone, Default)]
pub struct Fork {
    /// A cell that fits only this reading.
    pub only: [Option<Spot>; 2],
    /// A cell that fits both, with different values, and looks most like this one.
    pub either: [Option<Spot>; 2],
}

/// The most digits before and after the decimal mark.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Digits {
    pub whole: usize,
    pub scale: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Evidence {
    counts: [u64; CLASSES],
    firsts: [Option<Spot>; CLASSES],
    pub code: Option<Spot>,
    /// A formula that gave no value.
    pub broken: Option<Spot>,
    pub marks: Fork,
    pub orders: Fork,
    /// For each decimal mark.
    pub digits: [Digits; 2],
    pub has_clock: bool,
    pub has_nanoseconds: bool,
    /// Some of the different words, up to one more than [`MOST_WORDS`].
    pub words: Vec<String>,
}

/// Gathers the evidence of one column in one piece of a file.
pub struct Witness<'a> {
    evidence: Evidence,
    file: &'a Arc<str>,
    settings: &'a Settings,
    declared: Option<ColumnType>,
}

#[derive(Clone, Copy)]
struct Cell<'a> {
    text: &'a str,
    line: u64,
    file: &'a Arc<str>,
}

impl Cell<'_> {
    #[inline]
    fn note_if_first(self, slot: &mut Option<Spot>) {
        if slot.is_none() {
            *slot = Some(self.spot());
        }
    }

    #[cold]
    fn spot(self) -> Spot {
        Spot { file: self.file.clone(), line: self.line, cell: self.text.chars().take(100).collect() }
    }
}

impl Digits {
    #[inline]
    fn widen(&mut self, other: Self) {
        *self = Self { whole: self.whole.max(other.whole), scale: self.scale.max(other.scale) };
    }

    fn of(number: &BigDecimal) -> Self {
        let scale = number.fractional_digit_count();
        Self { whole: (number.digits() as i64 - scale).max(1) as usize, scale: scale.max(0) as usize }
    }
}

impl Fork {
    /// Notes a cell's value under each reading, and says whether it has any.
    fn note<T: PartialEq>(&mut self, cell: Cell, values: &[Option<T>; 2], looks_like: usize) -> bool {
        match values {
            [None, None] => return false,
            [Some(_), None] => cell.note_if_first(&mut self.only[0]),
            [None, Some(_)] => cell.note_if_first(&mut self.only[1]),
            [one, other] if one != other => cell.note_if_first(&mut self.either[looks_like]),
            _ => {}
        }
        true
    }

    fn merge(&mut self, later: Self) {
        keep_firsts(&mut self.only, later.only);
        keep_firsts(&mut self.either, later.either);
    }
}

fn keep_firsts<const N: usize>(firsts: &mut [Option<Spot>; N], later: [Option<Spot>; N]) {
    firsts.iter_mut().zip(later).for_each(|(first, later)| *first = first.take().or(later));
}

impl<'a> Witness<'a> {
    pub fn new(file: &'a Arc<str>, settings: &'a Settings, declared: Option<ColumnType>) -> Self {
        Self { evidence: Evidence::default(), file, settings, declared }
    }

    pub fn examine(mut self, grid: &Grid, rows: &[GridRow], column: usize) -> Evidence {
        let has_usual_numbers = !self.settings.has_numeric_dates() && self.declared != Some(ColumnType::Boolean);
        let has_usual_words = has_usual_numbers && self.settings.date_format().is_none();
        if !grid.broken.is_empty() {
            let cells = rows.iter().filter(|row| grid.is_broken(row, column));
            let mut cells = cells.map(|row| Cell { text: grid.cell(row, column), line: row.line, file: self.file });
            self.evidence.broken = cells.find(|cell| !self.settings.is_null(cell.text)).map(Cell::spot);
        }
        let (mut rows, mut stride) = (rows.iter(), 1);
        while let Some(row) = rows.nth(stride - 1) {
            let (text, line) = (grid.cell(row, column), row.line);
            if self.settings.is_null(text) {
                continue;
            }
            let cell = Cell { text, line, file: self.file };
            let usual = match text.as_bytes() {
                [_, _, _, _, b'-', ..] | [b'A'..=b'z', ..] if has_usual_words => self.usual_word_or_time(cell),
                _ if has_usual_numbers => self.usual_number(cell),
                _ => None,
            };
            let Some(class) = usual.or_else(|| self.class(cell)) else { continue };
            self.evidence.counts[class as usize] += stride as u64;
            cell.note_if_first(&mut self.evidence.firsts[class as usize]);
            if class == Class::Word && self.evidence.counts[class as usize] <= WORDS_SAMPLED {
                self.evidence.add_word(text);
                if self.evidence.counts[class as usize] == WORDS_SAMPLED && self.evidence.words.len() > MOST_STAND_INS {
                    stride = TEXT_STRIDE;
                }
            }
        }
        self.evidence
    }

    /// This and the next are short ways to what [`Self::class`] finds, for the forms that nearly all cells have.
    #[inline(always)]
    fn usual_number(&mut self, cell: Cell) -> Option<Class> {
        let short = Short::read(cell.text)?;
        let Evidence { marks, digits, code, .. } = &mut self.evidence;
        match (short.mark, self.settings.decimal) {
            (None, _) => {}
            (Some(mark), Some(given)) if mark != given => return None,
            (Some(mark), None) if short.is_ambiguous() => {
                cell.note_if_first(&mut marks.either[mark as usize]);
                digits[mark.other() as usize].widen(Digits { whole: short.whole + short.scale, scale: 0 });
            }
            (Some(mark), _) => cell.note_if_first(&mut marks.only[mark as usize]),
        }
        if short.starts_with_zero & (short.whole > 1) {
            cell.note_if_first(code);
        }
        let fitting = short.mark.map_or(0..2, |mark| mark as usize..mark as usize + 1);
        digits[fitting].iter_mut().for_each(|it| it.widen(Digits { whole: short.whole, scale: short.scale }));
        Some(Class::Number)
    }

    #[inline(always)]
    fn usual_word_or_time(&mut self, cell: Cell) -> Option<Class> {
        if cell.text.as_bytes().first()?.is_ascii_alphabetic() {
            let is_word = !is_true_or_false(cell.text.trim_ascii_end()) && !may_start_with_month(cell.text);
            return is_word.then_some(Class::Word);
        }
        if read_iso_day(cell.text).is_none() {
            self.note_clock(parse_time(cell.text)?);
        }
        Some(Class::Time)
    }

    /// A cell of nothing but spaces has no class.
    #[inline(never)]
    fn class(&mut self, cell: Cell) -> Option<Class> {
        let text = Some(cell.text.trim()).filter(|text| !text.is_empty())?;
        if is_true_or_false(text) || self.declared == Some(ColumnType::Boolean) && parse_boolean(text).is_some() {
            return Some(Class::Boolean);
        }
        let has_format = self.settings.date_format().is_some();
        // No number, unit or clock has so many letters in a row, and a month's name has digits on both sides.
        let ends_in_word = text.bytes().rev().take_while(u8::is_ascii_alphabetic).nth(3).is_some();
        if !has_format && ends_in_word || !text.bytes().any(|byte| byte.is_ascii_digit()) {
            return Some(Class::Word);
        }
        let is_time = self.note_time(cell);
        let is_number = (has_format || !is_time) && self.note_number(cell);
        Some(match (is_number, is_time) {
            (true, true) => Class::NumberOrTime,
            (true, false) => Class::Number,
            (false, true) => Class::Time,
            _ if resembles_date(text) => Class::BadDate,
            _ if is_quantity(text) => Class::Quantity,
            _ => Class::Word,
        })
    }

    fn note_number(&mut self, cell: Cell) -> bool {
        let is_allowed = |mark| self.settings.decimal.is_none_or(|given| given == mark);
        let numbers = Mark::BOTH.map(|mark| is_allowed(mark).then(|| read_number(cell.text, mark)).flatten());
        if !self.evidence.marks.note(cell, &numbers, usize::from(cell.text.contains(','))) {
            return false;
        }
        for (digits, number) in self.evidence.digits.iter_mut().zip(&numbers) {
            digits.widen(number.as_ref().map(Digits::of).unwrap_or_default());
        }
        if is_code(cell.text.trim()) {
            cell.note_if_first(&mut self.evidence.code);
        }
        true
    }

    fn note_clock(&mut self, time: Time) {
        self.evidence.has_nanoseconds |= match time {
            Time::Date(_) => return,
            Time::Clock(clock) => clock.nanosecond() != 0,
            Time::Instant(moment) => moment.0 % 1000 != 0,
        };
        self.evidence.has_clock = true;
    }

    fn note_time(&mut self, cell: Cell) -> bool {
        let times = Order::BOTH.map(|order| read_time(cell.text, order, self.settings.date_format()));
        times[0].or(times[1]).into_iter().for_each(|time| self.note_clock(time));
        self.evidence.orders.note(cell, &times, 0)
    }
}

#[inline]
fn is_true_or_false(text: &str) -> bool {
    text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")
}

impl Evidence {
    /// Adds the evidence of later rows.
    pub fn merge(&mut self, later: Self) {
        self.counts.iter_mut().zip(later.counts).for_each(|(count, more)| *count += more);
        keep_firsts(&mut self.firsts, later.firsts);
        self.code = self.code.take().or(later.code);
        self.broken = self.broken.take().or(later.broken);
        self.marks.merge(later.marks);
        self.orders.merge(later.orders);
        self.digits.iter_mut().zip(later.digits).for_each(|(digits, more)| digits.widen(more));
        self.has_clock |= later.has_clock;
        self.has_nanoseconds |= later.has_nanoseconds;
        later.words.iter().for_each(|word| self.add_word(word));
    }

    fn add_word(&mut self, word: &str) {
        if self.words.len() <= MOST_WORDS && !self.words.iter().any(|known| known == word) {
            self.words.push(word.to_owned());
        }
    }

    /// The number of cells that are not NULL.
    pub fn filled(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn count(&self, classes: &[Class]) -> u64 {
        classes.iter().map(|class| self.counts[*class as usize]).sum()
    }

    pub fn first(&self, class: Class) -> Option<&Spot> {
        self.firsts[class as usize].as_ref()
    }

    /// The first cell that is of none of these classes.
    pub fn first_outside(&self, classes: &[Class]) -> Option<&Spot> {
        let others =
            self.firsts.iter().enumerate().filter(|(at, _)| classes.iter().all(|class| *class as usize != *at));
        others.filter_map(|(_, spot)| spot.as_ref()).min()
    }
}
