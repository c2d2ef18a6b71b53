//! When a task is due. The current time is always an argument.

mod gaps;
mod period;

use std::fmt;
use std::str::FromStr;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

pub use period::{Interval, Period};

use crate::value::Duration;

/// A task is overdue when a slot is this far past and no run has started.
pub const OVERDUE_AFTER: SignedDuration = SignedDuration::from_mins(5);
/// How many missed periods are run after an outage.
const MOST_CATCH_UP_RUNS: usize = 31;

#[derive(Debug, Clone, PartialEq)]
pub enum Schedule {
    /// Slots are the multiples of this many seconds since 1970, so tasks of one interval fall due together.
    Every(i64),
    Cron {
        text: String,
        cron: Box<Cron>,
    },
}

#[derive(Debug, thiserror::Error)]
#[error("`{text}` is not a schedule: {reason}")]
pub struct NotASchedule {
    text: String,
    reason: String,
}

/// A run that is owed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Due {
    pub slot: Timestamp,
    /// The slots that this run stands for, its own included.
    pub covers: u64,
    /// Periods before this one that are too far back to be run.
    pub missed: u64,
}

impl Schedule {
    /// The first slot after `moment`.
    pub fn next_after(&self, moment: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        match self {
            Self::Every(seconds) => {
                Timestamp::from_second((moment.as_second().div_euclid(*seconds) + 1) * seconds).ok()
            }
            Self::Cron { cron, .. } => {
                let whole_second = Timestamp::from_second(moment.as_second()).ok()?.to_zoned_datetime(zone.clone());
                cron.find_next_occurrence(&whole_second, false).ok().map(|slot| slot.timestamp())
            }
        }
    }

    /// The runs owed for the slots from `first` to `now`: one in all, or one for each `per` that holds a slot.
    pub fn due(&self, first: Timestamp, now: Timestamp, zone: &TimeZone, per: Option<Period>) -> Vec<Due> {
        let mut owed = Vec::new();
        let mut next = Some(first);
        while let Some(from) = next.filter(|slot| *slot <= now) {
            let boundary = per.and_then(|period| period.around(&from.to_zoned_datetime(zone.clone())));
            let until = boundary.map_or(now, |period| now.min(period.end.timestamp() - SignedDuration::from_secs(1)));
            let due = self.last_slot(from, until, zone);
            next = self.next_after(due.slot, zone);
            owed.push(due);
        }
        let too_old: Vec<Due> = owed.drain(..owed.len().saturating_sub(MOST_CATCH_UP_RUNS)).collect();
        if let Some(oldest) = owed.first_mut() {
            oldest.missed = too_old.len() as u64;
            oldest.covers += too_old.iter().map(|due| due.covers).sum::<u64>();
        }
        owed
    }

    fn last_slot(&self, from: Timestamp, until: Timestamp, zone: &TimeZone) -> Due {
        let mut due = Due { slot: from, covers: 1, missed: 0 };
        if let Self::Every(seconds) = self {
            let steps = (until.as_second() - from.as_second()).max(0) / seconds;
            return Due { slot: from + SignedDuration::from_secs(steps * seconds), covers: steps as u64 + 1, ..due };
        }
        while let Some(slot) = self.next_after(due.slot, zone).filter(|slot| *slot <= until) {
            due = Due { slot, covers: due.covers + 1, ..due };
        }
        due
    }
}

impl FromStr for Schedule {
    type Err = NotASchedule;

    fn from_str(text: &str) -> Result<Self, NotASchedule> {
        let refuse = |reason: &str| NotASchedule { text: text.to_owned(), reason: reason.to_owned() };
        if let Some(interval) = text.trim().strip_prefix("every ") {
            let Duration(length) = interval.parse::<Duration>().map_err(|error| refuse(&error.to_string()))?;
            if length.is_zero() || length.subsec_nanos() > 0 {
                return Err(refuse("an interval is a whole number of seconds, at least 1s"));
            }
            return i64::try_from(length.as_secs()).map(Self::Every).map_err(|_| refuse("the interval is too long"));
        }
        let fields: Vec<&str> = text.split_whitespace().collect();
        if fields.len() != 5 {
            return Err(refuse("write five cron fields, as in `*/15 * * * *`, or an interval, as in `every 5m`"));
        }
        let text = fields.join(" ");
        let cron = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build()
            .parse(&text)
            .map_err(|error| refuse(&error.to_string()))?;
        let schedule = Self::Cron { text, cron: Box::new(cron) };
        // Only a day of the month can name a date that never comes, such as 30 February.
        if fields[2] != "*" && schedule.next_after(Timestamp::UNIX_EPOCH, &TimeZone::UTC).is_none() {
            return Err(refuse("that day never comes"));
        }
        Ok(schedule)
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every(seconds) => write!(f, "every {}", Duration::seconds(seconds.unsigned_abs())),
            Self::Cron { text, .. } => f.write_str(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    fn due(schedule: &str, first: &str, now: &str, per: Option<Period>) -> Vec<Due> {
        schedule.parse::<Schedule>().unwrap().due(at(first), at(now), &TimeZone::UTC, per)
    }

    #[test]
    fn what_is_no_schedule_says_why() {
        for (text, reason) in [
            ("* * * * * *", "five cron fields"),
            ("every 500ms", "whole number of seconds"),
            ("every day", "not a duration"),
            ("0 0 30 2 *", "never comes"),
            ("61 * * * *", "not a schedule"),
        ] {
            let error = text.parse::<Schedule>().unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }

    #[test]
    fn missed_slots_become_one_run_for_the_last_of_them() {
        for schedule in ["every 15m", "*/15 * * * *"] {
            let owed = due(schedule, "2031-03-01T00:00:00Z", "2031-03-01T02:20:00Z", None);
            assert_eq!(owed, [Due { slot: at("2031-03-01T02:15:00Z"), covers: 10, missed: 0 }]);
        }
        assert_eq!(due("every 1s", "2031-03-01T00:00:01Z", "2031-03-01T00:00:00.9Z", None), []);
    }

    #[test]
    fn each_missed_period_gets_its_own_run_up_to_the_limit() {
        let owed = due("0 6,18 * * *", "2031-03-01T06:00:00Z", "2031-03-03T07:00:00Z", Some(Period::Day));
        let slots: Vec<_> = owed.iter().map(|due| (due.slot.to_string(), due.covers)).collect();
        let wanted = [("2031-03-01T18:00:00Z", 2), ("2031-03-02T18:00:00Z", 2), ("2031-03-03T06:00:00Z", 1)];
        assert_eq!(slots, wanted.map(|(slot, covers)| (slot.to_owned(), covers)));

        let owed = due("0 6 * * *", "2031-01-01T06:00:00Z", "2031-02-09T06:00:00Z", Some(Period::Day));
        assert_eq!(owed.len(), 31);
        assert_eq!(owed[0], Due { slot: at("2031-01-10T06:00:00Z"), covers: 10, missed: 9 });
    }

    #[test]
    fn a_daily_time_runs_once_on_every_day_of_a_year_with_daylight_saving() {
        let mut random = fastrand::Rng::with_seed(7);
        for zone in ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe"] {
            let zone = TimeZone::get(zone).unwrap();
            for hours in ["1", "2", "3", "2,14"] {
                let schedule: Schedule = format!("{} {hours} * * *", random.u8(..60)).parse().unwrap();
                let start = jiff::civil::date(2031, 1, 1).to_zoned_datetime(zone.clone()).unwrap().timestamp();
                let slots =
                    std::iter::successors(schedule.next_after(start, &zone), |s| schedule.next_after(*s, &zone));
                let days: Vec<_> =
                    slots.map(|slot| zone.to_datetime(slot).date()).take_while(|d| d.year() == 2031).collect();
                let per_day = hours.split(',').count();
                assert_eq!(days.len(), 365 * per_day, "{schedule}");
                assert!(days.chunk_by(|a, b| a == b).all(|day| day.len() == per_day), "{schedule}");
            }
        }
    }
}
