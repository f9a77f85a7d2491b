//! The HTTP server: `/healthz` and `/readyz`, beside the routes of `observe`.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use tokio::net::TcpListener;

use crate::observe::Roster;

/// `:PORT` means every address, as it does for controller-runtime.
pub(super) async fn bind(address: String) -> io::Result<TcpListener> {
    let Some(port) = address.strip_prefix(':') else { return TcpListener::bind(&address).await };
    match TcpListener::bind(format!("[::]:{port}")).await {
        Err(error) if error.kind() != io::ErrorKind::AddrInUse => TcpListener::bind(format!("0.0.0.0:{port}")).await,
        result => result,
    }
}

pub(super) async fn serve(listener: TcpListener, roster: Arc<Roster>, more: Router) {
    let ready = move || {
        std::future::ready(match roster.obstacles() {
            obstacles if obstacles.is_empty() => (StatusCode::OK, "ok\n".to_owned()),
            obstacles => (StatusCode::SERVICE_UNAVAILABLE, obstacles.join("\n") + "\n"),
        })
    };
    let routes = more.route("/healthz", get("ok\n")).route("/readyz", get(ready));
    if let Err(error) = axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).await {
        tracing::error!(cause = error.to_string(), "the probe server has stopped");
    }
}
