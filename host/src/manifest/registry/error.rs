//! Why a pull or a push failed. A tenant may read these, so none quotes a server other than the registry.

use std::time::Duration;

use http::StatusCode;

use super::artifact::ArtifactError;
use super::credentials::CredentialsError;

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("{host} cannot be reached: {cause}")]
    Unreachable { host: String, cause: String },
    #[error("the registry has not finished answering within {} s", .0.as_secs())]
    Timeout(Duration),
    #[error("the registry answers {status}{detail}")]
    Status { status: StatusCode, detail: String },
    #[error("the registry asks for a login ({0}), and there is none for it in Docker's config or a pull Secret")]
    NoLogin(StatusCode),
    #[error("the registry refuses the login, or its access to this repository ({0})")]
    Denied(StatusCode),
    #[error("the registry leads to {origin}, which is refused: {objection}")]
    Elsewhere { origin: String, objection: &'static str },
    #[error("the registry's answer {0}")]
    Protocol(&'static str),
    #[error("the registry sends more than the {0} bytes that are allowed here")]
    Large(u64),
    #[error("it has been altered: what the registry sends for {0} has another digest")]
    Altered(String),
    #[error(transparent)]
    Credentials(#[from] CredentialsError),
}

impl RequestError {
    pub(super) fn is_not_found(&self) -> bool {
        matches!(self, Self::Status { status: StatusCode::NOT_FOUND, .. })
    }

    /// Whether the registry gave no verdict.
    pub(super) fn is_outage(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Timeout(_) => true,
            Self::Status { status, .. } => status.is_server_error() || matches!(status.as_u16(), 408 | 429),
            _ => false,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum PullError {
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error(transparent)]
    Artifact(#[from] ArtifactError),
    #[error("{0} is not signed, and --verify-key asks for a cosign signature")]
    Unsigned(String),
    #[error("{0} has no valid signature by a key of --verify-key")]
    WronglySigned(String),
    #[error("{0}; the cache has no copy with a signature by a key of --verify-key")]
    NoSignedCopy(RequestError),
}

impl PullError {
    pub(super) fn is_outage(&self) -> bool {
        matches!(self, Self::Request(cause) | Self::NoSignedCopy(cause) if cause.is_outage())
    }
}
