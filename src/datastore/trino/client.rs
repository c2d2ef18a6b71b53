//! Trino's client protocol: a statement is posted, and runs while its pages are fetched one after another.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use crate::address::{decoded, parameter, server_url};
use crate::datastore::DatastoreError;
use crate::definition::ResourceSpec;
use crate::http::{self, cause, header, retry_after};

/// The server aims at far smaller pages, but can't split a row, and measures before it spells out repeated values.
const LARGEST_PAGE: usize = 128 << 20;
const MOST_RETRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// The way to one server. It has no `Debug`, since it holds credentials.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    statements: Url,
    login: Login,
    pub catalog: Option<String>,
    pub schema: Option<String>,
}

#[derive(Clone)]
enum Login {
    Name,
    Password { user: String, password: String },
    Token(String),
}

/// One answer of the server, not yet read.
pub struct Reply {
    body: Vec<u8>,
    pub started_transaction: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<'a> {
    pub next_uri: Option<String>,
    pub columns: Option<Vec<Field>>,
    /// Each row is a JSON array.
    #[serde(borrow)]
    pub data: Option<Vec<&'a RawValue>>,
    stats: Stats,
    error: Option<Failure>,
}

#[derive(Deserialize)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
}

#[derive(Deserialize)]
struct Stats {
    state: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Failure {
    message: Option<String>,
    error_name: Option<String>,
}

fn url_part(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| decoded(text))
}

pub fn lost(reason: impl ToString) -> DatastoreError {
    DatastoreError::Lost(reason.to_string())
}

impl Login {
    fn of(url: &Url) -> Result<Self, String> {
        // A token has no spaces, so one that shows after decoding was a `+`.
        let token = parameter(url, "token").map(|token| token.replace(' ', "+"));
        match (url_part(url.username()), url.password().and_then(url_part), token) {
            (_, Some(_), Some(_)) => Err("the URL has both a password and a token: keep one".to_owned()),
            (_, None, Some(token)) => Ok(Self::Token(token)),
            (None, ..) => Err("the URL needs a user, as in `https://USER@HOST`, or a `token`".to_owned()),
            (Some(user), Some(password), None) => Ok(Self::Password { user, password }),
            (Some(_), None, None) => Ok(Self::Name),
        }
    }
}

impl Client {
    /// `address` is `https://user[:password]@host[:port][/catalog[/schema]]`.
    pub fn new(spec: &ResourceSpec, address: &str) -> Result<Self, String> {
        let url = server_url(address, &["https", "http"], &["token", "sslrootcert"])?;
        let login = Login::of(&url)?;
        let authority = parameter(&url, "sslrootcert");
        if url.scheme() == "http" && (!matches!(login, Login::Name) || authority.is_some()) {
            return Err("a password, a token or `sslrootcert` needs TLS: start the URL with `https://`".to_owned());
        }

        let [catalog, schema] = catalog_and_schema(spec, &url)?;
        let headers = session_headers(spec, url_part(url.username()), catalog.clone(), schema.clone())?;
        let mut http = http::client().default_headers(headers);
        if let Some(path) = authority {
            http = http.tls_certs_only(read_certificates(&path)?);
        } else if url.scheme() == "http" {
            // Reading the system's certificates takes longer than a query.
            http = http.tls_certs_only([]);
        }
        let statements = format!("{}/v1/statement", url.origin().ascii_serialization());
        let statements = statements.parse().map_err(|_| "the URL has no host")?;
        Ok(Self { http: http.build().map_err(cause)?, statements, login, catalog, schema })
    }

    /// The statement does not run until its first page is followed.
    pub async fn submit(&self, sql: &str, transaction: &str, limit: Option<Duration>) -> Result<Reply, DatastoreError> {
        self.exchange(|| {
            let request = self.request(Method::POST, &self.statements).header("x-trino-transaction-id", transaction);
            let session = limit.map(|limit| format!("query_max_run_time={}ms", limit.as_millis()));
            session.into_iter().fold(request, |request, it| request.header("x-trino-session", it)).body(sql.to_owned())
        })
        .await
    }

    pub async fn fetch(&self, page: &Url) -> Result<Reply, DatastoreError> {
        self.exchange(|| self.request(Method::GET, page)).await
    }

    /// Stops the query that `page` belongs to.
    pub async fn cancel(&self, page: &Url) {
        let _ = self.exchange(|| self.request(Method::DELETE, page)).await;
    }

    /// Every request carries the credentials, so none goes anywhere but to the server that the Resource names.
    pub fn next_of(&self, page: &Page) -> Result<Option<Url>, DatastoreError> {
        let own = |next: &str| Url::parse(next).ok().filter(|next| next.origin() == self.statements.origin());
        let elsewhere = "Trino offers its next page at another address than the URL's, which is not followed. Give the \
                         coordinator's own address, or behind a proxy set `http-server.process-forwarded=true`";
        page.next_uri.as_deref().map(|next| own(next).ok_or_else(|| lost(elsewhere))).transpose()
    }

    fn request(&self, method: Method, url: &Url) -> RequestBuilder {
        let request = self.http.request(method, url.clone());
        match &self.login {
            Login::Name => request,
            Login::Password { user, password } => request.basic_auth(user, Some(password)),
            Login::Token(token) => request.bearer_auth(token),
        }
    }

    async fn exchange(&self, request: impl Fn() -> RequestBuilder) -> Result<Reply, DatastoreError> {
        let mut response = send(request).await.map_err(|error| lost(cause(error)))?;
        let body = http::body_within(&mut response, LARGEST_PAGE).await.map_err(|error| lost(cause(error)))?;
        let body = body.ok_or_else(|| {
            let limit = LARGEST_PAGE >> 20;
            DatastoreError::Query(format!(
                "a page of rows is longer than the limit of {limit} MiB: select less of each"
            ))
        })?;
        if !matches!(response.status(), StatusCode::OK | StatusCode::NO_CONTENT) {
            return Err(lost(self.refusal(&response, &body)));
        }
        let started_transaction = header(response.headers(), "x-trino-started-transaction-id").map(Into::into);
        Ok(Reply { body, started_transaction })
    }

    fn refusal(&self, response: &Response, body: &[u8]) -> String {
        match (response.status(), &self.login) {
            (status, _) if status.is_redirection() => {
                format!("Trino answered {status}, and no redirect is followed: give the final address")
            }
            (StatusCode::UNAUTHORIZED, Login::Name) => "Trino wants a password or a token".to_owned(),
            (StatusCode::UNAUTHORIZED, Login::Password { user, .. }) => {
                format!("Trino refused the password of `{user}`")
            }
            (StatusCode::UNAUTHORIZED, Login::Token(_)) => "Trino refused the token".to_owned(),
            (status, _) => {
                let is_plain = header(response.headers(), CONTENT_TYPE).is_some_and(|it| it.starts_with("text/plain"));
                let said = String::from_utf8_lossy(if is_plain { &body[..body.len().min(300)] } else { &[] });
                let answered = format!("Trino answered {status}");
                [&answered, said.trim()].iter().filter(|part| !part.is_empty()).join(": ")
            }
        }
    }
}

/// Any request may be repeated: a page comes again as it was, and a statement that is not followed never runs.
async fn send(request: impl Fn() -> RequestBuilder) -> reqwest::Result<Response> {
    for retries in 0..MOST_RETRIES {
        let asked = match request().send().await {
            Ok(response) if matches!(response.status().as_u16(), 429 | 502..=504) => {
                retry_after(response.headers(), Timestamp::now())
            }
            // The server may have just closed a connection that was kept open.
            Err(error) if error.is_request() && !error.is_connect() && retries == 0 => None,
            sent => return sent,
        };
        tokio::time::sleep(asked.unwrap_or(FIRST_PAUSE * (1 << retries))).await;
    }
    request().send().await
}

/// The Resource's own keys go before the URL's path.
fn catalog_and_schema(spec: &ResourceSpec, url: &Url) -> Result<[Option<String>; 2], String> {
    let mut path = url.path().split('/').filter_map(url_part);
    let [catalog, schema] = [&spec.catalog, &spec.schema].map(|own| {
        let in_url = path.next();
        own.clone().or(in_url).map(|name| name.to_lowercase())
    });
    if path.next().is_some() {
        return Err("the URL's path can be `/CATALOG/SCHEMA` at most".to_owned());
    } else if schema.is_some() && catalog.is_none() {
        return Err("a `schema` needs a `catalog`".to_owned());
    }
    Ok([catalog, schema])
}

fn session_headers(
    spec: &ResourceSpec,
    user: Option<String>,
    catalog: Option<String>,
    schema: Option<String>,
) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (header, what, value) in [
        ("x-trino-user", "user", user),
        ("x-trino-catalog", "catalog", catalog),
        ("x-trino-schema", "schema", schema),
        ("x-trino-time-zone", "time zone", Some(spec.timezone.to_string())),
        ("x-trino-source", "source", Some("tallyline".to_owned())),
        // Otherwise times are rounded to milliseconds.
        ("x-trino-client-capabilities", "capability", Some("PARAMETRIC_DATETIME".to_owned())),
    ] {
        let Some(value) = value else { continue };
        let value = HeaderValue::from_str(&value).ok().filter(|_| value.is_ascii());
        headers.insert(header, value.ok_or_else(|| format!("Trino takes only printable ASCII as the {what}"))?);
    }
    Ok(headers)
}

fn read_certificates(path: &str) -> Result<Vec<Certificate>, String> {
    let pem = std::fs::read(path).map_err(|error| format!("`sslrootcert` can't be read: {error}"))?;
    let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| "`sslrootcert` holds no certificate in PEM form".to_owned())
}

impl Reply {
    /// A failed query is an ordinary answer, with `error` in it.
    pub fn page(&self) -> Result<Page<'_>, DatastoreError> {
        let page: Page = serde_json::from_slice(&self.body).map_err(|_| lost("the answer is not Trino's"))?;
        match &page.error {
            Some(Failure { message, error_name }) => {
                let message = message.as_deref().or(error_name.as_deref()).unwrap_or("the query failed");
                Err(DatastoreError::Query(without_position(message).to_owned()))
            }
            // Rows that merely stop coming must not pass for the whole result.
            None if page.next_uri.is_none() && page.stats.state != "FINISHED" => {
                Err(lost("Trino's pages ended before the query had finished"))
            }
            None => Ok(page),
        }
    }
}

/// `line 1:8: ` counts in the query that was sent, which is seldom the text that the user wrote.
fn without_position(message: &str) -> &str {
    let split = message.strip_prefix("line ").and_then(|rest| rest.split_once(": "));
    let is_position = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    split.filter(|(position, _)| is_position(position)).map_or(message, |(_, rest)| rest)
}
