//! What an editor offers, and what it says on hover.

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::{add_rule, forbidden_by, resolved, rules_of, spec_of, take, visit};
use crate::definition::schema::NOT_FOR_TEMPLATES;
use crate::definition::{Family, Kind};

/// An editor offers each key that any schema describes. So one that can be forbidden is described only where it is not.
pub fn hide_forbidden_keys(map: &mut Json) {
    let mut obstacles: IndexMap<String, Vec<Json>> = IndexMap::new();
    for rule in rules_of(map) {
        for (branch, condition) in [("then", rule["if"].clone()), ("else", json!({"not": rule["if"]}))] {
            for (key, _) in forbidden_by(&rule[branch]).filter(|(key, _)| map["properties"][key].is_object()) {
                obstacles.entry(key.clone()).or_default().push(condition.clone());
            }
        }
    }
    for (key, obstacles) in obstacles {
        let property = std::mem::replace(&mut map["properties"][&key], true.into());
        let is_free = json!({"not": {"anyOf": obstacles}});
        add_rule(map, json!({"if": is_free, "then": {"properties": {key: property}}}));
    }
}

/// A rule that only names a key would have it offered a second time.
pub fn offer_described_keys_alone(map: &mut Json) {
    let properties =
        map.get_mut("properties").and_then(Json::as_object_mut).into_iter().flat_map(|all| all.values_mut());
    for property in properties.filter(|it| it.is_object() && it.get("description").is_none()) {
        property["doNotSuggest"] = true.into();
    }
}

pub fn describe_kinds(schema: &mut Json) {
    let about = Kind::ALL.map(|kind| schema.pointer(&spec_of(kind)).map(|spec| spec["description"].clone()));
    schema["properties"]["kind"]["enumDescriptions"] = json!(about);
}

/// A Template's `properties` get the keys of its kind. Any value may be a parameter, so values are offered but not judged.
pub fn offer_keys_in_templates(schema: &mut Json) {
    for kind in Kind::ALL.into_iter().filter(|kind| kind.family() == Family::Task) {
        let mut properties = json!({"properties": schema.pointer(&spec_of(kind)).map(|spec| &spec["properties"])});
        for key in NOT_FOR_TEMPLATES {
            take(&mut properties["properties"], key);
        }
        visit(&mut properties, &mut |inner| {
            if inner.get("$ref").is_some() {
                *inner = resolved(inner, schema).clone();
            }
        });
        visit(&mut properties, &mut keep_hints_alone);
        properties["additionalProperties"] = false.into();
        let rule = json!({
            "if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]},
            "then": {"properties": {"properties": properties}},
        });
        add_rule(&mut schema["definitions"][Kind::Template.as_str()]["properties"]["spec"], rule);
    }
}

fn keep_hints_alone(schema: &mut Json) {
    const HINTS: [&str; 11] = [
        "description",
        "examples",
        "default",
        "defaultSnippets",
        "properties",
        "items",
        "allOf",
        "oneOf",
        "if",
        "then",
        "else",
    ];
    if let Some(choices) = take(schema, "enum") {
        schema["examples"] = choices;
    }
    let Json::Object(keywords) = schema else { return };
    keywords.retain(|keyword, _| HINTS.contains(&keyword.as_str()));
    if let Some(Json::Object(properties)) = keywords.get_mut("properties") {
        properties.retain(|_, property| property.is_object());
    }
    // What only judged is empty by now.
    if let Some(Json::Array(rules)) = keywords.get_mut("allOf") {
        rules.retain(|rule| rule.as_object().is_some_and(|rule| rule.keys().any(|keyword| keyword != "if")));
    }
    keywords.retain(|keyword, value| {
        ["if", "default"].contains(&keyword.as_str()) || (*value != json!({}) && *value != json!([]))
    });
}

/// A plain description would show its backticks.
pub fn describe_in_markdown(schema: &mut Json) {
    if let Some(description) = schema["description"].as_str() {
        let default =
            schema.get("default").map(|it| format!("\n\nDefault: `{}`", crate::definition::to_inline_yaml(it)));
        if description.contains('`') || default.is_some() {
            schema["markdownDescription"] = format!("{description}{}", default.unwrap_or_default()).into();
        }
    }
    if schema["enumDescriptions"]
        .as_array()
        .is_some_and(|all| all.iter().filter_map(Json::as_str).any(|it| it.contains('`')))
    {
        schema["markdownEnumDescriptions"] = schema["enumDescriptions"].clone();
    }
}
