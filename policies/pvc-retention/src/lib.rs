//! Keeps the owner references of a StatefulSet-shaped object's claims in line with its retention policy. The garbage
//! collector does the deleting, so a wrong reference destroys data: when in doubt, this changes nothing.

mod claim;
mod set;
#[cfg(test)]
mod tests;

use trimtab_sdk::prelude::*;

use crate::claim::{Change, Claim, Decision};
use crate::set::{Fate, Retention, Set};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct PvcRetention {
    when_deleted: Fate,
    when_scaled: Fate,
    audit: Option<bool>,
}

impl PvcRetention {
    /// OpenKruise's controller writes references of another form, and would undo ours.
    fn audits(&self, kind: Kind) -> bool {
        self.audit.unwrap_or(kind.group() == "apps.kruise.io")
    }
}

impl Policy for PvcRetention {
    fn validate(&self, setup: &Setup) -> Result<()> {
        setup.primary().map(drop)
    }

    fn needs(&self, setup: &Setup) -> Needs {
        let needs = Needs::new()
            .fields(POD, ["metadata.ownerReferences"])
            .fields(PERSISTENT_VOLUME_CLAIM, ["metadata.ownerReferences"])
            .nothing_else();
        let Ok(kind) = setup.primary() else { return needs };
        let verbs = [Verb::Patch, Verb::Own].into_iter().filter(|_| !self.audits(kind));
        needs.fields(kind, set::FIELDS).verbs(PERSISTENT_VOLUME_CLAIM, verbs)
    }
}

impl Reconciler for PvcRetention {
    fn reconcile(&self, cx: &Context, object: &Object) -> Result<Plan> {
        // An orphaning delete strips the claims' references. Putting one back would have the claim collected.
        if object.is_terminating() || cx.released() {
            return Ok(Plan::new());
        }
        let fallback = Retention { when_deleted: self.when_deleted, when_scaled: self.when_scaled };
        let set = Set::read(object, fallback).map_err(Error::permanent)?;
        if !set.has_templates() {
            return Ok(Plan::new());
        }
        // Removals, which can only save data, go ahead of additions, whose checks may end the plan.
        let (mut first, mut additions) = (Plan::new(), Plan::new());
        for found in cx.find(PERSISTENT_VOLUME_CLAIM, Query::beside(object).labels(&set.selector))? {
            let Some(ordinal) = set.ordinal_of(found.name()).filter(|_| !found.is_terminating()) else { continue };
            let pod_name = format!("{}-{ordinal}", object.name());
            let is_ours = |pod: &Object| pod.controller().is_none_or(|controller| controller.is_to(object));
            let pod = cx.get(POD, object.key().sibling(&pod_name))?.filter(is_ours);
            let claim = Claim { object: &found, set: &set, kept: set.keeps(ordinal), pod_name, pod };
            let decision = claim.decide();
            first = first.then(report(&claim, &decision));
            match decision.change {
                None => {}
                Some(change) if self.audits(object.kind()) => first = first.then(audit(&claim, &change)),
                Some(change) if change.added.is_none() => first = first.then(write(&claim, change)),
                Some(change) => additions = additions.then(write(&claim, change)),
            }
        }
        if !first.is_empty() {
            // The set's watch may lag behind the claims'. Then a reference that the set's own controller has just
            // written looks wrong, and a claim that it has just made looks left over.
            first = Plan::new().require_unchanged(object).then(first);
        }
        if !additions.is_empty() {
            // The set may have changed between a check and its write. This takes the owner back at once, even if
            // the set's watch has stalled.
            additions = additions.require_unchanged(object);
        }
        // A claim that is always refused must not hold back the others. A failed check still ends the plan.
        Ok(first.then(additions).keep_going())
    }
}

/// The host sends an Event once for as long as its message stays the same.
fn report(claim: &Claim<'_>, decision: &Decision<'_>) -> Plan {
    let (set, name) = (claim.set.object, claim.object.name());
    let mut plan = Plan::new();
    if let Some((OwnerReference { kind, name: owner, .. }, fault)) = decision.conflict {
        let message =
            format!("The retention policy cannot hold for claim {name}: its reference to {kind} {owner} {fault}");
        plan = plan.warn(set, "ConflictingController", message);
    }
    if decision.leftover {
        let message =
            format!("Claim {name} is left over: its ordinal is out of range and Pod {} is gone", claim.pod_name);
        plan = match claim.set.retention.when_scaled {
            // The Pod's deletion may have been seen ahead of the write that handed it the claim.
            Fate::Delete => plan.require_unchanged(claim.object).warn(set, "LeftoverClaim", message),
            Fate::Retain => plan.notify(set, "LeftoverClaim", message),
        };
    }
    plan
}

/// Reports a claim that has the wrong owners. The form of a reference is its writer's business.
fn audit(claim: &Claim<'_>, change: &Change<'_>) -> Plan {
    let current = claim.object.owners();
    let is_present = |wanted: &OwnerReference| current.iter().any(|reference| reference.uid == wanted.uid);
    if current.len() == change.references.len() && change.references.iter().all(is_present) {
        return Plan::new();
    }
    let wanted = change.added.map_or("neither the set nor its Pod".into(), Object::to_string);
    let message = format!("By the retention policy, claim {} should be owned by {wanted}", claim.object.name());
    Plan::new().warn(claim.set.object, "RetentionMismatch", message)
}

fn write(claim: &Claim<'_>, change: Change<'_>) -> Plan {
    let set = claim.set.object;
    let checks = match change.added {
        None => Plan::new(),
        Some(owner) if owner.uid() == set.uid() => Plan::new().require_unchanged(set),
        Some(pod) => Plan::new().require_unchanged(pod).require_unchanged(set),
    };
    let references = Some(change.references).filter(|references| !references.is_empty());
    checks.patch(Patch::merge(claim.object, json!({"metadata": {"ownerReferences": references}})).if_unchanged())
}

export!(PvcRetention: Reconciler);
