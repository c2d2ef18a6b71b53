//! `/api/v1`: every call, as JSON.

use std::collections::HashMap;
use std::sync::LazyLock;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use axum::{Extension, Json, Router};
use serde_json::json;

use super::App;
use super::endpoint::{Endpoint, Fields};
use crate::operation::Error;
use crate::operation::calls::mutes::{ListMutes, MuteRequest, UnmuteRequest};
use crate::operation::calls::{Caller, admin, anomalies, reviews, runs, tasks};
use crate::outcome::review::Refusal;
use crate::report::csv;

pub const ROOT: &str = "/api/v1";
const RESULTS: &str = "/runs/{id}/results";

/// Where one call has two paths, the one with more fields in it comes first.
pub static ENDPOINTS: LazyLock<Vec<Endpoint>> = LazyLock::new(|| {
    vec![
        Endpoint::of::<tasks::ListTasks>("/tasks"),
        Endpoint::of::<tasks::ListVersions>("/tasks/{task}/versions"),
        Endpoint::of::<tasks::OverrideGit>("/tasks/{task}/override/{action}"),
        Endpoint::of::<tasks::GetDrift>("/drift"),
        Endpoint::of::<tasks::GetLoad>("/load"),
        Endpoint::of::<runs::ListRuns>("/tasks/{task}/runs"),
        Endpoint::of::<runs::ListRuns>("/runs"),
        Endpoint::of::<runs::Trigger>("/tasks/{task}/runs"),
        Endpoint::of::<runs::Trigger>("/runs"),
        Endpoint::of::<runs::GetRun>("/runs/{id}"),
        Endpoint::of::<runs::GetLog>("/runs/{id}/log"),
        Endpoint::of::<runs::GetResults>(RESULTS),
        Endpoint::of::<reviews::ListReviews>("/reviews"),
        Endpoint::of::<reviews::GetReview>("/tasks/{task}/review"),
        Endpoint::of::<reviews::Decide>("/tasks/{task}/review/{action}"),
        Endpoint::of::<anomalies::ListAnomalies>("/anomalies"),
        Endpoint::of::<anomalies::HandleAnomaly>("/anomalies/{id}/{action}"),
        Endpoint::of::<ListMutes>("/mutes"),
        Endpoint::of::<MuteRequest>("/mutes"),
        Endpoint::of::<UnmuteRequest>("/mutes/end"),
        Endpoint::of::<admin::ListTokens>("/tokens"),
        Endpoint::of::<admin::CreateToken>("/tokens"),
        Endpoint::of::<admin::RevokeToken>("/tokens/{name}/revoke"),
        Endpoint::of::<admin::ListAudit>("/audit"),
    ]
});

pub(super) fn routes() -> Router<App> {
    let mut router = Router::new().route("/openapi.json", get(async || Json(super::openapi::document())));
    for endpoint in ENDPOINTS.iter() {
        let method = if endpoint.method == Method::GET { MethodFilter::GET } else { MethodFilter::POST };
        let handle =
            move |app, caller, path, query, headers, body| answer(endpoint, app, caller, path, query, headers, body);
        router = router.route(endpoint.path, on(method, handle));
    }
    router.route(
        "/{*rest}",
        axum::routing::any(async || {
            failure(&Error::NotFound(format!("there is no such path: {ROOT}/openapi.json lists them")))
        }),
    )
}

async fn answer(
    endpoint: &'static Endpoint,
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(path): Path<HashMap<String, String>>,
    Query(query): Query<Vec<(String, String)>>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let answered = async {
        caller.require(endpoint.role)?;
        let body = if body.trim_ascii().is_empty() { Ok(Fields::new()) } else { serde_json::from_slice(&body) };
        let mut fields = body.map_err(|error| Error::Usage(format!("the body must be a JSON object: {error}")))?;
        endpoint.add_text(&mut fields, query.into_iter().chain(path));
        endpoint.answer(fields, caller, app.store).await
    };
    let wants_json =
        headers.get(header::ACCEPT).is_some_and(|accepted| accepted.as_bytes().starts_with(b"application/json"));
    match answered.await {
        Ok(reply) if endpoint.path == RESULTS && !wants_json => serde_json::from_value(reply)
            .map_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response(), |it| download(&it)),
        Ok(reply) => Json(reply).into_response(),
        Err(error) => failure(&error),
    }
}

pub(super) fn download(results: &runs::Results) -> Response {
    let disposition = format!("attachment; filename=\"run-{}.csv\"", results.run);
    let headers = [(header::CONTENT_TYPE, "text/csv; charset=utf-8"), (header::CONTENT_DISPOSITION, &disposition)];
    (headers, csv::whole(&results.lines)).into_response()
}

pub(super) fn status_of(error: &Error) -> StatusCode {
    match error {
        Error::Forbidden(_) => StatusCode::FORBIDDEN,
        Error::NotFound(_) => StatusCode::NOT_FOUND,
        Error::Undecided(Refusal::Stale { .. }) => StatusCode::CONFLICT,
        _ if error.is_callers_fault() => StatusCode::BAD_REQUEST,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}

pub(super) fn failure(error: &Error) -> Response {
    (status_of(error), Json(json!({"error": error.to_string()}))).into_response()
}
