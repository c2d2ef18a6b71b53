//! A new repository on the real Gitea.

use reqwest::{Certificate, Client, Method};
use serde_json::{Value as Json, json};

use super::{Project, block_on, eventually, server_setting, unique};

pub struct Gitea {
    /// `OWNER/NAME`.
    pub repository: String,
    pub clone_url: String,
}

pub fn certificate(name: &str) -> String {
    format!("{}/{name}", server_setting("TEST_CERTIFICATES"))
}

/// Calls the API as the administrator `tester`.
#[track_caller]
pub fn api(method: Method, path: &str, body: Json) -> Json {
    let authority = Certificate::from_pem(&std::fs::read(certificate("ca.pem")).unwrap()).unwrap();
    let client = Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
    let request = client.request(method, format!("{}/api/v1{path}", server_setting("TEST_GITEA_URL")));
    let request = request.bearer_auth(server_setting("TEST_GITEA_TOKEN"));
    let (status, text) = block_on(async {
        let response = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        (response.status(), response.text().await.unwrap())
    });
    assert!(status.is_success(), "{path}: {status} {text}");
    serde_json::from_str(&text).unwrap_or_default()
}

impl Gitea {
    /// Makes a private repository, and lets the project's programs reach it.
    pub fn create(project: &mut Project) -> Self {
        let name = unique("checks");
        api(Method::POST, "/user/repos", json!({"name": name, "private": true, "default_branch": "main"}));
        project.set("TALLYLINE_FORGE_TOKEN", server_setting("TEST_GITEA_TOKEN"));
        project.set("SSL_CERT_FILE", certificate("ca.pem"));
        project.set("GIT_SSL_CAINFO", certificate("ca.pem"));
        Self {
            clone_url: format!("{}/tester/{name}.git", server_setting("TEST_GITEA_URL")),
            repository: format!("tester/{name}"),
        }
    }

    /// Commits everything, force-pushes the current branch, and returns the commit's id.
    pub fn push(&self, project: &Project) -> String {
        let commit = project.commit();
        let with_token = self.clone_url.replace("://", &format!("://tester:{}@", server_setting("TEST_GITEA_TOKEN")));
        project.git(&format!("push -q --force {with_token} HEAD"));
        commit
    }

    /// Everything that was posted under one name, oldest first, as "STATE: DESCRIPTION".
    pub fn statuses(&self, commit: &str, context: &str) -> Vec<String> {
        let all = api(
            Method::GET,
            &format!("/repos/{}/commits/{commit}/statuses?sort=leastindex", self.repository),
            Json::Null,
        );
        let posted = all.as_array().into_iter().flatten().rev().filter(|status| status["context"] == context);
        posted
            .map(|status| {
                format!("{}: {}", status["status"].as_str().unwrap(), status["description"].as_str().unwrap())
            })
            .collect()
    }

    /// Waits until a status starts with `wanted`, and returns it.
    #[track_caller]
    pub fn shows(&self, commit: &str, context: &str, wanted: &str) -> String {
        let is_shown = |posted: &Vec<String>| posted.last().is_some_and(|latest| latest.starts_with(wanted));
        eventually(&format!("{context} {wanted}"), || self.statuses(commit, context), is_shown).pop().unwrap()
    }
}
