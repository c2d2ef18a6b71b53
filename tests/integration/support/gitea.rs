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
    try_api(method, path, body).unwrap()
}

fn try_api(method: Method, path: &str, body: Json) -> Result<Json, String> {
    let authority = Certificate::from_pem(&std::fs::read(certificate("ca.pem")).unwrap()).unwrap();
    let client = Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
    let request = client.request(method, format!("{}/api/v1{path}", server_setting("TEST_GITEA_URL")));
    let request = request.bearer_auth(server_setting("TEST_GITEA_TOKEN"));
    let (status, text) = block_on(async {
        let response = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        (response.status(), response.text().await.unwrap())
    });
    if status.is_success() {
        Ok(serde_json::from_str(&text).unwrap_or_default())
    } else {
        Err(format!("{path}: {status} {text}"))
    }
}

impl Gitea {
    /// Makes a private repository, and lets the project's programs reach it.
    pub fn create(project: &mut Project) -> Self {
        let name = unique("checks");
        api(Method::POST, "/user/repos", json!({"name": name, "private": true, "default_branch": "main"}));
        project.set("TALLYLINE_FORGE_TOKEN", server_setting("TEST_GITEA_TOKEN"));
        project.set("SSL_CERT_FILE", certificate("ca.pem"));
        project.set("GIT_SSL_CAINFO", certificate("ca.pem"));
        Self::at(format!("tester/{name}"))
    }

    fn at(repository: String) -> Self {
        Self { clone_url: format!("{}/{repository}.git", server_setting("TEST_GITEA_URL")), repository }
    }

    /// Calls the API below this repository. Gitea takes a moment to learn of a push, and refuses until then.
    #[track_caller]
    pub fn call(&self, method: Method, path: &str, body: Json) -> Json {
        let path = format!("/repos/{}/{path}", self.repository);
        eventually(&path, || try_api(method.clone(), &path, body.clone()), Result::is_ok).unwrap()
    }

    /// Makes a user who can write to the repository, and returns their login.
    pub fn collaborator(&self, role: &str) -> String {
        let login = unique(role);
        let email = format!("{login}@example.invalid");
        let user =
            json!({"username": login, "email": email, "password": unique("password"), "must_change_password": false});
        api(Method::POST, "/admin/users", user);
        self.call(Method::PUT, &format!("collaborators/{login}"), json!({"permission": "write"}));
        login
    }

    pub fn fork(&self, login: &str) -> Self {
        Self::at(
            self.call(Method::POST, &format!("forks?sudo={login}"), json!({}))["full_name"]
                .as_str()
                .unwrap()
                .to_owned(),
        )
    }

    /// Opens a pull request into `main`, and returns its number. `head` is a branch, or `LOGIN:BRANCH` in a fork.
    pub fn open_pull(&self, login: &str, head: &str) -> u64 {
        let pull = json!({"title": head, "head": head, "base": "main"});
        self.call(Method::POST, &format!("pulls?sudo={login}"), pull)["number"].as_u64().unwrap()
    }

    pub fn comments(&self, pull: u64) -> Vec<Json> {
        self.call(Method::GET, &format!("issues/{pull}/comments"), Json::Null).as_array().unwrap().clone()
    }

    /// Waits for a comment that holds `wanted`, and returns its text.
    #[track_caller]
    pub fn comment_with(&self, pull: u64, wanted: &str) -> String {
        let bodies = || {
            self.comments(pull).iter().map(|comment| comment["body"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
        };
        let bodies = eventually(wanted, bodies, |bodies| bodies.iter().any(|body| body.contains(wanted)));
        bodies.into_iter().find(|body| body.contains(wanted)).unwrap()
    }

    /// Commits everything, force-pushes the current branch, and returns the commit's id.
    pub fn push(&self, project: &Project) -> String {
        let commit = project.commit();
        project.git(&format!("push -q --force {} HEAD", self.url_with_token()));
        commit
    }

    pub fn url_with_token(&self) -> String {
        self.clone_url.replace("://", &format!("://tester:{}@", server_setting("TEST_GITEA_TOKEN")))
    }

    /// Everything that was posted under one name, oldest first, as "STATE: DESCRIPTION".
    pub fn statuses(&self, commit: &str, context: &str) -> Vec<String> {
        let line = |status: &Json| {
            format!("{}: {}", status["status"].as_str().unwrap(), status["description"].as_str().unwrap())
        };
        self.whole_statuses(commit, context).iter().map(line).collect()
    }

    pub fn whole_statuses(&self, commit: &str, context: &str) -> Vec<Json> {
        let all = api(
            Method::GET,
            &format!("/repos/{}/commits/{commit}/statuses?sort=leastindex", self.repository),
            Json::Null,
        );
        let posted = all.as_array().into_iter().flatten().rev().filter(|status| status["context"] == context);
        posted.cloned().collect()
    }

    /// Waits until a status starts with `wanted`, and returns it.
    #[track_caller]
    pub fn shows(&self, commit: &str, context: &str, wanted: &str) -> String {
        let is_shown = |posted: &Vec<String>| posted.last().is_some_and(|latest| latest.starts_with(wanted));
        eventually(&format!("{context} {wanted}"), || self.statuses(commit, context), is_shown).pop().unwrap()
    }
}
