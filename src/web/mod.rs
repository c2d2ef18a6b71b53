//! What `serve` answers over HTTP, and the client for it.

mod api;
mod auth;
mod client;
mod endpoint;
mod hook;
mod limit;
mod metrics;
mod openapi;
mod pages;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::get;
use tokio::net::TcpListener;

pub use client::Client;
pub use hook::Hook;

use crate::operation::form::site::Site;
use crate::store::Store;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const ASSETS: [(&str, &str, &str); 5] = [
    ("/assets/app.css", "text/css", include_str!("assets/app.css")),
    ("/assets/app.js", "text/javascript", include_str!("assets/app.js")),
    ("/assets/form.css", "text/css", include_str!("assets/form.css")),
    ("/assets/form.js", "text/javascript", include_str!("assets/form.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

#[derive(Clone)]
pub struct App {
    pub store: Store,
    pub site: Arc<Site>,
    pub public_url: Option<url::Url>,
}

/// Serves for as long as it is polled.
pub async fn serve(listener: TcpListener, app: App, hook: Hook) -> std::io::Result<()> {
    let for_programs = Router::new().nest(api::ROOT, api::routes()).route("/metrics", get(metrics::answer));
    let for_people = pages::routes()
        .layer(from_fn_with_state(app.clone(), auth::require_sign_in))
        .route("/sign-in", get(pages::sign_in::page).post(pages::sign_in::sign_in))
        .layer(from_fn_with_state(app.clone(), auth::refuse_other_origins));
    let mut open = Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready));
    for (path, kind, content) in ASSETS {
        open = open.route(path, get(move || async move { ([(header::CONTENT_TYPE, kind)], content) }));
    }
    let all = open.merge(for_programs.layer(from_fn_with_state(app.clone(), auth::require_token))).merge(for_people);
    let all = limit::limited(all, limit::LARGEST_REQUEST);
    axum::serve(listener, all.with_state(app).merge(hook.route()).layer(map_response(protect))).await
}

async fn ready(State(app): State<App>) -> (StatusCode, &'static str) {
    match app.store.serial().await {
        Ok(0) => (StatusCode::SERVICE_UNAVAILABLE, "nothing is published\n"),
        Ok(_) => (StatusCode::OK, "ok\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the state store can't be read\n"),
    }
}

async fn protect(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        // Replies hold data, and a stale one could show a pass that is over.
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
