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

    fn problem(text: &str) -> Option<String> {
        text.parse::<Self>().err().map(|error| error.to_string())
    }
}

impl Format for Zone {
    const NAME: &'static str = "tallyline-timezone";
}

impl Format for Schedule {
    const NAME: &'static str = "tallyline-schedule";
}

impl Format for Duration {
    const NAME: &'static str = "tallyline-duration";
}

impl Format for Tolerance {
    const NAME: &'static str = "tallyline-tolerance";

    fn schema() -> Schema {
        json_schema!({"type": ["number", "string"], "minimum": 0, "format": Self::NAME})
    }
}

/// What is wrong with a text, if anything.
type Problem = fn(&str) -> Option<String>;

pub const FORMATS: [(&str, Problem); 4] = [
    (Zone::NAME, Zone::problem),
    (Schedule::NAME, Schedule::problem),
    (Duration::NAME, Duration::problem),
    (Tolerance::NAME, Tolerance::problem),
];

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
