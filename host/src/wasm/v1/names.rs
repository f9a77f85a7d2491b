//! Kinds and keys, between the interface's form and the model's. What a policy gives is held to the limit on text.

use super::bindings::trimtab::policy::types;
use crate::model::{Failure, FailureKind, Key, Kind, limits};

pub fn oversized(what: &str, limit: usize, unit: &str) -> Failure {
    Failure::new(FailureKind::Oversized, format!("{what} is past the limit of {limit} {unit}"))
}

pub fn short<'a>(text: &'a str, what: &str) -> Result<&'a str, Failure> {
    if text.len() <= limits::TEXT_BYTES { Ok(text) } else { Err(oversized(what, limits::TEXT_BYTES, "bytes")) }
}

pub fn kind(kind: &types::Kind) -> Result<Kind, Failure> {
    Ok(Kind::new(short(&kind.api_version, "an apiVersion")?, short(&kind.kind, "a kind")?))
}

pub fn key(key: &types::Key) -> Result<Key, Failure> {
    let namespace = key.namespace.as_deref().map(|namespace| short(namespace, "a namespace")).transpose()?;
    Ok(Key::new(namespace, short(&key.name, "a name")?))
}

impl From<&Kind> for types::Kind {
    fn from(kind: &Kind) -> Self {
        Self { api_version: kind.api_version.to_string(), kind: kind.kind.to_string() }
    }
}

impl From<&Key> for types::Key {
    fn from(key: &Key) -> Self {
        Self { namespace: key.namespace().map(str::to_owned), name: key.name().to_owned() }
    }
}
