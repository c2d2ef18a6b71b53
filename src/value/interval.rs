//! Intervals and times of day. Engines give them as text, whose own order would put `10 days` before `2 days`.

use std::cmp::Ordering;

use jiff::{Span, SpanRelativeTo};

use super::{Duration, Unable, Value, parse_number};

const DAY: i128 = Duration::seconds(86_400).0.as_nanos() as i128;

/// A length of time with a sign. A time of day is its distance from midnight.
#[derive(Default)]
struct Interval {
    months: i128,
    nanos: i128,
}

impl Interval {
    /// Reads a duration, PostgreSQL's `1 mon -2 days +03:00:00`, MySQL's `120:00:00` or Trino's `-2 03:00:00.000`.
    fn parse(text: &str) -> Option<Self> {
        let (mut sum, mut sign) = (Self::default(), 1);
        let mut words = text.split_whitespace().peekable();
        words.peek()?;
        while let Some(word) = words.next() {
            // A sign holds for the rest of `-1d 2h` and `-1 02:00:00`, but in `-1 days 2 hours` each number has its own.
            let unsigned = word.strip_prefix(['+', '-']);
            if unsigned.is_some() || parse_number(word).is_some() {
                sign = if word.starts_with('-') { -1 } else { 1 };
            }
            let word = unsigned.unwrap_or(word);
            let part = match () {
                () if word.matches(':').count() == 1 => format!("{word}:00"),
                () if parse_number(word).is_none() => word.to_owned(),
                () if words.peek()?.contains(':') => format!("{word}d"),
                () => format!("{word}{}", words.next().map(|it| if matches!(it, "mon" | "mons") { "mo" } else { it })?),
            };
            let span: Span = part.parse().ok()?;
            sum.months += sign * (i128::from(span.get_years()) * 12 + i128::from(span.get_months()));
            let fixed = span.years(0).months(0).to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
            sum.nanos += sign * fixed.as_nanos();
        }
        Some(sum)
    }
}

/// The nanoseconds by which `actual` exceeds `expected`, with the shortest months and with the longest.
///
/// There are none unless both are text, and one is an interval.
pub(super) fn excess(actual: &Value, expected: &Value) -> Option<Result<[i128; 2], Unable>> {
    let (Value::Text(a), Value::Text(b)) = (actual, expected) else { return None };
    let has_offset = |text: &str| {
        text.split_once(['+', '-']).is_some_and(|(clock, _)| clock.contains(':') && Interval::parse(clock).is_some())
    };
    match (Interval::parse(a), Interval::parse(b)) {
        (Some(a), Some(b)) => Some(Ok([28, 31].map(|days| (a.months - b.months) * days * DAY + a.nanos - b.nanos))),
        (None, None) if !has_offset(a) && !has_offset(b) => None,
        (None, _) => Some(Err(Unable::NoInterval(actual.quoted()))),
        (_, None) => Some(Err(Unable::NoInterval(expected.quoted()))),
    }
}

/// The order of two texts by their length of time, if one of them is an interval.
pub fn order_intervals(actual: &Value, expected: &Value) -> Option<Result<Ordering, Unable>> {
    Some(excess(actual, expected)?.and_then(|excess| {
        let [short, long] = excess.map(|nanos| nanos.cmp(&0));
        if short == long { Ok(short) } else { Err(Unable::MonthsVary) }
    }))
}

#[cfg(test)]
mod tests {
    use Ordering::{Equal, Greater, Less};

    use super::*;

    fn order(actual: &str, expected: &str) -> Option<Result<Ordering, Unable>> {
        order_intervals(&Value::text(actual), &Value::text(expected))
    }

    #[test]
    fn every_engines_spelling_is_ordered_by_length() {
        for (actual, expected, wanted) in [
            ("10 days", "2 days", Greater),
            ("1 day 02:00:00.5", "26h", Greater),
            ("120:00:00", "24:00:00", Greater),
            ("09:30:00", "9:30", Equal),
            ("-1 days +02:00:00", "-22h", Equal),
            ("-1 days 2 hours", "-22h", Equal),
            ("-1 days -02:00:00", "-1d 2h", Equal),
            ("-1 02:00:00.000", "-26h", Equal),
            ("10 03:00:00.000", "1w 3d 3h", Equal),
            ("PT864000S", "10d", Equal),
            ("2 days 3 hours 4 mins 5.500000000 secs", "51:04:05.5", Equal),
            ("1 year 2 mons", "14 months", Equal),
            ("1 mon", "32d", Less),
        ] {
            assert_eq!(order(actual, expected), Some(Ok(wanted)), "{actual}");
        }
    }

    #[test]
    fn what_is_in_doubt_has_no_order() {
        assert_eq!(order("1 mon", "30d"), Some(Err(Unable::MonthsVary)));
        for (actual, expected) in
            [("10 days", "a week"), ("infinity", "6h"), ("1 day", "6"), ("01:00:00-09", "02:00:00+00")]
        {
            assert!(matches!(order(actual, expected), Some(Err(Unable::NoInterval(_)))), "{actual}");
        }
        for text in ["", "10", "Oslo", "2031-07-09 12:00:00", "10 Main Street"] {
            assert_eq!(order(text, text), None, "{text}");
        }
    }
}
