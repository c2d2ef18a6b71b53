use async_trait::async_trait;

use super::api::{Api, Login};
use super::{Comment, Forge, ForgeError, PullRequest, Subject, hub};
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
    fn name(&self) -> String {
        self.0.repository.clone()
    }

    async fn post_status(&self, subject: Subject<'_>, context: &str, status: &CommitStatus) -> Result<(), ForgeError> {
        hub::post_status(&self.0, subject, context, status).await
    }

    async fn pull_requests(&self, base: &str) -> Result<Vec<PullRequest>, ForgeError> {
        hub::pull_requests(&self.0, base, "limit=50").await
    }

    async fn put_comment(&self, comment: Comment<'_>) -> Result<i64, ForgeError> {
        hub::thread(comment.pull, false).put(&self.0, comment).await
    }
}
