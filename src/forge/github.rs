use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use itertools::Itertools;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::sync::Mutex;

use super::api::{Api, Login, encoded_path, parse};
use super::{Comment, Forge, ForgeError, Opened, Proposal, PullRequest, Subject, hub, unless_refused};
use crate::outcome::status::{CommitStatus, Light};

/// GitHub takes no more statuses of one name on one commit.
const STATUS_CAP: usize = 1_000;
const MOST_COUNTED_COMMITS: usize = 1_000;

pub struct GitHub {
    api: Api,
    /// How many statuses each commit has, by their name in lower case.
    counts: Mutex<HashMap<String, HashMap<String, usize>>>,
}

#[derive(Deserialize)]
struct Posted {
    context: String,
}

impl GitHub {
    pub fn new(url: &str, repository: &str, login: Login) -> reqwest::Result<Self> {
        let mut api = Api::new(url.to_owned(), &format!("repos/{repository}"), login)?;
        // GitHub asks for this, to stay below its secondary rate limits.
        api.write_gap = Duration::from_secs(1);
        Ok(Self { api, counts: Mutex::default() })
    }

    /// Where the API of a site is: github.com, a site with data residency, or an Enterprise Server.
    pub fn api_of(site: &str) -> String {
        match site.split_once("://") {
            Some((_, host)) if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}"),
            _ => format!("{site}/api/v3"),
        }
    }

    /// The forge is asked, since a new state store would start from nought.
    async fn count_statuses(&self, commit: &str) -> Result<HashMap<String, usize>, ForgeError> {
        let posted = self.api.list::<Posted>(&format!("commits/{commit}/statuses?per_page=100")).await;
        Ok(unless_refused(posted)?.into_iter().flatten().map(|posted| posted.context.to_lowercase()).counts())
    }
}

#[async_trait]
impl Forge for GitHub {
    fn api(&self) -> &Api {
        &self.api
    }

    async fn post_status(&self, subject: Subject<'_>, context: &str, status: &CommitStatus) -> Result<(), ForgeError> {
        let mut commits = self.counts.lock().await;
        // A post that fails may still have arrived, so the counts are put back only after one that succeeds.
        let mut counts = match commits.remove(subject.commit) {
            Some(counts) => counts,
            None => self.count_statuses(subject.commit).await?,
        };
        let count = counts.entry(context.to_lowercase()).or_default();
        // Whatever is posted last stays for ever, so it must not be a pass.
        let last = "GitHub takes no more statuses on this commit, so this one is out of date: push a new commit";
        match STATUS_CAP.saturating_sub(*count) {
            0 => tracing::warn!("{context} on {:.7} is not posted. {last}", subject.commit),
            1 => hub::post_status(&self.api, subject, context, &CommitStatus::new(Light::Error, last)).await?,
            _ => hub::post_status(&self.api, subject, context, status).await?,
        }
        *count += 1;
        if commits.len() >= MOST_COUNTED_COMMITS {
            commits.clear();
        }
        commits.insert(subject.commit.to_owned(), counts);
        Ok(())
    }

    async fn pull_requests(&self, base: &str) -> Result<Vec<PullRequest>, ForgeError> {
        hub::pull_requests(&self.api, base, "per_page=100").await
    }

    async fn commit_on_new_branch(&self, proposal: Proposal<'_>) -> Result<(), ForgeError> {
        let base: Json = self.api.get(&format!("git/ref/heads/{}", encoded_path(proposal.base))).await?;
        let start: String = parse(&base["object"]["sha"])?;
        let reference = json!({"ref": format!("refs/heads/{}", proposal.branch), "sha": start});
        self.api.write(Method::POST, "git/refs", &reference).await?;
        hub::add_file(&self.api, Method::PUT, proposal, json!({"branch": proposal.branch})).await
    }

    async fn open_pull_request(&self, proposal: Proposal<'_>) -> Result<Opened, ForgeError> {
        hub::open_pull_request(&self.api, proposal).await
    }

    async fn delete_branch(&self, branch: &str) -> Result<(), ForgeError> {
        self.api.delete(&format!("git/refs/heads/{}", encoded_path(branch))).await
    }

    async fn put_comment(&self, comment: Comment<'_>) -> Result<i64, ForgeError> {
        hub::thread(comment.pull, true).put(&self.api, comment).await
    }
}
