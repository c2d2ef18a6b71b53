use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use bigdecimal::{BigDecimal, Signed};
use jiff::tz::TimeZone;

use super::interval::{excess, order_intervals};
use super::{Duration, Moment, Time, Value, ValueType, float_to_decimal, parse_boolean, parse_number, parse_time};

/// Why two values have no order. It is never a pass, whatever the operator.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Unable {
    #[error("the value is NULL")]
    ActualIsNull,
    #[error("the expected value is NULL")]
    ExpectedIsNull,
    #[error("NaN has no order")]
    NotANumber,
    #[error("{value} is not {wanted}")]
    Unreadable { value: String, wanted: ValueType },
    #[error("{0} can't be compared with {1}")]
    Types(ValueType, ValueType),
    #[error(
        "{0} is not a length of time such as `6h`, `2 days` or `01:30:00`: write one, or select a number of seconds"
    )]
    NoInterval(String),
    #[error("the order depends on how long a month is: use months on both sides, or on neither")]
    MonthsVary,
}

/// How far apart two values may be and still count as equal, the bound included.
#[derive(Debug, Clone, PartialEq)]
pub enum Tolerance {
    Absolute(BigDecimal),
    /// Percent of the expected value.
    Percent(BigDecimal),
    Time(Duration),
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a tolerance: write a number (0.01), a share (1%) or a duration (5m), none of them negative")]
pub struct NotATolerance(String);

/// Compares an actual value with an expected one.
#[derive(Debug, Clone)]
pub struct Comparer {
    /// The zone of each side's times that carry none.
    pub actual_zone: TimeZone,
    pub expected_zone: TimeZone,
    /// Whether floats within a relative 1e-12 are equal, as befits an aggregate whose summing order varies.
    pub allows_float_noise: bool,
}

/// A number, with the infinities at the ends of the order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Real<'a> {
    Lowest,
    Finite(Cow<'a, BigDecimal>),
    Highest,
}

impl Comparer {
    /// For the single value of a query on a datastore in `zone`.
    pub fn single_value(zone: &TimeZone) -> Self {
        Self { actual_zone: zone.clone(), expected_zone: zone.clone(), allows_float_noise: true }
    }

    /// Like [`Self::order`], for asking which is the greater: text that spells an interval counts by its length.
    pub fn rank(&self, actual: &Value, expected: &Value) -> Result<Ordering, Unable> {
        order_intervals(actual, expected).unwrap_or_else(|| self.order(actual, expected))
    }

    pub fn order(&self, actual: &Value, expected: &Value) -> Result<Ordering, Unable> {
        use ValueType::{Boolean, Date, Number, Text, Timestamp};
        match (actual, expected) {
            (Value::Text(a), Value::Text(b)) => return Ok(a.cmp(b)),
            (Value::Bytes(a), Value::Bytes(b)) => return Ok(a.cmp(b)),
            (Value::Bytes(a), Value::Text(b)) => return Ok(a.as_slice().cmp(&text_as_bytes(b))),
            (Value::Text(a), Value::Bytes(b)) => return Ok(text_as_bytes(a).as_ref().cmp(b.as_slice())),
            _ => {}
        }
        match types(actual, expected)? {
            (Boolean, Text) | (Text, Boolean) => Ok(boolean(actual)?.cmp(&boolean(expected)?)),
            (Number | Boolean | Text, Number | Boolean | Text) => self.order_numbers(actual, expected),
            (Date | Timestamp | Text, Date | Timestamp | Text) => {
                self.moments(actual, expected).map(|(a, b)| a.cmp(&b))
            }
            (a, b) => Err(Unable::Types(a, b)),
        }
    }

    pub fn within(&self, actual: &Value, expected: &Value, tolerance: &Tolerance) -> Result<bool, Unable> {
        types(actual, expected)?;
        let amount = match tolerance {
            Tolerance::Time(length) if let Some(excess) = excess(actual, expected) => {
                return Ok(excess?.iter().all(|nanos| nanos.abs() <= length.nanos()));
            }
            Tolerance::Time(length) => {
                return self.moments(actual, expected).map(|(a, b)| (a.0 - b.0).abs() <= length.nanos());
            }
            Tolerance::Absolute(amount) | Tolerance::Percent(amount) => amount,
        };
        let (a, b) = match (real(actual)?, real(expected)?) {
            (Real::Finite(a), Real::Finite(b)) => (a, b),
            (a, b) => return Ok(a == b),
        };
        let allowed = match tolerance {
            Tolerance::Percent(_) => b.abs() * amount * BigDecimal::new(1.into(), 2),
            _ => amount.clone(),
        };
        Ok((a.as_ref() - b.as_ref()).abs() <= allowed + self.noise(actual, expected, &a, &b))
    }

    fn order_numbers(&self, actual: &Value, expected: &Value) -> Result<Ordering, Unable> {
        let (a, b) = (real(actual)?, real(expected)?);
        if let (Real::Finite(a), Real::Finite(b)) = (&a, &b)
            && self.allows_float_noise
            && (a.as_ref() - b.as_ref()).abs() <= self.noise(actual, expected, a, b)
        {
            return Ok(Ordering::Equal);
        }
        Ok(a.cmp(&b))
    }

    /// The difference that rounding alone can explain.
    fn noise(&self, actual: &Value, expected: &Value, a: &BigDecimal, b: &BigDecimal) -> BigDecimal {
        let has_float = matches!(actual, Value::Float(_)) || matches!(expected, Value::Float(_));
        if self.allows_float_noise && has_float && !(a.is_integer() && b.is_integer()) {
            a.abs().max(b.abs()) * BigDecimal::new(1.into(), 12)
        } else {
            BigDecimal::default()
        }
    }

    fn moments(&self, actual: &Value, expected: &Value) -> Result<(Moment, Moment), Unable> {
        let (a, b) = (time(actual)?, time(expected)?);
        // A date has no zone: its midnight is taken where the timestamp that it is held against lives.
        let (zone_a, zone_b) = match (a, b) {
            (Time::Date(_), Time::Date(_)) => (&TimeZone::UTC, &TimeZone::UTC),
            (Time::Date(_), _) => (&self.expected_zone, &self.expected_zone),
            (_, Time::Date(_)) => (&self.actual_zone, &self.actual_zone),
            _ => (&self.actual_zone, &self.expected_zone),
        };
        Ok((a.moment(zone_a), b.moment(zone_b)))
    }
}

impl Value {
    /// The value as a point in time. A date is its midnight in `zone`.
    pub fn moment(&self, zone: &TimeZone) -> Result<Moment, Unable> {
        if self.is_null() { Err(Unable::ActualIsNull) } else { time(self).map(|time| time.moment(zone)) }
    }
}

fn types(actual: &Value, expected: &Value) -> Result<(ValueType, ValueType), Unable> {
    Ok((actual.value_type().ok_or(Unable::ActualIsNull)?, expected.value_type().ok_or(Unable::ExpectedIsNull)?))
}

fn unreadable(value: &Value, wanted: ValueType) -> Unable {
    Unable::Unreadable { value: value.quoted(), wanted }
}

fn text_as_bytes(text: &str) -> Cow<'_, [u8]> {
    match Value::parse(text, ValueType::Bytes, &TimeZone::UTC) {
        Some(Value::Bytes(bytes)) => bytes.into(),
        _ => text.as_bytes().into(),
    }
}

fn boolean(value: &Value) -> Result<bool, Unable> {
    match value {
        Value::Boolean(boolean) => Some(*boolean),
        Value::Text(text) => parse_boolean(text),
        _ => None,
    }
    .ok_or_else(|| unreadable(value, ValueType::Boolean))
}

fn real(value: &Value) -> Result<Real<'_>, Unable> {
    let owned = match value {
        Value::Number(number) => return Ok(Real::Finite(Cow::Borrowed(number))),
        Value::Float(float) if float.is_nan() => return Err(Unable::NotANumber),
        Value::Float(f64::INFINITY) => return Ok(Real::Highest),
        Value::Float(f64::NEG_INFINITY) => return Ok(Real::Lowest),
        Value::Float(float) => float_to_decimal(*float),
        Value::Boolean(boolean) => Some(u8::from(*boolean).into()),
        Value::Text(text) => parse_number(text),
        _ => None,
    };
    owned.map(|number| Real::Finite(Cow::Owned(number))).ok_or_else(|| unreadable(value, ValueType::Number))
}

fn time(value: &Value) -> Result<Time, Unable> {
    match value {
        Value::Date(date) => Some(Time::Date(*date)),
        Value::Timestamp(moment) => Some(Time::Instant(*moment)),
        Value::Text(text) => parse_time(text),
        _ => None,
    }
    .ok_or_else(|| unreadable(value, ValueType::Date))
}

impl FromStr for Tolerance {
    type Err = NotATolerance;

    fn from_str(text: &str) -> Result<Self, NotATolerance> {
        let amount = |text: &str| parse_number(text).filter(|n| !n.is_negative()).map(|n| n.normalized());
        match text.trim().strip_suffix('%') {
            Some(percent) => amount(percent).map(Self::Percent),
            None => amount(text).map(Self::Absolute).or_else(|| text.parse().ok().map(Self::Time)),
        }
        .ok_or_else(|| NotATolerance(text.to_owned()))
    }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absolute(amount) => amount.write_plain_string(f),
            Self::Percent(percent) => write!(f, "{}%", percent.to_plain_string()),
            Self::Time(length) => length.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use Ordering::{Equal, Greater, Less};

    use super::*;

    fn number(text: &str) -> Value {
        Value::Number(text.parse().unwrap())
    }

    fn when(text: &str) -> Value {
        parse_time(text).unwrap().in_zone(&TimeZone::UTC)
    }

    fn order(actual: Value, expected: Value) -> Result<Ordering, Unable> {
        Comparer::single_value(&TimeZone::UTC).order(&actual, &expected)
    }

    fn within(actual: Value, expected: Value, tolerance: &str) -> Result<bool, Unable> {
        Comparer::single_value(&TimeZone::UTC).within(&actual, &expected, &tolerance.parse().unwrap())
    }

    #[test]
    fn decimals_are_exact_at_any_size() {
        assert_eq!(order(number("1.50"), number("1.5")), Ok(Equal));
        assert_eq!(order(number("9007199254740993"), number("9007199254740992")), Ok(Greater));
        assert_eq!(order(number("1"), number("1.00000000000000000001")), Ok(Less));
    }

    #[test]
    fn a_single_float_may_carry_rounding_noise_unless_it_is_whole() {
        assert_eq!(order(Value::Float(0.1 + 0.2), number("0.3")), Ok(Equal));
        assert_eq!(order(Value::Float(0.300000001), number("0.3")), Ok(Greater));
        assert_eq!(order(Value::Float(1e15), number("1000000000000001")), Ok(Less));
        assert_eq!(order(Value::Float(f64::INFINITY), number("1e400")), Ok(Greater));
        let exact = Comparer { allows_float_noise: false, ..Comparer::single_value(&TimeZone::UTC) };
        assert_eq!(exact.order(&Value::Float(0.1 + 0.2), &number("0.3")), Ok(Greater));
        assert_eq!(exact.order(&Value::Float(0.1), &number("0.1")), Ok(Equal));
    }

    #[test]
    fn text_is_read_as_the_other_type() {
        assert_eq!(order(Value::text("9"), number("10")), Ok(Less));
        assert_eq!(order(Value::text("9"), Value::text("10")), Ok(Greater));
        assert_eq!(order(Value::Boolean(true), Value::text("TRUE")), Ok(Equal));
        assert_eq!(order(Value::Boolean(false), number("0")), Ok(Equal));
        assert_eq!(order(number("5"), Value::Boolean(true)), Ok(Greater));
        assert_eq!(order(when("2031-07-09"), Value::text("2031-07-09 00:00:00")), Ok(Equal));
        assert_eq!(order(Value::Bytes(vec![1, 171]), Value::text("\\x01ab")), Ok(Equal));
        assert_eq!(order(Value::text("a"), Value::text("A ")), Ok(Greater));
    }

    #[test]
    fn a_date_is_its_midnight_where_the_timestamp_lives() {
        let tokyo = TimeZone::get("Asia/Tokyo").unwrap();
        let comparer = Comparer { expected_zone: TimeZone::UTC, ..Comparer::single_value(&tokyo) };
        assert_eq!(comparer.order(&when("2031-07-08T15:00:00Z"), &when("2031-07-09")), Ok(Equal));
        assert_eq!(comparer.order(&when("2031-07-09"), &when("2031-07-09")), Ok(Equal));
        assert_eq!(comparer.order(&when("2031-07-09"), &when("2031-07-09T00:00:00Z")), Ok(Equal));
    }

    #[test]
    fn what_has_no_order_is_unable() {
        assert_eq!(order(Value::Null, Value::Null), Err(Unable::ActualIsNull));
        assert_eq!(order(number("1"), Value::Null), Err(Unable::ExpectedIsNull));
        assert_eq!(order(Value::Float(f64::NAN), Value::Float(f64::NAN)), Err(Unable::NotANumber));
        assert_eq!(order(when("2031-07-09"), number("1")), Err(Unable::Types(ValueType::Date, ValueType::Number)));
        assert_eq!(order(Value::text("N/A"), number("1")).unwrap_err().to_string(), "\"N/A\" is not a number");
    }

    #[test]
    fn a_tolerance_includes_its_bound() {
        assert_eq!(within(number("10.01"), number("10"), "0.01"), Ok(true));
        assert_eq!(within(number("10.011"), number("10"), "0.01"), Ok(false));
        assert_eq!(within(number("-202"), number("-200"), "1%"), Ok(true));
        assert_eq!(within(number("-202.1"), number("-200"), "1%"), Ok(false));
        let (noon, later) = (Value::text("2031-07-09T14:00:00+02:00"), Value::text("2031-07-09 12:05:00"));
        assert_eq!(within(later.clone(), noon.clone(), "5m"), Ok(true));
        assert_eq!(within(later, noon, "299s"), Ok(false));
        assert!(within(number("1"), number("1"), "5m").is_err());
        assert!(within(Value::Null, number("0"), "9").is_err());
        assert!("-1".parse::<Tolerance>().is_err());
    }
}
