//! A project's own names, for completion. They are offered and never demanded, so a stale list underlines nothing.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::{add_rule, take, visit};
use crate::definition::Kind;

#[derive(Debug, Default)]
pub struct Names {
    /// Each Resource, with its tables.
    pub resources: BTreeMap<String, Vec<String>>,
    /// Each Template, with the kind that it is for.
    pub templates: Vec<(String, Kind)>,
    pub notifiers: Vec<String>,
}

pub fn add_names(schema: &mut Json, names: &Names) {
    let tables = names.resources.iter().filter(|(_, tables)| !tables.is_empty());
    let by_resource = tables.map(|(resource, tables)| {
        let table = json!({"doNotSuggest": true, "allOf": [offer(tables)]});
        json!({"if": {"properties": {"resourceId": {"const": resource}}, "required": ["resourceId"]}, "then": {"properties": {"table": table}}})
    });
    // A map that names no Resource has its task's, or its Template's.
    let all = json!({"doNotSuggest": true, "allOf": [offer(names.resources.values().flatten())]});
    let elsewhere = json!({"if": {"required": ["resourceId"]}, "else": {"properties": {"table": all}}});
    let tables = json!({"allOf": by_resource.chain([elsewhere]).collect::<Json>()});

    for (owner, definition) in schema["definitions"].as_object_mut().into_iter().flatten() {
        let templates = names.templates.iter().filter(|(_, kind)| kind.as_str() == owner).map(|(name, _)| name);
        let offers = [
            ("resourceId", offer(names.resources.keys())),
            ("template", offer(templates)),
            ("notifyConfigId", offer(&names.notifiers)),
        ];
        visit(definition, &mut |map| {
            for (key, offer) in &offers {
                if let Some(property) = without_example(map, key) {
                    add_rule(property, offer.clone());
                }
            }
            if without_example(map, "table").is_some() {
                add_rule(map, json!({"$ref": "#/definitions/Tables"}));
            }
        });
    }
    schema["definitions"]["Tables"] = tables;
}

/// The key's schema, if the map describes it. Its example would be offered as if it were one of the names.
fn without_example<'a>(map: &'a mut Json, key: &str) -> Option<&'a mut Json> {
    let property = map.get_mut("properties")?.get_mut(key).filter(|it| it.get("description").is_some())?;
    take(property, "examples");
    Some(property)
}

fn offer<'a>(names: impl IntoIterator<Item = &'a String>) -> Json {
    let names: BTreeSet<&String> = names.into_iter().collect();
    if names.is_empty() { json!({}) } else { json!({"anyOf": [{"enum": names}, {}]}) }
}
