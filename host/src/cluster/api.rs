//! Sends every request to the API server, with a deadline, a rate limit and no hidden retries.
//!
//! `kube::core::Request` builds the requests, and escapes each name and parameter. kube's typed `Api` is not used: it
//! logs the whole of a body that it cannot parse, Secrets included, and has no deadline.

use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use http::{HeaderMap, HeaderValue, Method, Response, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::de::DeserializeOwned;

use super::advice::{ConnectError, never_connected, root_cause};
use super::credentials::{Credentials, impersonation};
use super::options::ClusterOptions;
use super::pool::Pool;
use super::rate::{Share, TokenBucket};
use super::reply::{ServerWarnings, may_refuse_certificate, pause, refusal_at};
use super::term::Term;
use super::{kubeconfig, open_files, renewable};
use crate::model::ApiError;

/// How often a request is sent to a server that asks for a pause; client-go's figure.
const MOST_TRIES: usize = 10;
const USER_AGENT: HeaderValue = HeaderValue::from_static(concat!("trimtab/", env!("CARGO_PKG_VERSION")));

pub(super) type HttpRequest = http::Request<Vec<u8>>;

/// Told the server's address, the method and the status of each request; no status means no reply.
pub type RequestCounter = Box<dyn Fn(&str, &Method, Option<u16>) + Send + Sync>;

/// What all identities share.
pub struct Connection {
    config: kube::Config,
    options: ClusterOptions,
    credentials: Credentials,
    pool: Arc<Pool>,
    share: Option<Share>,
    count: RequestCounter,
    server: String,
    warnings: ServerWarnings,
}

impl Connection {
    /// Reads the kubeconfig and gets the first credentials, on other threads. It sends no request to the cluster.
    pub async fn new(options: &ClusterOptions, count: RequestCounter) -> Result<Arc<Self>, ConnectError> {
        open_files::limit();
        let ClusterOptions { kubeconfig: file, context, request_timeout, .. } = options.clone();
        let found = renewable::runtime()?.spawn_blocking(move || kubeconfig::find(file.as_deref(), context.as_deref()));
        let config = found.await.map_err(|error| ConnectError::Client(error.to_string()))??;
        let credentials = Credentials::new(config.clone(), request_timeout)?;
        let pool = Pool::new(config.clone(), credentials.header().await?.is_some(), request_timeout)?;
        pool.client().await?;
        let mut share = None;
        if options.kube_api_qps > 0.0 {
            let interval = Duration::from_secs_f64(options.kube_api_qps.recip());
            share = Some(Share::of(TokenBucket::new(interval, options.kube_api_burst)));
        }
        let (server, options, warnings) = (address(&config.cluster_url), options.clone(), ServerWarnings::default());
        Ok(Arc::new(Self { config, options, credentials, pool, share, count, server, warnings }))
    }

    /// The Pod's namespace, or the context's.
    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// The host's own identity, or a service account's by its namespace and name.
    pub fn api(self: &Arc<Self>, account: Option<&(String, String)>) -> Result<Api, ConnectError> {
        Ok(Api {
            connection: self.clone(),
            impersonation: Arc::new(impersonation(&self.config, account)?),
            pool: self.pool.clone(),
            share: self.share.as_ref().map(Share::another),
            term: None,
        })
    }
}

/// Its host and port, without any password.
fn address(url: &http::Uri) -> String {
    url.authority().iter().filter_map(|authority| authority.as_str().rsplit('@').next()).collect()
}

#[derive(Clone)]
pub struct Api {
    connection: Arc<Connection>,
    impersonation: Arc<HeaderMap>,
    pool: Arc<Pool>,
    share: Option<Share>,
    term: Option<Term>,
}

impl Api {
    /// For one controller. It has its own share of the rate limit, and sends no write once the term has lapsed. That is
    /// checked after every wait, just before sending.
    #[must_use]
    pub fn during(&self, term: &Term) -> Self {
        Self { term: Some(term.clone()), ..self.with_own_share() }
    }

    /// The same, but under the rate limit its requests do not queue behind those of `self`.
    pub(super) fn with_own_share(&self) -> Self {
        Self { share: self.share.as_ref().map(Share::another), ..self.clone() }
    }

    /// For the Lease, which must wait behind nothing: connections of its own, and no rate limit.
    pub(super) fn dedicated(&self) -> Result<Self, ConnectError> {
        Ok(Self { pool: self.pool.fork()?, share: None, ..self.clone() })
    }

    pub(super) fn watch_timeout(&self) -> Duration {
        self.connection.options.watch_timeout
    }

    /// The body of a successful reply.
    pub(super) async fn text(&self, request: HttpRequest) -> Result<String, ApiError> {
        let body = self.within_time(self.open(request).await?.into_body().collect_bytes()).await?;
        String::from_utf8(body.into()).map_err(|_| ApiError::no_reply("the reply is not UTF-8"))
    }

    pub(super) async fn json<T: DeserializeOwned>(&self, request: HttpRequest) -> Result<T, ApiError> {
        // The parser's error is left out, since it may quote the body.
        let unexpected = |_| ApiError::no_reply("the reply is not the JSON that was asked for");
        serde_json::from_str(&self.text(request).await?).map_err(unexpected)
    }

    /// Hands over the body of a successful reply as it arrives.
    pub(super) async fn chunks(&self, request: HttpRequest, mut each: impl FnMut(&[u8])) -> Result<(), ApiError> {
        let mut body = self.open(request).await?.into_body();
        let read = async {
            while let Some(frame) = body.frame().await {
                if let Some(data) = frame?.data_ref() {
                    each(data);
                }
            }
            Ok(())
        };
        self.within_time(read).await
    }

    /// A successful reply whose body is still to come.
    pub(super) async fn open(&self, mut request: HttpRequest) -> Result<Response<Body>, ApiError> {
        request.headers_mut().insert(header::USER_AGENT, USER_AGENT);
        request.headers_mut().entry(header::ACCEPT).or_insert(HeaderValue::from_static("application/json"));
        request.headers_mut().extend(HeaderMap::clone(&self.impersonation));
        let request = request.map(bytes::Bytes::from);
        let (mut tries, mut paused) = (0, Duration::ZERO);
        loop {
            let response = self.send(request.clone().map(Body::from)).await?;
            if response.status().is_success() {
                return Ok(response);
            }
            let (head, body) = response.into_parts();
            // The code says enough if the rest is lost.
            let body = self.within_time(body.collect_bytes()).await.unwrap_or_default();
            let code = head.status.as_u16();
            let mut refusal = refusal_at(request.uri().path(), code, &body);
            if code == 401 {
                self.connection.credentials.reject();
            }
            if code == 401 || may_refuse_certificate(code, &body) {
                self.pool.invalidate();
                if let (ApiError::Status { message, .. }, Some(problem)) = (&mut refusal, self.renewal_problem()) {
                    *message += &format!("; {problem}");
                }
            }
            let Some(pause) = pause(request.method(), &refusal, &head.headers) else { return Err(refusal) };
            // Also before giving up, since the caller's own backoff may be far shorter.
            tokio::time::sleep(pause).await;
            (tries, paused) = (tries + 1, paused + pause);
            let may_have_happened = code != 429 && request.method() != Method::GET;
            if may_have_happened || tries == MOST_TRIES || paused >= self.connection.options.request_timeout {
                return Err(refusal);
            }
        }
    }

    /// The reply to a request for a WebSocket, whatever its status. Like a write, it is sent only during the term.
    pub(super) async fn upgrade(&self, mut request: http::Request<Body>) -> Result<Response<Body>, ApiError> {
        request.headers_mut().insert(header::USER_AGENT, USER_AGENT);
        request.headers_mut().extend(HeaderMap::clone(&self.impersonation));
        self.send(request).await
    }

    async fn send(&self, mut request: http::Request<Body>) -> Result<Response<Body>, ApiError> {
        if let Some(share) = &self.share {
            share.wait().await;
        }
        if let Some(authorization) = self.connection.credentials.header().await? {
            request.headers_mut().insert(header::AUTHORIZATION, authorization);
        }
        let client = self.pool.client().await?;
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let has_effect = method != Method::GET || request.headers().contains_key(header::UPGRADE);
        if has_effect && self.term.as_ref().is_some_and(|term| !term.holds()) {
            return Err(ApiError::NotSent("this host no longer holds the lease".into()));
        }
        let in_flight = self.pool.in_flight();
        let sending = client.send(request).inspect_err(|error| {
            // A certificate on either side may have been replaced. A peer that refuses ours may just hang up.
            if !never_connected(error) {
                self.pool.invalidate();
            }
        });
        let response = self.within_time(sending).await;
        let Connection { count, server, warnings, .. } = &*self.connection;
        if let Ok(response) = &response {
            in_flight.answered();
            warnings.log(uri.path(), response.headers());
        }
        count(server, &method, response.as_ref().ok().map(|response| response.status().as_u16()));
        response
    }

    async fn within_time<T>(&self, work: impl Future<Output = Result<T, kube::Error>>) -> Result<T, ApiError> {
        let (server, limit) = (&self.connection.server, self.connection.options.request_timeout);
        match tokio::time::timeout(limit, work).await {
            Ok(result) => result.map_err(|error| self.unreachable(&error)),
            Err(_) => Err(ApiError::no_reply(format!("the API server at {server} did not answer within {limit:?}"))),
        }
    }

    pub(super) fn unreachable(&self, error: &kube::Error) -> ApiError {
        let Connection { server, config, .. } = &*self.connection;
        let through = config.proxy_url.as_ref().map(|proxy| format!(" through the proxy {}", address(proxy)));
        let mut message = format!("cannot reach the API server at {server}{}: ", through.unwrap_or_default());
        message += &root_cause(error);
        if config.proxy_url.as_ref().is_some_and(has_socks_password) {
            message += "; a SOCKS proxy is sent no password, so use one that needs none, or an HTTP proxy";
        }
        if let Some(problem) = self.pool.problem() {
            message += &format!("; {problem}");
        }
        ApiError::no_reply(message)
    }

    fn renewal_problem(&self) -> Option<String> {
        self.connection.credentials.problem().or_else(|| self.pool.problem())
    }
}

fn has_socks_password(proxy: &http::Uri) -> bool {
    matches!(proxy.scheme_str(), Some("socks5" | "socks5h"))
        && proxy.authority().is_some_and(|authority| authority.as_str().contains('@'))
}

/// Turns a merge patch into a JSON Patch with the same body. kube's own variant takes only a parsed one.
pub(super) fn as_json_patch(mut request: HttpRequest) -> HttpRequest {
    request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json-patch+json"));
    request
}

/// Asks for the metadata-only form of this name. kube's own header has no fallback for a server that lacks it.
pub(super) fn accept_metadata(mut request: HttpRequest, form: &'static str) -> HttpRequest {
    let accept = format!("application/json;as={form};g=meta.k8s.io;v=v1,application/json");
    request.headers_mut().insert(header::ACCEPT, accept.parse().expect("a kind's name fits in a header"));
    request
}

impl From<ConnectError> for ApiError {
    fn from(error: ConnectError) -> Self {
        Self::NotSent(error.to_string())
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::NotSent(error.to_string())
    }
}
