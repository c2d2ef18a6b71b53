use std::fmt;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, date};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::Value;

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// An instant, in nanoseconds since 1970.
///
/// Unlike [`jiff::Timestamp`] it reaches 9999-12-31, which many tables use for "no end".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(pub i128);

impl Moment {
    pub fn at_offset(clock: DateTime, offset: Offset) -> Self {
        Self(clock.duration_since(EPOCH).as_nanos() - offset.duration_since(Offset::UTC).as_nanos())
    }

    /// A clock time that daylight saving repeats or skips takes the offset from before the change.
    pub fn in_zone(clock: DateTime, zone: &TimeZone) -> Self {
        let offset = match zone.to_ambiguous_timestamp(clock).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
        };
        Self::at_offset(clock, offset)
    }

    /// What a clock in `zone` shows at this moment, if that is within the years -9999 to 9999.
    pub fn clock(self, zone: &TimeZone) -> Option<DateTime> {
        let (first, last) = (jiff::Timestamp::MIN.as_nanosecond(), jiff::Timestamp::MAX.as_nanosecond());
        let offset = zone.to_offset(jiff::Timestamp::from_nanosecond(self.0.clamp(first, last)).ok()?);
        let local = self.0.checked_add(offset.duration_since(Offset::UTC).as_nanos())?;
        EPOCH.checked_add(SignedDuration::try_from_nanos_i128(local)?).ok()
    }
}

impl From<jiff::Timestamp> for Moment {
    fn from(timestamp: jiff::Timestamp) -> Self {
        Self(timestamp.as_nanosecond())
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.clock(&TimeZone::UTC) {
            Some(clock) => write!(f, "{clock}Z"),
            None => write!(f, "{} ns since 1970", self.0),
        }
    }
}

/// A time as it was written, before any zone is assumed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Time {
    Date(Date),
    Clock(DateTime),
    Instant(Moment),
}

impl Time {
    pub fn in_zone(self, zone: &TimeZone) -> Value {
        match self {
            Self::Date(date) => Value::Date(date),
            _ => Value::Timestamp(self.moment(zone)),
        }
    }

    /// A date stands for its midnight.
    pub fn moment(self, zone: &TimeZone) -> Moment {
        match self {
            Self::Date(date) => Moment::in_zone(date.into(), zone),
            Self::Clock(clock) => Moment::in_zone(clock, zone),
            Self::Instant(moment) => moment,
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Date(date) => date.fmt(f),
            Self::Clock(clock) => clock.fmt(f),
            Self::Instant(moment) => moment.fmt(f),
        }
    }
}

/// Reads ISO 8601 as databases write it: `2031-07-09`, `2031-07-09 12:00:00`, `2031-07-09T12:00+02:00`.
pub fn parse_time(text: &str) -> Option<Time> {
    let text = text.trim_ascii();
    // The compact form, 20310709, is as likely to be a number.
    if text.as_bytes().get(4) != Some(&b'-') {
        return None;
    }
    let pieces = Pieces::parse(text).ok().filter(|pieces| pieces.time_zone_annotation().is_none())?;
    Some(match (pieces.time(), pieces.to_numeric_offset()) {
        (None, _) => Time::Date(pieces.date()),
        (Some(time), None) => Time::Clock(pieces.date().to_datetime(time)),
        (Some(time), Some(offset)) => Time::Instant(Moment::at_offset(pieces.date().to_datetime(time), offset)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_berlin(text: &str) -> Option<String> {
        parse_time(text).map(|time| time.in_zone(&TimeZone::get("Europe/Berlin").unwrap()).to_string())
    }

    #[test]
    fn times_are_read_as_databases_write_them() {
        for (text, read) in [
            ("2031-07-09", "2031-07-09"),
            ("2031-07-09 14:00:00", "2031-07-09T12:00:00Z"),
            ("2031-07-09 14:00:00.25+02", "2031-07-09T12:00:00.25Z"),
            ("2031-07-09T12:00Z", "2031-07-09T12:00:00Z"),
            ("9999-12-31 23:59:59", "9999-12-31T22:59:59Z"),
        ] {
            assert_eq!(in_berlin(text).as_deref(), Some(read));
        }
    }

    #[test]
    fn other_text_is_no_time() {
        for text in ["20310709", "0000-00-00", "2031-02-30", "2031-07-09 soon", "infinity", ""] {
            assert_eq!(in_berlin(text), None, "{text}");
        }
    }
}
