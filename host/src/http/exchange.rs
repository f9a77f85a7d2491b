//! One HTTP/1.1 request and its response, by hyper-util's client. A redirect is a response like any other.
//!
//! The client never learns where a call goes. It connects to an address in a URL without asking its resolver, which
//! would bypass the guard. So every URL names `PEER`, and the resolver answers with the addresses that the guard has
//! passed. The real name is only in the `Host` header and in the TLS settings.

use std::convert::Infallible;
use std::error::Error;
use std::future::ready;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST, USER_AGENT};
use http::{HeaderValue, Method};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use tokio_util::sync::CancellationToken;
use tower::{BoxError, ServiceExt, service_fn};

use super::address::Address;
use super::error::CallError;
use super::tls::TlsSettings;
use crate::model::{Body, Request, Response, limits};

const PEER: &str = "peer.invalid";
const AGENT: HeaderValue = HeaderValue::from_static(concat!("trimtab/", env!("CARGO_PKG_VERSION")));
/// Gateways forget a connection that is silent for minutes, and a peer can vanish without closing it.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// The addresses of one family are tried in turn, so a silent one must not take the whole call's time.
const TIME_FOR_EACH_ADDRESS: Duration = Duration::from_secs(4);

/// Whether a request may be sent at this moment.
pub(super) type Permission = Arc<dyn Fn() -> bool + Send + Sync>;

pub(super) fn request(call: &Request, address: &Address) -> Result<http::Request<Full<Bytes>>, CallError> {
    let scheme = if address.https { "https" } else { "http" };
    let uri = http::Uri::builder().scheme(scheme).authority(PEER).path_and_query(&call.path).build();
    let mut head = http::Request::builder().uri(uri.map_err(|_| CallError::BadRequest)?);
    head = head.method(call.method.as_str()).header(HOST, address.authority());
    for (name, value) in &call.headers {
        head = head.header(name, value.as_bytes());
    }
    let mut request = head.body(Full::new(call.body.0.clone())).map_err(|_| CallError::BadRequest)?;
    request.headers_mut().entry(USER_AGENT).or_insert(AGENT);
    // Some servers answer 411 to an empty POST that does not state its length.
    if [Method::POST, Method::PUT, Method::PATCH].contains(request.method()) {
        request.headers_mut().insert(CONTENT_LENGTH, call.body.0.len().into());
    }
    Ok(request)
}

/// Sends it on a connection of its own, which is closed when this future ends or is dropped.
pub(super) async fn perform(
    request: http::Request<Full<Bytes>>,
    allowed: Vec<SocketAddr>,
    tls: TlsSettings,
    may_send: Permission,
    timeout: Duration,
) -> Result<Response, CallError> {
    let addresses = Vec::from_iter(allowed.iter().map(SocketAddr::to_string)).join(" or ");
    // The connector shares this out among the addresses.
    let patience = timeout.min(TIME_FOR_EACH_ADDRESS * allowed.len() as u32);
    let patience = if allowed.len() > 1 { Some(patience) } else { None };
    let resolver = service_fn(move |_| ready(Ok::<_, Infallible>(allowed.clone().into_iter())));
    let mut tcp = HttpConnector::new_with_resolver(resolver);
    tcp.enforce_http(false);
    tcp.set_connect_timeout(patience);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE));
    let tcp = ServiceExt::<http::Uri>::map_err(tcp, |error| CallError::Connect { addresses, cause: causes(&error) });

    let connector = HttpsConnector::new(tcp, tls.config, false, Arc::new(FixedServerNameResolver::new(tls.name)));
    let connector = connector.map_result(move |connected: Result<_, BoxError>| match connected {
        // Connecting can take long enough for the Lease to be lost.
        Ok(_) if !may_send() => Err(BoxError::from(CallError::NotLeader)),
        Err(error) if !error.is::<CallError>() => Err(CallError::Handshake(error.to_string()).into()),
        other => other,
    });

    let tasks = UntilCancelled(CancellationToken::new());
    let _close = tasks.0.clone().drop_guard();
    let client =
        Client::builder(tasks).pool_max_idle_per_host(0).http1_max_buf_size(limits::HTTP_HEAD_BYTES).build(connector);
    match client.request(request).await {
        Ok(response) => read(response).await,
        Err(error) => match error.source().and_then(|cause| cause.downcast_ref::<CallError>()) {
            Some(own) => Err(own.clone()),
            None => Err(CallError::Protocol(causes(&error))),
        },
    }
}

/// The client drives a connection in a task, which would outlive a cancelled call for as long as the peer reads nothing.
#[derive(Clone)]
struct UntilCancelled(CancellationToken);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for UntilCancelled {
    fn execute(&self, task: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}

async fn read(response: http::Response<Incoming>) -> Result<Response, CallError> {
    let (head, mut incoming) = response.into_parts();
    // hyper's own limit is only on a head that is still incomplete.
    let head_bytes: usize = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    if head_bytes > limits::HTTP_HEAD_BYTES {
        return Err(CallError::LargeHead);
    }
    // Copied, since a frame would keep the connection's whole buffer alive for as long as the response is kept.
    let mut body = Vec::new();
    while let Some(frame) = incoming.frame().await {
        let frame = frame.map_err(|error| CallError::Protocol(format!("{error}: {}", causes(&error))))?;
        let Ok(data) = frame.into_data() else { continue };
        if body.len() + data.len() > limits::HTTP_BODY_BYTES {
            return Err(CallError::LargeBody);
        }
        body.extend_from_slice(&data);
    }
    body.shrink_to_fit();
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let headers = head.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect();
    Ok(Response { status: head.status.as_u16(), headers, body: Body(body.into()) })
}

/// What lies below an error whose own text only names the step. hyper quotes nothing that was sent or received.
fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = anyhow::Chain::new(error.source().unwrap_or(error));
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}
