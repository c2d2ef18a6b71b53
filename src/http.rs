//! What all clients of HTTP have in common.

use std::error::Error;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::{AsHeaderName, HeaderMap, RETRY_AFTER};
use reqwest::{ClientBuilder, Response, redirect};

/// No server is left alone for longer, whatever it asks.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// It follows no redirect, which could take data elsewhere, or turn a POST into a GET that succeeds and does nothing.
pub fn client() -> ClientBuilder {
    reqwest::Client::builder().user_agent("tallyline").redirect(redirect::Policy::none())
}

/// What went wrong, without the URL, which may be a secret.
pub fn cause(error: reqwest::Error) -> String {
    let error: &dyn Error = &error.without_url();
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

/// There is none if it is longer than `most` bytes, and then the rest is not read.
pub async fn body_within(response: &mut Response, most: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > most {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

pub fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// How long a server asks to be left alone. It may give seconds, or a date.
pub fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let asked = header(headers, RETRY_AFTER)?;
    let until = || DateTimeParser::new().parse_timestamp(asked).ok()?.duration_since(now).try_into().ok();
    asked.parse().ok().map(Duration::from_secs).or_else(until).map(|pause| pause.min(LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_given_in_seconds_or_as_a_date_and_lasts_an_hour_at_most() {
        for (asked, seconds) in [
            ("7", Some(7)),
            ("18446744073709551615", Some(3600)),
            ("Wed, 09 Jul 2031 12:02:00 GMT", Some(120)),
            ("Wed, 09 Jul 2031 11:59:00 GMT", None),
            ("soon", None),
        ] {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, asked.parse().unwrap())]);
            let pause = retry_after(&headers, "2031-07-09T12:00:00Z".parse().unwrap());
            assert_eq!(pause, seconds.map(Duration::from_secs), "{asked}");
        }
    }
}
