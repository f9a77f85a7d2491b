//! The decision table for one claim.

use trimtab_sdk::prelude::*;

use crate::set::{Fate, Retention, Set};

pub struct Claim<'a> {
    pub object: &'a Object,
    pub set: &'a Set<'a>,
    pub kept: bool,
    pub pod_name: String,
    pub pod: Option<Object>,
}

#[derive(Default)]
pub struct Decision<'a> {
    /// The reference that keeps the set's policy from holding, and what is wrong with it.
    pub conflict: Option<(&'a OwnerReference, &'static str)>,
    /// Its Pod is gone for good, and nothing is about to collect it.
    pub leftover: bool,
    pub change: Option<Change<'a>>,
}

pub struct Change<'a> {
    pub references: Vec<OwnerReference>,
    /// The owner that it gains, or whose reference is upgraded.
    pub added: Option<&'a Object>,
}

#[derive(PartialEq)]
enum Tie {
    Own,
    Stale,
    Foreign,
}

impl Claim<'_> {
    fn tie(&self, reference: &OwnerReference) -> Tie {
        let set = self.set.object;
        // In any version, since the garbage collector follows a reference that was written under an earlier one.
        let names = |kind: Kind, name: &str| reference.is_of(kind) && reference.name == name;
        let uid = if names(set.kind(), set.name()) {
            Some(set.uid())
        } else if names(POD, &self.pod_name) {
            self.pod.as_ref().map(Object::uid)
        } else {
            return Tie::Foreign;
        };
        if uid == Some(&reference.uid) { Tie::Own } else { Tie::Stale }
    }

    pub fn decide(&self) -> Decision<'_> {
        let (references, Retention { when_deleted, when_scaled }) = (self.object.owners(), self.set.retention);
        let deletes = self.set.retention != Retention::default();
        let tied = |tie: Tie| references.iter().filter(move |reference| self.tie(reference) == tie);
        let abandoned = !self.kept && self.pod.is_none();
        if abandoned && tied(Tie::Stale).any(|reference| reference.is_of(POD)) {
            // An ordinary scale-down: the garbage collector is on its way.
            return Decision::default();
        }
        let mut decision = Decision { leftover: abandoned, ..Decision::default() };
        if let Some(stale) = tied(Tie::Stale).next() {
            decision.conflict = deletes.then_some((stale, "names an owner that has been replaced or is gone"));
            return decision;
        }
        let rival = tied(Tie::Foreign).find(|reference| deletes && reference.is_controller());
        decision.conflict = rival.map(|rival| (rival, "is another controller's"));

        let with_set = (when_deleted == Fate::Delete).then_some(self.set.object);
        let with_pod = !self.kept && when_scaled == Fate::Delete;
        if with_pod && self.set.object.kind() == STATEFUL_SET {
            // The built-in controller orders this write against the Pod's deletion, which nobody else can.
            return decision;
        }
        let owner = if with_pod && !abandoned { self.pod.as_ref() } else { with_set }.filter(|_| rival.is_none());
        let own: Vec<_> = tied(Tie::Own).collect();
        let settled = match owner {
            None => own.is_empty(),
            Some(_) if abandoned => true,
            Some(owner) => matches!(
                own[..],
                [only] if only.is_to(owner) && only.is_controller() && only.api_version == owner.kind().api_version()
            ),
        };
        if !settled {
            let references = tied(Tie::Foreign).cloned().chain(owner.map(OwnerReference::controlling)).collect();
            decision.change = Some(Change { references, added: owner });
        }
        decision
    }
}
