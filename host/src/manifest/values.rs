//! The small things that a manifest is made of: names, kinds, selectors, sizes and durations.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::Value;

use super::kinds;
use crate::manifest::yaml::{self, Error, Node};
use crate::model::{Kind, Selector};

/// Lower-case letters and digits, with dashes inside.
pub fn is_dns_label(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 63 && text.starts_with(plain) && text.ends_with(plain) && text.chars().all(|c| plain(c) || c == '-')
}

pub fn is_dns_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

pub fn dns_label(node: &Node<'_>) -> Result<String, Error> {
    node.text_as(|text| match is_dns_label(text) {
        true => Ok(text.to_owned()),
        false => Err(format!("`{text}` must be at most 63 lower-case letters, digits and inner dashes")),
    })
}

/// `NAMESPACE:NAME`, also with a slash.
pub fn service_account(text: &str) -> Result<(String, String), String> {
    match text.strip_prefix("system:serviceaccount:").unwrap_or(text).split_once([':', '/']) {
        Some((namespace, name)) if is_dns_label(namespace) && is_dns_name(name) => Ok((namespace.into(), name.into())),
        _ => Err(format!("`{text}` is not a service account, which is written NAMESPACE:NAME")),
    }
}

/// Reads `apiVersion` and `kind`. What passes is safe in a URL path and needs no escape in JSON.
pub fn kind(node: &Node<'_>) -> Result<Kind, Error> {
    let version = node.require("apiVersion")?.text_as(|text| {
        let is_version = |text: &str| text.split_once('/').is_some_and(|(g, v)| is_dns_name(g) && is_dns_label(v));
        let lower = text.to_ascii_lowercase();
        match text {
            _ if text == "v1" || is_version(text) && text != "core/v1" => Ok(text),
            _ if lower == "v1" || lower == "core/v1" => Err(format!("`{text}` is written `v1`")),
            _ if is_version(&lower) => Err(format!("`{text}` is written in lower case: `{lower}`")),
            _ => Err(format!("`{text}` is neither `v1` nor a group and version such as `apps/v1`")),
        }
    })?;
    node.require("kind")?.text_as(|name| {
        if !is_dns_label(&name.to_ascii_lowercase()) {
            return Err(format!("`{name}` is not the name of a kind, such as `Deployment`"));
        }
        let kind = Kind::new(version, name);
        match kinds::correction(&kind) {
            Some(meant) if meant.group() == kind.group() => Err(format!("no `{kind}`; did you mean `{}`?", meant.kind)),
            Some(meant) => Err(format!("no `{kind}`; did you mean `{}`?", inline(&meant, ""))),
            None => Ok(kind),
        }
    })
}

/// A kind as one line of a manifest, with `more` members after it.
pub fn inline(kind: &Kind, more: &str) -> String {
    format!("{{apiVersion: {}, kind: {}{more}}}", kind.api_version, kind.kind)
}

/// A selector string, a `matchLabels` and `matchExpressions` map, or a plain map of labels.
pub fn selector(node: &Node<'_>) -> Result<Selector, Error> {
    if !node.value().is_object() {
        return node.text_as(Selector::parse);
    }
    let structured = ["matchLabels", "matchExpressions"];
    let terms = if node.members()?.iter().any(|(name, _)| yaml::closest(name, &structured).is_some()) {
        node.only(&structured)?;
        let mut terms = node.optional("matchLabels", equalities)?.unwrap_or_default();
        for item in node.list("matchExpressions")? {
            terms.push(expression(&item)?);
        }
        terms
    } else {
        equalities(node)?
    };
    Selector::parse(&terms.join(",")).map_err(|cause| node.error(cause))
}

/// Keeps a label's name or value from being read as part of the selector that it is put in.
fn word(text: &str) -> Result<&str, String> {
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    if plain { Ok(text) } else { Err(format!("`{text}` is not a label name or value")) }
}

fn equalities(node: &Node<'_>) -> Result<Vec<String>, Error> {
    let term = |(name, value): (&str, Node<'_>)| value.text_as(|text| Ok(format!("{}={}", word(name)?, word(text)?)));
    node.members()?.into_iter().map(term).collect()
}

fn expression(node: &Node<'_>) -> Result<String, Error> {
    node.only(&["key", "operator", "values"])?;
    let key = node.require("key")?.text_as(|key| if key.is_empty() { Err("is empty".into()) } else { word(key) })?;
    let values = node.list("values")?.iter().map(|value| value.text_as(word)).collect::<Result<Vec<_>, _>>()?;
    node.require("operator")?.text_as(|operator| match (operator, values.is_empty()) {
        ("In", false) => Ok(format!("{key} in ({})", values.join(","))),
        ("NotIn", false) => Ok(format!("{key} notin ({})", values.join(","))),
        ("Exists", true) => Ok(key.to_owned()),
        ("DoesNotExist", true) => Ok(format!("!{key}")),
        ("In" | "NotIn", true) => Err(format!("`{operator}` needs `values`")),
        ("Exists" | "DoesNotExist", false) => Err(format!("`{operator}` takes no `values`")),
        _ => {
            Err(format!("unknown operator; {}", yaml::suggestion(operator, &["In", "NotIn", "Exists", "DoesNotExist"])))
        }
    })
}

/// Also in quotes, as templates write numbers.
pub fn whole(node: &Node<'_>, range: RangeInclusive<usize>) -> Result<usize, Error> {
    let number = scalar_text(node).parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| node.error(format!("expected a whole number from {} to {}", range.start(), range.end())))
}

pub fn port(node: &Node<'_>) -> Result<u16, Error> {
    whole(node, 1..=u16::MAX.into()).map(|port| port as u16)
}

fn scalar_text(node: &Node<'_>) -> String {
    match node.value() {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Splits the number off the start of `1.5Gi` or `1h30m`.
fn amount(text: &str) -> Option<(f64, &str)> {
    let (number, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    Some((number.parse().ok()?, rest))
}

/// A Kubernetes quantity, in bytes.
pub fn bytes(node: &Node<'_>) -> Result<u64, Error> {
    parse_bytes(&scalar_text(node)).ok_or_else(|| node.error("expected a size such as 64Mi or 1Gi"))
}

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
    let (number, unit) = amount(text)?;
    let size = number * UNITS.iter().find(|(ours, _)| *ours == unit)?.1 as f64;
    (size < u64::MAX as f64).then_some(size as u64)
}

pub fn duration(node: &Node<'_>) -> Result<Duration, Error> {
    super::duration::parse_duration(&scalar_text(node)).map_err(|cause| node.error(cause))
}
