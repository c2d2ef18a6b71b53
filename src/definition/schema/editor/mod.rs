//! The schema as editors get it. It accepts what [`generate`] accepts, but is shaped for yaml-language-server.

mod completion;
mod names;
mod snippets;
mod squiggles;

use serde_json::Value as Json;

pub use self::names::{Names, add_names};
use super::generate;
use super::tidy::subschemas;
use crate::definition::Kind;

pub fn for_editors() -> Json {
    let rules = generate();
    let mut schema = rules.clone();
    squiggles::say_each_rule_once(&mut schema);
    snippets::add(&mut schema);
    visit(&mut schema, &mut completion::hide_forbidden_keys);
    squiggles::sharpen(&mut schema, &rules);
    completion::describe_kinds(&mut schema);
    completion::offer_keys_in_templates(&mut schema);
    visit(&mut schema, &mut completion::offer_described_keys_alone);
    visit(&mut schema, &mut completion::describe_in_markdown);
    schema
}

/// Calls `change` on each schema inside this one, and then on this one. Conditions are left alone.
fn visit(schema: &mut Json, change: &mut impl FnMut(&mut Json)) {
    if let Json::Object(object) = schema {
        subschemas(object).for_each(|inner| visit(inner, change));
        change(schema);
    }
}

fn spec_of(kind: Kind) -> String {
    format!("/definitions/{kind}/properties/spec")
}

fn take(schema: &mut Json, keyword: &str) -> Option<Json> {
    schema.as_object_mut()?.shift_remove(keyword)
}

fn rules_of(schema: &Json) -> impl Iterator<Item = &Json> {
    schema["allOf"].as_array().into_iter().flatten()
}

fn properties_of(schema: &Json) -> impl Iterator<Item = (&String, &Json)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn add_rule(schema: &mut Json, rule: Json) {
    schema["allOf"] = rules_of(schema).cloned().chain([rule]).collect();
}

/// The schemas of a map for each value of its `type`, with that value.
fn variants_of(map: &Json) -> impl Iterator<Item = (&str, &Json)> {
    rules_of(map).filter_map(|rule| Some((rule["if"]["properties"]["type"]["const"].as_str()?, &rule["then"])))
}

/// The keys that a rule forbids, each with the reason.
fn forbidden_by(rule: &Json) -> impl Iterator<Item = (&String, &Json)> {
    properties_of(rule).filter(|(_, it)| it.get("not").is_some()).map(|(key, it)| (key, &it["errorMessage"]))
}

/// What a schema refers to, if that is all it does.
fn resolved<'a>(schema: &'a Json, root: &'a Json) -> &'a Json {
    let reference = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str());
    reference.and_then(|path| root.pointer(&path[1..])).unwrap_or(schema)
}
