//! A language model behind OpenAI's Chat Completions protocol.

use std::time::Duration;

use reqwest::StatusCode;
use serde::Serialize;
use serde_json::{Value as Json, json};
use url::Url;

use crate::definition::secret::MASK;
use crate::http;

/// A model on a CPU may need minutes.
const TIMEOUT: Duration = Duration::from_secs(300);
/// With room for a model that reasons before it answers.
const MOST_TOKENS: u32 = 8_192;
const LARGEST_ANSWER: usize = 1 << 20;
const LONGEST_COMPLAINT: usize = 300;

/// It has no `Debug`, so its key can't slip into a log.
#[derive(Clone)]
pub struct Model {
    endpoint: Url,
    name: String,
    key: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "role", content = "content", rename_all = "lowercase")]
pub enum Message {
    System(String),
    User(String),
    Assistant(String),
}

pub struct Reply {
    pub text: String,
    /// Whether the model ran out of tokens.
    pub is_cut_short: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error("TALLYLINE_LLM_URL must be an `https://` or `http://` URL, such as http://127.0.0.1:8080/v1")]
    BadUrl,
    #[error("TALLYLINE_LLM_URL is set, so TALLYLINE_LLM_MODEL must name a model")]
    Unnamed,
    #[error("the model at TALLYLINE_LLM_URL could not be reached: {0}")]
    Unreachable(String),
    #[error("the model gave no answer in {} s", TIMEOUT.as_secs())]
    TimedOut,
    #[error("the model's server answered {status}{complaint}{}", hint(*.status))]
    Refused { status: StatusCode, complaint: String },
    #[error("the model declined: {0}")]
    Declined(String),
    #[error("the model's answer is larger than the limit of {} MiB", LARGEST_ANSWER >> 20)]
    TooLarge,
    #[error("the answer is not a chat completion: check TALLYLINE_LLM_URL, which usually ends in `/v1`")]
    NotACompletion,
}

fn hint(status: StatusCode) -> &'static str {
    match status.as_u16() {
        401 | 403 => "; check TALLYLINE_LLM_KEY",
        300..=308 | 404 | 405 => "; check TALLYLINE_LLM_URL, which usually ends in `/v1`, and TALLYLINE_LLM_MODEL",
        _ => "",
    }
}

impl Model {
    /// There is none unless `TALLYLINE_LLM_URL` is set.
    pub fn from_environment() -> Result<Option<Self>, ModelError> {
        let setting = |name| std::env::var(name).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        let Some(url) = setting("TALLYLINE_LLM_URL") else { return Ok(None) };
        let mut endpoint =
            Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(ModelError::BadUrl)?;
        let base = endpoint.path().trim_end_matches('/').trim_end_matches("/chat/completions");
        endpoint.set_path(&format!("{base}/chat/completions"));
        let name = setting("TALLYLINE_LLM_MODEL").ok_or(ModelError::Unnamed)?;
        Ok(Some(Self { endpoint, name, key: setting("TALLYLINE_LLM_KEY") }))
    }

    /// The next message, held to `schema` if the server can do that.
    pub async fn reply(&self, messages: &[Message], schema: &Json) -> Result<Reply, ModelError> {
        let plain = json!({"model": self.name, "messages": messages});
        let mut constrained = plain.clone();
        constrained["max_completion_tokens"] = MOST_TOKENS.into();
        constrained["response_format"] =
            json!({"type": "json_schema", "json_schema": {"name": "proposal", "strict": true, "schema": schema}});
        let answer = match self.post(&constrained).await {
            Err(error @ ModelError::Refused { status, .. }) if matches!(status.as_u16(), 400 | 422) => {
                tracing::warn!("{error}; asking again without a schema");
                self.post(&plain).await?
            }
            answer => answer?,
        };
        let choice = &answer["choices"][0];
        if let Some(reason) = choice["message"]["refusal"].as_str().filter(|reason| !reason.is_empty()) {
            return Err(ModelError::Declined(self.quote(reason)));
        }
        let message = choice["message"].as_object().ok_or(ModelError::NotACompletion)?;
        let text = message.get("content").and_then(Json::as_str).unwrap_or_default().to_owned();
        Ok(Reply { text, is_cut_short: choice["finish_reason"] == "length" })
    }

    async fn post(&self, body: &Json) -> Result<Json, ModelError> {
        let request = http::client().timeout(TIMEOUT).build()?.post(self.endpoint.clone()).json(body);
        let mut response = self.key.iter().fold(request, |request, key| request.bearer_auth(key)).send().await?;
        let bytes = http::body_within(&mut response, LARGEST_ANSWER).await?.ok_or(ModelError::TooLarge)?;
        let answer: Json = serde_json::from_slice(&bytes).unwrap_or_default();
        if response.status().is_success() {
            return Ok(answer);
        }
        let complaint = [&answer["error"]["message"], &answer["error"], &answer["message"]];
        let complaint = complaint.into_iter().find_map(Json::as_str).map(|words| format!(": {}", self.quote(words)));
        Err(ModelError::Refused { status: response.status(), complaint: complaint.unwrap_or_default() })
    }

    /// The server's words, without what it may have echoed of the key or the URL's query.
    fn quote(&self, words: &str) -> String {
        let secrets = self.key.as_deref().into_iter().chain(self.endpoint.query().filter(|query| !query.is_empty()));
        let masked = secrets.fold(words.to_owned(), |words, secret| words.replace(secret, MASK));
        masked.trim_end_matches('.').chars().take(LONGEST_COMPLAINT).collect()
    }
}

impl From<reqwest::Error> for ModelError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() { Self::TimedOut } else { Self::Unreachable(http::cause(error)) }
    }
}
