use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value as Json, json};

use super::forbidden;
use super::tidy::tidy;
use crate::definition::{
    API_VERSION, AggregationComparison, Checklist, DataCheck, Family, Kind, Metadata, NotifierSpec, ResourceSpec,
    Settings, TableCheck, TaskSpec, TemplateSpec,
};

/// The schema of one YAML document, in draft 7, which every editor knows.
pub fn generate() -> Json {
    let mut definitions = Map::new();
    definitions.insert("Metadata".to_owned(), derived::<Metadata>());
    for kind in Kind::ALL {
        let spec = spec(kind, &mut definitions);
        definitions.insert(kind.to_string(), document(kind, spec));
    }
    let by_kind = Kind::ALL.map(|kind| {
        json!({"if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]}, "then": reference(kind.as_str())})
    });
    let mut schema = envelope(json!({"enum": Kind::ALL}), json!({"type": "object"}), json!({"type": "object"}));
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "Tallyline definition".into();
    schema["allOf"] = json!(by_kind);
    schema["definitions"] = definitions.into();
    schema
}

fn derived<T: JsonSchema>() -> Json {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().subschema_for::<T>().to_value();
    tidy(&mut schema);
    schema
}

fn task<Body: JsonSchema>() -> Json {
    let mut schema = derived::<TaskSpec<Body, Settings>>();
    schema["description"] = derived::<Body>()["description"].take();
    schema
}

fn reference(name: &str) -> Json {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn described(mut schema: Json, description: &str, example: Json) -> Json {
    if schema.get("description").is_none() {
        schema["description"] = description.into();
    }
    schema["examples"] = json!([example]);
    schema
}

fn envelope(kind: Json, metadata: Json, spec: Json) -> Json {
    let example = json!({"type": "sqlite", "path": "shop.db"});
    json!({
        "type": "object",
        "properties": {
            "apiVersion": described(json!({"enum": [API_VERSION]}), "The version of this format.", API_VERSION.into()),
            "kind": described(kind, "What the document defines.", "DataCheck".into()),
            "metadata": described(metadata, "The definition's name, and who it belongs to.", json!({"name": "orders"})),
            "spec": described(spec, "The definition itself. Its keys depend on the kind.", example),
        },
        "required": ["apiVersion", "kind", "metadata", "spec"],
    })
}

fn document(kind: Kind, spec: Json) -> Json {
    let mut metadata = json!({"allOf": [reference("Metadata")]});
    if kind == Kind::AggregationComparison {
        metadata["title"] = "the metadata of an AggregationComparison".into();
        metadata["required"] = json!(["description"]);
    }
    let mut document = envelope(json!({"const": kind}), metadata, spec);
    document["title"] = "a definition".into();
    document["additionalProperties"] = false.into();
    document
}

fn spec(kind: Kind, definitions: &mut Map<String, Json>) -> Json {
    let mut spec = match kind {
        Kind::Resource => derived::<ResourceSpec>(),
        Kind::Notifier => derived::<NotifierSpec>(),
        Kind::Template => derived::<TemplateSpec>(),
        Kind::DataCheck => task::<DataCheck>(),
        Kind::TableCheck => task::<TableCheck>(),
        Kind::AggregationComparison => task::<AggregationComparison>(),
        Kind::Checklist => task::<Checklist>(),
    };
    if let Some(check) = spec.pointer_mut("/properties/checks/items") {
        let name = format!("{kind}Item");
        definitions.insert(name.clone(), std::mem::replace(check, reference(&name)));
    }
    if kind.family() == Family::Task {
        allow_templates(kind, &mut spec);
    }
    allow_environments(&mut spec);
    spec
}

/// A task with a template is asked for no key that it might inherit.
fn allow_templates(kind: Kind, spec: &mut Json) {
    let mut complete = take_required(spec);
    if kind == Kind::Checklist {
        complete["allOf"] = Checklist::rules_when_complete();
    }
    let mut keys =
        vec![("with", json!({"type": "object"}), "Values for the template's parameters.", json!({"key": "order_id"}))];
    if let Some(checks) = spec["properties"].get("checks") {
        let list = json!({"type": "array", "items": checks["items"]});
        keys.push((
            "extraChecks",
            list,
            "Checks of the task's own, after the template's.",
            checks["examples"][0].clone(),
        ));
    }
    for (key, schema, description, example) in keys {
        spec["properties"][key] = described(schema, description, example);
        complete["properties"][key] = forbidden(&format!("`{key}` goes with `template`"));
    }
    let mut conditions = spec["allOf"].as_array().cloned().unwrap_or_default();
    conditions.push(json!({"if": {"required": ["template"]}, "else": complete}));
    spec["allOf"] = conditions.into();
}

/// Removes `required` from a map and the maps in it, and returns a schema that asks for the same keys.
fn take_required(schema: &mut Json) -> Json {
    let mut taken = json!({});
    let Json::Object(object) = schema else { return taken };
    if let Some(required) = object.shift_remove("required") {
        taken["required"] = required;
    }
    for (key, property) in object.get_mut("properties").and_then(Json::as_object_mut).into_iter().flatten() {
        let inner = take_required(property);
        if inner != json!({}) {
            taken["properties"][key] = inner;
        }
    }
    taken
}

/// An overlay may hold any key of the spec. The merged spec is validated again.
fn allow_environments(spec: &mut Json) {
    let mut overlay =
        json!({"type": "object", "properties": described_properties(spec), "additionalProperties": false});
    take_required(&mut overlay);
    let names = json!({"pattern": "^[A-Za-z0-9][A-Za-z0-9_-]{0,31}$", "patternErrorMessage": "an environment's name is 1 to 32 letters, digits, `_` or `-`"});
    spec["properties"]["environments"] = described(
        json!({"type": "object", "propertyNames": names, "additionalProperties": overlay}),
        "Keys that `--env NAME` merges over this spec.",
        json!({"staging": {}}),
    );
    for condition in spec.get_mut("allOf").and_then(Json::as_array_mut).into_iter().flatten() {
        if condition.pointer("/then/additionalProperties").is_some() {
            condition["then"]["properties"]["environments"] = true.into();
        }
    }
}

/// The described properties of a map, those that depend on its `type` included.
pub fn described_properties(schema: &Json) -> Map<String, Json> {
    let variants = schema["allOf"].as_array().into_iter().flatten().map(|condition| &condition["then"]);
    let properties = [schema].into_iter().chain(variants).filter_map(|map| map["properties"].as_object()).flatten();
    properties
        .filter(|(_, property)| property.get("description").is_some())
        .map(|(key, property)| (key.clone(), property.clone()))
        .collect()
}
