use async_trait::async_trait;
use serde_json::json;

use super::{Api, Forge, ForgeError};
use crate::outcome::status::CommitStatus;

pub struct Gitea {
    api: Api,
    repository_url: String,
}

impl Gitea {
    pub(super) fn new(api: Api) -> Self {
        let site = api.base.as_str().trim_end_matches('/').trim_end_matches("/api/v1");
        Self { repository_url: format!("{site}/api/v1/repos/{}", api.repository), api }
    }
}

#[async_trait]
impl Forge for Gitea {
    fn name(&self) -> String {
        self.repository_url.clone()
    }

    async fn post_status(&self, commit: &str, context: &str, status: &CommitStatus) -> Result<(), ForgeError> {
        let body = json!({"state": status.light, "context": context, "description": status.description});
        self.api.send(self.api.client.post(format!("{}/statuses/{commit}", self.repository_url)).json(&body)).await
    }
}
