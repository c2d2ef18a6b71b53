//! GitHub and GitLab as their documentation describes them. A request that they would refuse is refused, and noted.

mod github;
mod gitlab;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::Query;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value as Json, json};

use super::controller::Controller;
use super::{Project, block_on, eventually};

pub const TOKEN: &str = "heron-token";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Brand {
    GitHub,
    GitLab,
}

pub struct MockForge {
    brand: Brand,
    url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub pulls: Vec<Pull>,
    pub statuses: Vec<Status>,
    pub comments: Vec<Comment>,
    /// The files of each branch that the API is asked about, by their paths.
    pub branches: BTreeMap<String, BTreeMap<String, String>>,
    /// The pull requests that were opened through the API.
    pub opened: Vec<Opened>,
    /// GitLab's, as `{id, sha, ref}`.
    pub pipelines: Vec<Json>,
    /// A GitHub App's public key, as PKCS #1 DER, and the token that its installation is given.
    pub app: Option<(Vec<u8>, String)>,
    /// The App's tokens that were handed out. Each lasts an hour, or this long.
    pub issued: Vec<String>,
    pub token_life: Option<jiff::SignedDuration>,
    pub last_token: String,
    /// Whether a proxy answers every request with its sign-in page.
    pub is_walled_off: bool,
    /// A rate limit that starts with the next request.
    pub limit: Option<Duration>,
    limited_until: Option<Instant>,
    pub requests_while_limited: usize,
    pub listings: usize,
    pub writes: usize,
    /// What the client did wrong.
    faults: Vec<String>,
}

#[derive(Clone)]
pub struct Pull {
    pub head: String,
    pub base: String,
    pub is_from_fork: bool,
}

#[derive(Debug)]
pub struct Opened {
    pub branch: String,
    pub base: String,
    pub title: String,
    pub body: String,
}

#[derive(Debug, Clone, Default)]
pub struct Status {
    pub commit: String,
    pub context: String,
    pub state: String,
    pub description: String,
    pub reference: String,
}

#[derive(Debug, Clone)]
pub struct Comment {
    pub pull: usize,
    pub author: String,
    pub body: String,
}

struct Request {
    method: Method,
    path: String,
    query: HashMap<String, String>,
    headers: HeaderMap,
    body: Json,
}

/// A status code and a message.
type Refusal = (u16, String);

fn require(holds: bool, code: u16, message: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err((code, message.to_owned())) }
}

fn reply(code: u16, body: Json) -> Response {
    (StatusCode::from_u16(code).unwrap(), axum::Json(body)).into_response()
}

fn decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8().unwrap().into_owned()
}

impl Request {
    fn text(&self, key: &str) -> String {
        self.body[key].as_str().unwrap_or_default().to_owned()
    }

    fn bearer(&self) -> &str {
        self.headers
            .get("authorization")
            .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "))
            .unwrap_or_default()
    }

    fn asks(&self, key: &str, value: &str) -> bool {
        self.query.get(key).is_none_or(|asked| asked == value)
    }

    /// One page of a list, and the number of the next.
    fn page(&self, items: impl Iterator<Item = Json>, default_size: usize) -> (Response, Option<usize>) {
        let number = |key: &str, default| self.query.get(key).map_or(default, |number| number.parse().unwrap());
        let (size, page) = (number("per_page", default_size).min(100), number("page", 1));
        let mut items = items.skip(size * (page - 1));
        (reply(200, items.by_ref().take(size).collect()), items.next().map(|_| page + 1))
    }
}

impl State {
    fn answer(&mut self, brand: Brand, request: &Request) -> Response {
        if self.is_walled_off {
            return axum::response::Html("<h1>Sign in</h1>").into_response();
        }
        self.limited_until = self.limit.take().map(|length| Instant::now() + length).or(self.limited_until);
        if let Some(rest) = self.limited_until.and_then(|until| until.checked_duration_since(Instant::now())) {
            self.requests_while_limited += 1;
            let retry_after = [("retry-after", (rest.as_secs() + 1).to_string())];
            return (retry_after, reply(429, json!({"message": "rate limit exceeded"}))).into_response();
        }
        self.writes += usize::from(request.method != Method::GET);
        let answer = if brand == Brand::GitHub { github::answer(self, request) } else { gitlab::answer(self, request) };
        answer.unwrap_or_else(|(code, message)| {
            self.faults.push(format!("{} {}: {code} {message}", request.method, request.path));
            reply(code, json!({"message": message}))
        })
    }

    /// The comments of a pull request, each with its id.
    fn thread(&self, pull: &str) -> impl Iterator<Item = (usize, &Comment)> {
        (1..).zip(&self.comments).filter(move |(_, comment)| comment.pull.to_string() == pull)
    }

    /// `code` is the forge's own for a request that it can't process.
    fn add_branch(&mut self, name: &str, start: &str, code: u16) -> Result<(), Refusal> {
        let files = self.branches.get(start).cloned().ok_or((code, "the start does not exist".to_owned()))?;
        require(git2::Reference::is_valid_name(&format!("refs/heads/{name}")), code, "the name is not valid")?;
        require(self.branches.insert(name.to_owned(), files).is_none(), code, "the branch already exists")
    }

    /// `keys` are the forge's words for the branch, the base and the body.
    fn open(&mut self, request: &Request, keys: [&str; 3], code: u16) -> Result<(usize, String), Refusal> {
        let ([branch, base, body], title) = (keys.map(|key| request.text(key)), request.text("title"));
        require((1..=255).contains(&title.chars().count()), code, "the title is empty or too long")?;
        require(!body.lines().any(|line| line.starts_with('/')), code, "a quick action would have run")?;
        let ends = self.branches.get(&branch).zip(self.branches.get(&base));
        require(ends.is_some_and(|(head, base)| head != base), code, "a branch is missing, or has no new commit")?;
        self.opened.push(Opened { branch, base, title, body });
        Ok((self.opened.len(), format!("https://forge.invalid/pulls/{}", self.opened.len())))
    }

    fn add_comment(&mut self, pull: &str, author: &str, body: String) -> Response {
        self.comments.push(Comment { pull: pull.parse().unwrap(), author: author.to_owned(), body });
        reply(201, json!({"id": self.comments.len()}))
    }

    fn edit_comment(&mut self, id: &str, author: &str, body: String) -> Result<Response, Refusal> {
        let comment = self.comments.get_mut(id.parse::<usize>().unwrap() - 1).ok_or((404, "Not Found".to_owned()))?;
        require(comment.author == author, 403, "the comment is someone else's")?;
        comment.body = body;
        Ok(reply(200, json!({"id": id.parse::<usize>().unwrap()})))
    }
}

impl MockForge {
    pub fn start(brand: Brand) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let handle = move |method, uri: Uri, Query(query), headers, body: String| async move {
            let body = serde_json::from_str(&body).unwrap_or_default();
            shared.lock().unwrap().answer(brand, &Request { method, path: uri.path().to_owned(), query, headers, body })
        };
        let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        block_on(async { drop(tokio::spawn(axum::serve(listener, Router::new().fallback(handle)).into_future())) });
        Self { brand, url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Starts a controller that posts here.
    pub fn serve(&self, project: &Project, arguments: &str) -> Controller {
        let forge = match self.brand {
            Brand::GitHub => "github --forge-repo data/checks",
            Brand::GitLab => "gitlab --forge-repo data/team/checks",
        };
        Controller::start(
            project,
            &format!("serve {arguments} --branch main --interval 200ms --forge-url {} --forge {forge}", self.url),
        )
    }

    pub fn statuses(&self, commit: &str, context: &str) -> Vec<Status> {
        self.state()
            .statuses
            .iter()
            .filter(|status| status.commit == commit && status.context == context)
            .cloned()
            .collect()
    }

    /// Waits until a status, as "STATE: DESCRIPTION", starts with `wanted`.
    #[track_caller]
    pub fn shows(&self, commit: &str, context: &str, wanted: &str) -> Status {
        let is_shown = |status: &Status| format!("{}: {}", status.state, status.description).starts_with(wanted);
        let latest = || self.statuses(commit, context).pop();
        eventually(&format!("{context} {wanted}"), latest, |latest| latest.as_ref().is_some_and(is_shown)).unwrap()
    }

    /// Waits until the pull requests have been listed this many more times.
    pub fn await_passes(&self, passes: usize) {
        let wanted = self.state().listings + passes;
        eventually("more passes", || self.state().listings, |listings| *listings >= wanted);
    }
}

impl Drop for MockForge {
    fn drop(&mut self) {
        let faults = self.state().faults.clone();
        if std::thread::panicking() {
            eprintln!("the forge refused: {faults:#?}");
        } else {
            assert_eq!(faults, [""; 0]);
        }
    }
}
