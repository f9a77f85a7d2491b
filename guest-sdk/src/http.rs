//! HTTP requests that the host sends for a policy.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::{Key, Object, Result};

/// Whom a [`Request`] goes to. The manifest's `calls` must grant it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Peer {
    /// A Pod that this call read, and a port.
    Pod(Key, u16),
    /// A Service and a port.
    Service(Key, u16),
    /// A scheme, host and port.
    Origin(String),
}

impl Peer {
    /// A port of this Pod. The call is cancelled if the Pod goes.
    pub fn pod(pod: &Object, port: u16) -> Self {
        Self::Pod(pod.key().clone(), port)
    }

    /// A port of a Service.
    pub fn service(key: impl Into<Key>, port: u16) -> Self {
        Self::Service(key.into(), port)
    }

    /// Such as `https://dns.example.org`.
    pub fn origin(origin: impl Into<String>) -> Self {
        Self::Origin(origin.into())
    }
}

/// How a [`Request`] uses TLS. The default trusts the system's roots.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let secret = Object::new(SECRET, "shop/db-tls").with_secret("ca.crt", "-----BEGIN CERTIFICATE-----");
/// let tls = Tls::default().ca(secret.secret("ca.crt")?).server_name("db.shop.svc");
/// assert!(Request::get(Peer::service("shop/db", 8443), "/health").tls(tls).tls.is_some());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Tls {
    /// The certificates to trust, as PEM.
    pub ca: Option<String>,
    /// A client certificate and its key, as PEM.
    pub identity: Option<String>,
    /// The name that the server's certificate must have.
    pub server_name: Option<String>,
}

impl Tls {
    /// Trusts these certificates alone.
    pub fn ca(self, pem: impl Into<String>) -> Self {
        Self { ca: Some(pem.into()), ..self }
    }

    /// Presents a client certificate.
    pub fn identity(self, certificate_pem: &str, key_pem: &str) -> Self {
        Self { identity: Some(format!("{certificate_pem}\n{key_pem}")), ..self }
    }

    /// Expects this name rather than the peer's.
    pub fn server_name(self, name: impl Into<String>) -> Self {
        Self { server_name: Some(name.into()), ..self }
    }
}

/// An HTTP request. It may take 30 seconds unless [`timeout`](Self::timeout()) says otherwise.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let path = format!("/records/{}", Request::escape("a/b c"));
/// let request = Request::put(Peer::origin("https://dns.example.org"), path).bearer("hunter2").json(&json!({"ttl": 60}));
///
/// assert_eq!(request.path, "/records/a%2Fb%20c");
/// assert_eq!(request.body, br#"{"ttl":60}"#);
/// assert!(!format!("{request:?}").contains("hunter2"));
/// ```
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Request {
    /// Whom it goes to.
    pub peer: Peer,
    /// `None` is plain HTTP, except to an `https` origin.
    pub tls: Option<Tls>,
    /// Such as `POST`.
    pub method: String,
    /// From the first slash, with any query.
    pub path: String,
    /// Names and values.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
    /// How long it may take in all.
    pub timeout: Duration,
}

impl Request {
    /// A request with any method.
    pub fn new(method: impl Into<String>, peer: Peer, path: impl Into<String>) -> Self {
        let (method, path, timeout) = (method.into(), path.into(), Duration::from_secs(30));
        Self { peer, tls: None, method, path, headers: Vec::new(), body: Vec::new(), timeout }
    }

    /// A `GET`.
    pub fn get(peer: Peer, path: impl Into<String>) -> Self {
        Self::new("GET", peer, path)
    }

    /// A `POST`.
    pub fn post(peer: Peer, path: impl Into<String>) -> Self {
        Self::new("POST", peer, path)
    }

    /// A `PUT`.
    pub fn put(peer: Peer, path: impl Into<String>) -> Self {
        Self::new("PUT", peer, path)
    }

    /// A `DELETE`.
    pub fn delete(peer: Peer, path: impl Into<String>) -> Self {
        Self::new("DELETE", peer, path)
    }

    /// Percent-encodes text for one segment of a path, or for a name or value in a query.
    pub fn escape(text: &str) -> String {
        let only_dots = text.bytes().all(|byte| byte == b'.');
        text.bytes().fold(String::new(), |mut out, byte| {
            if byte.is_ascii_alphanumeric() || b"-_~.".contains(&byte) && !only_dots {
                out.push(byte.into());
            } else {
                let _ = write!(out, "%{byte:02X}");
            }
            out
        })
    }

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Adds a bearer token, without the line break that one read from a file often has.
    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", format!("Bearer {}", token.trim()))
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets a JSON body and its content type.
    pub fn json(self, body: &Value) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    /// Uses TLS.
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Sets how long it may take, up to a day.
    pub fn timeout(self, timeout: impl Into<Duration>) -> Self {
        Self { timeout: timeout.into(), ..self }
    }
}

/// Only the method, the path without its query, and the peer: the rest can hold credentials.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.split_once('?').map_or(self.path.as_str(), |(path, _)| path);
        write!(f, "{} {path} to {:?}", self.method, self.peer)
    }
}

/// An HTTP response.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let response = Response::new(201, r#"{"id": 7}"#).with_header("Location", "/records/7");
/// assert!(response.is_success());
/// assert_eq!(response.header("location"), Some("/records/7"));
/// assert_eq!(response.json::<Value>()?["id"], 7);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// Names and values.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
}

impl Response {
    /// A response, for tests.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    /// Adds a header, for tests.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        self.status / 100 == 2
    }

    /// The first header of this name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The body as text, with anything that is not UTF-8 replaced.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// The body as JSON.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        Ok(serde_json::from_slice(&self.body)?)
    }
}

/// How far a call has come. A result stays until its id is called again or forgotten, or the host restarts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// The host knows of no call with this id.
    Unsent,
    /// It is under way, or waits its turn.
    Pending,
    /// The peer answered, with any status.
    Answered(Response),
    /// There was no answer. The peer may have acted all the same.
    Failed(String),
}

impl From<Response> for Progress {
    fn from(response: Response) -> Self {
        Self::Answered(response)
    }
}
