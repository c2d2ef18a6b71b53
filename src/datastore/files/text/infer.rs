//! Decides each column's type from the evidence of all its cells.

use datafusion::arrow::datatypes::{DECIMAL256_MAX_PRECISION, TimeUnit};
use itertools::Itertools;

use super::super::dataset::{Cause, WhyText};
use super::evidence::{Class, Digits, Evidence, Fork, MOST_STAND_INS, Spot};
use super::number::Mark;
use super::time::Order;
use super::workbook::UNSAVED;
use crate::definition::ColumnType;

const NUMBERS: &[Class] = &[Class::Number, Class::NumberOrTime];
const TIMES: &[Class] = &[Class::Time, Class::NumberOrTime];
const BOOLEANS: &[Class] = &[Class::Boolean];
const WHERE_TO_SET: &str = "under the resource's `tables`";

/// How a column's cells are read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reading {
    /// Every cell is NULL.
    Empty,
    Text,
    Boolean,
    Number(Mark, Digits),
    Date(Order),
    Timestamp(Order, TimeUnit),
}

/// All but the cells that the columns' types follow from.
pub struct Typing {
    pub names: Vec<String>,
    pub declared: Vec<Option<ColumnType>>,
    pub presumes_point: bool,
}

impl Typing {
    /// Each column's reading, and why it is text if it looks like something else.
    pub fn columns(&self, evidence: &[Evidence]) -> Vec<(Reading, Option<WhyText>)> {
        let habits = &Habits::of(evidence, self.presumes_point);
        let candidates = self.names.iter().zip(evidence).zip(&self.declared);
        let readings =
            candidates.map(|((name, evidence), &declared)| Candidate { name, evidence, declared, habits }.reading());
        readings
            .map(|reading| reading.map_or_else(|why| (Reading::Text, Some(why)), |reading| (reading, None)))
            .collect()
    }
}

/// What the whole table shows. It settles a column whose own cells fit two readings.
struct Habits {
    marks: [bool; 2],
    orders: [bool; 2],
    presumes_point: bool,
}

impl Habits {
    fn of(columns: &[Evidence], presumes_point: bool) -> Self {
        let shown = |classes: &[Class], fork: fn(&Evidence) -> &Fork| {
            let pure = columns.iter().filter(|column| column.first_outside(classes).is_none() && column.code.is_none());
            [0, 1].map(|side| pure.clone().any(|column| fork(column).only[side].is_some()))
        };
        Self { marks: shown(NUMBERS, |it| &it.marks), orders: shown(TIMES, |it| &it.orders), presumes_point }
    }
}

struct Candidate<'a> {
    name: &'a str,
    evidence: &'a Evidence,
    declared: Option<ColumnType>,
    habits: &'a Habits,
}

impl Candidate<'_> {
    /// The column's reading, or why it has to be text although it looks like something else.
    fn reading(&self) -> Result<Reading, WhyText> {
        self.expect_values()?;
        let reading = match self.declared.or_else(|| self.likeliest_type()) {
            None => Ok(Reading::Empty),
            Some(ColumnType::Text) => Ok(Reading::Text),
            Some(ColumnType::Boolean) => self.expect_only(BOOLEANS, "a boolean").map(|()| Reading::Boolean),
            Some(ColumnType::Number) => self.number(),
            Some(ColumnType::Date | ColumnType::Timestamp) => self.time(),
        };
        reading.map_err(|why| if self.declared.is_some() { WhyText { cause: Cause::Broken, ..why } } else { why })
    }

    fn expect_values(&self) -> Result<(), WhyText> {
        let Self { name, evidence, declared, .. } = self;
        let reason = match &evidence.broken {
            Some(spot) if spot.cell == UNSAVED => {
                format!(
                    "{spot} is a formula without a value: open and save the file in a spreadsheet, which works it out"
                )
            }
            Some(spot) if *declared != Some(ColumnType::Text) => format!(
                "{spot} is a formula's error: {WHERE_TO_SET}, add it to `nullValues` if it stands for no value, or set \
                 `columns: {{{name}: TEXT}}`"
            ),
            _ => return Ok(()),
        };
        Err(WhyText {
            cause: Cause::Broken,
            message: format!("the column `{name}` can't be checked, because {reason}"),
        })
    }

    fn likeliest_type(&self) -> Option<ColumnType> {
        let evidence = self.evidence;
        let counts = [
            (evidence.count(BOOLEANS), ColumnType::Boolean),
            (evidence.count(NUMBERS) + evidence.count(&[Class::Quantity]), ColumnType::Number),
            (evidence.count(TIMES) + evidence.count(&[Class::BadDate]), ColumnType::Date),
        ];
        let (count, likeliest) = counts.into_iter().max_by_key(|(count, _)| *count)?;
        let is_likely = count > 0 && (count * 10 >= evidence.filled() || evidence.words.len() <= MOST_STAND_INS);
        (evidence.filled() > 0).then_some(if is_likely { likeliest } else { ColumnType::Text })
    }

    fn number(&self) -> Result<Reading, WhyText> {
        let Self { name, evidence, .. } = self;
        if let Some(code) = evidence.code.as_ref().filter(|_| self.declared.is_none()) {
            let remedy = format!("to read it as numbers, set `columns: {{{name}: NUMBER}}` {WHERE_TO_SET}");
            let strays = evidence.first_outside(NUMBERS).map(|spot| format!(", and add {spot} to `nullValues`"));
            let reason = format!("{code} is written like a code: {remedy}{}", strays.unwrap_or_default());
            return Err(self.text_because(Cause::Codes, reason));
        }
        let mark = self.decimal_mark();
        // Text that is held against a number is read with a point.
        let cause = if matches!(mark, Ok(Mark::Point)) { Cause::StrayCell } else { Cause::DecimalMark };
        let mark = self.expect_only(NUMBERS, "a number").and(mark).map_err(|why| WhyText { cause, ..why })?;
        let digits = evidence.digits[mark as usize];
        if digits.whole + digits.scale > DECIMAL256_MAX_PRECISION.into() {
            let reason = format!("its numbers span more than {DECIMAL256_MAX_PRECISION} digits: CAST it to DOUBLE");
            return Err(self.text_because(Cause::StrayCell, reason));
        }
        Ok(Reading::Number(mark, digits))
    }

    fn decimal_mark(&self) -> Result<Mark, WhyText> {
        let Self { evidence, habits, .. } = self;
        let remedy = format!("set `decimal` to \".\" or \",\" {WHERE_TO_SET}");
        let [like_point, like_comma] = &evidence.marks.either;
        let mut habit = habits.marks;
        habit[Mark::Point as usize] |= habits.presumes_point && like_comma.is_none();
        let mark = Mark::BOTH[self.choose(&evidence.marks, habit, "number", &remedy)?];
        match like_point.as_ref().filter(|_| habits.presumes_point && mark == Mark::Comma) {
            Some(spot) => Err(self.ambiguous(spot, "number", &remedy)),
            None => Ok(mark),
        }
    }

    fn time(&self) -> Result<Reading, WhyText> {
        let evidence = self.evidence;
        self.expect_only(TIMES, "a date")?;
        let remedy = format!("set `dateFormat`, such as \"%d/%m/%Y\" or \"%m/%d/%Y\", {WHERE_TO_SET}");
        let order = Order::BOTH[self.choose(&evidence.orders, self.habits.orders, "date", &remedy)?];
        Ok(match () {
            () if evidence.has_nanoseconds => Reading::Timestamp(order, TimeUnit::Nanosecond),
            () if evidence.has_clock || self.declared == Some(ColumnType::Timestamp) => {
                Reading::Timestamp(order, TimeUnit::Microsecond)
            }
            () => Reading::Date(order),
        })
    }

    /// Picks one of two readings: by the column's own cells, else by the table's `habit`.
    fn choose(&self, fork: &Fork, habit: [bool; 2], what: &str, remedy: &str) -> Result<usize, WhyText> {
        match (&fork.only, fork.either.iter().flatten().min()) {
            ([Some(one), Some(other)], _) => {
                let reason = format!("{one} and {other} spell a {what} in two ways: correct one, or {remedy}");
                Err(self.text_because(Cause::Ambiguity, reason))
            }
            ([None, Some(_)], _) => Ok(1),
            ([Some(_), None], _) | (_, None) => Ok(0),
            (_, Some(spot)) => habit
                .iter()
                .positions(|is_shown| *is_shown)
                .exactly_one()
                .map_err(|_| self.ambiguous(spot, what, remedy)),
        }
    }

    fn expect_only(&self, classes: &[Class], what: &str) -> Result<(), WhyText> {
        let Some(stray) = self.evidence.first_outside(classes) else { return Ok(()) };
        let is_bad_date = classes == TIMES && self.evidence.first(Class::BadDate) == Some(stray);
        let spelling = if is_bad_date || self.evidence.count(classes) == 0 && classes == TIMES {
            "set `dateFormat` to its spelling, or "
        } else {
            ""
        };
        let reason = format!(
            "{stray} is not {what}: {WHERE_TO_SET}, {spelling}add it to `nullValues` if it stands for no value, or set \
             `columns: {{{}: TEXT}}`",
            self.name
        );
        Err(self.text_because(if is_bad_date { Cause::Ambiguity } else { Cause::StrayCell }, reason))
    }

    fn ambiguous(&self, spot: &Spot, what: &str, remedy: &str) -> WhyText {
        self.text_because(Cause::Ambiguity, format!("{spot} can be read as two different {what}s: {remedy}"))
    }

    fn text_because(&self, cause: Cause, reason: String) -> WhyText {
        WhyText { cause, message: format!("the column `{}` is text, because {reason}", self.name) }
    }
}
