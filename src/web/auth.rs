//! Nothing behind these guards answers without a token, or a sign-in that rests on one.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::{App, api, pages};
use crate::http;
use crate::operation::Error;
use crate::operation::calls::Caller;
use crate::store::{Holder, SIGN_IN_LASTS};

const COOKIE: &str = "tallyline_sign_in";

pub(super) fn sign_in_secret(headers: &HeaderMap) -> Option<&str> {
    let cookies =
        headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
    cookies
        .filter_map(|cookie| cookie.trim().split_once('='))
        .find(|(name, _)| *name == COOKIE)
        .map(|(_, secret)| secret)
}

impl App {
    /// Without a secret, the cookie is removed. `Lax` lets a link in a message arrive signed in.
    pub(super) fn cookie(&self, secret: Option<&str>, headers: &HeaderMap) -> [(HeaderName, String); 1] {
        let is_https = self.public_url.as_ref().is_some_and(|url| url.scheme() == "https")
            || http::header(headers, "x-forwarded-proto") == Some("https");
        let (seconds, secure) = (secret.map_or(0, |_| SIGN_IN_LASTS.as_secs()), if is_https { "; Secure" } else { "" });
        let secret = secret.unwrap_or_default();
        [(header::SET_COOKIE, format!("{COOKIE}={secret}; Path=/; HttpOnly; SameSite=Lax; Max-Age={seconds}{secure}"))]
    }

    async fn caller(&self, headers: &HeaderMap, takes_cookie: bool) -> Result<Option<Caller>, Error> {
        let bearer = http::header(headers, header::AUTHORIZATION).and_then(|line| line.split_once(' '));
        let holder = match (bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")), sign_in_secret(headers))
        {
            (Some((_, token)), _) => self.store.token_holder(token.trim(), Timestamp::now()).await?,
            (None, Some(secret)) if takes_cookie => self.store.signed_in(secret, Timestamp::now()).await?,
            _ => None,
        };
        Ok(holder.map(|Holder { name, role, forge_login }| Caller { name, role, forge_login, has_store: false }))
    }

    fn is_own_origin(&self, headers: &HeaderMap) -> bool {
        // Browsers send this only over HTTPS and to loopback, but there it survives a proxy that rewrites the host.
        if let Some(site) = http::header(headers, "sec-fetch-site") {
            return site == "same-origin";
        }
        let Some(origin) = http::header(headers, header::ORIGIN) else { return false };
        let is_public = self.public_url.as_ref().is_some_and(|url| url.origin().ascii_serialization() == origin);
        is_public || origin.split_once("://").is_some_and(|(_, host)| Some(host) == http::header(headers, header::HOST))
    }
}

/// For the API, which takes no cookie, so that no other site can make a browser call it.
pub(super) async fn require_token(State(app): State<App>, mut request: Request, next: Next) -> Response {
    match app.caller(request.headers(), false).await {
        Ok(Some(caller)) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Ok(None) => {
            let error = Json(json!({"error": "the token is missing, wrong, expired or revoked"}));
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], error).into_response()
        }
        Err(error) => api::failure(&error),
    }
}

pub(super) async fn require_sign_in(State(app): State<App>, mut request: Request, next: Next) -> Response {
    match app.caller(request.headers(), true).await {
        Ok(Some(caller)) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Ok(None) => {
            let wanted = request
                .uri()
                .path_and_query()
                .filter(|_| request.method() == Method::GET)
                .map_or("/", |path| path.as_str());
            Redirect::to(&format!("/sign-in?next={}", utf8_percent_encode(wanted, NON_ALPHANUMERIC))).into_response()
        }
        Err(error) => pages::failure(None, &error),
    }
}

pub(super) async fn refuse_other_origins(State(app): State<App>, request: Request, next: Next) -> Response {
    if request.method().is_safe() || app.is_own_origin(request.headers()) {
        return next.run(request).await;
    }
    pages::failure(
        None,
        &Error::Forbidden("this form came from another site; behind a proxy, set `--public-url`".to_owned()),
    )
}

/// A path of ours to go on to. Anything that could lead to another site becomes the overview.
pub(super) fn local_path(wanted: Option<&str>) -> &str {
    let is_local = |path: &&str| {
        path.starts_with('/')
            && !path.starts_with("//")
            && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
    };
    wanted.filter(is_local).unwrap_or("/")
}
