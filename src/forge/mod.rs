//! Where statuses are posted. Each forge is one file.

mod gitea;

use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, RequestBuilder};
use url::Url;

use crate::definition::secret::MASK;
use crate::outcome::status::CommitStatus;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ForgeKind {
    Gitea,
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("`--forge` needs a token in TALLYLINE_FORGE_TOKEN")]
    NoToken,
    #[error("`--forge` needs `--forge-url`, the http(s) address of its API")]
    NoUrl,
    #[error("`--forge` needs `--forge-repo OWNER/NAME`")]
    NoRepository,
    #[error("no HTTP client could be made: {0}")]
    Client(#[from] reqwest::Error),
}

#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct ForgeError {
    reason: String,
    /// How long the forge asked to be left alone.
    pub retry_after: Option<Duration>,
}

#[async_trait]
pub trait Forge: Send + Sync {
    /// Where the statuses go, for the log.
    fn name(&self) -> String;

    async fn post_status(&self, commit: &str, context: &str, status: &CommitStatus) -> Result<(), ForgeError>;
}

/// What the command line says of the forge. What it leaves out is taken from the repository's URL.
pub struct Settings {
    pub kind: ForgeKind,
    pub api: Option<String>,
    pub repository: Option<String>,
    pub token: Option<String>,
}

/// One repository on a forge, and the means to call its API.
struct Api {
    client: Client,
    base: Url,
    repository: String,
    token: String,
}

pub fn connect(settings: Settings, clone_url: &str) -> Result<Box<dyn Forge>, SettingsError> {
    let (site, inferred) = split_clone_url(clone_url).unzip();
    let base = settings.api.or(site.flatten()).and_then(|url| Url::parse(&url).ok());
    let mut base = base.filter(|url| url.scheme().starts_with("http")).ok_or(SettingsError::NoUrl)?;
    let _ = (base.set_username(""), base.set_password(None));
    let api = Api {
        // A redirect would turn a POST into a GET that succeeds and does nothing.
        client: Client::builder()
            .user_agent("tallyline")
            .redirect(reqwest::redirect::Policy::none())
            .timeout(Duration::from_secs(20))
            .build()?,
        base,
        repository: settings
            .repository
            .or(inferred)
            .filter(|name| name.contains('/'))
            .ok_or(SettingsError::NoRepository)?,
        token: settings.token.ok_or(SettingsError::NoToken)?,
    };
    Ok(match settings.kind {
        ForgeKind::Gitea => Box::new(gitea::Gitea::new(api)),
    })
}

/// The site, if the URL is http(s), and `OWNER/NAME`.
fn split_clone_url(url: &str) -> Option<(Option<String>, String)> {
    let (rest, name) = url.rsplit_once('/').filter(|_| url.contains(':') && !url.starts_with("file:"))?;
    let (site, owner) = rest.rsplit_once(['/', ':'])?;
    Some((url.starts_with("http").then(|| site.to_owned()), format!("{owner}/{name}")))
}

impl Api {
    async fn send(&self, request: RequestBuilder) -> Result<(), ForgeError> {
        let response = request.bearer_auth(&self.token).send().await.map_err(|error| {
            let root = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
            ForgeError { reason: root.map(ToString::to_string).unwrap_or_default(), retry_after: None }
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body: serde_json::Value = response.json().await.unwrap_or_default();
        let detail: String =
            body["message"].as_str().unwrap_or_default().replace(&self.token, MASK).chars().take(200).collect();
        Err(ForgeError {
            reason: format!("it answered {status} {detail}").trim().to_owned(),
            retry_after: seconds.map(Duration::from_secs),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_site_and_repository_follow_from_a_clone_url() {
        let split = split_clone_url;
        assert_eq!(
            split("https://example.com/git/data/checks"),
            Some((Some("https://example.com/git".into()), "data/checks".into()))
        );
        assert_eq!(split("git@example.com:data/checks"), Some((None, "data/checks".into())));
        assert_eq!(split("/srv/data/checks"), None);
    }
}
