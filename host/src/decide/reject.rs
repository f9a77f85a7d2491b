//! Short ways to fail a call, or to refuse its plan.

use crate::model::{Failure, FailureKind};

pub fn invalid<T>(message: impl Into<String>) -> Result<T, Failure> {
    Err(Failure::new(FailureKind::Invalid, message))
}

pub fn ungranted<T>(message: impl Into<String>) -> Result<T, Failure> {
    Err(Failure::new(FailureKind::Ungranted, message))
}

pub fn oversized<T>(message: impl Into<String>) -> Result<T, Failure> {
    Err(Failure::new(FailureKind::Oversized, message))
}
