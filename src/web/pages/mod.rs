//! The pages. They draw what the calls reply, and maud escapes every value in them.

mod anomalies;
mod chart;
mod form;
mod markdown;
mod overview;
mod parts;
mod review;
mod run;
pub(super) mod sign_in;
mod task;

use std::collections::HashMap;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Form, Router};
use maud::{DOCTYPE, Markup, html};

use super::App;
use super::api::{ENDPOINTS, status_of};
use super::auth::local_path;
use super::endpoint::{Endpoint, Fields};
use crate::address::decoded;
use crate::definition::spelling;
use crate::operation::Error;
use crate::operation::calls::{Call, Caller};
use crate::operation::form::site;
use crate::outcome::review::Refusal;

/// Who is looking, and the means to ask on their behalf.
struct Visitor {
    app: App,
    caller: Caller,
}

/// A page that could not be drawn.
struct Failure(Box<Caller>, Error);

type Page = Result<Html<String>, Failure>;

pub(super) fn routes() -> Router<App> {
    let mut router = Router::new()
        .route("/", get(overview::page))
        .route("/tasks/{task}", get(task::page))
        .route("/tasks/{task}/review", get(review::page))
        .route("/runs/{id}", get(run::page))
        .route("/runs/{id}/results", get(run::download))
        .route("/anomalies", get(anomalies::page))
        .route("/new", get(form::page).post(form::post))
        .route("/sign-out", post(sign_in::sign_out));
    for endpoint in ENDPOINTS.iter().filter(|endpoint| endpoint.method == Method::POST) {
        router = router.route(
            &format!("/do{}", endpoint.path),
            post(move |visitor, path, form| act(endpoint, visitor, path, form)),
        );
    }
    router.fallback(async |visitor: Visitor| visitor.fail(Error::NotFound("there is no such page".to_owned())))
}

/// Makes the call that a form stands for, and goes on to the run that it made, or `back`.
async fn act(
    endpoint: &'static Endpoint,
    visitor: Visitor,
    Path(path): Path<HashMap<String, String>>,
    Form(form): Form<HashMap<String, String>>,
) -> Result<Redirect, Failure> {
    let mut fields = Fields::new();
    let pairs = form.iter().map(|(name, text)| match name.strip_prefix(parts::ENCODED) {
        Some(name) => (name.to_owned(), decoded(text)),
        None => (name.clone(), text.clone()),
    });
    let filled = pairs.filter(|(name, text)| endpoint.knows(name) && !text.is_empty());
    endpoint.add_text(&mut fields, filled.chain(path));
    let reply = endpoint
        .answer(fields, visitor.caller.clone(), visitor.app.store.clone())
        .await
        .map_err(|error| visitor.fail(error))?;
    Ok(match reply.pointer("/runs/0/id") {
        Some(run) => Redirect::to(&format!("/runs/{run}")),
        None => Redirect::to(local_path(form.get("back").map(String::as_str))),
    })
}

impl FromRequestParts<App> for Visitor {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, StatusCode> {
        let Extension(caller) =
            Extension::from_request_parts(parts, app).await.map_err(|_| StatusCode::UNAUTHORIZED)?;
        Ok(Self { app: app.clone(), caller })
    }
}

impl Visitor {
    async fn call<C: Call>(&self, call: C) -> Result<C::Reply, Failure> {
        self.caller.call(call, Some(&self.app.store)).await.map_err(|error| self.fail(error))
    }

    fn may<C: Call>(&self) -> bool {
        self.caller.role >= C::ROLE
    }

    fn fail(&self, error: Error) -> Failure {
        Failure(self.caller.clone().into(), error)
    }

    fn show(&self, title: &str, body: Markup) -> Page {
        Ok(frame(Some(&self.caller), title, true, body))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        failure(Some(&self.0), &self.1)
    }
}

pub(super) fn failure(caller: Option<&Caller>, error: &Error) -> Response {
    let status = status_of(error);
    let title = if status == StatusCode::BAD_REQUEST {
        "That can't be done"
    } else {
        status.canonical_reason().unwrap_or("Error")
    };
    let body = html! {
        section.card.bad.narrow {
            h1 { (title) }
            @if let Error::Undecided(Refusal::Stale { task, .. }) = error {
                p { "A later run has changed the findings since you saw them, so nothing was decided." }
                p { a href={ "/tasks/" (task) "/review" } { "Look at them again" } }
            } @else {
                p { (error) }
                p { a href="/" { "Go to the overview" } }
            }
        }
    };
    (status, frame(caller, title, false, body)).into_response()
}

/// A live page asks for itself again every few seconds.
fn frame(caller: Option<&Caller>, title: &str, is_live: bool, body: Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Tallyline" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/app.css";
                script src="/assets/app.js" defer {}
            }
            body {
                header { div {
                    a.skip href="#content" { "Skip to the content" }
                    a.brand href="/" { "Tallyline" }
                    @if let Some(caller) = caller {
                        nav aria-label="Pages" {
                            @let new = (caller.role >= site::ROLE).then_some((form::TITLE, "/new"));
                            @for (name, path) in [("Overview", "/"), ("Anomalies", "/anomalies")].into_iter().chain(new) {
                                a href=(path) aria-current=[(name == title).then_some("page")] { (name) }
                            }
                        }
                        form.row method="post" action="/sign-out" {
                            span.soft.roomy { (caller.name) " " span.badge { (spelling(&caller.role)) } }
                            button { "Sign out" }
                        }
                    }
                } }
                div #notice role="status" {}
                main #content tabindex="-1" data-live[is_live] { (body) }
            }
        }
    };
    Html(page.into_string())
}
