//! `POST /hooks/git`. A delivery only wakes the controller, which then asks Git and the forge for itself.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use tokio::sync::Notify;

use crate::forge::webhook::is_authentic;

/// GitHub sends none larger.
const LARGEST_DELIVERY: usize = 25 << 20;

pub struct Hook {
    /// Without one, every delivery is refused.
    pub secret: Option<String>,
    pub wake: Arc<Notify>,
}

impl Hook {
    pub(super) fn route(self) -> Router {
        super::limit::limited(Router::new().route("/hooks/git", post(receive)), LARGEST_DELIVERY)
            .with_state(Arc::new(self))
    }
}

async fn receive(State(hook): State<Arc<Hook>>, headers: HeaderMap, body: Bytes) -> (StatusCode, &'static str) {
    match &hook.secret {
        None => (StatusCode::FORBIDDEN, "webhooks are off: set TALLYLINE_WEBHOOK_SECRET\n"),
        Some(secret) if is_authentic(secret, &headers, &body) => {
            hook.wake.notify_one();
            (StatusCode::ACCEPTED, "accepted\n")
        }
        Some(_) => (StatusCode::UNAUTHORIZED, "the signature is missing or wrong\n"),
    }
}
