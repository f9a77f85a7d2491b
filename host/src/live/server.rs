//! `/healthz`, `/readyz` and `/metrics`.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use http::{StatusCode, header};
use tokio::net::TcpListener;

use super::{Metrics, Roster};

/// `:PORT` means every address, as it does for controller-runtime.
pub(super) async fn bind(address: String) -> io::Result<TcpListener> {
    let Some(port) = address.strip_prefix(':') else { return TcpListener::bind(&address).await };
    match TcpListener::bind(format!("[::]:{port}")).await {
        Err(error) if error.kind() != io::ErrorKind::AddrInUse => TcpListener::bind(format!("0.0.0.0:{port}")).await,
        result => result,
    }
}

pub(super) async fn serve(listener: TcpListener, roster: Arc<Roster>, metrics: Arc<Metrics>, more: Router) {
    let for_probe = roster.clone();
    let ready = move || {
        std::future::ready(match for_probe.obstacles() {
            obstacles if obstacles.is_empty() => (StatusCode::OK, "ok\n".to_owned()),
            obstacles => (StatusCode::SERVICE_UNAVAILABLE, obstacles.join("\n") + "\n"),
        })
    };
    let text_format = || [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    // A scrape waits for the caches' locks, which this thread must not.
    let scrape = move || async move {
        let text = tokio::task::spawn_blocking(move || metrics.render(&roster.snapshot())).await;
        text.map(|text| (text_format(), text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let routes = more.route("/healthz", get("ok\n")).route("/readyz", get(ready)).route("/metrics", get(scrape));
    if let Err(error) = axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).await {
        tracing::error!(cause = error.to_string(), "the probe server has stopped");
    }
}
