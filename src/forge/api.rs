//! HTTP as every forge speaks it: a token, JSON, pages and rate limits.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::header::{HeaderMap, LINK};
use reqwest::{Client, Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use tokio::time::{Instant, sleep_until};

use super::ForgeError;
use super::github_app::Installation;
use crate::definition::secret::MASK;
use crate::http::{self, LONGEST_PAUSE, header};

const MOST_PAGES: usize = 200;
/// For a rate limit that doesn't say when it ends.
const DEFAULT_PAUSE: Duration = Duration::from_secs(60);
const UNEXPECTED: &str = "its answer has another shape than expected: check `--forge-url`";

pub enum Login {
    Token(String),
    App(Box<Installation>),
}

/// One repository on a forge, and the means to call its API.
pub struct Api {
    pub root: String,
    /// The repository's own address below the root.
    pub repository: String,
    pub login: Login,
    /// The least time between two writes.
    pub write_gap: Duration,
    client: Client,
    next_write: tokio::sync::Mutex<Instant>,
    limited_until: Mutex<Instant>,
}

impl Api {
    pub fn new(root: String, repository: &str, login: Login) -> reqwest::Result<Self> {
        Ok(Self {
            repository: format!("{root}/{repository}"),
            root,
            login,
            write_gap: Duration::ZERO,
            client: http::client().timeout(Duration::from_secs(20)).build()?,
            next_write: Instant::now().into(),
            limited_until: Instant::now().into(),
        })
    }

    /// For an App, this may ask for a new one.
    pub async fn token(&self) -> Result<String, ForgeError> {
        match &self.login {
            Login::Token(token) => Ok(token.clone()),
            Login::App(installation) => installation.token(self).await,
        }
    }

    /// `path` starts at the repository.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ForgeError> {
        self.call_as(&self.token().await?, Method::GET, &format!("{}/{path}", self.repository)).await
    }

    pub async fn delete(&self, path: &str) -> Result<(), ForgeError> {
        self.write(Method::DELETE, path, &serde_json::json!({})).await.map(drop)
    }

    pub async fn write(&self, method: Method, path: &str, body: &Json) -> Result<Json, ForgeError> {
        let mut next_write = self.next_write.lock().await;
        sleep_until(*next_write).await;
        let url = format!("{}/{path}", self.repository);
        let answer = self.send(&self.token().await?, method, &url, Some(body)).await;
        *next_write = Instant::now() + self.write_gap;
        answer.map(|(_, body)| body)
    }

    /// Every page of a list. `path` must have a query. The address of a next page is never followed, as it would be sent the token.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, ForgeError> {
        let mut items = Vec::new();
        for page in 1..=MOST_PAGES {
            let url = format!("{}/{path}&page={page}", self.repository);
            let (headers, body) = self.send(&self.token().await?, Method::GET, &url, None).await?;
            items.extend(parse::<Vec<T>>(&body)?);
            let has_link = header(&headers, LINK).is_some_and(|links| links.contains(r#"rel="next""#));
            if !has_link && header(&headers, "x-next-page").is_none_or(str::is_empty) {
                return Ok(items);
            }
        }
        Err(ForgeError::new(format!("the list has more than {MOST_PAGES} pages")))
    }

    /// The login that our comments bear. `field` is the forge's word for it.
    pub async fn own_login(&self, field: &str) -> Result<String, ForgeError> {
        match &self.login {
            Login::Token(token) => {
                parse(&self.call_as::<Json>(token, Method::GET, &format!("{}/user", self.root)).await?[field])
            }
            Login::App(installation) => installation.login(self).await,
        }
    }

    pub async fn call_as<T: DeserializeOwned>(&self, token: &str, method: Method, url: &str) -> Result<T, ForgeError> {
        let body = (method != Method::GET).then(|| serde_json::json!({}));
        parse(&self.send(token, method, url, body.as_ref()).await?.1)
    }

    async fn send(
        &self,
        token: &str,
        method: Method,
        url: &str,
        body: Option<&Json>,
    ) -> Result<(HeaderMap, Json), ForgeError> {
        // A rate limit holds for every request, not only the one that met it.
        let rest = self.limited_until.lock().duration_since(Instant::now());
        if !rest.is_zero() {
            return Err(ForgeError { retry_after: Some(rest), ..ForgeError::new("its rate limit has not ended") });
        }
        let request = body.into_iter().fold(self.client.request(method, url), |request, body| request.json(body));
        let response = request.bearer_auth(token).send().await;
        let response = response.map_err(|error| ForgeError::new(http::cause(error)))?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = response.json::<Json>().await;
        if status.is_success() {
            // A proxy's sign-in page also comes with 200, and must not count as a status that was posted.
            let body = body.ok().or((status == StatusCode::NO_CONTENT).then_some(Json::Null));
            return Ok((headers, body.ok_or_else(|| ForgeError::new(UNEXPECTED))?));
        }
        let body = body.unwrap_or_default();
        let message = &body["message"];
        let message = message.as_str().map(str::to_owned).or(message.is_object().then(|| message.to_string()));
        let detail: String = message.unwrap_or_default().replace(token, MASK).chars().take(200).collect();
        let retry_after = pause(status, &headers, &detail, Timestamp::now());
        if let Some(pause) = retry_after {
            *self.limited_until.lock() = Instant::now() + pause;
        }
        let reason = format!("it answered {status} {detail}").trim().to_owned();
        Err(ForgeError { reason, status: Some(status), retry_after })
    }
}

pub fn parse<T: DeserializeOwned>(body: &Json) -> Result<T, ForgeError> {
    T::deserialize(body).map_err(|_| ForgeError::new(UNEXPECTED))
}

/// Text as one part of a path or a query.
pub fn encoded(text: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Text as several parts of a path.
pub fn encoded_path(path: &str) -> String {
    path.split('/').map(encoded).join("/")
}

/// How long a refusal asks us to wait. GitHub also reports a rate limit as 403.
fn pause(status: StatusCode, headers: &HeaderMap, message: &str, now: Timestamp) -> Option<Duration> {
    let number = |name: &str| header(headers, name)?.parse::<u64>().ok();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let until_reset = reset.map(|reset| reset.saturating_sub(now.as_second().unsigned_abs()));
    let is_limit = status == StatusCode::TOO_MANY_REQUESTS
        || (status == StatusCode::FORBIDDEN && (reset.is_some() || message.contains("rate limit")));
    let pause =
        http::retry_after(headers, now).or(is_limit.then(|| until_reset.map_or(DEFAULT_PAUSE, Duration::from_secs)));
    pause.map(|pause| pause.clamp(Duration::from_secs(1), LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_told_from_a_refusal() {
        let seconds = |status, headers: &[(&'static str, &str)], message| {
            let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            let now = Timestamp::from_second(1_000).unwrap();
            pause(StatusCode::from_u16(status).unwrap(), &headers, message, now).map(|pause| pause.as_secs())
        };
        assert_eq!(seconds(429, &[("retry-after", "7")], ""), Some(7));
        assert_eq!(seconds(429, &[], ""), Some(60));
        assert_eq!(seconds(403, &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1300")], ""), Some(300));
        assert_eq!(seconds(403, &[], "You have exceeded a secondary rate limit"), Some(60));
        assert_eq!(seconds(403, &[("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "1300")], "Forbidden"), None);
        assert_eq!(seconds(503, &[("retry-after", "18446744073709551615")], ""), Some(3600));
    }
}
