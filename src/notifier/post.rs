//! One POST to a URL that is a secret.

use jiff::Timestamp;
use reqwest::header::CONTENT_TYPE;
use url::Url;

use super::SendError;
use crate::http;

pub async fn post(url: &Url, json: String, signature: Option<String>) -> Result<(), SendError> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err(SendError::new("its `url` must start with `https://` or `http://`"));
    }
    let client = http::client().build()?;
    let request = client.post(url.clone()).header(CONTENT_TYPE, "application/json").body(json);
    let request = signature.into_iter().fold(request, |request, it| request.header("x-tallyline-signature-256", it));
    let response = request.send().await?;
    if response.status().is_success() {
        return Ok(());
    }
    let retry_after = http::retry_after(response.headers(), Timestamp::now());
    // The answer's body is left out, since error pages quote the path.
    Err(SendError { retry_after, ..SendError::new(format!("it answered {}", response.status())) })
}

impl From<reqwest::Error> for SendError {
    fn from(error: reqwest::Error) -> Self {
        Self::new(http::cause(error))
    }
}
