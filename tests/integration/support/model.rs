//! An OpenAI-compatible server that follows a script, and refuses what OpenAI's strict mode refuses.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value as Json, json};

use super::{Project, block_on};

pub const KEY: &str = "sk-blue-heron";

/// The status and body of one answer.
pub type Step = (u16, Json);

pub struct ScriptedModel {
    pub url: String,
    requests: Arc<Mutex<Vec<Json>>>,
}

/// A completion with this text.
pub fn says(text: &str) -> Step {
    let message = json!({"role": "assistant", "content": text, "refusal": null});
    (200, json!({"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}))
}

/// A completion that proposes the task `asked`.
pub fn proposes(kind: &str, spec: Json) -> Step {
    says(&json!({"task": {"kind": kind, "name": "asked", "description": "As was asked.", "spec": spec}}).to_string())
}

pub fn refuses(status: u16, message: &str) -> Step {
    (status, json!({"error": {"message": message, "type": "invalid_request_error"}}))
}

impl ScriptedModel {
    /// Also sets the model up for every program that the project starts from now on.
    pub fn start(project: &mut Project, script: impl IntoIterator<Item = Step>) -> Self {
        let script = Arc::new(Mutex::new(VecDeque::from_iter(script)));
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = requests.clone();
        let answer = async move |headers: HeaderMap, axum::Json(request): axum::Json<Json>| {
            let key = headers.get("authorization").and_then(|value| value.to_str().ok()).unwrap_or_default();
            let (status, body) = match fault_in(&request) {
                _ if key != format!("Bearer {KEY}") => refuses(401, &format!("Incorrect API key provided: {key}.")),
                // Not the 400 of the real thing, after which the client would ask again without its schema.
                Some(fault) => refuses(500, &fault),
                None => script.lock().unwrap().pop_front().unwrap_or_else(|| refuses(500, "the script has ended")),
            };
            seen.lock().unwrap().push(request);
            (StatusCode::from_u16(status).unwrap(), axum::Json(body))
        };
        let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let router = Router::new().route("/v1/chat/completions", axum::routing::post(answer));
        block_on(async { drop(tokio::spawn(axum::serve(listener, router).into_future())) });
        project.set("TALLYLINE_LLM_URL", &url);
        project.set("TALLYLINE_LLM_MODEL", "scripted");
        project.set("TALLYLINE_LLM_KEY", KEY);
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<Json> {
        self.requests.lock().unwrap().clone()
    }

    /// The last message of each request.
    pub fn heard(&self) -> Vec<String> {
        let last = |request: &Json| Some(request["messages"].as_array()?.last()?["content"].as_str()?.to_owned());
        self.requests().iter().filter_map(last).collect()
    }
}

fn fault_in(request: &Json) -> Option<String> {
    let is_message = |message: &Json| {
        ["system", "user", "assistant"].iter().any(|role| message["role"] == *role) && message["content"].is_string()
    };
    if request["model"] != "scripted" || !request["messages"].as_array().is_some_and(|all| all.iter().all(is_message)) {
        return Some("`model` or `messages` is wrong".to_owned());
    }
    let format = request.get("response_format")?;
    let schema = &format["json_schema"]["schema"];
    if format["type"] != "json_schema" || !format["json_schema"]["name"].is_string() || schema["type"] != "object" {
        return Some("`response_format` needs a named schema of an object".to_owned());
    }
    fault_in_schema(schema)
}

fn fault_in_schema(schema: &Json) -> Option<String> {
    const KNOWN: [&str; 8] =
        ["type", "enum", "anyOf", "properties", "required", "additionalProperties", "items", "minItems"];
    let properties = || schema["properties"].as_object().into_iter().flatten();
    let is_closed = schema["additionalProperties"] == false
        && schema["required"] == properties().map(|(key, _)| key.as_str()).collect::<Json>();
    let is_typed = schema["type"].is_string() || schema["anyOf"].as_array().is_some_and(|all| !all.is_empty());
    let is_known = schema.as_object().is_some_and(|map| map.keys().all(|key| KNOWN.contains(&key.as_str())));
    if !is_known || !is_typed || (schema["type"] == "object" && !is_closed) {
        return Some(format!("not a strict schema: {schema}"));
    }
    let inner = properties().map(|(_, inner)| inner).chain(schema["anyOf"].as_array().into_iter().flatten());
    inner.chain(schema.get("items")).find_map(fault_in_schema)
}
