//! A snippet for each kind and for each type of check, filled with the examples of its keys.

use serde_json::{Map, Value as Json, json};

use super::{add_rule, rules_of, spec_of, variants_of, visit};
use crate::definition::schema::described_properties;
use crate::definition::{API_VERSION, Kind, to_inline_yaml};

pub fn add(schema: &mut Json) {
    let documents = Kind::ALL.into_iter().flat_map(|kind| documents(kind, schema)).collect();
    offer_until("kind", documents, schema);
    visit(schema, &mut |list| {
        if let Some(item) = list.get_mut("items") {
            offer_types(item);
        }
    });
    let definitions = schema["definitions"].as_object_mut().into_iter().flatten();
    definitions.filter(|(name, _)| name.ends_with("Item")).for_each(|(_, item)| offer_types(item));
}

fn documents(kind: Kind, schema: &Json) -> Vec<Json> {
    let spec = schema.pointer(&spec_of(kind)).unwrap_or(&Json::Null);
    let document = |label: String, example: Json| {
        let metadata = json!({"name": "name", "description": "What this is for."});
        let body = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": example});
        snippet(&label, &spec["description"], &body, &["apiVersion", "kind", "type"])
    };
    let typed =
        variants_of(spec).map(|(name, variant)| document(format!("{kind}: {name}"), of_type(name, variant, spec)));
    let typed: Vec<Json> = typed.collect();
    let keys = match kind {
        // Neither is required, but one of them is.
        Kind::Checklist => vec!["lists", "checks"],
        Kind::Template => vec!["kind", "parameters", "properties"],
        _ => rules_of(spec).map(|rule| &rule["else"]).chain([spec]).flat_map(required).collect(),
    };
    if typed.is_empty() {
        vec![document(kind.to_string(), examples(&keys, &described_properties(spec)))]
    } else {
        typed
    }
}

fn offer_types(item: &mut Json) {
    let types = &item["properties"]["type"];
    let snippets: Vec<Json> = variants_of(item)
        .map(|(name, variant)| {
            let place = types["enum"].as_array().and_then(|all| all.iter().position(|it| it == name));
            let about = &types["enumDescriptions"][place.unwrap_or_default()];
            snippet(name, about, &of_type(name, variant, item), &["type"])
        })
        .collect();
    if !snippets.is_empty() {
        let first = required(item).next().unwrap_or("type").to_owned();
        offer_until(&first, snippets, item);
    }
}

/// Snippets are for a map that is still blank: in one that is begun, they would add another type's keys.
fn offer_until(key: &str, snippets: Vec<Json>, map: &mut Json) {
    // Without the `oneOf`, which asks nothing, the server takes this for a scalar's schema and offers each twice.
    let offer = json!({"defaultSnippets": snippets, "oneOf": [true]});
    add_rule(map, json!({"if": {"type": "object", "required": [key]}, "else": offer}));
}

fn required(map: &Json) -> impl Iterator<Item = &str> {
    map["required"].as_array().into_iter().flatten().filter_map(Json::as_str)
}

/// The least that a map of this type needs.
fn of_type(name: &str, variant: &Json, map: &Json) -> Json {
    let mut properties = described_properties(map);
    properties.extend(described_properties(variant));
    let takes = |key: &&str| variant["properties"].get(key).is_some();
    let compared: &[&str] = if takes(&"expected") { &["expected"] } else { &["minValue", "maxValue"] };
    let keys: Vec<&str> =
        required(map).chain(["type"]).chain(required(variant)).chain(compared.iter().copied().filter(takes)).collect();
    let mut example = examples(&keys, &properties);
    example["type"] = name.into();
    example
}

fn examples(keys: &[&str], properties: &Map<String, Json>) -> Json {
    keys.iter().filter_map(|key| Some((*key, properties.get(*key)?["examples"][0].clone()))).collect()
}

fn snippet(label: &str, about: &Json, example: &Json, fixed: &[&str]) -> Json {
    json!({"label": label, "markdownDescription": about, "body": with_tab_stops(example, fixed, &mut 0)})
}

/// The editor writes a body's values as they are, so each is YAML already.
fn with_tab_stops(example: &Json, fixed: &[&str], stops: &mut usize) -> Json {
    match example {
        Json::Object(map) => {
            let mut fill = |key: &str, value: &Json| {
                if fixed.contains(&key) { value.clone() } else { with_tab_stops(value, fixed, stops) }
            };
            map.iter().map(|(key, value)| (key, fill(key, value))).collect()
        }
        Json::Array(items) if items.iter().all(Json::is_object) => {
            items.iter().map(|item| with_tab_stops(item, fixed, stops)).collect()
        }
        value => {
            *stops += 1;
            let text = to_inline_yaml(value).replace('\\', "\\\\").replace('$', "\\$").replace('}', "\\}");
            format!("${{{stops}:{text}}}").into()
        }
    }
}
