//! Dates and times as people write them.

use jiff::civil::Date;
use jiff::fmt::strtime;

use crate::value::{Moment, Time, parse_time};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Which comes first in `01/02/2031`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

impl Order {
    pub const BOTH: [Self; 2] = [Self::DayFirst, Self::MonthFirst];
}

/// The form that nearly every date has, `2031-07-09`, as days since 1970.
#[inline]
pub fn read_iso_day(cell: &str) -> Option<i32> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = cell.as_bytes() else { return None };
    let digits = [y1, y2, y3, y4, m1, m2, d1, d2].map(|byte| byte.wrapping_sub(b'0'));
    if digits.iter().fold(false, |is_other, digit| is_other | (*digit > 9)) {
        return None;
    }
    let pair = |at: usize| (digits[at] * 10 + digits[at + 1]) as i8;
    Date::new(i16::from(pair(0)) * 100 + i16::from(pair(2)), pair(4), pair(6)).ok().map(days_since_1970)
}

/// Counts in years that start in March, so that the leap day is a year's last.
#[inline]
pub fn days_since_1970(date: Date) -> i32 {
    const YEARS_AHEAD: i32 = 10_000;
    const DAYS_AHEAD: i32 = YEARS_AHEAD / 400 * 146_097 + 719_468;
    let is_early = u32::from(date.month() < 3);
    let year = (i32::from(date.year()) + YEARS_AHEAD) as u32 - is_early;
    let month = date.month() as u32 + 12 * is_early - 3;
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + date.day() as u32 - 1;
    days as i32 - DAYS_AHEAD
}

/// Reads ISO 8601, and besides it the given strftime `format`, or else any usual spelling with a full year.
pub fn read_time(cell: &str, order: Order, format: Option<&str>) -> Option<Time> {
    let cell = cell.trim();
    match format {
        Some(format) => by_format(cell, format).or_else(|| parse_time(cell)),
        None => parse_time(cell).or_else(|| parse_time(&respell(cell, order)?)),
    }
}

/// Whether this has the shape of a date, even if it is none (`2031-02-30`) or lacks its century (`1/2/31`).
pub fn resembles_date(cell: &str) -> bool {
    fields(cell).is_some_and(|([first, second, third], ..)| {
        let is_field = |field: &str| matches!(field.len(), 1 | 2 | 4) && is_digits(field) || month(field).is_some();
        [first, second, third].into_iter().all(is_field) && third.len() > 1
    })
}

/// A cheap test that spares most words the other ones.
#[inline]
pub fn may_start_with_month(cell: &str) -> bool {
    matches!(cell.as_bytes().last(), Some(b'0'..=b'9' | b'M' | b'm' | b'Z' | b'C' | b'T'))
        && cell.len() >= 10
        && cell.as_bytes()[cell.len() - 7..].iter().any(u8::is_ascii_digit)
        && cell.get(..3).and_then(month).is_some()
}

fn by_format(cell: &str, format: &str) -> Option<Time> {
    // The same format serves a file's dates and its timestamps.
    let (parsed, length) = strtime::BrokenDownTime::parse_prefix(format, cell).ok()?;
    if length < cell.len() {
        return parse_time(&format!("{} {}", parsed.to_date().ok()?, respell_clock(cell.get(length..)?)?));
    }
    Some(match (parsed.timestamp(), parsed.offset(), parsed.hour()) {
        (Some(timestamp), ..) => Time::Instant(timestamp.into()),
        (_, Some(offset), _) => Time::Instant(Moment::at_offset(parsed.to_datetime().ok()?, offset)),
        (_, _, Some(_)) => Time::Clock(parsed.to_datetime().ok()?),
        _ => Time::Date(parsed.to_date().ok()?),
    })
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn month(word: &str) -> Option<usize> {
    let fits = |name: &&str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    MONTHS.iter().position(fits).filter(|_| word.len() >= 3).map(|index| index + 1)
}

/// A date's three fields, the first separator, and what follows them.
fn fields(cell: &str) -> Option<([&str; 3], char, &str)> {
    const SEPARATORS: [char; 5] = ['-', '/', '.', ' ', ','];
    let (first, rest) = cell.split_once(SEPARATORS)?;
    let separator = cell[first.len()..].chars().next()?;
    let (second, rest) = rest.trim_start().split_once(SEPARATORS)?;
    let rest = rest.trim_start();
    let (third, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    let is_date = separator != ' ' && separator != ',' || !is_digits(first) || !is_digits(second);
    (is_date && (rest.is_empty() || rest.contains(':'))).then_some(([first, second, third], separator, rest))
}

/// The same time in ISO 8601.
fn respell(cell: &str, order: Order) -> Option<String> {
    let ([first, second, third], separator, rest) = fields(cell)?;
    let (year, month_field, day) = match () {
        () if first.len() == 4 && is_digits(first) => (first, second, third),
        () if !is_digits(first) => (third, first, second),
        // Nobody who writes dots puts the month first.
        () if !is_digits(second) || separator == '.' || order == Order::DayFirst => (third, second, first),
        () => (third, first, second),
    };
    let month = month(month_field).or_else(|| month_field.parse().ok())?;
    let date = (year.len() == 4 && is_digits(day)).then(|| format!("{year}-{month:02}-{day:0>2}"))?;
    if rest.is_empty() { Some(date) } else { Some(format!("{date} {}", respell_clock(rest)?)) }
}

fn respell_clock(clock: &str) -> Option<String> {
    let (hour, rest) = clock.strip_prefix([' ', ',', 'T'])?.trim_start().split_once(':')?;
    let hour: u8 = hour.parse().ok()?;
    let rest = rest.to_ascii_uppercase().replace(char::is_whitespace, "");
    let hour = match (rest.contains("AM"), rest.contains("PM")) {
        (false, false) => hour,
        (_, is_pm) => (1..=12).contains(&hour).then_some(hour % 12 + if is_pm { 12 } else { 0 })?,
    };
    Some(format!("{hour:02}:{}", rest.replace("AM", "").replace("PM", "").replace("UTC", "Z").replace("GMT", "Z")))
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;
    use crate::datastore::files::cell::FIRST_DAY;

    #[test]
    fn each_spelling_is_read_in_the_orders_that_fit_it() {
        for (cell, day_first, month_first) in [
            ("01/02/2031", "2031-02-01", "2031-01-02"),
            ("13/2/2031", "2031-02-13", ""),
            ("1.2.2031", "2031-02-01", "2031-02-01"),
            ("2031/2/1", "2031-02-01", "2031-02-01"),
            ("1 Feb 2031", "2031-02-01", "2031-02-01"),
            ("September 1, 2031", "2031-09-01", "2031-09-01"),
            ("2/13/2031 12:05 AM", "", "2031-02-13T00:05:00Z"),
            ("2031-02-01 9:05:01 +0100", "2031-02-01T08:05:01Z", "2031-02-01T08:05:01Z"),
            ("2031-02-01 09:05:01 UTC", "2031-02-01T09:05:01Z", "2031-02-01T09:05:01Z"),
            ("2031-02-01 09:05:01 EST", "", ""),
            ("1/2/31", "", ""),
            ("1 2 2031", "", ""),
            ("30.02.2031", "", ""),
        ] {
            let read = |order| read_time(cell, order, None).map(|time| time.in_zone(&TimeZone::UTC).to_string());
            assert_eq!(Order::BOTH.map(|order| read(order).unwrap_or_default()), [day_first, month_first], "{cell}");
        }
    }

    #[test]
    fn days_are_counted_as_the_calendar_does() {
        for days in (-719_528..2_932_896).step_by(97) {
            let date = FIRST_DAY + jiff::SignedDuration::from_hours(i64::from(days) * 24);
            assert_eq!(read_iso_day(&date.to_string()), Some(days), "{date}");
        }
        assert_eq!(read_iso_day("2031-02-29"), None);
    }
}
