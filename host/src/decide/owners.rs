//! Owner references. The garbage collector deletes an object whose owner it cannot find, so a wrong
//! reference is a delayed deletion.

use serde_json::Value;

use super::invalid;
use crate::model::{Failure, Kind, Object, Target};

pub(super) fn references(object: &Value) -> &[Value] {
    object["metadata"]["ownerReferences"].as_array().map_or(&[], Vec::as_slice)
}

/// The references of `after` to owners that `current` does not have.
pub fn added_owners<'a>(after: &'a Value, current: Option<&'a Object>) -> impl Iterator<Item = &'a Value> {
    let has = move |uid: &Value| current.is_some_and(|current| current.owner_uids().any(|ours| *uid == *ours));
    // A strategic patch removes a reference by an entry with `$patch: delete`.
    references(after).iter().filter(move |reference| !has(&reference["uid"]) && reference.get("$patch").is_none())
}

/// Accepts a reference to an object that the call saw, or one that it copied from a neighbour of `target`.
pub(super) fn check_reference<'a>(
    target: &Target,
    reference: &Value,
    owner: Option<(&Kind, &Object)>,
    mut seen: impl Iterator<Item = &'a Object>,
) -> Result<(), Failure> {
    let [api_version, kind, name, uid] =
        ["apiVersion", "kind", "name", "uid"].map(|field| reference[field].as_str().unwrap_or_default());
    if [api_version, kind, name, uid].contains(&"") {
        return invalid("an owner reference needs apiVersion, kind, name and uid");
    }
    let Some((owner_kind, owner)) = owner else {
        let same = |raw: &str| {
            let theirs: Value = serde_json::from_str(raw).unwrap_or_default();
            ["apiVersion", "kind", "name", "uid"].iter().all(|field| theirs[field] == reference[field])
        };
        if seen.any(|object| object.key().namespace() == target.key.namespace() && object.owners().any(same)) {
            return Ok(());
        }
        return invalid(format!(
            "its owner {kind} {name} with UID {uid} is no object that this call was handed or read"
        ));
    };
    if !owner_kind.is_named_by(api_version, kind) || owner.key().name() != name {
        return invalid(format!(
            "its owner reference names {kind} {name}, but has the UID of {} {}",
            owner_kind.kind,
            owner.key()
        ));
    }
    match (owner.key().namespace(), target.key.namespace()) {
        (Some(_), None) => {
            invalid(format!("a cluster-scoped object cannot be owned by the namespaced {kind} {}", owner.key()))
        }
        (Some(theirs), Some(ours)) if theirs != ours => invalid(format!(
            "its owner {kind} {} is in another namespace, so the garbage collector would delete it",
            owner.key()
        )),
        _ => Ok(()),
    }
}
