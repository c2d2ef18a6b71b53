//! The periods that a schedule leaves out. A run checks only the one before its own.

use croner::{CronPattern, Weekday};
use itertools::Itertools;
use jiff::ToSpan;
use jiff::civil::{Date, date};

use super::{Period, Schedule};

/// A leap year stands for every year.
const YEAR: i16 = 2032;

impl Schedule {
    /// What no run ever checks, in words.
    pub fn never_checks(&self, period: Period) -> Option<String> {
        let pattern = match self {
            Self::Cron { cron, .. } => &cron.pattern,
            Self::Every(seconds) => {
                let (shortest_hours, name) = match period {
                    Period::Hour => (1, "hours"),
                    Period::Day => (24, "days"),
                    Period::Month => (28 * 24, "months"),
                };
                return (*seconds > shortest_hours * 3600).then(|| format!("some {name}"));
            }
        };
        let idle_hours = (0..24).filter(|hour| !pattern.hour_match(*hour).unwrap_or(false)).collect_vec();
        if let (Period::Hour, Some(hour)) = (period, idle_hours.first()) {
            return Some(format!(
                "{} of a day's 24 hours, such as the one that ends at {hour:02}:00",
                idle_hours.len()
            ));
        } else if self.to_string().ends_with(" * * *") {
            return None;
        }
        if period == Period::Month {
            let has_run = |first: Date| days(first, first.days_in_month().into()).any(|day| runs_on(pattern, day));
            let months = (1..=12).filter(|month| !has_run(date(YEAR, month % 12 + 1, 1)));
            let names = months.map(|month| date(YEAR, month, 1).strftime("%B")).join(", ");
            return (!names.is_empty()).then_some(names);
        }
        let (busy, idle): (Vec<Date>, Vec<Date>) = days(date(YEAR, 1, 1), 366).partition(|day| runs_on(pattern, *day));
        let unchecked = |day: &Date| if period == Period::Day { day.saturating_sub(1.day()) } else { *day };
        let first = unchecked(idle.first()?);
        let weekdays = idle.iter().unique_by(|day| day.weekday()).collect_vec();
        let days = if busy.iter().any(|day| weekdays.iter().any(|other| other.weekday() == day.weekday())) {
            format!("{} of a year's days, such as {}", idle.len(), first.strftime("%-d %B %Y"))
        } else {
            let in_order =
                weekdays.into_iter().map(unchecked).sorted_by_key(|day| day.weekday().to_monday_zero_offset());
            in_order.map(|day| day.strftime("%As")).join(", ")
        };
        Some(if period == Period::Hour { format!("most hours of {days}") } else { days })
    }
}

fn days(first: Date, count: i16) -> impl Iterator<Item = Date> {
    std::iter::successors(Some(first), |day| day.tomorrow().ok()).take(count as usize)
}

fn runs_on(pattern: &CronPattern, day: Date) -> bool {
    let (year, month, number) = (day.year().into(), day.month() as u32, day.day() as u32);
    let weekday = Weekday::from_days_from_sunday(day.weekday().to_sunday_zero_offset() as u32);
    pattern.month_match(month).unwrap_or(false) && pattern.day_match(year, month, number, weekday).unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use super::Period::{Day, Hour, Month};
    use super::*;

    #[test]
    fn what_is_never_checked_is_named() {
        for (schedule, period, gap) in [
            ("0 6 * * 1-5", Day, "Fridays, Saturdays"),
            ("0 6 2-31 * *", Day, "12 of a year's days, such as 31 December 2031"),
            ("0 6 * * *", Hour, "23 of a day's 24 hours, such as the one that ends at 00:00"),
            ("5 * * * 1-6", Hour, "most hours of Sundays"),
            ("0 6 31 * *", Month, "January, March, May, August, October"),
            ("every 2h", Hour, "some hours"),
            ("0 6 * * *", Day, ""),
            ("0 6 1-31 * 0-6", Day, ""),
            ("*/5 * * * *", Hour, ""),
            ("0 6 * * 1", Month, ""),
            ("0 6 L * *", Month, ""),
            ("every 24h", Day, ""),
        ] {
            assert_eq!(
                schedule.parse::<Schedule>().unwrap().never_checks(period).unwrap_or_default(),
                gap,
                "{schedule}"
            );
        }
    }
}
