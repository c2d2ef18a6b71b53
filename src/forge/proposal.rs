//! Opens a pull request that adds one file.

use std::time::Duration;

use reqwest::StatusCode;

use super::{Forge, ForgeError};

/// Gitea may take a moment to learn of a new branch.
const WAITS_FOR_BRANCH: usize = 5;

#[derive(Debug, Clone, Copy)]
pub struct Proposal<'a> {
    pub base: &'a str,
    /// A branch that doesn't exist yet.
    pub branch: &'a str,
    /// From the repository's root. If it is there already, the forge refuses.
    pub file: &'a str,
    pub content: &'a str,
    /// Of the commit too.
    pub title: &'a str,
    pub body: &'a str,
}

#[derive(Debug, Clone, serde::Deserialize)]
pub struct Opened {
    #[serde(alias = "iid")]
    pub number: i64,
    #[serde(rename = "html_url", alias = "web_url")]
    pub page: String,
}

impl Proposal<'_> {
    pub async fn open(self, forge: &dyn Forge) -> Result<Opened, ForgeError> {
        let opened = async {
            forge.commit_on_new_branch(self).await?;
            for _ in 0..WAITS_FOR_BRANCH {
                match forge.open_pull_request(self).await {
                    Err(error) if error.status == Some(StatusCode::NOT_FOUND) => {}
                    other => return other,
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            forge.open_pull_request(self).await
        };
        let opened = opened.await;
        if opened.is_err() {
            // The branch may not have been made, and the first error is the one to tell.
            let _ = forge.delete_branch(self.branch).await;
        }
        opened
    }

    pub(super) fn message(&self) -> String {
        format!("{}\n\n{}", self.title, self.body)
    }
}
