use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, Login, encoded, parse};
use super::comment::Thread;
use super::{Comment, Forge, ForgeError, Opened, Proposal, PullRequest, Subject, unless_refused};
use crate::outcome::status::{CommitStatus, Light};

pub struct GitLab(Api);

#[derive(Deserialize)]
struct MergeRequest {
    iid: i64,
    author: Option<User>,
    /// There is none until its branch has a commit.
    sha: Option<String>,
    source_branch: String,
    source_project_id: Option<i64>,
    target_project_id: i64,
}

#[derive(Deserialize)]
struct User {
    username: String,
}

#[derive(Deserialize)]
struct Pipeline {
    id: i64,
    #[serde(rename = "ref")]
    reference: String,
}

fn head_reference(pull: i64) -> String {
    format!("refs/merge-requests/{pull}/head")
}

impl GitLab {
    pub fn new(url: &str, repository: &str, login: Login) -> reqwest::Result<Self> {
        let root = format!("{}/api/v4", url.trim_end_matches("/api/v4"));
        Api::new(root, &format!("projects/{}", encoded(repository)), login).map(Self)
    }

    /// A status on the branch would start a second pipeline, which could hide the merge request's own when that fails.
    async fn own_pipeline(&self, subject: Subject<'_>) -> Result<Option<Pipeline>, ForgeError> {
        let Some(pull) = subject.pull else { return Ok(None) };
        let newest_first = self.0.get::<Vec<Pipeline>>(&format!("pipelines?sha={}&per_page=100", subject.commit)).await;
        let own = format!("refs/merge-requests/{pull}/");
        Ok(unless_refused(newest_first)?.into_iter().flatten().find(|pipeline| pipeline.reference.starts_with(&own)))
    }
}

#[async_trait]
impl Forge for GitLab {
    fn api(&self) -> &Api {
        &self.0
    }

    async fn post_status(&self, subject: Subject<'_>, context: &str, status: &CommitStatus) -> Result<(), ForgeError> {
        let state = match status.light {
            Light::Pending => "pending",
            Light::Success => "success",
            Light::Failure | Light::Error => "failed",
        };
        let mut body = json!({"state": state, "name": context, "description": status.description});
        subject.link.iter().for_each(|link| body["target_url"] = (*link).into());
        if let Some(pipeline) = self.own_pipeline(subject).await? {
            (body["pipeline_id"], body["ref"]) = (pipeline.id.into(), pipeline.reference.into());
        } else if let Some(reference) = subject.branch.map(str::to_owned).or(subject.pull.map(head_reference)) {
            body["ref"] = reference.into();
        }
        match self.0.write(Method::POST, &format!("statuses/{}", subject.commit), &body).await {
            // It is pending already.
            Err(error) if status.light == Light::Pending && error.reason.contains("Cannot transition") => Ok(()),
            other => other.map(drop),
        }
    }

    async fn pull_requests(&self, base: &str) -> Result<Vec<PullRequest>, ForgeError> {
        let path = format!("merge_requests?state=opened&target_branch={}&per_page=100", encoded(base));
        let pull = |listed: MergeRequest| {
            Some(PullRequest {
                number: listed.iid,
                author: listed.author.map(|author| author.username).unwrap_or_default(),
                head: listed.sha?,
                reference: head_reference(listed.iid),
                branch: (listed.source_project_id == Some(listed.target_project_id)).then_some(listed.source_branch),
            })
        };
        Ok(self.0.list(&path).await?.into_iter().filter_map(pull).collect())
    }

    async fn commit_on_new_branch(&self, proposal: Proposal<'_>) -> Result<(), ForgeError> {
        let commit = json!({
            "branch": proposal.branch,
            "start_branch": proposal.base,
            "commit_message": proposal.message(),
            "actions": [{"action": "create", "file_path": proposal.file, "content": proposal.content}],
        });
        self.0.write(Method::POST, "repository/commits", &commit).await.map(drop)
    }

    async fn open_pull_request(&self, proposal: Proposal<'_>) -> Result<Opened, ForgeError> {
        let request = json!({
            "source_branch": proposal.branch,
            "target_branch": proposal.base,
            "title": proposal.title,
            "description": proposal.body,
            "remove_source_branch": true,
        });
        parse(&self.0.write(Method::POST, "merge_requests", &request).await?)
    }

    async fn delete_branch(&self, branch: &str) -> Result<(), ForgeError> {
        self.0.delete(&format!("repository/branches/{}", encoded(branch))).await
    }

    async fn put_comment(&self, comment: Comment<'_>) -> Result<i64, ForgeError> {
        let path = format!("merge_requests/{}/notes", comment.pull);
        let thread = Thread { edit: (Method::PUT, path.clone()), path, is_paged: true, login_field: "username" };
        thread.put(&self.0, comment).await
    }
}
