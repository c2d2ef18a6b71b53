//! `openapi.json`, from the endpoints and the types of their calls.

use axum::http::Method;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value as Json, json};

use super::api::{ENDPOINTS, ROOT};
use super::endpoint::Endpoint;
use crate::definition::spelling;

pub fn document() -> Json {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut generator = settings.into_generator();
    let mut paths = json!({});
    for endpoint in ENDPOINTS.iter() {
        paths[format!("{ROOT}{}", endpoint.path)][endpoint.method.as_str().to_lowercase()] =
            operation(endpoint, &mut generator);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Tallyline", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": generator.take_definitions(true),
        },
    })
}

fn operation(endpoint: &Endpoint, generator: &mut SchemaGenerator) -> Json {
    let content = |schema: Json| json!({"application/json": {"schema": schema}});
    let request = (endpoint.request)(generator).to_value();
    let in_path = |name: &str| endpoint.path_fields().any(|field| field == name);
    let required = request["required"].as_array().into_iter().flatten();
    let required: Vec<&Json> = required.filter(|name| !in_path(name.as_str().unwrap_or_default())).collect();
    let (mut parameters, mut body) = (Vec::new(), json!({}));
    for (name, schema) in request["properties"].as_object().into_iter().flatten() {
        if in_path(name) || endpoint.method == Method::GET {
            let place = if in_path(name) { "path" } else { "query" };
            parameters.push(json!({"name": name, "in": place, "required": in_path(name), "schema": schema}));
        } else {
            body[name] = schema.clone();
        }
    }
    let error = json!({"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]});
    let mut operation = json!({
        "description": request["description"],
        "x-role": spelling(&endpoint.role),
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done.", "content": content((endpoint.reply)(generator).to_value())},
            "default": {"description": "Refused, or failed.", "content": content(error)},
        },
    });
    if endpoint.method != Method::GET {
        let schema = json!({"type": "object", "properties": body, "required": required, "additionalProperties": false});
        operation["requestBody"] = json!({"required": !required.is_empty(), "content": content(schema)});
    }
    operation
}
