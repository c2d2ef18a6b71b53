//! Keys that depend on a `type`, as `if`/`then`. Under `oneOf`, an error could say only that no branch fits.

use schemars::Schema;
use serde_json::{Map, Value as Json, json};

/// The keys that one value of `type` takes, beyond those that all take.
pub struct Variant {
    name: &'static str,
    required: &'static [&'static str],
    optional: Vec<&'static str>,
    rules: Vec<Json>,
}

impl Variant {
    pub fn new(name: &'static str, required: &'static [&'static str], optional: &[&'static str]) -> Self {
        Self { name, required, optional: optional.to_vec(), rules: Vec::new() }
    }

    /// Adds a schema that must hold too.
    pub fn and(mut self, rule: Json) -> Self {
        self.rules.push(rule);
        self
    }

    fn takes(&self, key: &str) -> bool {
        self.required.contains(&key) || self.optional.contains(&key)
    }
}

/// A key that may not be used, and why.
pub fn forbidden(reason: &str) -> Json {
    json!({"not": {}, "errorMessage": reason, "doNotSuggest": true})
}

/// Moves each property that only some variants take under a condition on `type`.
pub fn by_type<const N: usize>(schema: &mut Schema, noun: &str, default: Option<&str>, variants: [Variant; N]) {
    let Some(Json::Object(all)) = schema.remove("properties") else { return };
    let is_common = |key: &str| !variants.iter().any(|variant| variant.takes(key));
    let conditions = variants.iter().map(|variant| {
        let properties: Map<String, Json> = (all.iter().filter(|(key, _)| is_common(key) || variant.takes(key)))
            .map(|(key, property)| (key.clone(), if is_common(key) { Json::Bool(true) } else { property.clone() }))
            .collect();
        let mut then = json!({"title": format!("{noun} of type {}", variant.name), "properties": properties});
        then["additionalProperties"] = false.into();
        if !variant.required.is_empty() {
            then["required"] = variant.required.into();
        }
        if !variant.rules.is_empty() {
            then["allOf"] = variant.rules.clone().into();
        }
        let mut condition = json!({"properties": {"type": {"const": variant.name}}});
        if default != Some(variant.name) {
            condition["required"] = json!(["type"]);
        }
        json!({"if": condition, "then": then})
    });
    schema.insert("allOf".to_owned(), conditions.collect());
    schema.insert("title".to_owned(), noun.into());
    schema.insert("additionalProperties".to_owned(), true.into());
    schema.insert("properties".to_owned(), all.into_iter().filter(|(key, _)| is_common(key)).collect());
}
