//! The guard: no owner goes before its claims have been put right, however late the host is.
//!
//! Kubernetes cannot make a write to a claim depend on the state of its owner, and a write can land at any time after
//! it was sent, even once its sender is dead. So an owner is named in four steps, each of which can be read back:
//!
//! 1. The set is *held* by a finalizer.
//! 2. The claim is *marked* with the owner's UID. A Pod is held from then on.
//! 3. The reference is written, bound to the version that the mark made.
//! 4. A live read shows that the owner is still not terminating, and the mark comes off.
//!
//! An unmarked reference was therefore in place before any delete, and the garbage collector treats it as that delete
//! asks. A marked one may have come after an orphaning delete, and is removed. Taking the mark off also fences a write
//! that is still under way, since that is bound to the marked version. An owner is released only when none of its
//! claims is marked or has a reference to lose, and live reads have shown that neither they nor the set have changed.

use std::collections::BTreeSet;

use trimtab_sdk::prelude::*;

use crate::claim::{Claim, GOES_WITH, PENDING_FOR, PENDING_OWNER};
use crate::deletion;
use crate::search::{Finder, is_exempt, is_pending, ordinals, pods_of};
use crate::set::{Phase, Set, ordinal_of};

pub const FINALIZER: &str = "trimtab.dev/pvc-retention";
/// How many Pods one plan holds or releases.
const MOST_PODS: usize = 250;
/// How many claims one plan reads or stamps before it releases their owners.
const MOST_CHECKS: usize = 2000;

pub fn is_held(object: &Object) -> bool {
    object.has_finalizer(FINALIZER)
}

/// Step 2.
pub fn mark(claim: &Claim<'_>, owner: &Object) -> Patch {
    let annotations = json!({PENDING_OWNER: owner.uid(), PENDING_FOR: claim.set.object.uid()});
    Patch::merge(&claim.object, json!({"metadata": {"annotations": annotations}})).if_unchanged()
}

/// Step 4. It fails, and so leaves the mark, if the reference of step 3 is not at that place.
pub fn confirm(claim: &Claim<'_>, owner: &Object, place: usize) -> Patch {
    let remove =
        |name: &str| json!({"op": "remove", "path": format!("/metadata/annotations/{}", name.replace('/', "~1"))});
    let operations = json!([
        {"op": "test", "path": format!("/metadata/ownerReferences/{place}/uid"), "value": owner.uid()},
        remove(PENDING_OWNER),
        remove(PENDING_FOR),
    ]);
    Patch::json(&claim.object, operations).if_unchanged()
}

/// Takes back steps 2 and 3, along with the references that `rescued` leaves out.
pub fn cancel(claim: &Claim<'_>, uid: &str, rescued: Option<&[OwnerReference]>) -> Patch {
    let goes =
        |reference: &OwnerReference| reference.uid == uid || rescued.is_some_and(|left| !left.contains(reference));
    let mut metadata = json!({"annotations": {PENDING_OWNER: null, PENDING_FOR: null}});
    if let Some(references) = claim.without(goes) {
        metadata["ownerReferences"] = if references.is_empty() { Value::Null } else { json!(references) };
    }
    Patch::merge(&claim.object, json!({"metadata": metadata})).if_unchanged()
}

/// The built-in controller knows no exemption. At a scale-down it hands an exempt claim to its Pod and deletes the Pod
/// at once, so that Pod has to be held beforehand.
fn holds_pods_of_exempt_claims(set: &Set<'_>) -> bool {
    set.is_built_in() && set.hands_claims_to_pods()
}

/// Which of a set's Pods are held, and which should be.
pub struct Holds<'a> {
    finder: &'a Finder<'a>,
    held: BTreeSet<u64>,
    /// The ordinals whose claims name a Pod, or may be about to.
    named: BTreeSet<u64>,
}

impl<'a> Holds<'a> {
    pub fn read(finder: &'a Finder<'a>) -> Result<Self> {
        let set = finder.set.object;
        let held = ordinals(&pods_of(finder.cx, set.key()).filter(Filter::finalizer(FINALIZER)))?;
        let marked_for_pod = Filter::all([is_pending(set), !Filter::annotation(PENDING_OWNER, set.uid())]);
        let mut any = vec![Filter::owner_kind(POD), marked_for_pod];
        if holds_pods_of_exempt_claims(finder.set) {
            any.push(is_exempt());
        }
        let mut named = BTreeSet::new();
        for search in finder.claims(Filter::any(any)) {
            named.append(&mut ordinals(&search)?);
        }
        Ok(Self { finder, held, named })
    }

    /// An earlier leader's write to release this Pod may still be under way. Only releasing it again fences that, so
    /// no claim is marked for it until then.
    pub fn is_being_released(&self, ordinal: u64) -> bool {
        self.held.contains(&ordinal) && !self.named.contains(&ordinal)
    }

    pub fn concerns_pods(&self) -> bool {
        !self.held.is_empty() || !self.named.is_empty()
    }

    /// A plan for each Pod that is to be released or held.
    pub fn for_pods(&self) -> Result<Vec<(Object, Plan)>> {
        let (cx, set) = (self.finder.cx, self.finder.set);
        let pods = pods_of(cx, set.object.key());
        let mut due: Vec<u64> = self.held.difference(&self.named).copied().collect();
        if set.phase == Phase::Live {
            let ending = ordinals(&pods.clone().filter(Filter::finalizer(FINALIZER)).filter(Filter::terminating()))?;
            due.extend(ending.intersection(&self.named));
        } else {
            due.extend(self.held.intersection(&self.named));
        }
        let needs_witness = set.object.is_terminating() && !due.is_empty();
        let witness = if needs_witness { deletion::witness(self.finder)? } else { None };
        let mut plans = Vec::new();
        let most = (MOST_CHECKS / (set.prefixes.len() + 2)).clamp(1, MOST_PODS);
        for ordinal in due.into_iter().take(most) {
            plans.extend(self.release_pod(ordinal, witness.as_ref())?);
        }

        // A Pod is held only under a held set, whose deletion then cannot pass unseen.
        let unheld: BTreeSet<u64> = self.named.difference(&self.held).copied().collect();
        let Some((first, last)) = unheld.first().zip(unheld.last()) else { return Ok(plans) };
        if set.phase != Phase::Live || !is_held(set.object) {
            return Ok(plans);
        }
        for key in pods.filter(Filter::ordinal(*first..=*last)).filter(!Filter::terminating()).keys()? {
            if plans.len() >= most {
                break;
            }
            let Some(ordinal) = ordinal_of(key.name()).filter(|ordinal| unheld.contains(ordinal)) else { continue };
            let Some(pod) = self.finder.pod(ordinal)? else { continue };
            let involves = |claim: &Claim<'_>| {
                claim.names(pod.uid())
                    || claim.pending_owner().as_deref() == Some(pod.uid())
                    || claim.is_exempt() && holds_pods_of_exempt_claims(set)
            };
            if self.finder.claims_at(ordinal)?.iter().any(involves) {
                let plan = Plan::new().add_finalizer(&pod, FINALIZER);
                plans.push((pod, plan));
            }
        }
        Ok(plans)
    }

    /// `None` while one of its claims has yet to be put right.
    fn release_pod(&self, ordinal: u64, witness: Option<&Object>) -> Result<Option<(Object, Plan)>> {
        let (cx, set) = (self.finder.cx, self.finder.set);
        let Some(pod) = cx.get(POD, set.object.key().sibling(set.pod_name(ordinal)))? else { return Ok(None) };
        if is_a_namesakes(&pod, set.object.kind(), set.object.key()) {
            return Ok(None);
        }
        let (mut plan, mut is_named) = (Plan::new(), false);
        for claim in self.finder.claims_at(ordinal)? {
            if claim.pending_owner().as_deref() == Some(pod.uid()) {
                return Ok(None);
            }
            if claim.names(pod.uid()) {
                match claim.decide().rescued {
                    None => is_named = true,
                    Some(_) if set.phase == Phase::Live => return Ok(None),
                    // Of a set that is going, not every claim is looked at.
                    Some(references) => return Ok(Some((pod, Plan::new().patch(claim.patch_owners(&references))))),
                }
                if set.object.is_terminating() && !pod.is_terminating() {
                    let Some(witness) = witness else {
                        let plan = deletion::without_witness(cx, &claim, &pod);
                        return Ok(Some((pod, plan)));
                    };
                    plan = plan.require_unchanged(witness);
                }
            }
            // The claim may have been exempted, or been handed to the Pod by another controller, behind a late watch.
            if is_named || pod.is_terminating() {
                plan = plan.require_unchanged(&claim.object);
            }
        }
        if is_named {
            plan = plan.require_unchanged(set.object);
        }
        let plan = plan.remove_finalizer(&pod, FINALIZER);
        Ok(Some((pod, plan)))
    }

    /// Whether a live set has to be held.
    pub fn wants_set(&self) -> Result<bool> {
        let set = self.finder.set;
        // Held for its policy, it can be released only after a change of its spec. That change fences the release.
        let by_policy = set.takes_its_claims() && (!set.prefixes.is_empty() || is_held(set.object));
        Ok(by_policy
            || self.concerns_pods()
            || self.finder.any_claim(Filter::any([is_pending(set.object), Filter::owned_by(set.object)]))?)
    }

    /// For a set that is not live, once nothing else is left to do.
    pub fn release_set(&self) -> Result<Plan> {
        let set = self.finder.set;
        let release = Plan::new().require_unchanged(set.object).remove_finalizer(set.object, FINALIZER);
        if set.phase == Phase::Released {
            return Ok(release);
        }
        // Behind a late watch, a claim may have been exempted, or been given the set by another controller.
        let names_set = Filter::owned_by(set.object);
        let is_stamped = Filter::annotation(GOES_WITH, set.object.uid());
        let doomed = self.finder.first_claims(Filter::all([names_set.clone(), !is_stamped]), MOST_CHECKS + 1)?;
        if doomed.len() <= MOST_CHECKS {
            let exempt = self.finder.first_claims(Filter::all([!names_set.clone(), is_exempt()]), MOST_CHECKS)?;
            let others = self.finder.first_claims(Filter::all([!names_set, !is_exempt()]), MOST_CHECKS)?;
            return Ok([doomed, exempt, others]
                .iter()
                .flatten()
                .fold(Plan::new(), Plan::require_unchanged)
                .then(release));
        }
        let mut plan = Plan::new();
        // A read leaves no trace for the next plan, so more claims than one plan can read are checked by a write.
        for claim in &doomed[..MOST_CHECKS] {
            plan = plan.patch(deletion::stamp(claim, set.object));
        }
        Ok(plan)
    }
}

/// Releases the Pods of a set whose own finalizer someone took off.
pub fn release_strays(cx: &Context, kind: Kind, set: &Key) -> Result<Plan> {
    let held = pods_of(cx, set).filter(Filter::finalizer(FINALIZER)).objects()?;
    let mut plan = Plan::new().keep_going();
    for pod in held.filter(|pod| !is_a_namesakes(pod, kind, set)).take(MOST_CHECKS) {
        plan = plan.remove_finalizer(&pod, FINALIZER);
    }
    Ok(plan)
}

/// Whether the Pod belongs to a set of the same name and another kind, which another controller guards.
fn is_a_namesakes(pod: &Object, kind: Kind, set: &Key) -> bool {
    pod.controller().is_some_and(|controller| controller.name == set.name() && !controller.is_of(kind))
}
