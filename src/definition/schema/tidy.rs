//! Turns what schemars derives into a schema that gives editors and people precise errors.

use serde_json::{Map, Value as Json};

type Object = Map<String, Json>;

pub(super) fn tidy(schema: &mut Json) {
    let Json::Object(object) = schema else { return };
    refuse_null(object);
    choices_as_enum(object);
    move_example_and_default(object);
    // Editors know no such formats as `uint32`.
    if object.get("type").is_some_and(|kind| kind == "integer") {
        object.shift_remove("format");
    }
    if object.get("type").is_some_and(|kind| kind == "object") && object.contains_key("properties") {
        object.entry("additionalProperties").or_insert(false.into());
    }
    subschemas(object).for_each(tidy);
}

/// The schemas directly inside this one, but not its conditions.
pub(super) fn subschemas(schema: &mut Object) -> impl Iterator<Item = &mut Json> {
    schema.iter_mut().flat_map(|(keyword, inner)| match (keyword.as_str(), inner) {
        ("properties" | "definitions", Json::Object(properties)) => properties.values_mut().collect(),
        ("allOf", Json::Array(all)) => all.iter_mut().collect(),
        ("items" | "additionalProperties" | "then" | "else", inner) => vec![inner],
        _ => Vec::new(),
    })
}

/// An optional key may be left out, but not left empty: `filter:` with nothing after it is a slip.
fn refuse_null(schema: &mut Object) {
    if schema.get("anyOf").and_then(|branches| branches.get(1)).is_some_and(|branch| branch["type"] == "null")
        && let Some(Json::Array(mut branches)) = schema.shift_remove("anyOf")
        && let Json::Object(inner) = branches.swap_remove(0)
    {
        for (keyword, value) in inner {
            schema.entry(keyword).or_insert(value);
        }
    }
    if let Some(Json::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    // A type that starts with "null" was written so on purpose.
    if let Some(Json::Array(types)) = schema.get_mut("type") {
        types.pop_if(|kind| kind == "null");
        if let [only] = &types[..] {
            schema["type"] = only.clone();
        }
    }
}

fn choices_as_enum(schema: &mut Object) {
    let Some(Json::Array(choices)) = schema.shift_remove("oneOf") else { return };
    schema.insert("enum".to_owned(), choices.iter().map(|choice| choice["const"].clone()).collect());
    schema.insert("enumDescriptions".to_owned(), choices.iter().map(|choice| choice["description"].clone()).collect());
}

/// Takes one of an enum's values out of its derived schema.
pub fn without_value(schema: &mut Json, value: &str) {
    if let Some(Json::Array(choices)) = schema.get_mut("oneOf") {
        choices.retain(|choice| choice["const"] != value);
    }
}

/// A field's comment ends in "Example: `YAML`", and perhaps ". Default: `YAML`".
fn move_example_and_default(schema: &mut Object) {
    let Some(comment) = schema.get("description").and_then(Json::as_str).map(str::to_owned) else { return };
    let (description, values) = comment.split_once("\n\nExample: ").unwrap_or((&comment, ""));
    schema["description"] = description.replace('\n', " ").into();
    schema.shift_remove("default");
    let mut values =
        values.split(". Default: ").filter_map(|yaml| serde_yaml::from_str::<Json>(yaml.trim_matches('`')).ok());
    if let Some(example) = values.next().filter(|example| !example.is_null()) {
        schema.insert("examples".to_owned(), Json::Array(vec![example]));
    }
    if let Some(default) = values.next() {
        schema.insert("default".to_owned(), default);
    }
}
