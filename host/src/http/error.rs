//! Why a call has no answer. The policy is shown this, so nothing here quotes a path, a header, a body or a key.

use std::net::IpAddr;
use std::time::Duration;

use crate::model::limits;

/// A library's error is kept as text, since it must outlive that library's wrapping and may be shared by many calls.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum CallError {
    #[error("the Pod has no address, or has ended")]
    PodWithoutAddress,
    #[error("the Pod's status.podIP is not an IP address")]
    BadPodAddress,
    #[error("refused: the Pod is on its node's network")]
    NodeNetwork,
    #[error("refused: {ip} is {objection}")]
    ForbiddenAddress { ip: IpAddr, objection: &'static str },
    #[error("cannot resolve {name}: {cause}")]
    Unresolved { name: String, cause: String },
    #[error("the name has no address")]
    NameWithoutAddress,

    #[error("the TLS server name is neither a DNS name nor an IP address")]
    BadServerName,
    #[error("the TLS CA holds no valid PEM certificate")]
    BadCa,
    #[error("the TLS identity holds no PEM certificate")]
    NoCertificate,
    #[error("the TLS identity holds no unencrypted PEM private key")]
    NoPrivateKey,
    #[error("the TLS identity cannot be used: {0}")]
    BadIdentity(String),
    #[error("the system has no root certificates: give the call a CA, or set SSL_CERT_FILE")]
    NoSystemRoots,

    #[error("the request is not valid HTTP")]
    BadRequest,
    #[error("not sent, because this replica does not hold the lease")]
    NotLeader,
    #[error("cannot connect to {addresses}: {cause}")]
    Connect { addresses: String, cause: String },
    #[error("TLS handshake failed: {0}")]
    Handshake(String),
    #[error("{0}")]
    Protocol(String),
    #[error("the response's headers are too large: over {} bytes", limits::HTTP_HEAD_BYTES)]
    LargeHead,
    #[error("the response's body exceeds {} bytes", limits::HTTP_BODY_BYTES)]
    LargeBody,
    #[error("timed out after {0:?}")]
    Timeout(Duration),
}
