//! The rules that a profile suggests. Each leaves room for the data to go on as it has.

use bigdecimal::{BigDecimal, Signed, Zero};
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::json;

use super::Idea;
use super::keys::{Keys, Parents};
use super::measure::{Figures, Profile};
use crate::value::{Duration, Moment, Value, float_to_decimal};
use crate::words::count;

/// With fewer rows, what holds today may be chance.
const ENOUGH_ROWS: u64 = 20;
/// The limit of a `SCHEMA` rule.
const MOST_COLUMNS: usize = 2_000;
const LONGEST_LABEL: usize = 32;
const DAY: u64 = 86_400;

pub fn ideas(profile: &Profile, parents: &Parents, now: Timestamp) -> Vec<Idea> {
    let keys = Keys::of(profile, parents);
    let columns = || profile.columns.iter();
    let plain = || columns().filter(|figures| !keys.columns.contains(&figures.column.name));
    let names = columns().map(|figures| &figures.column.name).take(MOST_COLUMNS).collect_vec();
    let schema = Idea::expected(json!({"type": "SCHEMA", "columns": names}), "No column is dropped or renamed.");
    let of_columns = (columns().filter_map(|figures| not_null(figures, profile, &keys)))
        .chain(plain().filter_map(|figures| accepted_values(figures).or_else(|| number_range(figures))))
        .chain(plain().filter_map(|figures| earliest_time(figures, profile)))
        .chain(columns().filter_map(email));
    // Rules with one reason share its comment.
    let of_columns = of_columns.fold(indexmap::IndexMap::<_, Vec<_>>::new(), |mut groups, idea| {
        groups.entry(idea.why.clone()).or_default().push(idea);
        groups
    });
    let first = row_count(profile).into_iter().chain([schema]).chain(keys.ideas.clone());
    first.chain(of_columns.into_values().flatten()).chain(freshness(profile, now)).collect()
}

fn row_count(profile: &Profile) -> Option<Idea> {
    let half = if profile.rows < ENOUGH_ROWS { 1 } else { profile.rows / 2 };
    let fewest = half - half % 10_u64.pow(half.ilog10());
    let why = format!("It has {} today. Catches a table that is emptied or cut short.", count(profile.rows, "row"));
    (profile.rows > 0).then(|| Idea::guess(json!({"type": "ROW_COUNT", "compareType": "GE", "expected": fewest}), why))
}

fn not_null(figures: &Figures, profile: &Profile, keys: &Keys) -> Option<Idea> {
    let (column, required) = (&figures.column.name, &profile.constraints.required);
    let rule = json!({"type": "NOT_NULL", "column": column});
    if required.contains(column) || keys.identity.contains(column) {
        let why = if required.contains(column) { "Declared NOT NULL." } else { "A key is never NULL." };
        return Some(Idea::expected(rule, why).with_if(profile.rows == 0, "allowEmpty", true));
    }
    // Where other columns are declared NOT NULL, this one was left nullable on purpose.
    let is_optional = required.iter().any(|column| !profile.constraints.primary_key.contains(column));
    let warning = |idea: Idea| Some(idea.with_if(true, "level", "WARN"));
    match profile.rows - figures.filled.min(profile.rows) {
        _ if figures.filled == 0 => None,
        0 if is_optional && profile.rows < ENOUGH_ROWS => None,
        0 if is_optional => warning(Idea::guess(rule, "Never NULL today, though the table allows it.")),
        0 if profile.rows < ENOUGH_ROWS && !keys.columns.contains(column) => {
            warning(Idea::guess(rule, "Never NULL today, but the rows are few."))
        }
        0 => Some(Idea::guess(rule, "Never NULL today.")),
        nulls if nulls * 50 <= profile.rows => {
            let idea =
                Idea::guess(rule, "NULL in at most 2% of the rows today. Catches a column that stops being filled.");
            warning(idea.with_if(true, "coverage", 0.9))
        }
        _ => None,
    }
}

fn accepted_values(figures: &Figures) -> Option<Idea> {
    let is_label = |text: &str| {
        text.chars().count() <= LONGEST_LABEL
            && text.chars().filter(char::is_ascii_digit).count() < 5
            && text.chars().all(|letter| letter.is_alphanumeric() || " _-/&+".contains(letter))
    };
    // A value that is seen once is a slip, or a sign that there are more to come.
    let is_settled = figures.values.iter().all(|(text, (_, rows))| is_label(text) && *rows > 1);
    let values = figures.values.values().map(|(value, _)| value.to_json()).collect_vec();
    let rule = json!({"type": "ACCEPTED_VALUES", "column": figures.column.name, "values": values});
    (is_settled && !values.is_empty())
        .then(|| Idea::guess(rule, "The few values in use today. Add any that is yet to occur."))
}

fn number_range(figures: &Figures) -> Option<Idea> {
    let number = |value: &Value| match value {
        Value::Number(number) => Some(number.clone()),
        Value::Float(float) => float_to_decimal(*float),
        _ => None,
    };
    let (lowest, highest, name) = (number(&figures.lowest)?, number(&figures.highest)?, &figures.name);
    let has_fractions = [&figures.lowest, &figures.highest].into_iter().any(|value| match value {
        Value::Number(number) => number.fractional_digit_count() > 0,
        _ => true,
    });
    let range = |lowest: BigDecimal, highest: Option<BigDecimal>, why| {
        let rule = json!({"type": "RANGE", "column": figures.column.name, "minValue": Value::Number(lowest).to_json()});
        let highest = highest.map(|highest| Value::Number(highest).to_json());
        Some(Idea::guess(rule, why).with_if(highest.is_some(), "maxValue", highest))
    };
    // A whole number with a name that says nothing may be an id or a counter, which outgrows any bound.
    let is_bounded = (has_fractions || name.is_measure()) && !name.grows() && !name.is_personal();
    let least_room = BigDecimal::from(if has_fractions { 0 } else { 20 });
    let beyond = |extreme: &BigDecimal| round_up(&(extreme.abs() * BigDecimal::from(3)).max(least_room.clone()));
    match () {
        () if name.is_label() => None,
        () if name.is_flag() && !has_fractions && !lowest.is_negative() && highest <= 1 => {
            range(0.into(), Some(1.into()), "A flag is 0 or 1.")
        }
        () if is_bounded && figures.filled >= ENOUGH_ROWS && highest.is_positive() => {
            let floor = if lowest.is_negative() { -beyond(&lowest.abs().max(highest.clone())) } else { 0.into() };
            range(
                floor,
                Some(beyond(&highest)),
                "Room for at least three times today's extremes. Catches a slip of unit.",
            )
        }
        () if !lowest.is_negative() && !name.grows() => range(BigDecimal::zero(), None, "Never negative today."),
        () => None,
    }
}

/// The next of 1, 2, 5, 10, 20, 50 and so on, in either direction, for a positive number.
fn round_up(number: &BigDecimal) -> BigDecimal {
    let scale = number.fractional_digit_count() + 1 - number.digits() as i64;
    let steps = [1, 2, 5, 10].map(|step| BigDecimal::new(step.into(), scale).normalized());
    steps.into_iter().find(|step| step >= number).unwrap_or_else(|| number.clone())
}

fn times(figures: &Figures, profile: &Profile) -> Option<(Moment, Moment)> {
    Some((figures.lowest.moment(&profile.zone).ok()?, figures.highest.moment(&profile.zone).ok()?))
}

fn earliest_time(figures: &Figures, profile: &Profile) -> Option<Idea> {
    let year = times(figures, profile)?.0.clock(&profile.zone)?.year();
    let floor = (year - 10) / 10 * 10;
    let rule = json!({"type": "RANGE", "column": figures.column.name, "minValue": format!("{floor}-01-01")});
    (floor > 1970 && !figures.name.is_personal())
        .then(|| Idea::guess(rule, "Ten years or more before today's earliest. Catches a stand-in such as 1970-01-01."))
}

fn email(figures: &Figures) -> Option<Idea> {
    let rule = json!({"type": "PATTERN", "column": figures.column.name, "pattern": "^[^@ ]+@[^@ ]+$"});
    (figures.name.is_email() && figures.filled > 0)
        .then(|| Idea::guess(rule, "Each looks like an email address today."))
}

/// For a table to which rows have come in the last week, on the column that shows it best.
fn freshness(profile: &Profile, now: Timestamp) -> Option<Idea> {
    let seconds = |from: Moment, to: Moment| u64::try_from((to.0 - from.0) / 1_000_000_000).ok();
    let live = profile.columns.iter().filter(|figures| figures.filled >= ENOUGH_ROWS).filter_map(|figures| {
        let (oldest, newest) = times(figures, profile)?;
        let age = seconds(newest, now.into()).filter(|age| *age <= 7 * DAY)?;
        Some((figures.name.freshness_rank()?, age, seconds(oldest, newest)?, figures))
    });
    let (_, age, span, figures) = live.min_by_key(|(rank, age, ..)| (*rank, *age))?;
    let needed = (3 * age).max(10 * span / figures.filled);
    // The shortest outlasts a long weekend.
    let days = [4, 7, 14, 30, 90].into_iter().find(|days| days * DAY >= needed)?;
    let max_age = Duration::seconds(days * DAY).to_string();
    let rule = json!({"type": "FRESHNESS", "column": figures.column.name, "maxAge": max_age});
    let idea = Idea::guess(rule, "Rows have come lately. Tighten this to how often they should.");
    Some(idea.with_if(span < 7 * DAY, "level", "WARN"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_are_round_numbers() {
        for (number, bound) in
            [("5.97", "10"), ("20", "20"), ("20.0", "20"), ("201", "500"), ("0.0031", "0.005"), ("3e9", "5000000000")]
        {
            assert_eq!(round_up(&number.parse().unwrap()).to_plain_string(), bound);
        }
    }
}
