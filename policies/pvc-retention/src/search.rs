//! Finds the claims of a set that need a look.
//!
//! A call cannot be handed 50,000 claims and stay within its time, so the host leaves out those that are plainly
//! right. The filters may let too many through, but never too few: `claim` has the last word.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use trimtab_sdk::prelude::*;

use crate::claim::{Claim, PENDING_FOR, RETAIN, RETAIN_PATH};
use crate::set::{Phase, Set, ordinal_of};

const OWNERS: &str = "metadata.ownerReferences";
/// A filter has room for only so many runs of ordinals. Claims in later ones are always looked at.
const MOST_RUNS: usize = 2;
/// A number this far past the set's range must have a neighbour to pass for an ordinal.
const FAR: u64 = 1000;

pub struct Finder<'a> {
    pub cx: &'a Context,
    pub set: &'a Set<'a>,
    /// The ordinals of the Pods that may be out of range.
    surplus_pods: OnceCell<BTreeSet<u64>>,
}

pub fn is_pending(set: &Object) -> Filter {
    Filter::annotation(PENDING_FOR, set.uid())
}

pub fn is_exempt() -> Filter {
    Filter::all([Filter::exists(RETAIN_PATH), !Filter::annotation(RETAIN, "false")])
}

/// The Pods that are named like those of the set with this key.
pub fn pods_of<'a>(cx: &'a Context, set: &Key) -> Search<'a> {
    let query = set.namespace().map_or(Query::all(), |namespace| Query::all().namespace(namespace));
    cx.search(POD, query).numbered(format!("{}-", set.name()))
}

pub fn ordinals(search: &Search<'_>) -> Result<BTreeSet<u64>> {
    Ok(search.keys()?.filter_map(|key| ordinal_of(key.name())).collect())
}

impl<'a> Finder<'a> {
    pub fn new(cx: &'a Context, set: &'a Set<'a>) -> Self {
        Self { cx, set, surplus_pods: OnceCell::new() }
    }

    /// One search for each template. It goes by name, so that only this set's claims wake it, whatever their labels.
    pub fn claims(&self, filter: Filter) -> impl Iterator<Item = Search<'a>> {
        self.set.prefixes.iter().map(move |prefix| {
            let named = self.cx.search(PERSISTENT_VOLUME_CLAIM, Query::beside(self.set.object)).numbered(prefix);
            named.filter(!Filter::terminating()).filter(filter.clone())
        })
    }

    pub fn any_claim(&self, filter: Filter) -> Result<bool> {
        for search in self.claims(filter) {
            if search.count()? > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn first_claims(&self, filter: Filter, most: usize) -> Result<Vec<Object>> {
        let mut found = Vec::new();
        for search in self.claims(filter) {
            let room = most - found.len();
            found.extend(search.objects()?.take(room));
        }
        Ok(found)
    }

    fn surely_in_range(&self) -> Filter {
        Filter::any(self.set.ordinals.iter().take(MOST_RUNS).cloned().map(Filter::ordinal))
    }

    fn surely_out_of_range(&self) -> Filter {
        match self.set.ordinals.get(MOST_RUNS).zip(self.set.ordinals.last()) {
            Some((later, last)) => !Filter::any([self.surely_in_range(), Filter::ordinal(later.start..last.end)]),
            None => !self.surely_in_range(),
        }
    }

    /// Claims that may have a reference to lose, or a write under way.
    pub fn endangered(&self) -> Filter {
        let mut any = vec![is_pending(self.set.object), Filter::all([is_exempt(), Filter::exists(OWNERS)])];
        if !self.set.takes_its_claims() {
            any.push(Filter::owned_by(self.set.object));
        }
        if self.set.hands_claims_to_pods() && self.set.phase != Phase::Orphaning {
            any.push(Filter::all([Filter::owner_kind(POD), !self.surely_out_of_range()]));
        } else {
            any.push(Filter::owner_kind(POD));
        }
        Filter::any(any)
    }

    /// Claims that have the one owner that they should have, or none where that is right.
    pub fn plainly_right(&self) -> Filter {
        let only = |field: &str, value: &str, kind: Kind| {
            let controls = Filter::equals("controller", true);
            let wanted = [Filter::equals(field, value), Filter::equals("apiVersion", kind.api_version()), controls];
            Filter::all([Filter::exists("metadata.ownerReferences[]"), !Filter::item(OWNERS, !Filter::all(wanted))])
        };
        let set = self.set.object;
        let in_range =
            if self.set.takes_its_claims() { only("uid", set.uid(), set.kind()) } else { !Filter::exists(OWNERS) };
        if !self.set.hands_claims_to_pods() {
            return in_range;
        }
        let mut out_of_range = vec![self.surely_out_of_range()];
        if !self.set.is_built_in() {
            out_of_range.push(only("kind", "Pod", POD));
        }
        Filter::any([Filter::all([self.surely_in_range(), in_range]), Filter::all(out_of_range)])
    }

    /// Claims that may be left over, or name a Pod that has been replaced.
    pub fn maybe_out_of_range(&self) -> Filter {
        !self.surely_in_range()
    }

    /// Whether its one owner is another controller, so that there is nothing to write.
    pub fn is_only_anothers(&self, claim: &Object) -> bool {
        let is_another =
            |only: &OwnerReference| only.is_controller() && !only.is_of(POD) && only.name != self.set.object.name();
        matches!(claim.owners(), [only] if is_another(only)) && claim.annotation(PENDING_FOR).is_none()
    }

    /// `None` if the set would not have written its number that way.
    pub fn claim(&self, object: Object) -> Result<Option<Claim<'a>>> {
        let Some(ordinal) = ordinal_of(object.name()) else { return Ok(None) };
        let names_pod = object.owners().iter().any(|reference| reference.is_of(POD));
        let has_surplus_pod = !self.set.keeps(ordinal) && self.may_have_surplus_pod(ordinal)?;
        let pod = if names_pod || has_surplus_pod { self.pod(ordinal)? } else { None };
        let is_misnumbered = pod.is_some() && self.is_misnumbered(&object, ordinal, names_pod)?;
        Ok(Some(Claim { object, set: self.set, ordinal, pod, is_misnumbered }))
    }

    /// The claims of one Pod.
    pub fn claims_at(&self, ordinal: u64) -> Result<Vec<Claim<'a>>> {
        let mut claims = Vec::new();
        for prefix in &self.set.prefixes {
            let key = self.set.object.key().sibling(format!("{prefix}{ordinal}"));
            if let Some(object) = self.cx.get(PERSISTENT_VOLUME_CLAIM, key)?.filter(|claim| !claim.is_terminating()) {
                claims.extend(self.claim(object)?);
            }
        }
        Ok(claims)
    }

    pub fn pod(&self, ordinal: u64) -> Result<Option<Object>> {
        let pod = self.cx.get(POD, self.set.object.key().sibling(self.set.pod_name(ordinal)))?;
        Ok(pod.filter(|pod| self.set.has_pod(pod)))
    }

    /// One search spares a read for each of thousands of leftover claims.
    fn may_have_surplus_pod(&self, ordinal: u64) -> Result<bool> {
        if self.cx.setup().uncached().contains(&POD) {
            return Ok(true);
        }
        if let Some(known) = self.surplus_pods.get() {
            return Ok(known.contains(&ordinal));
        }
        let found = ordinals(&pods_of(self.cx, self.set.object.key()).filter(self.maybe_out_of_range()))?;
        Ok(self.surplus_pods.get_or_init(|| found).contains(&ordinal))
    }

    /// Some kinds end their Pods' names at random, and now and then that gives digits alone. Ordinals come in runs,
    /// whereas such a number stands alone and far from the set's range.
    fn is_misnumbered(&self, claim: &Object, number: u64, names_pod: bool) -> Result<bool> {
        if self.set.has_random_names() {
            return Ok(true);
        }
        // The last Pod of a large scale-down stands alone too. So a claim that names its Pod already is doubted only
        // if Kubernetes' name generator could have made the number: five places, none of them 0, 1 or 3.
        let digits = number.to_string();
        let looks_generated = digits.len() == 5 && !digits.contains(['0', '1', '3']);
        let end = self.set.ordinals.last().map_or(0, |run| run.end);
        if number < end + FAR || names_pod && !looks_generated {
            return Ok(false);
        }
        let prefix = &claim.name()[..claim.name().len() - digits.len()];
        for neighbour in [number - 1, number + 1] {
            if self.cx.get(PERSISTENT_VOLUME_CLAIM, claim.key().sibling(format!("{prefix}{neighbour}")))?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
