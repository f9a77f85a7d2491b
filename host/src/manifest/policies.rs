//! Checks a manifest's policies, and keeps those to which it gives a role.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::document::PolicyEntry;
use super::field::{DocumentPath, FieldError};
use super::spec::{Manifest, ModuleRef, PolicySpec};
use super::suggest::{closest, suggestion};
use super::values::{Period, Scalar, parse_bytes};
use crate::manifest::registry::{Reference, SCHEME};

/// The policies that are built into the binary.
pub const DEFAULT_POLICIES: [&str; 4] = ["status-loop", "pod-restart", "health-check", "pvc-retention"];

const POLICIES: usize = 100;
const DEFAULT_MEMORY: usize = 64 << 20;
const DEFAULT_TIME: Duration = Duration::from_secs(1);

/// The policies that `wiring` names for a role, whether they are listed or default.
pub fn with_roles(
    entries: &BTreeMap<String, PolicyEntry>,
    wiring: &Manifest,
    directory: &Path,
) -> Result<BTreeMap<String, PolicySpec>, FieldError> {
    let mut listed = BTreeMap::new();
    for (name, entry) in entries {
        let at = DocumentPath::of(&["spec", "policies", name]);
        if listed.len() == POLICIES {
            return Err(at.error(format!("more than the limit of {POLICIES} policies")));
        }
        listed.insert(name.as_str(), policy(name, entry, directory, &at)?);
    }
    let mut used = BTreeMap::new();
    for assignment in wiring.assignments() {
        let name = assignment.policy;
        let policy = match listed.get(name) {
            _ if used.contains_key(name) => continue,
            Some(policy) => policy.clone(),
            None if DEFAULT_POLICIES.contains(&name) => {
                policy(name, &PolicyEntry::default(), directory, &assignment.path)?
            }
            None => {
                let known = Vec::from_iter(listed.keys().copied().chain(DEFAULT_POLICIES));
                return Err(assignment.path.error(unknown(name, &known)));
            }
        };
        used.insert(name.to_owned(), policy);
    }
    Ok(used)
}

/// Those of `policies` that have a candidate, each as it would be once that is promoted.
pub fn candidates(
    entries: &BTreeMap<String, PolicyEntry>,
    policies: &BTreeMap<String, PolicySpec>,
    directory: &Path,
) -> Result<BTreeMap<String, PolicySpec>, FieldError> {
    let mut candidates = BTreeMap::new();
    for (name, live) in policies {
        let Some(entry) = entries.get(name).and_then(|entry| entry.candidate.as_ref()) else { continue };
        let (at, mut spec) = (DocumentPath::of(&["spec", "policies", name, "candidate"]), live.clone());
        if let Some(text) = &entry.module {
            spec.module = module(text, directory, &at.member("module"))?;
            spec.sha256 = None;
        }
        if let Some(text) = &entry.sha256 {
            spec.sha256 = Some(sha256(text, &at.member("sha256"))?);
        }
        if let Some(config) = &entry.config {
            spec.config = config.clone();
        }
        candidates.insert(name.clone(), spec);
    }
    Ok(candidates)
}

fn unknown(name: &str, known: &[&str]) -> String {
    match closest(name.trim_start_matches("builtin:"), known) {
        Some(meant) => format!("no policy is named `{name}`; did you mean `{meant}`?"),
        None => format!(
            "no policy is named `{name}` (there are {}); add to spec:\npolicies:\n  {name}: {{module: {name}.wasm}}",
            known.join(", ")
        ),
    }
}

fn policy(name: &str, entry: &PolicyEntry, directory: &Path, at: &DocumentPath) -> Result<PolicySpec, FieldError> {
    if name.is_empty() || name.len() > 63 || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        return Err(at.error("a policy's name is at most 63 letters, digits, dashes, underscores and dots"));
    }
    Ok(PolicySpec {
        module: match &entry.module {
            Some(text) => module(text, directory, &at.member("module"))?,
            None if DEFAULT_POLICIES.contains(&name) => ModuleRef::Builtin(name.to_owned()),
            None => return Err(at.error("`module` is missing")),
        },
        sha256: entry.sha256.as_deref().map(|text| sha256(text, &at.member("sha256"))).transpose()?,
        config: entry.config.clone().unwrap_or_else(|| json!({})),
        memory_bytes: memory(entry.limits.memory.as_ref(), &at.member("limits").member("memory"))?,
        time: time(entry.limits.time, &at.member("limits").member("time"))?,
        reuse: entry.reuse.unwrap_or(false),
    })
}

fn module(text: &str, directory: &Path, at: &DocumentPath) -> Result<ModuleRef, FieldError> {
    match text.strip_prefix("builtin:") {
        Some(name) if DEFAULT_POLICIES.contains(&name) => Ok(ModuleRef::Builtin(name.to_owned())),
        Some(name) => {
            Err(at.error(format!("no default policy is named `{name}`; {}", suggestion(name, &DEFAULT_POLICIES))))
        }
        None if text.starts_with(SCHEME) => {
            text.parse::<Reference>().map(ModuleRef::Oci).map_err(|cause| at.error(cause))
        }
        None if text.is_empty() || text.contains("://") => {
            Err(at.error("expected the path of a file, builtin:NAME or oci://REGISTRY/REPOSITORY:TAG"))
        }
        None => match directory.to_string_lossy().parse::<Reference>() {
            Ok(package) => {
                let outside = |_| at.error("a manifest in a package can name only a file beside it, such as app.wasm");
                package.with_file(text.trim_start_matches("./")).map(ModuleRef::Oci).map_err(outside)
            }
            Err(_) => Ok(ModuleRef::File(directory.join(text))),
        },
    }
}

fn sha256(text: &str, at: &DocumentPath) -> Result<String, FieldError> {
    let digest: Result<[u8; 32], _> = hex::FromHex::from_hex(text.strip_prefix("sha256:").unwrap_or(text));
    digest.map(hex::encode).map_err(|_| at.error("expected 64 hexadecimal digits"))
}

fn memory(written: Option<&Scalar>, at: &DocumentPath) -> Result<usize, FieldError> {
    let Some(Scalar(text)) = written else { return Ok(DEFAULT_MEMORY) };
    match parse_bytes(text) {
        Some(bytes) if (64 << 10..=4 << 30).contains(&bytes) => Ok(bytes as usize),
        Some(_) => Err(at.error("expected a size from 64Ki to 4Gi")),
        None => Err(at.error("expected a size such as 64Mi or 1Gi")),
    }
}

fn time(written: Option<Period>, at: &DocumentPath) -> Result<Duration, FieldError> {
    match written {
        None => Ok(DEFAULT_TIME),
        Some(Period(time)) if (Duration::from_millis(1)..=Duration::from_secs(600)).contains(&time) => Ok(time),
        Some(_) => Err(at.error("expected a time from 1ms to 10m")),
    }
}
