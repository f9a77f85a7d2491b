//! How a set was deleted. Under the guard, a running Pod takes its claim along only in a delete that is shown to cascade.
//!
//! An orphaning delete is marked by the finalizer `orphan`, which the garbage collector takes off within milliseconds,
//! and it leaves no other trace on the set. A collector whose watch lags does not orphan the dependents that it has yet
//! to hear of, and deletes them once the set is gone. So that a Pod still names its set proves nothing.

use trimtab_sdk::prelude::*;

use crate::claim::{Claim, GOES_WITH};
use crate::search::{Finder, is_exempt, is_pending};
use crate::set::Phase;

pub const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";
/// The cache runs ahead of the events, so that of a delete may still come for this long.
const EVENT_WAIT: Duration = Duration::from_secs(5);

/// For a set that is terminating.
pub fn phase(cx: &Context, set: &Object) -> Phase {
    let changes = cx.changes();
    let is_deleted = |state: &Object| state.uid() == set.uid() && state.is_terminating();
    let mut states = changes.events.iter().flat_map(Event::objects).chain([set]);
    if states.any(|state| is_deleted(state) && state.has_finalizer(ORPHAN)) {
        return Phase::Orphaning;
    }
    // In a batch with a gap, one event can span the whole life of the finalizer.
    let mut updates = changes.events.iter().filter_map(Event::update);
    let was_seen = changes.complete && updates.any(|(before, after)| !before.is_terminating() && is_deleted(after));
    if was_seen || set.has_finalizer(FOREGROUND) { Phase::Cascading } else { Phase::Terminating }
}

/// A claim that shows the delete to cascade: it has been stamped, or the collector has left it its reference to the set.
pub fn witness(finder: &Finder<'_>) -> Result<Option<Object>> {
    let set = finder.set.object;
    let mut any = vec![Filter::annotation(GOES_WITH, set.uid())];
    if finder.set.takes_its_claims() {
        any.push(Filter::all([Filter::owned_by(set), !is_pending(set), !is_exempt()]));
    }
    Ok(finder.first_claims(Filter::any(any), 1)?.pop())
}

/// Notes on a claim that it may go with its set. Events are handed over once, and reads leave no trace.
pub fn stamp(claim: &Object, set: &Object) -> Patch {
    Patch::merge(claim, json!({"metadata": {"annotations": {GOES_WITH: set.uid()}}})).if_unchanged()
}

/// What has to come before a running Pod that owns this claim is released, where there is no witness.
pub fn without_witness(cx: &Context, claim: &Claim<'_>, pod: &Object) -> Plan {
    let set = claim.set.object;
    if claim.set.phase == Phase::Cascading {
        return Plan::new().patch(stamp(&claim.object, set));
    }
    if set.deleted_at().is_some_and(|deleted| cx.now().since(deleted) < EVENT_WAIT) {
        return Plan::new();
    }
    let references = claim.without(|reference| reference.uid == pod.uid()).unwrap_or_default();
    let message = format!(
        "Claim {} stays although Pod {} is surplus: the host did not see how the set was deleted, and it may have been \
         an orphaning delete",
        claim.object.name(),
        pod.name()
    );
    Plan::new().patch(claim.patch_owners(&references)).warn(set, "KeptClaim", message)
}
