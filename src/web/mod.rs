//! What `serve` answers over HTTP.

use axum::Router;
use axum::routing::get;
use tokio::net::TcpListener;

/// Serves for as long as it is polled.
pub async fn serve(listener: TcpListener) -> std::io::Result<()> {
    axum::serve(listener, Router::new().route("/healthz", get(async || "ok\n"))).await
}
