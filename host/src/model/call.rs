//! HTTP calls and commands, as a policy describes them and learns of their end.

use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Key;

/// Keeps an HTTP call alive. Dropping it cancels the call.
pub type CallHandle = Box<dyn Send>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    pub key: Key,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Peer {
    Pod(Endpoint),
    Service(Endpoint),
    Origin(String),
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod(Endpoint { key, port }) => write!(f, "Pod {key} port {port}"),
            Self::Service(Endpoint { key, port }) => write!(f, "Service {key} port {port}"),
            Self::Origin(origin) => f.write_str(origin),
        }
    }
}

/// PEM text.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tls {
    pub ca: Option<String>,
    pub identity: Option<String>,
    pub server_name: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Request {
    pub peer: Peer,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    pub method: String,
    pub path: String,
    #[serde(default)]
    pub headers: Vec<(String, String)>,
    #[serde(default)]
    pub body: Body,
    pub timeout_ms: u32,
}

/// Leaves out headers, keys, the query and the body, any of which can hold a credential.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} on {}", self.method, self.path.split('?').next().unwrap_or_default(), self.peer)
    }
}

/// A command to run in a container. No shell reads it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Exec {
    pub pod: Key,
    pub container: String,
    pub command: Vec<String>,
    pub timeout_ms: u32,
}

/// Leaves out the arguments, which can hold a credential.
impl fmt::Debug for Exec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = self.command.first().map_or("", String::as_str);
        write!(f, "exec {program:?} in container {:?} of Pod {}", self.container, self.pod)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum CallRequest {
    Http(Request),
    Exec(Exec),
}

impl CallRequest {
    pub fn pod(&self) -> Option<&Key> {
        match self {
            Self::Http(Request { peer: Peer::Pod(Endpoint { key, .. }), .. }) | Self::Exec(Exec { pod: key, .. }) => {
                Some(key)
            }
            Self::Http(_) => None,
        }
    }

    /// `None` for an origin.
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Http(Request { peer: Peer::Service(service), .. }) => service.key.namespace(),
            _ => self.pod()?.namespace(),
        }
    }

    /// Whom it goes to, for a message.
    pub fn peer(&self) -> String {
        match self {
            Self::Http(request) => request.peer.to_string(),
            Self::Exec(exec) => format!("Pod {} container {}", exec.pod, exec.container),
        }
    }

    pub fn timeout(&self) -> Duration {
        let (Self::Http(Request { timeout_ms, .. }) | Self::Exec(Exec { timeout_ms, .. })) = self;
        Duration::from_millis((*timeout_ms).into())
    }
}

impl fmt::Debug for CallRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(request) => request.fmt(f),
            Self::Exec(exec) => exec.fmt(f),
        }
    }
}

/// What a command left behind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Output {
    pub exit_code: i32,
    #[serde(default)]
    pub stdout: Body,
    #[serde(default)]
    pub stderr: Body,
    /// Whether a stream was cut at the limit.
    #[serde(default)]
    pub truncated: bool,
}

/// How the last request of a poll ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Polled {
    /// `answered` or `failed`.
    pub last: Progress,
    /// Since it ended.
    #[serde(default)]
    pub age_ms: u64,
    /// Since the first of the requests in a row that ended alike.
    #[serde(default)]
    pub unchanged_ms: u64,
    /// Since the first of the requests in a row that got no 2xx.
    #[serde(default)]
    pub failing_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Response {
    pub status: u16,
    #[serde(default)]
    pub headers: Vec<(String, String)>,
    #[serde(default)]
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Progress {
    Unsent,
    Pending,
    Answered(Response),
    Exited(Output),
    Failed(String),
}

impl Progress {
    /// The bytes that the peer sent.
    pub fn size(&self) -> usize {
        match self {
            Self::Answered(Response { headers, body, .. }) => {
                body.0.len() + headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
            }
            Self::Exited(output) => output.stdout.0.len() + output.stderr.0.len(),
            Self::Unsent | Self::Pending | Self::Failed(_) => 0,
        }
    }
}

/// Written as text where it is UTF-8, else as `{base64: ...}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, JsonSchema)]
#[schemars(with = "BodyForm")]
pub struct Body(pub Bytes);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "text, or {base64: ...}")]
enum BodyForm {
    Text(String),
    Binary { base64: String },
}

impl Serialize for Body {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match std::str::from_utf8(&self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => BodyForm::Binary { base64: STANDARD.encode(&self.0) }.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Body {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match BodyForm::deserialize(deserializer)? {
            BodyForm::Text(text) => text.into(),
            BodyForm::Binary { base64 } => STANDARD.decode(base64).map_err(serde::de::Error::custom)?.into(),
        }))
    }
}
