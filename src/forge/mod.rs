//! Where statuses and comments are posted, and pull requests are found. Each forge is one file.

mod api;
mod comment;
mod gitea;
mod github;
mod github_app;
mod gitlab;
mod hub;
mod proposal;
mod settings;
pub mod webhook;

use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Method, StatusCode};
use serde_json::Value as Json;

pub use proposal::{Opened, Proposal};
pub use settings::{App, ForgeKind, Settings, SettingsError, connect, repository_page};

use self::api::{Api, Login, parse};
use crate::outcome::status::CommitStatus;

#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct ForgeError {
    reason: String,
    /// Set if the forge answered.
    status: Option<StatusCode>,
    /// How long the forge asked to be left alone.
    pub retry_after: Option<Duration>,
}

/// One that is open.
#[derive(Debug, Clone, PartialEq)]
pub struct PullRequest {
    pub number: i64,
    /// The forge login of whoever opened it.
    pub author: String,
    pub head: String,
    /// The ref under which the base repository offers the head.
    pub reference: String,
    /// The branch that it comes from, unless that is in a fork.
    pub branch: Option<String>,
}

/// What a status is about.
#[derive(Debug, Clone, Copy)]
pub struct Subject<'a> {
    pub commit: &'a str,
    pub branch: Option<&'a str>,
    pub pull: Option<i64>,
    /// The page that the status links to.
    pub link: Option<&'a str>,
}

/// The one comment that is kept on a pull request.
#[derive(Debug, Clone, Copy)]
pub struct Comment<'a> {
    pub pull: i64,
    /// Its id on the forge, if it was posted before.
    pub id: Option<i64>,
    /// Its first line, by which it is found again.
    pub marker: &'a str,
    pub body: &'a str,
}

#[async_trait]
pub trait Forge: Send + Sync {
    fn api(&self) -> &Api;

    async fn post_status(&self, subject: Subject<'_>, context: &str, status: &CommitStatus) -> Result<(), ForgeError>;

    /// Those that ask to be merged into the branch `base`.
    async fn pull_requests(&self, base: &str) -> Result<Vec<PullRequest>, ForgeError>;

    /// Edits the comment, or makes it, and returns its id.
    async fn put_comment(&self, comment: Comment<'_>) -> Result<i64, ForgeError>;

    async fn commit_on_new_branch(&self, proposal: Proposal<'_>) -> Result<(), ForgeError>;

    async fn open_pull_request(&self, proposal: Proposal<'_>) -> Result<Opened, ForgeError>;

    async fn delete_branch(&self, branch: &str) -> Result<(), ForgeError>;

    /// Where the statuses go, for the log.
    fn name(&self) -> String {
        self.api().repository.clone()
    }

    async fn default_branch(&self) -> Result<String, ForgeError> {
        let api = self.api();
        parse(&api.call_as::<Json>(&api.token().await?, Method::GET, &api.repository).await?["default_branch"])
    }

    /// A password for fetching, where the forge hands out ones that expire.
    async fn git_token(&self) -> Result<Option<String>, ForgeError> {
        match self.api().login {
            Login::App(_) => self.api().token().await.map(Some),
            Login::Token(_) => Ok(None),
        }
    }
}

impl PullRequest {
    pub fn is_from_fork(&self) -> bool {
        self.branch.is_none()
    }
}

impl ForgeError {
    fn new(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), status: None, retry_after: None }
    }

    /// Whether the forge hides this from the token, or doesn't have it. Asking again would not help.
    fn is_refusal(&self) -> bool {
        self.retry_after.is_none() && matches!(self.status, Some(StatusCode::FORBIDDEN | StatusCode::NOT_FOUND))
    }
}

/// Takes a refusal for "there is none".
fn unless_refused<T>(answer: Result<T, ForgeError>) -> Result<Option<T>, ForgeError> {
    match answer {
        Err(error) if error.is_refusal() => Ok(None),
        other => other.map(Some),
    }
}
