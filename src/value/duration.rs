use std::fmt;
use std::str::FromStr;

use jiff::{SignedDuration, Span, SpanRelativeTo};

/// A length of time that is not negative, written as `90s`, `5m`, `6h`, `1d 12h` or `2w`. A day is 24 hours.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(pub std::time::Duration);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a duration: write a number and a unit, as in `90s`, `5m`, `6h` or `2d`")]
pub struct NotADuration(String);

impl Duration {
    pub const fn seconds(seconds: u64) -> Self {
        Self(std::time::Duration::from_secs(seconds))
    }

    pub fn nanos(self) -> i128 {
        self.0.as_nanos() as i128
    }
}

impl FromStr for Duration {
    type Err = NotADuration;

    fn from_str(text: &str) -> Result<Self, NotADuration> {
        let span = text.trim().parse::<Span>().ok();
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
            .and_then(|length: SignedDuration| length.try_into().ok())
            .map(Self)
            .ok_or_else(|| NotADuration(text.to_owned()))
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SECOND: u128 = 1_000_000_000;
        let units = [(86_400 * SECOND, "d"), (3_600 * SECOND, "h"), (60 * SECOND, "m"), (SECOND, "s")];
        let mut rest = self.0.as_nanos();
        let mut parts = Vec::new();
        for (size, unit) in units.into_iter().chain([(1_000_000, "ms"), (1_000, "us"), (1, "ns")]) {
            if rest >= size {
                parts.push(format!("{}{unit}", rest / size));
                rest %= size;
            }
        }
        f.write_str(&if parts.is_empty() { "0s".to_owned() } else { parts.join(" ") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_lengths_are_spelt_alike() {
        for (text, spelt) in [("60m", "1h"), ("36h", "1d 12h"), ("1w", "7d"), ("1.5s", "1s 500ms"), ("0s", "0s")] {
            let duration: Duration = text.parse().unwrap();
            assert_eq!(duration.to_string(), spelt);
            assert_eq!(spelt.parse::<Duration>().unwrap(), duration);
        }
    }

    #[test]
    fn a_length_needs_a_fixed_unit_and_no_sign() {
        for text in ["5", "-5m", "1mo", "soon", ""] {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
    }
}
