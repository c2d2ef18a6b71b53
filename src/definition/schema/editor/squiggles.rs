//! One mistake, one squiggle. An editor shows every rule that is broken, so no two may be broken by the same slip.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::{add_rule, forbidden_by, properties_of, resolved, rules_of, take, variants_of, visit};
use crate::definition::schema::described_properties;
use crate::definition::{FORMATS, Kind};

pub fn say_each_rule_once(schema: &mut Json) {
    schema["additionalProperties"] = false.into();
    for kind in Kind::ALL {
        let document = &mut schema["definitions"][kind.as_str()];
        document["properties"]["apiVersion"] = true.into();
        document["properties"]["kind"] = true.into();
        for key in ["metadata", "spec"] {
            let property = &mut document["properties"][key];
            property["doNotSuggest"] = true.into();
            take(property, "examples");
            take(property, "type");
        }
    }
    take(&mut schema["definitions"]["Metadata"], "type");
    take(&mut schema["properties"]["spec"], "examples");
    visit(schema, &mut |schema| {
        merge_unconditional_rules(schema);
        close_over_variants(schema);
        if schema.get("enum").is_some() {
            take(schema, "type");
        }
        // An editor can't run our parsers, so it gets a pattern that lets through all that they accept.
        if let Some((pattern, remedy)) =
            FORMATS.iter().find(|it| schema["format"] == it.name).and_then(|it| (it.outline)())
        {
            schema["pattern"] = pattern.into();
            schema["patternErrorMessage"] = remedy.into();
        }
    });
}

/// A rule that narrows a key becomes part of that key's own schema.
fn merge_unconditional_rules(map: &mut Json) {
    let mut waiting: Vec<Json> = rules_of(map).cloned().collect_vec().into_iter().rev().collect();
    if map["additionalProperties"] != false || take(map, "allOf").is_none() {
        return;
    }
    while let Some(mut rule) = waiting.pop() {
        let inner = rules_of(&rule).cloned().collect_vec();
        waiting.extend(inner.into_iter().rev());
        for (key, narrower) in properties_of(&rule) {
            narrow(&mut map["properties"][key], narrower);
        }
        take(&mut rule, "allOf");
        take(&mut rule, "properties");
        if rule != json!({}) {
            add_rule(map, rule);
        }
    }
}

fn narrow(property: &mut Json, narrower: &Json) {
    if let (Some(all), Some(kept)) = (property["enum"].as_array(), narrower["enum"].as_array()) {
        let places = kept.iter().filter_map(|choice| all.iter().position(|other| other == choice));
        property["enumDescriptions"] = places.map(|place| property["enumDescriptions"][place].clone()).collect();
    }
    for (keyword, value) in narrower.as_object().into_iter().flatten() {
        property[keyword] = value.clone();
    }
}

/// A misspelt `type` picks no variant, so the map itself must refuse the key.
fn close_over_variants(map: &mut Json) {
    let keys = variants_of(map).flat_map(|(_, variant)| properties_of(variant)).map(|(key, _)| key.clone());
    for key in keys.collect_vec() {
        if map["properties"].get(&key).is_none() {
            map["properties"][key] = true.into();
        }
        map["additionalProperties"] = false.into();
    }
}

/// Underlines a forbidden key with its reason, and asks for a missing key only where no wrong one may stand for it.
pub fn sharpen(schema: &mut Json, rules: &Json) {
    let mut definitions = take(schema, "definitions").unwrap_or_default();
    for (name, definition) in definitions.as_object_mut().into_iter().flatten() {
        Place::new(&rules["definitions"][name], rules).sharpen(definition);
    }
    Place::new(rules, rules).sharpen(schema);
    schema["definitions"] = definitions;
}

/// A place in a document, as the plain rules describe it.
struct Place<'a> {
    shape: &'a Json,
    root: &'a Json,
    keys: Vec<String>,
}

impl<'a> Place<'a> {
    fn new(shape: &'a Json, root: &'a Json) -> Self {
        let shape = resolved(shape, root);
        Self { shape, root, keys: described_properties(shape).keys().cloned().collect() }
    }

    fn sharpen(&self, schema: &mut Json) {
        if !schema.is_object() {
            return;
        }
        let refused = forbidden_by(schema).map(|(key, reason)| (key.clone(), reason.clone())).collect_vec();
        let mut keys = self.keys.clone();
        keys.retain(|key| schema["additionalProperties"] != false || schema["properties"].get(key).is_some());
        keys.retain(|key| refused.iter().all(|(other, _)| other != key));
        let here = Place { keys, ..*self };
        here.sharpen_inside(schema);

        for (key, reason) in refused {
            take(&mut schema["properties"], &key);
            add_rule(schema, json!({"properties": {key: false}, "errorMessage": reason}));
        }
        for keyword in ["required", "anyOf"] {
            let Some(demand) = take(schema, keyword) else { continue };
            let mut then = json!({keyword: demand});
            if let Some(reason) = schema.get("errorMessage") {
                match then.get_mut("anyOf").and_then(Json::as_array_mut) {
                    Some(choices) => choices.iter_mut().for_each(|choice| choice["errorMessage"] = reason.clone()),
                    None => then["errorMessage"] = reason.clone(),
                }
            }
            // Unlike `propertyNames`, this sees through a `<<` merge.
            let known = format!("^({})$", here.keys.join("|"));
            add_rule(
                schema,
                json!({"if": {"patternProperties": {known: true}, "additionalProperties": false}, "then": then}),
            );
        }
    }

    fn sharpen_inside(&self, schema: &mut Json) {
        for (keyword, inner) in schema.as_object_mut().into_iter().flatten() {
            match (keyword.as_str(), inner) {
                ("properties", Json::Object(properties)) => {
                    let shapes = described_properties(self.shape);
                    for (key, property) in properties {
                        Place::new(shapes.get(key).unwrap_or(&Json::Null), self.root).sharpen(property);
                    }
                }
                ("items" | "additionalProperties", inner) => Place::new(&self.shape[keyword], self.root).sharpen(inner),
                ("allOf", Json::Array(rules)) => rules.iter_mut().for_each(|rule| self.sharpen(rule)),
                ("then" | "else", rule) => self.sharpen(rule),
                _ => {}
            }
        }
    }
}
