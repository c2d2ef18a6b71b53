//! One POST to a URL that is a secret.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, redirect};
use url::Url;

use super::SendError;
use crate::outcome::root_cause;

const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub async fn post(url: &Url, json: String, signature: Option<String>) -> Result<(), SendError> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err(SendError::new("its `url` must start with `https://` or `http://`"));
    }
    // A redirect could take the message elsewhere, or turn it into a GET that succeeds and delivers nothing.
    let client = Client::builder().user_agent("tallyline").redirect(redirect::Policy::none()).build().map_err(cause)?;
    let request = client.post(url.clone()).header(CONTENT_TYPE, "application/json").body(json);
    let request = signature.into_iter().fold(request, |request, it| request.header("x-tallyline-signature-256", it));
    let response = request.send().await.map_err(cause)?;
    if response.status().is_success() {
        return Ok(());
    }
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let retry_after = seconds.map(|seconds| LONGEST_PAUSE.min(Duration::from_secs(seconds)));
    // The answer's body is left out, since error pages quote the path.
    Err(SendError { retry_after, ..SendError::new(format!("it answered {}", response.status())) })
}

fn cause(error: reqwest::Error) -> SendError {
    SendError::new(root_cause(&error.without_url()))
}
