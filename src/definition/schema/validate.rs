//! Validates a document against the committed schema, and words each violation for people.

use std::collections::HashSet;
use std::sync::{LazyLock, OnceLock};

use itertools::Itertools;
use jsonschema::error::{TypeKind, ValidationErrorKind as Fault};
use jsonschema::{JsonType, ValidationError, Validator};
use serde_json::{Value as Json, json};

use super::described_properties;
use crate::definition::diagnostic::MOST_REPORTED;
use crate::definition::{FORMATS, Kind, Syntax};
use crate::value::Value;
use crate::words::{closest, did_you_mean};

/// A test keeps this file equal to what the types generate. Reading it is quicker than generating it.
static SCHEMA: LazyLock<Json> =
    LazyLock::new(|| serde_json::from_str(include_str!("rules.json")).expect("the schema is JSON"));

#[derive(Debug)]
pub struct Violation {
    /// A JSON pointer to the key or item at fault, or to the map that lacks a key.
    pub at: String,
    /// Whether the value there is at fault, rather than its key or what it lacks.
    pub is_value: bool,
    pub message: String,
    /// The keys that the map lacks, of which any one would do.
    lacks: Vec<String>,
    /// The key that this one is likely a misspelling of.
    meant: Option<String>,
}

impl Violation {
    fn new(at: &str, is_value: bool, message: impl Into<String>) -> Self {
        Self { at: at.to_owned(), is_value, message: message.into(), lacks: Vec::new(), meant: None }
    }

    fn of_key(map: &str, key: &str, message: impl Into<String>) -> Self {
        Self::new(&format!("{map}/{}", key.replace('~', "~0").replace('/', "~1")), false, message)
    }
}

/// Each kind is compiled on first use, since a short run would spend most of its time compiling them all.
fn validator(kind: Kind) -> &'static Validator {
    static VALIDATORS: [OnceLock<Validator>; Kind::ALL.len()] = [const { OnceLock::new() }; Kind::ALL.len()];
    VALIDATORS[kind as usize].get_or_init(|| {
        let all = SCHEMA["definitions"].as_object().into_iter().flatten();
        let needed: Json = all
            .filter(|(name, _)| *name == "Metadata" || name.starts_with(kind.as_str()))
            .map(|(k, v)| (k, v.clone()))
            .collect();
        let mut options = jsonschema::draft7::options().should_validate_formats(true);
        for Syntax { name, problem, .. } in FORMATS {
            options = options.with_format(name, move |text: &str| problem(text).is_none());
        }
        options
            .build(&json!({"$ref": format!("#/definitions/{kind}"), "definitions": needed}))
            .expect("the schema is valid")
    })
}

pub fn committed() -> &'static Json {
    &SCHEMA
}

/// The keys that a kind's spec may have.
pub fn spec_keys(kind: Kind) -> Vec<String> {
    described_properties(&SCHEMA["definitions"][kind.as_str()]["properties"]["spec"]).keys().cloned().collect()
}

pub fn violations(kind: Kind, document: &Json) -> Vec<Violation> {
    let validator = validator(kind);
    if validator.is_valid(document) {
        return Vec::new();
    }
    let mut violations: Vec<Violation> =
        validator.iter_errors(document).flat_map(|error| explain(&error)).take(MOST_REPORTED).collect();
    // Where two rules refuse one value, the narrower says it in fewer words.
    violations.sort_by(|a, b| (&a.at, a.is_value, a.message.len()).cmp(&(&b.at, b.is_value, b.message.len())));
    violations.dedup_by(|next, kept| next.is_value && kept.is_value && next.at == kept.at);
    // A misspelt key is also a missing one. Saying so twice would only confuse.
    let meant = |it: &Violation| Some((it.at.rsplit_once('/')?.0.to_owned(), it.meant.clone()?));
    let meant: HashSet<(String, String)> = violations.iter().filter_map(meant).collect();
    violations.retain(|it| !it.lacks.iter().any(|key| meant.contains(&(it.at.clone(), key.clone()))));
    violations
}

fn explain(error: &ValidationError) -> Vec<Violation> {
    let at = error.instance_path().as_str();
    let rule_path = error.schema_path().as_str().rsplit_once('/').map_or("", |(parent, _)| parent);
    let rule = SCHEMA.pointer(rule_path).unwrap_or(&Json::Null);
    let violation = match error.kind() {
        Fault::AdditionalProperties { unexpected } => {
            return unexpected.iter().take(MOST_REPORTED).map(|key| unknown_key(at, key, rule, rule_path)).collect();
        }
        Fault::PropertyNames { error } => {
            let reason = rule["propertyNames"]["patternErrorMessage"].as_str().unwrap_or("this key is not allowed");
            Violation::of_key(at, error.instance().as_str().unwrap_or_default(), reason)
        }
        fault if let Some(message) = rule["errorMessage"].as_str() => Violation::new(
            at,
            matches!(fault, Fault::Enum { .. } | Fault::Type { .. } | Fault::Pattern { .. }),
            message,
        ),
        Fault::Required { property } => {
            let key = property.as_str().unwrap_or_default();
            let owner = rule["title"].as_str().map_or_else(|| subject(at), Into::into);
            let example = example_of(key, rule_path).map(|example| format!(", as in `{key}: {example}`"));
            Violation::new(at, false, format!("{owner} needs `{key}`{}", example.unwrap_or_default()))
        }
        fault => {
            let message = wrong_value(&subject(at), error.instance(), fault, rule);
            Violation::new(at, true, message.unwrap_or_else(|| error.masked().to_string()))
        }
    };
    vec![Violation { lacks: lacking(error.kind(), rule), ..violation }]
}

fn lacking(fault: &Fault, rule: &Json) -> Vec<String> {
    let choices = rule["anyOf"].as_array().into_iter().flatten().filter_map(|choice| choice["required"].as_array());
    let keys: Vec<&Json> = match fault {
        Fault::Required { property } => vec![property],
        Fault::AnyOf { .. } => choices.flatten().collect(),
        _ => Vec::new(),
    };
    keys.into_iter().filter_map(Json::as_str).map(Into::into).collect()
}

/// What a pointer leads to, in words.
fn subject(at: &str) -> String {
    let mut steps = at.rsplit('/');
    match (steps.next().unwrap_or_default(), steps.next()) {
        (index, Some(list)) if index.parse::<usize>().is_ok() => format!("this item of `{list}`"),
        (key, _) => format!("`{key}`"),
    }
}

/// The schemas that enclose the one at `path`, nearest first.
fn enclosing(path: &str) -> impl Iterator<Item = &'static Json> {
    std::iter::successors(Some(path), |path| path.rsplit_once('/').map(|(parent, _)| parent))
        .filter_map(|path| SCHEMA.pointer(path))
}

fn example_of(key: &str, rule_path: &str) -> Option<String> {
    let example = enclosing(rule_path).find_map(|schema| schema["properties"][key]["examples"].get(0))?;
    (!example.is_object() && !example.is_array()).then(|| Value::from_json(example).to_string())
}

fn unknown_key(at: &str, key: &str, rule: &Json, rule_path: &str) -> Violation {
    let known: Vec<&str> = rule["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect();
    // A variant is at `/allOf/N/then` below the map whose keys it narrows.
    let map = enclosing(rule_path).nth(3).filter(|_| rule_path.ends_with("/then"));
    let belongs_elsewhere = map.is_some_and(|map| described_properties(map).contains_key(key));
    let meant = closest(key, known.iter().copied());
    let message = match (rule["title"].as_str().filter(|_| belongs_elsewhere), meant) {
        (Some(title), None) => format!("{title} takes no `{key}`: remove it"),
        (Some(title), Some(_)) => format!("{title} takes no `{key}`{}", did_you_mean(meant)),
        (None, None) => format!("unknown key `{key}`; the keys here are {}", known.join(", ")),
        (None, Some(_)) => format!("unknown key `{key}`{}", did_you_mean(meant)),
    };
    Violation { meant: meant.map(Into::into), ..Violation::of_key(at, key, message) }
}

fn wrong_value(subject: &str, value: &Json, fault: &Fault, rule: &Json) -> Option<String> {
    Some(match fault {
        Fault::Enum { options } => {
            let options: Vec<&str> = options.as_array()?.iter().filter_map(Json::as_str).collect();
            let hint = did_you_mean(value.as_str().and_then(|typed| closest(typed, options.iter().copied())));
            let choice = if options.len() > 1 { "one of " } else { "" };
            format!("{subject} must be {choice}{}, not {}{hint}", options.join(", "), found(value))
        }
        Fault::Type { kind } => {
            let types = match kind {
                TypeKind::Single(only) => vec![*only],
                TypeKind::Multiple(several) => several.iter().collect(),
            };
            let needs_quotes = types.contains(&JsonType::String) && (value.is_number() || value.is_boolean());
            let remedy = match rule["examples"].get(0) {
                _ if needs_quotes => ": put it in quotes".to_owned(),
                Some(example) => format!(": write it like `{}`", Value::from_json(example)),
                None => String::new(),
            };
            format!("{subject} must be {}, not {}{remedy}", types.into_iter().map(type_name).join(" or "), found(value))
        }
        Fault::Format { format } => (FORMATS.iter().find(|it| it.name == format)?.problem)(value.as_str()?)?,
        Fault::Pattern { .. } => format!("{} won't do: {}", found(value), rule["patternErrorMessage"].as_str()?),
        Fault::Minimum { limit } => format!("{subject} must be at least {limit}"),
        Fault::ExclusiveMinimum { limit } => format!("{subject} must be more than {limit}"),
        Fault::Maximum { limit } => format!("{subject} must be at most {limit}"),
        Fault::MinItems { .. } | Fault::MinLength { .. } => format!("{subject} must not be empty"),
        Fault::MaxItems { limit } => format!("{subject} has more than the limit of {limit} items: split it up"),
        Fault::MaxLength { limit } => format!("{subject} is longer than the limit of {limit} characters"),
        Fault::UniqueItems => format!("{subject} has an item twice: remove one"),
        _ => return None,
    })
}

fn type_name(kind: JsonType) -> &'static str {
    match kind {
        JsonType::Array => "a list",
        JsonType::Boolean => "true or false",
        JsonType::Integer => "a whole number",
        JsonType::Null => "empty",
        JsonType::Number => "a number",
        JsonType::Object => "a map",
        JsonType::String => "text",
    }
}

fn found(value: &Json) -> String {
    match value {
        Json::Null => "empty".to_owned(),
        Json::Array(_) => "a list".to_owned(),
        Json::Object(_) => "a map".to_owned(),
        // Masked before it is cut short, which could leave a password without the `@` that gives it away.
        Json::String(text) => Value::text(crate::definition::secret::mask(text)).quoted(),
        scalar => Value::from_json(scalar).quoted(),
    }
}
