//! Reads the schema as a form must: which of its parts hold for a value that is still being filled in.

use itertools::Itertools;
use serde_json::{Map, Value as Json};

use crate::definition::Kind;
use crate::definition::schema::committed;

/// Schemas that all hold for one value, the widest first.
#[derive(Clone)]
pub struct Rules(Vec<&'static Json>);

impl Rules {
    /// For `metadata` or `spec`.
    pub fn of(kind: Kind, part: &str) -> Self {
        Self::all([&committed()["definitions"][kind.as_str()]], None).of_key(part)
    }

    /// Without a value, conditions are left aside.
    fn all(schemas: impl IntoIterator<Item = &'static Json>, value: Option<&Json>) -> Self {
        fn gather(schema: &'static Json, value: Option<&Json>, found: &mut Vec<&'static Json>) {
            if schema.is_null() || found.iter().any(|known| std::ptr::eq(*known, schema)) {
                return;
            }
            found.push(schema);
            let target = schema["$ref"].as_str().and_then(|it| committed().pointer(it.trim_start_matches('#')));
            let branch =
                schema.get("if").zip(value).map(|(test, value)| if fits(test, value) { "then" } else { "else" });
            for inner in target.into_iter().chain(list(&schema["allOf"])).chain(branch.map(|branch| &schema[branch])) {
                gather(inner, value, found);
            }
        }
        let mut found = Vec::new();
        schemas.into_iter().for_each(|schema| gather(schema, value, &mut found));
        Self(found)
    }

    /// With the conditions that this value meets.
    pub fn given(&self, value: &Json) -> Self {
        Self::all(self.0.iter().flat_map(|schema| Self::all([*schema], Some(value)).0), None)
    }

    pub fn of_key(&self, key: &str) -> Self {
        Self::all(self.0.iter().map(|schema| &schema["properties"][key]), None)
    }

    pub fn of_items(&self) -> Self {
        Self::all(self.0.iter().map(|schema| &schema["items"]), None)
    }

    /// The keys that are described, in the schema's order.
    pub fn keys(&self) -> impl Iterator<Item = &'static str> {
        let maps = self.0.iter().filter_map(|schema| schema["properties"].as_object());
        maps.flatten().filter(|(_, it)| it.get("description").is_some()).map(|(key, _)| key.as_str()).unique()
    }

    pub fn allows(&self, key: &str) -> bool {
        let is_closed_to =
            |schema: &&Json| schema["additionalProperties"] == false && schema["properties"][key].is_null();
        let is_forbidden = |schema: &&Json| **schema == false || schema["not"].as_object().is_some_and(Map::is_empty);
        !self.0.iter().any(is_closed_to) && !self.of_key(key).0.iter().any(is_forbidden)
    }

    pub fn requires(&self, key: &str) -> bool {
        self.0.iter().any(|schema| list(&schema["required"]).any(|required| required == key))
    }

    /// The first that is given, or null.
    pub fn widest(&self, keyword: &str) -> &'static Json {
        self.0.iter().find_map(|schema| schema.get(keyword)).unwrap_or(&Json::Null)
    }

    pub fn narrowest(&self, keyword: &str) -> &'static Json {
        self.0.iter().rev().find_map(|schema| schema.get(keyword)).unwrap_or(&Json::Null)
    }

    pub fn takes(&self, type_name: &str) -> bool {
        let types = self.narrowest("type");
        types.is_null() || types == type_name || list(types).any(|name| name == type_name)
    }

    /// Each value of an enum, with what it means.
    pub fn choices(&self) -> Vec<(&'static str, &'static str)> {
        let meaning = |value: &Json| {
            let index = list(self.widest("enum")).position(|other| other == value)?;
            self.widest("enumDescriptions")[index].as_str()
        };
        list(self.narrowest("enum")).filter_map(|it| Some((it.as_str()?, meaning(it).unwrap_or_default()))).collect()
    }
}

fn list(json: &Json) -> std::slice::Iter<'_, Json> {
    json.as_array().map_or(&[][..], Vec::as_slice).iter()
}

/// Whether a value meets an `if`. Compiling a validator for each would cost far more than the rest of the form.
fn fits(condition: &Json, value: &Json) -> bool {
    let Json::Object(keywords) = condition else { return *condition != false };
    keywords.iter().all(|(keyword, rule)| match keyword.as_str() {
        "const" => value == rule,
        "enum" => list(rule).any(|choice| choice == value),
        "required" => list(rule).filter_map(Json::as_str).all(|key| value.get(key).is_some()),
        "properties" => (rule.as_object().into_iter().flatten())
            .all(|(key, rule)| value.get(key).is_none_or(|value| fits(rule, value))),
        "not" => !fits(rule, value),
        "allOf" => list(rule).all(|rule| fits(rule, value)),
        "anyOf" => list(rule).any(|rule| fits(rule, value)),
        _ => true,
    })
}
