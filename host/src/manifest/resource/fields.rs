//! The fields that a resource may use.
//!
//! This list is not derived from the manifest's types, on purpose. A field that manifests gain is refused for
//! resources until someone has asked what a tenant could do with it, given it a ceiling, and added it here.

use serde_json::Value;

use crate::manifest::field::{DocumentPath, FieldError};

enum Members {
    Any,
    Only(&'static [&'static str]),
    /// Nothing below is a field of the manifest.
    Data,
}

/// Of the map at this path below `spec`, or of each map in the list there.
fn members(path: &[&str]) -> Members {
    Members::Only(match path {
        [] => &[
            "policies",
            "namespaces",
            "for",
            "watches",
            "reads",
            "reconciler",
            "writes",
            "calls",
            "workers",
            "shards",
            "resync",
            "serviceAccount",
        ],
        ["policies"] => return Members::Any,
        ["policies", _] => &["module", "sha256", "config", "limits", "reuse", "candidate"],
        ["policies", _, "candidate"] => &["module", "sha256", "config"],
        ["policies", _, "limits"] => &["memory", "time"],
        ["for" | "watches" | "reads"] => &[
            "apiVersion",
            "kind",
            "labels",
            "fieldSelector",
            "namespaces",
            "track",
            "cache",
            "optional",
            "resource",
            "predicates",
            "mapper",
        ],
        ["writes"] => &["apiVersion", "kind", "verbs"],
        ["calls"] => &["pod", "service", "origin", "exec", "maxConcurrent"],
        ["calls", "exec"] => &["labels", "container", "command"],
        ["calls", "pod"] => &["port", "labels"],
        ["calls", "service"] => &["namespace", "name", "port"],
        ["serviceAccount"] => &["namespace", "name"],
        [_, _, .., "config"] | [_, .., "labels"] => return Members::Data,
        _ => &[],
    })
}

pub(super) fn check(spec: &Value) -> Result<(), FieldError> {
    check_below(spec, &[], &DocumentPath::of(&["spec"]))
}

fn check_below(value: &Value, path: &[&str], at: &DocumentPath) -> Result<(), FieldError> {
    match (value, members(path)) {
        (_, Members::Data) => {}
        (Value::Array(items), _) => {
            for (index, item) in items.iter().enumerate() {
                check_below(item, path, &at.item(index))?;
            }
        }
        (Value::Object(written), allowed) => {
            for (name, member) in written {
                let at = at.member(name);
                if matches!(allowed, Members::Only(names) if !names.contains(&name.as_str())) {
                    return Err(at.error("a resource may not use this field; only a mounted manifest can"));
                }
                check_below(member, &[path, &[name.as_str()]].concat(), &at)?;
            }
        }
        _ => {}
    }
    Ok(())
}
