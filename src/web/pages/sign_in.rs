use axum::Form;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use jiff::Timestamp;
use maud::html;
use serde::Deserialize;

use super::{failure, frame};
use crate::store::StoreError;
use crate::web::App;
use crate::web::auth::{local_path, sign_in_secret};

#[derive(Deserialize)]
pub struct Fields {
    next: Option<String>,
    token: Option<String>,
    /// A sign-in that was made ahead, as for the link that `demo` prints.
    ticket: Option<String>,
}

pub async fn page(State(app): State<App>, headers: HeaderMap, Query(fields): Query<Fields>) -> Response {
    let Some(ticket) = fields.ticket.clone() else { return form(&fields, false).into_response() };
    let secret = app.store.signed_in(&ticket, Timestamp::now()).await.map(|holder| holder.map(|_| ticket));
    admit(&app, &headers, &fields, secret)
}

pub async fn sign_in(State(app): State<App>, headers: HeaderMap, Form(fields): Form<Fields>) -> Response {
    let secret = app.store.sign_in(fields.token.as_deref().unwrap_or_default().trim(), Timestamp::now()).await;
    admit(&app, &headers, &fields, secret)
}

pub async fn sign_out(State(app): State<App>, headers: HeaderMap) -> Response {
    match app.store.sign_out(sign_in_secret(&headers).unwrap_or_default()).await {
        Ok(()) => (app.cookie(None, &headers), Redirect::to("/sign-in")).into_response(),
        Err(error) => failure(None, &error.into()),
    }
}

fn admit(app: &App, headers: &HeaderMap, fields: &Fields, secret: Result<Option<String>, StoreError>) -> Response {
    match secret {
        Ok(Some(secret)) => {
            (app.cookie(Some(&secret), headers), Redirect::to(local_path(fields.next.as_deref()))).into_response()
        }
        Ok(None) => (StatusCode::UNAUTHORIZED, form(fields, true)).into_response(),
        Err(error) => failure(None, &error.into()),
    }
}

fn form(fields: &Fields, was_refused: bool) -> impl IntoResponse + use<> {
    let body = html! {
        section.card.narrow.bad[was_refused] {
            h1 { "Sign in" }
            @if was_refused { p role="alert" { "That token is wrong, expired or revoked." } }
            form method="post" action="/sign-in" {
                input type="hidden" name="next" value=(local_path(fields.next.as_deref()));
                label.wide { "Token" input type="password" name="token" autocomplete="current-password" required autofocus; }
                button.primary { "Sign in" }
            }
            p.soft { "Whoever runs the controller makes a token with:" }
            pre { "tallyline token create NAME --role VIEWER" }
        }
    };
    frame(None, "Sign in", false, body)
}
