//! The decision table for one claim.

use trimtab_sdk::prelude::*;

use crate::set::{Fate, Phase, Retention, Set};

/// Exempts a claim: it gets no reference to its set or its Pod, and loses those that it has.
pub const RETAIN: &str = "trimtab.dev/retain";
/// The UID of an owner whose reference may be on its way to the claim, or may have come too late. See `guard`.
pub const PENDING_OWNER: &str = "trimtab.dev/pending-owner";
/// The UID of the set that put `PENDING_OWNER` there. Sets of two kinds can have claims of one name.
pub const PENDING_FOR: &str = "trimtab.dev/pending-for";
/// The UID of a terminating set with which the claim has been found fit to go. See `deletion`.
pub const GOES_WITH: &str = "trimtab.dev/goes-with";

pub const RETAIN_PATH: &str = r#"metadata.annotations."trimtab.dev/retain""#;
pub const FIELDS: [&str; 6] = [
    "metadata.labels",
    "metadata.ownerReferences",
    RETAIN_PATH,
    r#"metadata.annotations."trimtab.dev/pending-owner""#,
    r#"metadata.annotations."trimtab.dev/pending-for""#,
    r#"metadata.annotations."trimtab.dev/goes-with""#,
];

pub struct Claim<'a> {
    pub object: Object,
    pub set: &'a Set<'a>,
    pub ordinal: u64,
    /// Left out where the claim is in range and names no Pod, since it then makes no difference.
    pub pod: Option<Object>,
    /// Its number is not known to be an ordinal, so its Pod may be one that the set wants.
    pub is_misnumbered: bool,
}

#[derive(Default)]
pub struct Decision<'a> {
    /// The references that are left once those that endanger the claim are off. `None` if none does.
    pub rescued: Option<Vec<OwnerReference>>,
    /// The owner that it should have.
    pub owner: Option<&'a Object>,
    /// Its references with that owner as the controller. `None` if they are right once it is rescued.
    pub completed: Option<Vec<OwnerReference>>,
    pub finding: Option<Finding<'a>>,
    /// Its Pod is gone for good, and nothing is about to collect it.
    pub is_leftover: bool,
}

/// Why the set's policy does not hold for a claim.
pub enum Finding<'a> {
    Stale(&'a OwnerReference),
    Rival(&'a OwnerReference),
    Unselected,
    Misnumbered,
}

#[derive(Clone, Copy, PartialEq)]
enum Tie {
    Set,
    Pod,
    /// The name of the set or the Pod, with another UID.
    Stale,
    Foreign,
}

impl Claim<'_> {
    /// Any value but `false` exempts it, so that a slip of the pen loses nothing.
    pub fn is_exempt(&self) -> bool {
        self.object.annotation(RETAIN).is_some_and(|value| value != "false")
    }

    /// The owner that its set has marked it for. It is empty where someone has removed half of the mark.
    pub fn pending_owner(&self) -> Option<String> {
        if self.object.annotation(PENDING_FOR)? != self.set.object.uid() {
            return None;
        }
        Some(self.object.annotation(PENDING_OWNER).unwrap_or_default())
    }

    pub fn names(&self, uid: &str) -> bool {
        self.object.owners().iter().any(|reference| reference.uid == uid)
    }

    pub fn goes_with_its_pod(&self) -> bool {
        // The garbage collector may miss the Pod when it orphans, and then it deletes it.
        let is_orphaned = self.set.phase == Phase::Orphaning && !self.pod.as_ref().is_some_and(Object::is_terminating);
        self.set.hands_claims_to_pods() && !self.set.keeps(self.ordinal) && !self.is_misnumbered && !is_orphaned
    }

    fn tie(&self, reference: &OwnerReference) -> Tie {
        let set = self.set.object;
        // In any version, since the garbage collector follows a reference that was written under an earlier one.
        if reference.is_of(set.kind()) && reference.name == set.name() {
            if reference.uid == set.uid() { Tie::Set } else { Tie::Stale }
        } else if reference.is_of(POD) && reference.name == self.set.pod_name(self.ordinal) {
            if self.pod.as_ref().is_some_and(|pod| pod.uid() == reference.uid) { Tie::Pod } else { Tie::Stale }
        } else {
            Tie::Foreign
        }
    }

    fn first(&self, tie: Tie) -> Option<&OwnerReference> {
        self.object.owners().iter().find(|reference| self.tie(reference) == tie)
    }

    /// Its references less those that `goes` picks. Stale ones go with them, or they alone would have it collected.
    pub fn without(&self, goes: impl Fn(&OwnerReference) -> bool) -> Option<Vec<OwnerReference>> {
        let references = self.object.owners();
        if !references.iter().any(&goes) {
            return None;
        }
        let stays = |reference: &&OwnerReference| !goes(reference) && self.tie(reference) != Tie::Stale;
        Some(references.iter().filter(stays).cloned().collect())
    }

    pub fn decide(&self) -> Decision<'_> {
        let (set, mut decision) = (self.set, Decision::default());
        if set.phase == Phase::Released {
            return decision;
        }
        if self.is_exempt() {
            decision.rescued = self.without(|reference| self.tie(reference) != Tie::Foreign);
            return decision;
        }
        let deletes = set.retention != Retention::default();
        let is_rival = |reference: &&OwnerReference| reference.is_controller() && self.tie(reference) == Tie::Foreign;
        let rival = self.object.owners().iter().find(is_rival).filter(|_| deletes);
        let endangers = |reference: &OwnerReference| match self.tie(reference) {
            Tie::Set => rival.is_some() || !set.takes_its_claims(),
            Tie::Pod => rival.is_some() || !self.goes_with_its_pod(),
            Tie::Stale | Tie::Foreign => false,
        };
        let is_abandoned = !set.keeps(self.ordinal) && self.pod.is_none();
        let is_selected = || set.selector.matches(&self.object);

        if let Some(stale) = self.first(Tie::Stale) {
            // Like the built-in controller, it leaves such a claim alone: but only for as long as that loses nothing.
            if set.phase != Phase::Live || self.pod.as_ref().is_some_and(Object::is_terminating) {
                decision.rescued = self.without(endangers);
            }
            // After an ordinary scale-down the garbage collector is on its way.
            let is_stale_pod = |reference: &OwnerReference| reference.is_of(POD) && self.tie(reference) == Tie::Stale;
            if !(is_abandoned && self.object.owners().iter().any(is_stale_pod)) && is_selected() {
                decision.is_leftover = is_abandoned;
                decision.finding = Some(Finding::Stale(stale)).filter(|_| deletes);
            }
            return decision;
        }
        decision.rescued = self.without(endangers);
        if set.phase != Phase::Live {
            return decision;
        }
        decision.is_leftover = is_abandoned && !set.has_random_names() && is_selected();
        if let Some(rival) = rival {
            decision.finding = Some(Finding::Rival(rival)).filter(|_| is_selected());
            return decision;
        }
        if self.is_misnumbered && set.retention.when_scaled == Fate::Delete {
            decision.finding = Some(Finding::Misnumbered);
        }
        let owner = match &self.pod {
            _ if is_abandoned => None,
            _ if self.goes_with_its_pod() && set.is_built_in() => None,
            Some(pod) if self.goes_with_its_pod() => Some(pod),
            _ => Some(set.object).filter(|_| set.takes_its_claims()),
        };
        let Some(owner) = owner else { return decision };
        if !self.names(owner.uid()) && !is_selected() {
            decision.finding = Some(Finding::Unselected);
            return decision;
        }
        decision.owner = Some(owner);

        let references = decision.rescued.as_deref().unwrap_or(self.object.owners());
        let (mut foreign, own): (Vec<_>, Vec<_>) =
            references.iter().cloned().partition(|reference| self.tie(reference) == Tie::Foreign);
        let is_right = |only: &OwnerReference| {
            only.is_to(owner) && only.is_controller() && only.api_version == owner.kind().api_version()
        };
        if !matches!(&own[..], [only] if is_right(only)) {
            foreign.push(OwnerReference::controlling(owner));
            decision.completed = Some(foreign);
        }
        decision
    }

    /// Sets its references, unless it has changed since this call saw it.
    pub fn patch_owners(&self, references: &[OwnerReference]) -> Patch {
        let references = Some(references).filter(|references| !references.is_empty());
        Patch::merge(&self.object, json!({"metadata": {"ownerReferences": references}})).if_unchanged()
    }
}
