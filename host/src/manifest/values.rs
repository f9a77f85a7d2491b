//! The small things that a manifest is made of: names, numbers, sizes and durations.

use std::borrow::Cow;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use super::duration::{DurationError, parse_duration};

#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error("`{0}` must be at most 63 lower-case letters, digits and inner dashes")]
    DnsLabel(String),
    #[error("`{0}` must be at most 63 lower-case letters, digits, inner dashes and dots")]
    ControllerName(String),
    #[error("`{0}` is not a service account, which is written NAMESPACE:NAME")]
    ServiceAccount(String),
    #[error("expected a whole number from 1 to {0}")]
    Whole(usize),
}

/// Lower-case letters and digits, with dashes inside.
pub fn is_dns_label(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 63 && text.starts_with(plain) && text.ends_with(plain) && text.chars().all(|c| plain(c) || c == '-')
}

pub fn is_dns_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("pattern" = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", "maxLength" = 63))]
pub struct DnsLabel(pub String);

impl TryFrom<String> for DnsLabel {
    type Error = ValueError;

    fn try_from(text: String) -> Result<Self, ValueError> {
        if is_dns_label(&text) { Ok(Self(text)) } else { Err(ValueError::DnsLabel(text)) }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("pattern" = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$", "maxLength" = 63))]
pub struct ControllerName(pub String);

impl TryFrom<String> for ControllerName {
    type Error = ValueError;

    fn try_from(text: String) -> Result<Self, ValueError> {
        if is_dns_name(&text) && text.len() <= 63 { Ok(Self(text)) } else { Err(ValueError::ControllerName(text)) }
    }
}

/// `NAMESPACE:NAME`, also with a slash.
pub fn service_account(text: &str) -> Result<(String, String), ValueError> {
    match text.strip_prefix("system:serviceaccount:").unwrap_or(text).split_once([':', '/']) {
        Some((namespace, name)) if is_dns_label(namespace) && is_dns_name(name) => Ok((namespace.into(), name.into())),
        _ => Err(ValueError::ServiceAccount(text.to_owned())),
    }
}

// Text that may look like a number, and so needs no quotes.
#[derive(Deserialize, JsonSchema)]
#[serde(from = "Value")]
#[schemars(extend("type" = ["string", "integer"]))]
pub struct Scalar(pub String);

impl From<Value> for Scalar {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => Self(text),
            other => Self(other.to_string()),
        }
    }
}

/// From 1 to `MOST`. Also in quotes, as templates write numbers.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Scalar")]
pub struct Whole<const MOST: usize>(pub usize);

impl<const MOST: usize> TryFrom<Scalar> for Whole<MOST> {
    type Error = ValueError;

    fn try_from(Scalar(text): Scalar) -> Result<Self, ValueError> {
        text.parse().ok().filter(|number| (1..=MOST).contains(number)).map(Self).ok_or(ValueError::Whole(MOST))
    }
}

impl<const MOST: usize> JsonSchema for Whole<MOST> {
    fn schema_name() -> Cow<'static, str> {
        format!("UpTo{MOST}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["integer", "string"], "minimum": 1, "maximum": MOST, "pattern": "^[0-9]+$"})
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Scalar")]
pub struct Period(pub Duration);

impl TryFrom<Scalar> for Period {
    type Error = DurationError;

    fn try_from(Scalar(text): Scalar) -> Result<Self, DurationError> {
        parse_duration(&text).map(Self)
    }
}

/// A Kubernetes quantity, in bytes.
pub fn parse_bytes(text: &str) -> Option<u64> {
    const UNITS: [(&str, u64); 7] = [
        ("", 1),
        ("k", 1_000),
        ("M", 1_000_000),
        ("G", 1_000_000_000),
        ("Ki", 1 << 10),
        ("Mi", 1 << 20),
        ("Gi", 1 << 30),
    ];
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let size = number.parse::<f64>().ok()? * UNITS.iter().find(|(ours, _)| *ours == unit)?.1 as f64;
    if size < u64::MAX as f64 { Some(size as u64) } else { None }
}
