use async_trait::async_trait;
use reqwest::Method;
use serde_json::json;

use super::api::{Api, Login, encoded_path};
use super::{Comment, Forge, ForgeError, Opened, Proposal, PullRequest, Subject, hub};
use crate::outcome::status::CommitStatus;

pub struct Gitea(Api);

impl Gitea {
    pub fn new(url: &str, repository: &str, login: Login) -> reqwest::Result<Self> {
        let root = format!("{}/api/v1", url.trim_end_matches("/api/v1"));
        Api::new(root, &format!("repos/{repository}"), login).map(Self)
    }
}

#[async_trait]
impl Forge for Gitea {
    fn api(&self) -> &Api {
        &self.0
    }

    async fn post_status(&self, subject: Subject<'_>, context: &str, status: &CommitStatus) -> Result<(), ForgeError> {
        hub::post_status(&self.0, subject, context, status).await
    }

    async fn pull_requests(&self, base: &str) -> Result<Vec<PullRequest>, ForgeError> {
        hub::pull_requests(&self.0, base, "limit=50").await
    }

    async fn commit_on_new_branch(&self, proposal: Proposal<'_>) -> Result<(), ForgeError> {
        hub::add_file(&self.0, Method::POST, proposal, json!({"branch": proposal.base, "new_branch": proposal.branch}))
            .await
    }

    async fn open_pull_request(&self, proposal: Proposal<'_>) -> Result<Opened, ForgeError> {
        hub::open_pull_request(&self.0, proposal).await
    }

    async fn delete_branch(&self, branch: &str) -> Result<(), ForgeError> {
        self.0.delete(&format!("branches/{}", encoded_path(branch))).await
    }

    async fn put_comment(&self, comment: Comment<'_>) -> Result<i64, ForgeError> {
        hub::thread(comment.pull, false).put(&self.0, comment).await
    }
}
