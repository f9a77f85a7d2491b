//! Sends every request to the API server, with a deadline, a rate limit and no hidden retries.
//!
//! `kube::core::Request` builds the requests, and escapes each name and parameter. kube's typed `Api` is not used: it
//! logs the whole of a body that it cannot parse, Secrets included, and has no deadline.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Method, Response, header};
use http_body_util::BodyExt;
use kube::client::Body;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::identity::{ConnectError, Identity, without_quotes};
use super::options::ClusterOptions;
use super::rate::TokenBucket;
use super::reply::{ServerWarnings, pause, refusal};
use super::term::Term;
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
    bucket: Option<Arc<Mutex<TokenBucket>>>,
    count: RequestCounter,
    server: String,
    warnings: ServerWarnings,
}

impl Connection {
    pub async fn new(options: &ClusterOptions, count: RequestCounter) -> Result<Arc<Self>, ConnectError> {
        let mut config = options.config().await?;
        // Its retries repeat a POST, and can hide minutes.
        config.default_retry = false;
        let mut bucket = None;
        if options.kube_api_qps > 0.0 {
            let interval = Duration::from_secs_f64(options.kube_api_qps.recip());
            bucket = Some(Arc::new(Mutex::new(TokenBucket::new(interval, options.kube_api_burst))));
        }
        let mut server = config.cluster_url.host().unwrap_or_default().to_owned();
        if let Some(port) = config.cluster_url.port() {
            server += &format!(":{port}");
        }
        let (options, warnings) = (options.clone(), ServerWarnings::default());
        Ok(Arc::new(Self { config, options, bucket, count, server, warnings }))
    }

    /// The Pod's namespace, or the context's.
    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// The host's own identity, or a service account's by its namespace and name.
    pub fn api(self: &Arc<Self>, account: Option<&(String, String)>) -> Result<Api, ConnectError> {
        let mut config = self.config.clone();
        if let Some((namespace, name)) = account {
            let auth = &mut config.auth_info;
            auth.impersonate = Some(format!("system:serviceaccount:{namespace}:{name}"));
            (auth.impersonate_uid, auth.impersonate_groups, auth.impersonate_user_extra) = (None, None, None);
        }
        let identity = Identity::new(config, None)?;
        Ok(Api { identity, connection: self.clone(), bucket: self.bucket.clone(), term: None })
    }
}

#[derive(Clone)]
pub struct Api {
    identity: Arc<Identity>,
    connection: Arc<Connection>,
    bucket: Option<Arc<Mutex<TokenBucket>>>,
    term: Option<Term>,
}

impl Api {
    /// The same, but it sends no write once the term has lapsed. That is checked after every wait, just before sending.
    #[must_use]
    pub fn during(&self, term: &Term) -> Self {
        Self { term: Some(term.clone()), ..self.clone() }
    }

    /// For the Lease, which must wait behind nothing: connections of its own, and no rate limit.
    pub(super) fn dedicated(&self) -> Result<Self, ConnectError> {
        Ok(Self { identity: self.identity.fork()?, bucket: None, ..self.clone() })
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
            let (code, refusal) = (head.status.as_u16(), refusal(head.status.as_u16(), &body));
            if code == 401 {
                self.identity.invalidate();
            }
            let Some(pause) = pause(&refusal, &head.headers) else { return Err(refusal) };
            // Also before giving up, since the caller's own backoff may be far shorter.
            tokio::time::sleep(pause).await;
            (tries, paused) = (tries + 1, paused + pause);
            let may_have_happened = code != 429 && request.method() != Method::GET;
            if may_have_happened || tries == MOST_TRIES || paused >= self.connection.options.request_timeout {
                return Err(refusal);
            }
        }
    }

    async fn send(&self, request: http::Request<Body>) -> Result<Response<Body>, ApiError> {
        if let Some(bucket) = &self.bucket {
            let wait = bucket.lock().reserve();
            tokio::time::sleep(wait).await;
        }
        let client = self.identity.client().await;
        let (method, uri) = (request.method().clone(), request.uri().clone());
        if method != Method::GET && self.term.as_ref().is_some_and(|term| !term.holds()) {
            return Err(ApiError::NotSent("this host no longer holds the lease".into()));
        }
        let in_flight = self.identity.in_flight();
        let response = self.within_time(client.send(request)).await;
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
        let mut root: &dyn Error = error;
        while let Some(source) = root.source() {
            root = source;
        }
        let (server, cause) = (&self.connection.server, without_quotes(root));
        ApiError::no_reply(format!("cannot reach the API server at {server}: {cause}"))
    }
}

/// Asks for the metadata-only form of this name. kube's own header has no fallback for a server that lacks it.
pub(super) fn accept_metadata(mut request: HttpRequest, form: &'static str) -> HttpRequest {
    let accept = format!("application/json;as={form};g=meta.k8s.io;v=v1,application/json");
    request.headers_mut().insert(header::ACCEPT, accept.parse().expect("a kind's name fits in a header"));
    request
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::NotSent(error.to_string())
    }
}
