use std::borrow::Cow;
use std::fmt::{self, Display};
use std::ops::Deref;
use std::str::FromStr;

use jiff::tz::TimeZone;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value as Json;

use crate::schedule::Schedule;
use crate::value::{Duration, Tolerance, Value};

/// A number, text or boolean typed in YAML. A number is exact at any size.
#[derive(Debug, Clone, PartialEq)]
pub struct Scalar(pub Value);

impl Serialize for Scalar {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.to_json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match Value::from_json(&Json::deserialize(deserializer)?) {
            // 1.50 and 1.5 are one number, so respelling it makes no new version.
            Value::Number(number) if number.fractional_digit_count() > 0 => Value::Number(number.normalized()),
            other => other,
        }))
    }
}

impl JsonSchema for Scalar {
    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["number", "string", "boolean"]})
    }
}

/// Text without the outer white space that YAML's block styles add.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String")]
#[schemars(extend("minLength" = 1))]
pub struct Trimmed(String);

impl From<String> for Trimmed {
    fn from(text: String) -> Self {
        Self(text.trim().to_owned())
    }
}

impl Deref for Trimmed {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// An IANA time zone.
#[derive(Debug, Clone, PartialEq)]
pub struct Zone(pub TimeZone);

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a time zone: use a name such as `UTC` or `Europe/Berlin`")]
pub struct NotAZone(String);

impl FromStr for Zone {
    type Err = NotAZone;

    fn from_str(name: &str) -> Result<Self, NotAZone> {
        if name.eq_ignore_ascii_case("UTC") {
            return Ok(Self::default());
        }
        TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).map(Self).ok_or_else(|| NotAZone(name.to_owned()))
    }
}

impl Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.iana_name().unwrap_or("UTC"))
    }
}

/// A value with a small syntax of its own, which the schema names as a `format`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Parsed<T>(pub T);

pub trait Format: FromStr<Err: Display> + Display {
    const NAME: &'static str;

    fn schema() -> Schema {
        json_schema!({"type": "string", "format": Self::NAME})
    }

    /// A pattern that fits every valid text and few others, with the remedy for one that doesn't fit.
    fn outline() -> Option<(String, &'static str)> {
        None
    }

    fn problem(text: &str) -> Option<String> {
        text.parse::<Self>().err().map(|error| error.to_string())
    }
}

/// ISO 8601, a clock time, or numbers with units.
const DURATION: &str = concat!(
    r"\+?([Pp]\S+|[0-9]+:[0-9:.,]+|([0-9][0-9.,]*\s*",
    r"(w(ee)?ks?|days?|h(ou)?rs?|min(ute)?s?|sec(ond)?s?|(milli|micro|nano)(second)?s?|[muµn]s(ecs?)?|[wdhms])",
    r",?\s*)+([0-9]+:[0-9:.,]+)?)",
);

impl Format for Zone {
    const NAME: &'static str = "tallyline-timezone";
}

impl Format for Schedule {
    const NAME: &'static str = "tallyline-schedule";

    fn outline() -> Option<(String, &'static str)> {
        let pattern = format!(r"^\s*(every \s*{DURATION}|(\S+\s+){{4}}\S+)\s*$");
        Some((pattern, "write five cron fields, as in `*/15 * * * *`, or an interval, as in `every 5m`"))
    }
}

impl Format for Duration {
    const NAME: &'static str = "tallyline-duration";

    fn outline() -> Option<(String, &'static str)> {
        Some((format!(r"^\s*{DURATION}\s*$"), "write a number and a unit, as in `90s`, `5m`, `6h` or `2d`"))
    }
}

impl Format for Tolerance {
    const NAME: &'static str = "tallyline-tolerance";

    fn outline() -> Option<(String, &'static str)> {
        let pattern = format!(r"^\s*(\+?[0-9.]+([eE][+-]?[0-9]+)?\s*%?|{DURATION})\s*$");
        Some((pattern, "write a number, a share such as `1%`, or a duration such as `5m`"))
    }

    fn schema() -> Schema {
        json_schema!({"type": ["number", "string"], "minimum": 0, "format": Self::NAME})
    }
}

/// A [`Format`], for those who know it only by its name.
pub struct Syntax {
    pub name: &'static str,
    pub problem: fn(&str) -> Option<String>,
    pub outline: fn() -> Option<(String, &'static str)>,
}

const fn syntax<T: Format>() -> Syntax {
    Syntax { name: T::NAME, problem: T::problem, outline: T::outline }
}

pub const FORMATS: [Syntax; 4] = [syntax::<Zone>(), syntax::<Schedule>(), syntax::<Duration>(), syntax::<Tolerance>()];

impl<T> Deref for Parsed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Format> Serialize for Parsed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de, T: Format> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Scalar::deserialize(deserializer)?.0.to_string().parse().map(Self).map_err(de::Error::custom)
    }
}

impl<T: Format> JsonSchema for Parsed<T> {
    fn schema_name() -> Cow<'static, str> {
        T::NAME.into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        T::schema()
    }
}
