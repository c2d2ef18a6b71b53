use jiff::{SignedDuration, ToSpan, ZonedDateTime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The stretch of time that one run checks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Period {
    Hour,
    Day,
    Month,
}

/// From `start` up to, not including, `end`.
#[derive(Debug, Clone, PartialEq)]
pub struct Interval {
    pub start: ZonedDateTime,
    pub end: ZonedDateTime,
}

impl Period {
    /// The period that holds `moment`, by the calendar of its zone.
    pub fn around(self, moment: &ZonedDateTime) -> Option<Interval> {
        let (first_day, length) = match self {
            Self::Hour => {
                // Counted from the moment, since a clock time is ambiguous in an hour that is repeated. It is counted
                // twice for clocks that change by half an hour: that period has 90 minutes.
                let past = |time: &ZonedDateTime| {
                    SignedDuration::new(
                        i64::from(time.minute()) * 60 + i64::from(time.second()),
                        time.subsec_nanosecond(),
                    )
                };
                let back = |time: &ZonedDateTime| time.checked_sub(past(time)).ok();
                let start = back(&back(moment)?)?;
                let later = start.checked_add(1.hour()).ok()?;
                return Some(Interval { end: later.checked_add(((60 - later.minute()) % 60).minutes()).ok()?, start });
            }
            Self::Day => (moment.date(), 1.day()),
            Self::Month => (moment.date().first_of_month(), 1.month()),
        };
        let midnight = |day: jiff::civil::Date| day.to_zoned_datetime(moment.time_zone().clone()).ok();
        Some(Interval { start: midnight(first_day)?, end: midnight(first_day.checked_add(length).ok()?)? })
    }

    /// The last period that is complete at `moment`.
    pub fn last_before(self, moment: &ZonedDateTime) -> Option<Interval> {
        self.around(&self.around(moment)?.start.checked_sub(1.second()).ok()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last(period: Period, moment: &str) -> String {
        let interval = period.last_before(&moment.parse().unwrap()).unwrap();
        format!("{} {}", interval.start.timestamp(), interval.end.timestamp())
    }

    #[test]
    fn a_period_is_the_last_complete_one() {
        assert_eq!(last(Period::Day, "2031-03-01T06:00[UTC]"), "2031-02-28T00:00:00Z 2031-03-01T00:00:00Z");
        assert_eq!(last(Period::Day, "2031-03-01T00:00[UTC]"), "2031-02-28T00:00:00Z 2031-03-01T00:00:00Z");
        assert_eq!(last(Period::Month, "2031-01-31T23:00[UTC]"), "2030-12-01T00:00:00Z 2031-01-01T00:00:00Z");
        assert_eq!(last(Period::Hour, "2031-03-01T06:10[Asia/Kolkata]"), "2031-02-28T23:30:00Z 2031-03-01T00:30:00Z");
    }

    #[test]
    fn periods_follow_daylight_saving() {
        assert_eq!(last(Period::Day, "2031-03-31T06:00[Europe/Berlin]"), "2031-03-29T23:00:00Z 2031-03-30T22:00:00Z");
        let repeated_hour = "2031-10-26T02:30+01:00[Europe/Berlin]";
        assert_eq!(last(Period::Hour, repeated_hour), "2031-10-26T00:00:00Z 2031-10-26T01:00:00Z");
        let after_half_an_hour = "2031-04-06T02:10+10:30[Australia/Lord_Howe]";
        assert_eq!(last(Period::Hour, after_half_an_hour), "2031-04-05T14:00:00Z 2031-04-05T15:30:00Z");
    }
}
