//! The schema of a model's answer, derived from that of definitions.
//!
//! Servers that constrain an answer know no `if`, and OpenAI's wants every key required. So each `type` becomes a branch
//! of an `anyOf`, and a key that may be left out takes null. Validation then applies the rules that this loses.

use std::sync::LazyLock;

use serde_json::{Map, Value as Json, json};

use crate::definition::Kind;
use crate::definition::schema::{described_properties, generate};

/// The kinds that a model may propose, with the keys of their specs that say what is checked.
pub(super) const OFFERED: [(Kind, &[&str]); 3] = [
    (Kind::DataCheck, &["checks"]),
    (Kind::TableCheck, &["table", "filter", "checks"]),
    (Kind::AggregationComparison, &["target", "compareType", "reference", "tolerance"]),
];

/// Keys below those that are for a person to choose.
const WITHHELD: [&str; 5] = ["resourceId", "level", "variable", "allowEmpty", "anomalyDescription"];

/// The `kind` of an answer that proposes nothing.
pub(super) const IMPOSSIBLE: &str = "Impossible";

pub(super) static DEFINITIONS: LazyLock<Json> = LazyLock::new(generate);

pub static SCHEMA: LazyLock<Json> = LazyLock::new(|| {
    let text = || json!({"type": "string"});
    let tasks = OFFERED.iter().map(|(kind, keys)| {
        let spec = &DEFINITIONS["definitions"][kind.as_str()]["properties"]["spec"];
        let is_optional = |key: &str| matches!(key, "filter" | "compareType" | "tolerance");
        let spec = closed(keys.iter().map(|key| (*key, field(&spec["properties"][key], is_optional(key)))));
        closed([("kind", only(kind.as_str())), ("name", text()), ("description", text()), ("spec", spec)])
    });
    let impossible = closed([("kind", only(IMPOSSIBLE)), ("reason", text())]);
    closed([("task", json!({"anyOf": tasks.chain([impossible]).collect::<Json>()}))])
});

fn only(word: &str) -> Json {
    json!({"type": "string", "enum": [word]})
}

fn closed<'a>(properties: impl IntoIterator<Item = (&'a str, Json)>) -> Json {
    let properties: Map<String, Json> = properties.into_iter().map(|(key, field)| (key.to_owned(), field)).collect();
    let required: Vec<&String> = properties.keys().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn field(schema: &Json, is_optional: bool) -> Json {
    let schema = schema["$ref"].as_str().and_then(|to| DEFINITIONS.pointer(&to[1..])).unwrap_or(schema);
    let mut branches = match &schema["type"] {
        _ if schema["enum"].is_array() => vec![json!({"type": "string", "enum": schema["enum"]})],
        Json::Array(types) => types.iter().map(|name| json!({"type": name})).collect(),
        name if name == "array" => vec![json!({"type": name, "items": field(&schema["items"], false), "minItems": 1})],
        name if name == "object" => maps(schema),
        name => vec![json!({"type": name})],
    };
    branches.extend(is_optional.then(|| json!({"type": "null"})));
    if branches.len() == 1 { branches.remove(0) } else { json!({"anyOf": branches}) }
}

/// A map, or one for each value of its `type`.
fn maps(schema: &Json) -> Vec<Json> {
    let Some(types) = schema["properties"]["type"]["enum"].as_array() else {
        let offered = described_properties(schema);
        let offered = offered.iter().filter(|(key, _)| !WITHHELD.contains(&key.as_str()));
        return vec![closed(offered.map(|(key, inner)| (key.as_str(), field(inner, key == "filter"))))];
    };
    let variant = |name: &Json| {
        let mut conditions = schema["allOf"].as_array()?.iter();
        let then = &conditions.find(|it| it["if"]["properties"]["type"]["const"] == *name)?["then"];
        let is_required = |key: &str| {
            [schema, then].iter().filter_map(|map| map["required"].as_array()).flatten().any(|name| name == key)
        };
        let keys = then["properties"].as_object()?.iter();
        let fields = keys.filter(|(key, _)| *key != "type" && !WITHHELD.contains(&key.as_str())).map(|(key, inner)| {
            let inner = if inner.is_object() { inner } else { &schema["properties"][key] };
            (key.as_str(), field(inner, !is_required(key)))
        });
        Some(closed([("type", only(name.as_str()?))].into_iter().chain(fields)))
    };
    types.iter().filter_map(variant).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_held_to_the_keys_of_its_rule() {
        let allows = |rule: Json| {
            let spec = json!({"table": "t", "filter": null, "checks": [rule]});
            let answer = json!({"task": {"kind": "TableCheck", "name": "n", "description": "d", "spec": spec}});
            jsonschema::is_valid(&SCHEMA, &answer)
        };
        let rule = |more: Json| {
            let mut rule = json!({"name": null, "coverage": null, "filter": null});
            more.as_object().unwrap().iter().for_each(|(key, value)| rule[key] = value.clone());
            rule
        };
        assert!(allows(rule(json!({"type": "NOT_NULL", "column": "id"}))));
        assert!(allows(rule(json!({"type": "RANGE", "column": "id", "minValue": 0, "maxValue": null}))));
        assert!(allows(rule(json!({"type": "REFERENCES", "column": "id", "to": {"table": "p", "column": "id"}}))));
        assert!(!allows(rule(json!({"type": "NOT_NULL", "column": null}))));
        assert!(!allows(rule(json!({"type": "UNIQUE", "column": "id"}))));
        assert!(!allows(rule(json!({"type": "NOT_NULL", "column": "id", "allowEmpty": true}))));
    }
}
