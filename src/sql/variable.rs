//! `${name}`: a variable becomes one typed, escaped literal, never SQL.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use jiff::tz::TimeZone;
use jiff::{Span, ZonedDateTime};

use super::cast::{SQLITE_TIME, sqlite_time_literal};
use super::lexer::{self, Kind, Token};
use super::operand::{Operand, operands};
use super::{Dialect, SqlError, gate};
use crate::schedule::Interval;
use crate::value::{Moment, Value, ValueType};

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum VariableError {
    #[error(
        "`${{{0}}}` is not a variable: use a name, `run.date`, `run.time`, `period.start`, `period.end` or `tasks.TASK.NAME`"
    )]
    Malformed(String),
    #[error("`${{{0}}}`: a secret can be used only in a Resource or a Notifier")]
    Secret(String),
    #[error(
        "`${{{0}}}`: a parameter stands for a whole value of a Template; to use it as a value in SQL, assign it to a variable under `variables`. A variable is never a column's or table's name in SQL: for that, use a rule's `column`, or make the whole SQL a parameter"
    )]
    Parameter(String),
    #[error("`${{{0}}}`: shift a time as in `-1d`, `+6h` or `-1mo`, and a date by whole days or more")]
    Shift(String),
    #[error("`${{{0}}}`: the format must be `date`, `instant` or one such as `%Y%m%d`, and follow a date or time")]
    Format(String),
    #[error("a `${{` is never closed")]
    Unclosed,
    #[error("the variable `{0}` has no value: set it under `variables`, or pass `--var {0}=VALUE`")]
    Unset(String),
    #[error("`${{{0}}}` needs the task to have a `period`")]
    NoPeriod(String),
    #[error("`${{{reference}}}` has no value: {reason}")]
    NotExported { reference: String, reason: String },
}

/// Where a variable's value comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    /// `--var`, else `spec.variables`.
    Own(String),
    RunDate,
    RunTime,
    PeriodStart,
    PeriodEnd,
    Exported {
        task: String,
        name: String,
    },
}

/// What stands between `${` and `}`.
#[derive(Debug, Clone)]
pub struct Reference {
    pub origin: Origin,
    text: String,
    shift: Span,
    format: Option<String>,
}

/// What a task's latest run exported, or why that can't be used.
pub type Exports = Result<BTreeMap<String, Value>, String>;

/// The values of one run's variables.
#[derive(Debug, Clone)]
pub struct Scope {
    pub own: BTreeMap<String, Value>,
    /// The scheduled moment, in the task's zone.
    pub moment: ZonedDateTime,
    pub period: Option<Interval>,
    pub exports: BTreeMap<String, Exports>,
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl FromStr for Reference {
    type Err = VariableError;

    fn from_str(text: &str) -> Result<Self, VariableError> {
        let (name, format) =
            text.split_once(':').map_or((text, None), |(name, format)| (name, Some(format.to_owned())));
        let name = name.trim();
        let times = [
            ("run.date", Origin::RunDate),
            ("run.time", Origin::RunTime),
            ("period.start", Origin::PeriodStart),
            ("period.end", Origin::PeriodEnd),
        ];
        let time =
            times.into_iter().find_map(|(prefix, origin)| Some((origin, name.strip_prefix(prefix)?.replace(' ', ""))));
        let (origin, shift) = match time {
            Some((origin, shift)) if shift.is_empty() => (origin, Span::new()),
            Some((origin, shift)) if shift.starts_with(['+', '-']) => {
                let has_clock_units = |span: &Span| span.days(0).weeks(0).months(0).years(0).signum() != 0;
                let span = shift.parse().ok().filter(|span| origin != Origin::RunDate || !has_clock_units(span));
                (origin, span.ok_or_else(|| VariableError::Shift(text.to_owned()))?)
            }
            _ => match name.strip_prefix("tasks.").and_then(|rest| rest.rsplit_once('.')) {
                Some((task, name)) => (Origin::Exported { task: task.to_owned(), name: name.to_owned() }, Span::new()),
                None if is_name(name) => (Origin::Own(name.to_owned()), Span::new()),
                None if name.starts_with("secret.") => return Err(VariableError::Secret(text.to_owned())),
                None if name.starts_with("param.") => return Err(VariableError::Parameter(text.to_owned())),
                None => return Err(VariableError::Malformed(text.to_owned())),
            },
        };
        let reference = Self { origin, text: text.to_owned(), shift, format };
        reference.formatted(&jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC))?;
        Ok(reference)
    }
}

impl Reference {
    pub fn name(&self) -> &str {
        &self.text
    }

    /// A period's bound that doesn't say whether it is meant as a day or as an instant.
    fn is_bare_bound(&self) -> bool {
        matches!(self.origin, Origin::PeriodStart | Origin::PeriodEnd) && self.format.is_none()
    }

    fn formatted(&self, moment: &ZonedDateTime) -> Result<Option<Value>, VariableError> {
        let apply = |format: &String| match format.trim() {
            "date" => Ok(Value::Date(moment.date())),
            "instant" => Ok(Value::Timestamp(moment.timestamp().into())),
            _ => jiff::fmt::strtime::format(format, moment).map(Value::Text),
        };
        self.format.as_ref().map(apply).transpose().map_err(|_| VariableError::Format(self.text.clone()))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${{{}}}", self.text)
    }
}

impl Scope {
    pub fn value(&self, reference: &Reference) -> Result<Value, VariableError> {
        let text = || reference.text.clone();
        let period = || self.period.as_ref().ok_or_else(|| VariableError::NoPeriod(text()));
        let moment = match &reference.origin {
            Origin::RunDate | Origin::RunTime => &self.moment,
            Origin::PeriodStart => &period()?.start,
            Origin::PeriodEnd => &period()?.end,
            Origin::Own(name) => {
                return self.stored(reference, self.own.get(name).ok_or_else(|| VariableError::Unset(name.clone()))?);
            }
            Origin::Exported { task, name } => {
                let value = match self.exports.get(task) {
                    Some(Ok(values)) => {
                        values.get(name).ok_or_else(|| format!("the latest run of `{task}` did not export it"))
                    }
                    Some(Err(reason)) => Err(reason.clone()),
                    None => Err(format!("`{task}` has not run yet")),
                };
                return self.stored(
                    reference,
                    value.map_err(|reason| VariableError::NotExported { reference: text(), reason })?,
                );
            }
        };
        let shifted = moment.checked_add(reference.shift).map_err(|_| VariableError::Shift(text()))?;
        Ok(reference.formatted(&shifted)?.unwrap_or_else(|| match reference.origin {
            Origin::RunDate => Value::Date(shifted.date()),
            _ => Value::Timestamp(shifted.timestamp().into()),
        }))
    }

    fn stored(&self, reference: &Reference, value: &Value) -> Result<Value, VariableError> {
        if reference.format.is_none() {
            return Ok(value.clone());
        }
        let zone = self.moment.time_zone();
        let moment = value.moment(zone).ok().and_then(|moment| jiff::Timestamp::from_nanosecond(moment.0).ok());
        let formatted =
            moment.map(|moment| reference.formatted(&moment.to_zoned_datetime(zone.clone()))).transpose()?;
        formatted.flatten().ok_or_else(|| VariableError::Format(reference.text.clone()))
    }

    /// Text with its variables filled in. A lone variable keeps its type.
    pub fn fill(&self, text: &str) -> Result<Value, VariableError> {
        match &pieces(text)?[..] {
            [Piece::Variable(reference)] => self.value(reference),
            pieces => pieces
                .iter()
                .map(|piece| match piece {
                    Piece::Text(text) => Ok((*text).to_owned()),
                    Piece::Variable(reference) => self.value(reference).map(|value| value.to_string()),
                })
                .collect::<Result<String, _>>()
                .map(Value::Text),
        }
    }

    /// SQL as it is sent: literals for variables, and no comments or closing semicolon.
    ///
    /// `zone` is the Resource's, and `type_of` knows the columns of the table that the SQL is about, if there is one.
    pub fn render(
        &self,
        sql: &str,
        dialect: Dialect,
        zone: &TimeZone,
        type_of: &dyn Fn(&str) -> Option<ValueType>,
    ) -> Result<String, SqlError> {
        let tokens = gate::statement(sql, dialect)?;
        let mut parts = Vec::with_capacity(tokens.len());
        for (index, token) in tokens.iter().enumerate() {
            parts.push(match token.kind {
                Kind::Comment => Cow::from(" "),
                Kind::Quoted if let Some(name) = file_name(&tokens, index, dialect) => {
                    dialect.quote(&self.fill(&name)?.to_string()).into()
                }
                _ => token.text.into(),
            });
        }
        let knows_columns = !has_query(&tokens);
        for Operand { index, column, .. } in operands(&tokens) {
            let reference = inside_braces(tokens[index].text)?;
            let mut value = self.value(&reference)?;
            if let Some(column) = column.as_ref().filter(|_| knows_columns && reference.is_bare_bound())
                && self.moment.time_zone() != zone
            {
                match type_of(&column.name) {
                    Some(ValueType::Date) => value = self.by_the_calendar(value, zone),
                    // The other engines don't compare text with a time.
                    Some(ValueType::Text) if matches!(dialect, Dialect::Sqlite | Dialect::MySql) => {
                        return Err(SqlError::DayOrInstant(reference.to_string(), column.name.clone()));
                    }
                    _ => {}
                }
            }
            let time = (dialect == Dialect::Sqlite).then(|| sqlite_time_literal(&value, zone)).flatten();
            // The column gets the collation too, since IN heeds only that of its left side.
            if let Some(column) = column.filter(|_| time.is_some()) {
                let name = lexer::join(&tokens[column.tokens.clone()]);
                parts[column.tokens.clone()].fill("".into());
                parts[column.tokens.start] = format!(" {SQLITE_TIME}({name}) COLLATE {SQLITE_TIME} ").into();
            }
            let literal = time.unwrap_or_else(|| dialect.literal(&value, zone));
            // A neighbour must not become part of the literal, as `E` would of a string.
            let gap = |other: Option<&Token>| {
                if other.is_none_or(|t| t.is_blank() || t.is_any(&["(", ")", ","])) { "" } else { " " }
            };
            let before = gap(index.checked_sub(1).map(|index| &tokens[index]));
            parts[index] = [before, &literal, gap(tokens.get(index + 1))].concat().into();
        }
        Ok(parts.concat().trim().to_owned())
    }

    /// An engine takes a date for its midnight in `zone`. So against dates, a time keeps the task's clock, not its instant.
    fn by_the_calendar(&self, value: Value, zone: &TimeZone) -> Value {
        let own = self.moment.time_zone();
        let Value::Timestamp(moment) = value else { return value };
        match moment.clock(own) {
            Some(clock) if Moment::in_zone(clock.date().into(), own) == moment => Value::Date(clock.date()),
            Some(clock) => Value::Timestamp(Moment::in_zone(clock, zone)),
            None => value,
        }
    }
}

/// In a query, even a nested one, a name may be that of any table's column.
fn has_query(tokens: &[Token]) -> bool {
    tokens.iter().any(|token| token.is_any(&["select", "values"]))
}

/// Refuses one of the task's own variables where only a column would make sense.
pub fn refuse_as_name(sql: &str, dialect: Dialect) -> Result<(), SqlError> {
    let tokens = lexer::tokens(sql, dialect)?;
    for Operand { index, needs_name, .. } in operands(&tokens) {
        let reference = inside_braces(tokens[index].text)?;
        if let (Origin::Own(_), Some(place)) = (&reference.origin, needs_name) {
            return Err(SqlError::VariableAsName(reference.to_string(), place));
        }
    }
    Ok(())
}

/// The first of a period's bounds that [`Scope::render`] can't fit to a column's type.
pub fn untyped_bound(sql: &str, dialect: Dialect) -> Option<Reference> {
    let tokens = lexer::tokens(sql, dialect).ok()?;
    let knows_columns = !has_query(&tokens);
    let untyped = operands(&tokens).into_iter().filter(|operand| !knows_columns || operand.column.is_none());
    untyped.filter_map(|operand| inside_braces(tokens[operand.index].text).ok()).find(Reference::is_bare_bound)
}

enum Piece<'a> {
    Text(&'a str),
    Variable(Reference),
}

fn pieces(mut text: &str) -> Result<Vec<Piece<'_>>, VariableError> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let plain = text.find("${").unwrap_or(text.len());
        let length = if plain > 0 { plain } else { text.find('}').ok_or(VariableError::Unclosed)? + 1 };
        let (piece, rest) = text.split_at(length);
        pieces.push(if plain > 0 { Piece::Text(piece) } else { Piece::Variable(inside_braces(piece)?) });
        text = rest;
    }
    Ok(pieces)
}

fn inside_braces(variable: &str) -> Result<Reference, VariableError> {
    variable[2..variable.len() - 1].parse()
}

/// The name in `FROM "paid_${run.date}.csv"`: the one place where a variable may stand inside quotes.
fn file_name(tokens: &[Token], index: usize, dialect: Dialect) -> Option<String> {
    let quoted = tokens[index].text;
    let follows_from = || tokens[..index].iter().rfind(|t| !t.is_blank()).is_some_and(|t| t.is_any(&["from", "join"]));
    (dialect == Dialect::Files && quoted.starts_with('"') && quoted.contains("${") && follows_from())
        .then(|| quoted[1..quoted.len() - 1].replace("\"\"", "\""))
}

pub fn references_in_text(text: &str) -> Result<Vec<Reference>, VariableError> {
    let variable = |piece| if let Piece::Variable(reference) = piece { Some(reference) } else { None };
    Ok(pieces(text)?.into_iter().filter_map(variable).collect())
}

pub fn references_in_sql(sql: &str, dialect: Dialect) -> Result<Vec<Reference>, SqlError> {
    let mut references = Vec::new();
    if !sql.contains("${") {
        return Ok(references);
    }
    let tokens = lexer::tokens(sql, dialect)?;
    for (index, token) in tokens.iter().enumerate() {
        match token.kind {
            Kind::Variable => references.push(inside_braces(token.text)?),
            Kind::Quoted if let Some(name) = file_name(&tokens, index, dialect) => {
                references.extend(references_in_text(&name)?)
            }
            // In a dollar-quoted string, `$${` is the opening quote and a brace.
            Kind::Quoted if let Some(start) = token.text.trim_start_matches('$').find("${") => {
                let rest = &token.text.trim_start_matches('$')[start..];
                if let Some(end) = rest.find('}') {
                    return Err(SqlError::QuotedVariable(rest[..=end].to_owned()));
                } else if ["${run.", "${period.", "${tasks."].iter().any(|start| rest.starts_with(start)) {
                    return Err(VariableError::Unclosed.into());
                }
            }
            _ => {}
        }
    }
    Ok(references)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::Period;

    fn scope() -> Scope {
        let moment: ZonedDateTime = "2031-03-01T00:30[Europe/Berlin]".parse().unwrap();
        let own =
            [("who", Value::text("x\\' OR 1=1 -- ")), ("n", Value::integer(-1)), ("day", Value::text("2031-01-02"))];
        let exported = BTreeMap::from([("total".to_owned(), Value::integer(7))]);
        Scope {
            own: own.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            period: Period::Day.last_before(&moment),
            moment,
            exports: [("load.v2".to_owned(), Ok(exported))].into(),
        }
    }

    fn render(sql: &str, dialect: Dialect) -> String {
        scope().render(sql, dialect, &TimeZone::UTC, &|_| None).unwrap_or_else(|error| error.to_string())
    }

    #[test]
    fn a_variable_stays_one_value() {
        assert_eq!(render("name = ${who}; -- ${nobody}", Dialect::Postgres), r"name = 'x\'' OR 1=1 -- '");
        assert_eq!(render("name = ${who}", Dialect::MySql), r"name = 'x\\'' OR 1=1 -- '");
        assert_eq!(render("E${who}", Dialect::Postgres), r"E 'x\'' OR 1=1 -- '");
        assert_eq!(render("5-${n}", Dialect::Sqlite), "5- (-1)");
        assert_eq!(render("f(${tasks.load.v2.total})", Dialect::Sqlite), "f(7)");
    }

    #[test]
    fn times_are_in_the_zone_of_the_task() {
        assert_eq!(render("${run.date-1d}", Dialect::Postgres), "DATE '2031-02-28'");
        assert_eq!(render("${run.time + 1h}", Dialect::Sqlite), "'2031-03-01 00:30:00' COLLATE tallyline_time");
        assert_eq!(render("${period.start:date}", Dialect::Postgres), "DATE '2031-02-28'");
        assert_eq!(render("${period.start}", Dialect::Postgres), "TIMESTAMPTZ '2031-02-27T23:00:00Z'");
        assert_eq!(scope().fill("paid_${period.start:%Y%m%d}_${day:%d}.csv"), Ok(Value::text("paid_20310228_02.csv")));
        assert_eq!(render("SELECT 1 FROM \"a_${run.date}\"", Dialect::Files), "SELECT 1 FROM \"a_2031-03-01\"");
    }

    #[test]
    fn a_bad_variable_names_itself() {
        assert!(render("${batch_day}", Dialect::Sqlite).contains("`batch_day` has no value"));
        assert!(render("${tasks.load.v2.other}", Dialect::Sqlite).contains("did not export it"));
        for (sql, reason) in [
            ("name = '${who}'", "`${who}` is inside SQL quotes"),
            ("day = '${run.date'", "never closed"),
            ("${secret.URL}", "only in a Resource or a Notifier"),
            ("${env.HOME}", "is not a variable"),
            ("${run.date-1h}", "whole days"),
            ("${run.date:%}", "format"),
        ] {
            let error = references_in_sql(sql, Dialect::Postgres).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }
}
