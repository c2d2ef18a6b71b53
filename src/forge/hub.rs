//! The part of GitHub's API that Gitea shares.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, encoded_path, parse};
use super::comment::Thread;
use super::{ForgeError, Opened, Proposal, PullRequest, Subject};
use crate::outcome::status::CommitStatus;

#[derive(Deserialize)]
struct Listed {
    number: i64,
    user: Option<User>,
    head: End,
    base: End,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct End {
    #[serde(rename = "ref")]
    branch: String,
    #[serde(default)]
    sha: String,
    /// A fork that was deleted has none.
    repo: Option<Repository>,
}

#[derive(Deserialize, PartialEq)]
struct Repository {
    id: i64,
}

pub async fn post_status(
    api: &Api,
    subject: Subject<'_>,
    context: &str,
    status: &CommitStatus,
) -> Result<(), ForgeError> {
    // GitHub refuses a description with a character above U+FFFF.
    let description = status.description.replace(|character| character > '\u{ffff}', "\u{fffd}");
    let mut body = json!({"state": status.light, "context": context, "description": description});
    subject.link.iter().for_each(|link| body["target_url"] = (*link).into());
    api.write(Method::POST, &format!("statuses/{}", subject.commit), &body).await.map(drop)
}

/// `paging` is the query parameter that asks for the longest pages.
pub async fn pull_requests(api: &Api, base: &str, paging: &str) -> Result<Vec<PullRequest>, ForgeError> {
    let listed: Vec<Listed> = api.list(&format!("pulls?state=open&{paging}")).await?;
    let pull = |Listed { number, user, head, base }| PullRequest {
        number,
        author: user.map(|user| user.login).unwrap_or_default(),
        head: head.sha,
        reference: format!("refs/pull/{number}/head"),
        // Gitea lets anyone who can read a repository push to `refs/for/`, which makes a pull request with no branch.
        branch: (head.repo.is_some() && head.repo == base.repo && !head.branch.starts_with("refs/"))
            .then_some(head.branch),
    };
    Ok(listed.into_iter().filter(|listed| listed.base.branch == base).map(pull).collect())
}

/// Without the `sha` of a file that is there, this can only add one. `branches` says where.
pub async fn add_file(
    api: &Api,
    method: Method,
    proposal: Proposal<'_>,
    mut branches: serde_json::Value,
) -> Result<(), ForgeError> {
    branches["message"] = proposal.message().into();
    branches["content"] = BASE64_STANDARD.encode(proposal.content).into();
    api.write(method, &format!("contents/{}", encoded_path(proposal.file)), &branches).await.map(drop)
}

pub async fn open_pull_request(api: &Api, proposal: Proposal<'_>) -> Result<Opened, ForgeError> {
    let Proposal { title, body, branch, base, .. } = proposal;
    parse(
        &api.write(Method::POST, "pulls", &json!({"title": title, "body": body, "head": branch, "base": base})).await?,
    )
}

pub fn thread(pull: i64, is_paged: bool) -> Thread {
    let edit = (Method::PATCH, "issues/comments".to_owned());
    Thread { path: format!("issues/{pull}/comments"), is_paged, edit, login_field: "login" }
}
