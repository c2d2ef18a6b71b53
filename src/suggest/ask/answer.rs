//! From a model's text to a draft. The server may have ignored the schema, so nothing is taken on trust.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::schema::{IMPOSSIBLE, OFFERED};
use crate::definition::Kind;
use crate::suggest::{draft, free_name};

#[derive(Debug, PartialEq)]
pub enum Answer {
    /// A whole document, which is yet to be validated.
    Draft(Json),
    /// Why the model proposes nothing.
    Impossible(String),
}

#[derive(Deserialize)]
struct Written {
    kind: String,
    #[serde(default)]
    name: String,
    #[serde(default, alias = "reason")]
    description: String,
    #[serde(default)]
    spec: Map<String, Json>,
}

/// The draft reads `resource`, and has none of the names that are `taken`. An error is worded for the model.
pub fn read(text: &str, resource: &str, taken: &BTreeSet<String>) -> Result<Answer, String> {
    let Written { kind, name, description, spec } = parse(text)?;
    if kind == IMPOSSIBLE {
        return Ok(Answer::Impossible(description));
    }
    let Some((kind, keys)) = OFFERED.into_iter().find(|(offered, _)| offered.as_str() == kind) else {
        return Err(format!("`kind` must be {}", OFFERED.iter().map(|(kind, _)| kind).join(" or ")));
    };
    if let Some(key) = spec.keys().find(|key| !keys.contains(&key.as_str())) {
        return Err(format!("the spec of a {kind} takes only `{}`, so leave out `{key}`", keys.join("`, `")));
    }
    let spec = match kind {
        Kind::AggregationComparison => spec.into_iter().map(|(key, side)| (key, on_resource(side, resource))).collect(),
        _ => on_resource(spec.into(), resource),
    };
    Ok(Answer::Draft(draft(kind, &free_name(&name, taken), &description, spec)))
}

/// Takes the first object after any reasoning, whatever words or code fences are around it.
fn parse(text: &str) -> Result<Written, String> {
    let said = text.rsplit_once("</think>").filter(|_| !text.starts_with('{')).map_or(text, |(_, said)| said);
    let start = said.find('{').ok_or("the answer must be one JSON object")?;
    let first = serde_json::Deserializer::from_str(&said[start..]).into_iter::<Json>().next();
    let mut json = first.transpose().map_err(|error| format!("the answer is not JSON: {error}"))?.unwrap_or_default();
    drop_nulls(&mut json);
    let task = json.get("task").unwrap_or(&json);
    serde_json::from_str(&task.to_string()).map_err(|error| format!("the answer is not a task: {error}"))
}

fn drop_nulls(json: &mut Json) {
    match json {
        Json::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Json::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn on_resource(value: Json, resource: &str) -> Json {
    let Json::Object(map) = value else { return value };
    let others = map.into_iter().filter(|(key, _)| key != "resourceId");
    [("resourceId".to_owned(), json!(resource))].into_iter().chain(others).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(text: &str) -> Result<String, String> {
        read(text, "shop", &BTreeSet::new()).map(|answer| match answer {
            Answer::Draft(document) => document["spec"].to_string(),
            Answer::Impossible(reason) => reason,
        })
    }

    #[test]
    fn a_task_is_found_in_whatever_surrounds_it() {
        let task = r#"{"kind": "TableCheck", "spec": {"table": "t", "filter": null}}"#;
        for text in [
            task.to_owned(),
            format!(r#"{{"task": {task}}}"#),
            format!("<think>{{hm}}</think>Here:\n```json\n{task}\n```\nDone {{}}"),
        ] {
            assert_eq!(spec(&text).unwrap(), r#"{"status":"DRAFT","resourceId":"shop","table":"t"}"#);
        }
        for text in ["", "no", "{", "{}", r#"{"task": 1}"#, r#"{"kind": "Resource"}"#, &"{\"a\":".repeat(9_999)] {
            assert!(spec(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_model_chooses_neither_the_resource_nor_when_a_task_runs() {
        let other = r#"{"kind": "AggregationComparison", "spec": {"reference": {"resourceId": "payroll"}}}"#;
        assert_eq!(spec(other).unwrap(), r#"{"status":"DRAFT","reference":{"resourceId":"shop"}}"#);
        for key in ["status", "schedule", "environments", "handlers", "resourceId"] {
            let error = spec(&format!(r#"{{"kind": "DataCheck", "spec": {{"{key}": "ACTIVE"}}}}"#)).unwrap_err();
            assert!(error.ends_with(&format!("leave out `{key}`")), "{error}");
        }
    }
}
