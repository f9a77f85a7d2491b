//! Why a call gave no usable result.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{}: {message}", kind.name())]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    /// A policy other than a reconciler returned an error.
    Error,
    /// A panic, or another WebAssembly trap.
    Trap,
    StackOverflow,
    Timeout,
    Memory,
    /// A result past its limit: too many keys or actions, or too large a body.
    Oversized,
    /// Too many reads, or too many bytes read.
    ReadLimit,
    LogFlood,
    /// A read, write or call that the manifest does not list.
    Ungranted,
    /// A result that makes no sense: bad JSON, a bad name, a target that was never read.
    Invalid,
    /// An object that is not cached could not be fetched, or a recording lacks the answer.
    Unanswered,
}

impl FailureKind {
    /// The serde form, and the metric label.
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Trap => "trap",
            Self::StackOverflow => "stack-overflow",
            Self::Timeout => "timeout",
            Self::Memory => "memory",
            Self::Oversized => "oversized",
            Self::ReadLimit => "read-limit",
            Self::LogFlood => "log-flood",
            Self::Ungranted => "ungranted",
            Self::Invalid => "invalid",
            Self::Unanswered => "unanswered",
        }
    }
}
