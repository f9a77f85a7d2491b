//! Requests to the API server, with deadlines, a rate limit and no hidden retries.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::{Method, Response, header};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;
use serde_json::Value;

use super::identity::{Identity, unquoted};
use super::rate::Bucket;
use super::reply::{Warnings, pause, refusal};
use super::{Term, positive_duration};
use crate::model::ApiError;

/// How often a request is sent to a server that asks for a pause; client-go's figure.
const MOST_TRIES: usize = 10;

#[derive(Clone, clap::Args)]
#[group(id = "cluster")]
#[command(next_help_heading = "Cluster")]
pub struct Options {
    /// The kubeconfig file [default: $KUBECONFIG, else ~/.kube/config, else the Pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Requests a second; 0 leaves the limit to the API server's priority and fairness
    #[arg(long, default_value_t = 0.0, value_name = "N", value_parser = rate)]
    kube_api_qps: f64,
    /// Requests that may go at once under --kube-api-qps
    #[arg(long, default_value_t = 30, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    kube_api_burst: u32,
    /// How long a write, a read or one page of a list may take
    #[arg(long, default_value = "60s", value_name = "DURATION", value_parser = positive_duration)]
    request_timeout: Duration,
    /// How long a watch stays on one connection, which bounds how long a silent stall can last
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = positive_duration)]
    watch_timeout: Duration,
}

fn rate(text: &str) -> Result<f64, String> {
    let sane = text.parse().ok().filter(|rate| *rate == 0.0 || (0.001..=1e6).contains(rate));
    sane.ok_or_else(|| "expected 0, or a number from 0.001 to 1000000".to_owned())
}

impl Options {
    /// Whether the user named the cluster, so that failing to find it is bad input rather than a reason to wait.
    pub fn is_explicit(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    async fn config(&self) -> anyhow::Result<kube::Config> {
        let choice = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Ok(match &self.kubeconfig {
            Some(path) => {
                let file = Kubeconfig::read_from(path).map_err(|error| unquoted(&error));
                let config = async { anyhow::Ok(kube::Config::from_custom_kubeconfig(file?, &choice).await?) };
                config.await.with_context(|| format!("cannot use the kubeconfig {}", path.display()))?
            }
            None if self.context.is_some() => {
                kube::Config::from_kubeconfig(&choice).await.map_err(|error| unquoted(&error))?
            }
            None => kube::Config::infer()
                .await
                .map_err(|error| unquoted(&error))
                .context("found no kubeconfig, and this is not a Pod")?,
        })
    }
}

/// Told the server's address, the method and the status of each request; no status means no reply.
pub type RequestCounter = Box<dyn Fn(&str, &Method, Option<u16>) + Send + Sync>;

/// What all identities share.
pub struct Connection {
    config: kube::Config,
    options: Options,
    bucket: Option<Mutex<Bucket>>,
    count: RequestCounter,
    server: String,
    warnings: Warnings,
}

impl Connection {
    pub async fn new(options: &Options, count: RequestCounter) -> anyhow::Result<Arc<Self>> {
        let mut config = options.config().await?;
        // Its retries repeat a POST, and can hide minutes.
        config.default_retry = false;
        let limited = options.kube_api_qps > 0.0;
        let bucket =
            limited.then(|| Bucket::new(Duration::from_secs_f64(options.kube_api_qps.recip()), options.kube_api_burst));
        let url = &config.cluster_url;
        let server = format!(
            "{}{}",
            url.host().unwrap_or_default(),
            url.port().map(|port| format!(":{port}")).unwrap_or_default()
        );
        let (options, bucket) = (options.clone(), bucket.map(Mutex::new));
        Ok(Arc::new(Self { config, options, bucket, count, server, warnings: Warnings::default() }))
    }

    /// The Pod's namespace, or the context's.
    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// The host's own identity, or a service account's by its namespace and name.
    pub fn api(self: &Arc<Self>, account: Option<&(String, String)>) -> anyhow::Result<Api> {
        let mut config = self.config.clone();
        if let Some((namespace, name)) = account {
            let auth = &mut config.auth_info;
            auth.impersonate = Some(format!("system:serviceaccount:{namespace}:{name}"));
            (auth.impersonate_uid, auth.impersonate_groups, auth.impersonate_user_extra) = (None, None, None);
        }
        Ok(Api { identity: Identity::new(config)?, connection: self.clone() })
    }
}

#[derive(Clone)]
pub struct Api {
    identity: Arc<Identity>,
    connection: Arc<Connection>,
}

pub(super) struct Request<'a> {
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: Bytes,
    /// Checked just before each send.
    pub term: Option<&'a Term>,
    /// The lease must not wait behind other requests.
    pub urgent: bool,
}

impl<'a> Request<'a> {
    pub fn get(path: String) -> Self {
        let json = "application/json";
        Self {
            method: Method::GET,
            path,
            accept: json,
            content_type: json,
            body: Bytes::new(),
            term: None,
            urgent: false,
        }
    }

    pub fn with_body(method: Method, path: String, body: &Value, term: Option<&'a Term>) -> Self {
        Self { method, body: body.to_string().into(), term, ..Self::get(path) }
    }
}

impl Api {
    /// The same identity on connections of its own. What casts doubt on those casts doubt on this one's too.
    pub fn scout(&self) -> anyhow::Result<Self> {
        Ok(Self { identity: self.identity.scout()?, connection: self.connection.clone() })
    }

    pub(super) fn watch_timeout(&self) -> Duration {
        self.connection.options.watch_timeout
    }

    /// The body of a successful reply.
    pub(super) async fn text(&self, request: Request<'_>) -> Result<String, ApiError> {
        let body = self.within_time(self.open(request).await?.into_body().collect_bytes()).await?;
        String::from_utf8(body.into()).map_err(|_| ApiError::no_reply("the reply is not UTF-8"))
    }

    /// Hands over the body of a successful reply as it arrives.
    pub(super) async fn pieces(&self, request: Request<'_>, mut each: impl FnMut(&[u8])) -> Result<(), ApiError> {
        let mut body = self.open(request).await?.into_body();
        let read = async {
            while let Some(frame) = body.frame().await {
                frame?.data_ref().inspect(|data| each(data));
            }
            Ok(())
        };
        self.within_time(read).await
    }

    pub(super) async fn json(&self, request: Request<'_>) -> Result<Value, ApiError> {
        serde_json::from_str(&self.text(request).await?).map_err(|_| ApiError::no_reply("the reply is not JSON"))
    }

    /// A successful reply whose body is still to come.
    pub(super) async fn open(&self, request: Request<'_>) -> Result<Response<Body>, ApiError> {
        let (mut tries, mut paused) = (0, Duration::ZERO);
        loop {
            let response = self.send(&request).await?;
            if response.status().is_success() {
                return Ok(response);
            }
            let (head, body) = response.into_parts();
            let (code, body) = (head.status.as_u16(), self.within_time(body.collect_bytes()).await.unwrap_or_default());
            if code == 401 {
                self.identity.distrust();
            }
            let Some(pause) = pause(code, &head.headers, &body) else { return Err(refusal(code, &body)) };
            // Also before giving up, since the caller's own backoff may be far shorter.
            tokio::time::sleep(pause).await;
            (tries, paused) = (tries + 1, paused + pause);
            let may_have_happened = code != 429 && request.method != Method::GET;
            if may_have_happened || tries == MOST_TRIES || paused >= self.connection.options.request_timeout {
                return Err(refusal(code, &body));
            }
        }
    }

    async fn send(&self, request: &Request<'_>) -> Result<Response<Body>, ApiError> {
        let Connection { bucket, count, server, warnings, .. } = &*self.connection;
        if let Some(wait) = bucket.as_ref().filter(|_| !request.urgent).map(|bucket| bucket.lock().reserve()) {
            tokio::time::sleep(wait).await;
        }
        let client = self.identity.client().await;
        if request.term.is_some_and(|term| !term.holds()) {
            return Err(ApiError::NotSent("this host no longer holds the lease".into()));
        }
        let mut builder = http::Request::builder()
            .method(&request.method)
            .uri(&request.path)
            .header(header::ACCEPT, request.accept)
            .header(header::USER_AGENT, concat!("trimtab/", env!("CARGO_PKG_VERSION")));
        if !request.body.is_empty() {
            builder = builder.header(header::CONTENT_TYPE, request.content_type);
        }
        let built =
            builder.body(Body::from(request.body.clone())).map_err(|error| ApiError::NotSent(error.to_string()))?;
        let awaiting = self.identity.awaiting();
        let response = self.within_time(client.send(built)).await;
        if let Ok(response) = &response {
            awaiting.answered();
            warnings.log(&request.path, response.headers());
        }
        count(server, &request.method, response.as_ref().ok().map(|response| response.status().as_u16()));
        response
    }

    pub(super) async fn within_time<T>(
        &self,
        work: impl Future<Output = Result<T, kube::Error>>,
    ) -> Result<T, ApiError> {
        let Connection { options, server, .. } = &*self.connection;
        match tokio::time::timeout(options.request_timeout, work).await {
            Ok(result) => result.map_err(|error| self.unreachable(&error)),
            Err(_) => Err(ApiError::no_reply(format!(
                "the API server at {server} did not answer within {:?}",
                options.request_timeout
            ))),
        }
    }

    pub(super) fn unreachable(&self, error: &kube::Error) -> ApiError {
        let root = std::iter::successors(Some(error as &dyn Error), |error| (*error).source()).last().unwrap_or(error);
        ApiError::no_reply(format!("cannot reach the API server at {}: {}", self.connection.server, unquoted(root)))
    }
}
