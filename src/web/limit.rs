//! How large a request may be.

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::json;

pub const LARGEST_REQUEST: usize = 2 << 20;

/// Stops reading a body at `bytes`, and names that limit in the refusal.
pub fn limited<S: Clone + Send + Sync + 'static>(routes: Router<S>, bytes: usize) -> Router<S> {
    let explain = move |response: Response| async move {
        if response.status() != StatusCode::PAYLOAD_TOO_LARGE {
            return response;
        }
        let error = format!("the request is larger than the limit of {} MiB", bytes >> 20);
        (response.status(), Json(json!({"error": error}))).into_response()
    };
    routes.layer(DefaultBodyLimit::max(bytes)).layer(map_response(explain))
}
