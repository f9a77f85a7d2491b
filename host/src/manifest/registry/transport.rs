//! HTTP for registries: where a request may go, and how much of an answer is waited for.
//!
//! Off loopback there is only HTTPS. So a name that resolves to a metadata service or to this host fails its handshake,
//! and nothing is sent to it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use bytes::Bytes;
use reqwest::{Client, ClientBuilder, Response, Url, redirect};
use rustls::client::WebPkiServerVerifier;
use rustls::{ClientConfig, RootCertStore};
use tokio::runtime::{Builder, Runtime};

use super::error::RequestError;
use super::reference::{address, is_loopback};
use crate::tls::PrivateTrust;

/// For the head of an answer, and for each further piece of it.
pub(super) const SILENCE: Duration = Duration::from_secs(30);

/// A thread of its own, so that no registry takes time from the watches.
pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.thread_name("registry").worker_threads(1).enable_all().build().expect("the host can start a thread")
});

/// Unlike `block_on`, it may be called from any thread.
pub(super) fn wait_for<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, result) = mpsc::channel();
    RUNTIME.spawn(async move { _ = sender.send(work.await) });
    result.recv().expect("a request to a registry does not panic")
}

pub(super) async fn within<T, E: From<RequestError>>(
    limit: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(RequestError::Timeout(limit).into()))
}

/// It follows no redirect. Off loopback it heeds `HTTPS_PROXY` and `NO_PROXY`.
pub(super) fn client_for(url: &Url) -> &'static Client {
    static REMOTE: LazyLock<Client> = LazyLock::new(|| build(Client::builder().https_only(true)));
    static LOOPBACK: LazyLock<Client> = LazyLock::new(|| {
        let addresses = [SocketAddr::from((Ipv4Addr::LOCALHOST, 0)), SocketAddr::from((Ipv6Addr::LOCALHOST, 0))];
        build(Client::builder().no_proxy().resolve_to_addrs("localhost", &addresses))
    });
    if is_loopback(url) { &LOOPBACK } else { &REMOTE }
}

fn build(builder: ClientBuilder) -> Client {
    builder
        .tls_backend_preconfigured(tls())
        .user_agent(concat!("trimtab/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .pool_max_idle_per_host(2)
        .build()
        .expect("the settings are fixed, and valid")
}

/// Trusts the system's roots, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
fn tls() -> ClientConfig {
    let provider = crate::tls::provider();
    let loaded = rustls_native_certs::load_native_certs();
    for cause in &loaded.errors {
        tracing::warn!(cause = cause.to_string(), "cannot read CA certificates");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(loaded.certs.iter().cloned());
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let builder = builder.expect("ring has cipher suites for the default versions");
    match WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider).build() {
        Ok(standard) => {
            let trust = Arc::new(PrivateTrust { standard, trusted: loaded.certs });
            builder.dangerous().with_custom_certificate_verifier(trust).with_no_client_auth()
        }
        // There are no roots, which plain HTTP does not need.
        Err(_) => builder.with_root_certificates(RootCertStore::empty()).with_no_client_auth(),
    }
}

/// Whether a registry may send us there, by a redirect, a token realm or an upload's location.
pub(super) fn check_lead(registry: &Url, target: &Url) -> Result<(), RequestError> {
    let is_special = match address(target) {
        Some(IpAddr::V4(address)) => address.is_link_local() || address.is_unspecified(),
        Some(IpAddr::V6(address)) => address.is_unicast_link_local() || address.is_unspecified(),
        None => false,
    };
    let stays_plain = registry.scheme() == "http" && target.scheme() == "http" && is_loopback(target);
    let objection = if target.scheme() != "https" && !stays_plain {
        "it is not HTTPS"
    } else if is_special || (is_loopback(target) && !is_loopback(registry)) {
        "it is this machine or its link"
    } else {
        return Ok(());
    };
    Err(RequestError::Elsewhere { origin: target.origin().ascii_serialization(), objection })
}

/// Without the URL, whose query may be a credential.
pub(super) fn unreachable(url: &Url, error: &reqwest::Error) -> RequestError {
    let cause = anyhow::Chain::new(error).skip(1).last().map_or("the request failed".to_owned(), ToString::to_string);
    RequestError::Unreachable { host: url.origin().ascii_serialization(), cause }
}

pub(super) async fn read_body(mut response: Response, limit: u64) -> Result<Bytes, RequestError> {
    let (url, announced) = (response.url().clone(), response.content_length().unwrap_or(0));
    if announced > limit {
        return Err(RequestError::Large(limit));
    }
    let mut body = Vec::with_capacity(announced as usize);
    while let Some(piece) =
        within(SILENCE, async { response.chunk().await.map_err(|error| unreachable(&url, &error)) }).await?
    {
        if (body.len() + piece.len()) as u64 > limit {
            return Err(RequestError::Large(limit));
        }
        body.extend_from_slice(&piece);
    }
    body.shrink_to_fit();
    Ok(body.into())
}
