//! What `serve` answers over HTTP.

mod hook;

use axum::Router;
use axum::routing::get;
use tokio::net::TcpListener;

pub use hook::Hook;

/// Serves for as long as it is polled.
pub async fn serve(listener: TcpListener, hook: Hook) -> std::io::Result<()> {
    axum::serve(listener, Router::new().route("/healthz", get(async || "ok\n")).merge(hook.route())).await
}
