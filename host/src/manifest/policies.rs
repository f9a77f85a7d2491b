//! A manifest's policies, and the roles that it gives them.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde_json::{Map, Value};

use super::parse::source_nodes;
use super::{ModuleRef, PolicySpec, values};
use crate::manifest::yaml::{self, Error, Node};
use crate::model::Role;

/// The policies that are built into the binary.
pub const DEFAULT_POLICIES: [&str; 4] = ["status-loop", "pod-restart", "health-check", "pvc-retention"];

const POLICIES: usize = 100;
const DEFAULT_MEMORY: usize = 64 << 20;
const DEFAULT_TIME: Duration = Duration::from_secs(1);

/// Each place where a policy is named for a role.
pub fn role_nodes<'a>(spec: &Node<'a>) -> Result<Vec<(Role, Node<'a>)>, Error> {
    let mut nodes = Vec::new();
    for (_, source) in source_nodes(spec)? {
        nodes.extend(source.list("predicates")?.into_iter().map(|node| (Role::Predicate, node)));
        nodes.extend(source.get("mapper").map(|node| (Role::Mapper, node)));
    }
    nodes.extend(spec.get("reconciler").map(|node| (Role::Reconciler, node)));
    Ok(nodes)
}

/// The policies that have a role.
pub(super) fn parse(spec: &Node<'_>, directory: &Path) -> Result<BTreeMap<String, PolicySpec>, Error> {
    let mut listed = BTreeMap::new();
    for (name, node) in spec.optional("policies", Node::members)?.unwrap_or_default() {
        if listed.len() == POLICIES {
            return Err(node.error(format!("more than the limit of {POLICIES} policies")));
        }
        listed.insert(name, policy(name, &node, directory)?);
    }
    let mut used = BTreeMap::new();
    for (_, node) in role_nodes(spec)? {
        let name = node.text()?;
        let policy = match listed.get(name) {
            _ if used.contains_key(name) => continue,
            Some(policy) => policy.clone(),
            None if DEFAULT_POLICIES.contains(&name) => with_defaults(ModuleRef::Builtin(name.to_owned())),
            None => return Err(node.error(unknown(name, listed.keys().copied().chain(DEFAULT_POLICIES).collect()))),
        };
        used.insert(name.to_owned(), policy);
    }
    Ok(used)
}

fn unknown(name: &str, known: Vec<&str>) -> String {
    match yaml::closest(name.trim_start_matches("builtin:"), &known) {
        Some(meant) => format!("no policy is named `{name}`; did you mean `{meant}`?"),
        None => format!(
            "no policy is named `{name}` (there are {}); add to spec:\npolicies:\n  {name}: {{module: {name}.wasm}}",
            known.join(", ")
        ),
    }
}

fn with_defaults(module: ModuleRef) -> PolicySpec {
    let config = Value::Object(Map::new());
    PolicySpec { module, sha256: None, config, memory_bytes: DEFAULT_MEMORY, time: DEFAULT_TIME, reuse: false }
}

fn policy(name: &str, node: &Node<'_>, directory: &Path) -> Result<PolicySpec, Error> {
    if name.is_empty() || name.len() > 63 || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        return Err(node.error("a policy's name is at most 63 letters, digits, dashes, underscores and dots"));
    }
    node.only(&["module", "sha256", "config", "limits", "reuse"])?;
    let mut policy = with_defaults(match node.get("module") {
        None if DEFAULT_POLICIES.contains(&name) => ModuleRef::Builtin(name.to_owned()),
        _ => node.require("module")?.text_as(|text| module(text, directory))?,
    });
    policy.sha256 = node.optional("sha256", |node| node.text_as(sha256))?;
    policy.reuse = node.optional("reuse", Node::boolean)?.unwrap_or(false);
    if let Some(config) = node.get("config") {
        policy.config = config.value().clone();
    }
    if let Some(limits) = node.get("limits") {
        limits.only(&["memory", "time"])?;
        policy.memory_bytes = limits.optional("memory", memory)?.unwrap_or(DEFAULT_MEMORY);
        policy.time = limits.optional("time", time)?.unwrap_or(DEFAULT_TIME);
    }
    Ok(policy)
}

fn module(text: &str, directory: &Path) -> Result<ModuleRef, String> {
    match text.strip_prefix("builtin:") {
        Some(name) if DEFAULT_POLICIES.contains(&name) => Ok(ModuleRef::Builtin(name.to_owned())),
        Some(name) => {
            Err(format!("no default policy is named `{name}`; {}", yaml::suggestion(name, &DEFAULT_POLICIES)))
        }
        None if text.is_empty() || text.contains("://") => {
            Err("expected the path of a file, or builtin:NAME; trimtab downloads nothing".to_owned())
        }
        None => Ok(ModuleRef::File(directory.join(text))),
    }
}

fn sha256(text: &str) -> Result<String, String> {
    let digits = text.strip_prefix("sha256:").unwrap_or(text);
    let valid = digits.len() == 64 && digits.chars().all(|c| c.is_ascii_hexdigit());
    valid.then(|| digits.to_ascii_lowercase()).ok_or_else(|| "expected 64 hexadecimal digits".to_owned())
}

fn memory(node: &Node<'_>) -> Result<usize, Error> {
    let bytes = Some(values::bytes(node)?).filter(|bytes| (64 << 10..=4 << 30).contains(bytes));
    bytes.map(|bytes| bytes as usize).ok_or_else(|| node.error("expected a size from 64Ki to 4Gi"))
}

fn time(node: &Node<'_>) -> Result<Duration, Error> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(600);
    let time = Some(values::duration(node)?).filter(|time| allowed.contains(time));
    time.ok_or_else(|| node.error("expected a time from 1ms to 10m"))
}
