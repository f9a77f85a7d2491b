//! One reconcile of one set: from its claims' decisions to a plan.
//!
//! A removal can only save data, so removals open the plan and wait for no check. Everything that can end the plan
//! comes after them. A plan holds one batch, and its writes wake the key for the next.

use std::collections::BTreeSet;

use trimtab_sdk::prelude::*;

use crate::claim::{Claim, Decision, Finding};
use crate::deletion::ORPHAN;
use crate::guard::{self, FINALIZER, Holds, is_held};
use crate::report::Reports;
use crate::search::Finder;
use crate::set::{Phase, Set};

const MOST_REMOVALS: usize = 2000;
/// Fewer, since a removal that becomes due meanwhile has to wait for the plan to end.
const MOST_ADDITIONS: usize = 250;
/// How many references are written between two checks of their owners, under the guard.
const ADDITIONS_PER_CHECK: usize = 25;
/// How many claims are looked at only to report on them.
const MOST_REVIEWED: usize = 1000;
/// For a manifest in which the plan's own writes do not wake the key.
const NEXT_STEP: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Audit,
    Unguarded,
    Guarded,
}

/// The writes of one plan, in the order in which they are sent.
#[derive(Default)]
struct Batch {
    removals: Vec<Patch>,
    /// Removals that would undo the built-in controller's work if the set's watch were late.
    checked_removals: Vec<Patch>,
    pods: Vec<Plan>,
    additions: Vec<Addition>,
    marks: Vec<Patch>,
}

struct Addition {
    owner: Object,
    reference: Option<Patch>,
    /// Takes off the guard's mark.
    confirmation: Option<Patch>,
}

impl Batch {
    fn is_empty(&self) -> bool {
        self.removals.len() + self.checked_removals.len() + self.pods.len() + self.gains() == 0
    }

    fn gains(&self) -> usize {
        self.additions.len() + self.marks.len()
    }

    fn has_room_to_remove(&self) -> bool {
        self.removals.len() + self.checked_removals.len() < MOST_REMOVALS
    }
}

pub struct Pass<'a> {
    finder: &'a Finder<'a>,
    mode: Mode,
    holds: Option<Holds<'a>>,
    /// What the API server refused of the last plan, other than for a conflict.
    refused: BTreeSet<(bool, Key)>,
    batch: Batch,
    /// The writes to those objects. A plan that fails slows the key down, so they wait while there is other work.
    retries: Batch,
    reports: Reports,
    /// A claim is to gain an owner, so the guard has to hold the set.
    has_gain: bool,
    /// How many additions and marks the batch may hold.
    most_gains: usize,
    /// Some claims were passed over for want of room.
    is_full: bool,
    /// How many claims have been met that the selector leaves out, and that another controls. They gain no owner, and
    /// to report on one costs a read of its Pod, so only the first are reported.
    unselected: usize,
    rivalled: usize,
}

impl<'a> Pass<'a> {
    pub fn plan(cx: &Context, set: &Set<'_>, mode: Mode) -> Result<Plan> {
        if set.phase == Phase::Released && mode != Mode::Guarded {
            return Ok(Plan::new());
        }
        let finder = Finder::new(cx, set);
        let lasting = cx.refusals().into_iter().filter(|refusal| refusal.code != 409);
        let mut pass = Pass {
            finder: &finder,
            mode,
            holds: if mode == Mode::Guarded { Some(Holds::read(&finder)?) } else { None },
            refused: lasting.map(|refusal| (refusal.target.kind == POD, refusal.target.key)).collect(),
            batch: Batch::default(),
            retries: Batch::default(),
            reports: Reports::default(),
            has_gain: false,
            most_gains: MOST_ADDITIONS,
            is_full: false,
            unselected: 0,
            rivalled: 0,
        };
        pass.look_at_claims()?;
        if let Some(holds) = &pass.holds {
            for (pod, plan) in holds.for_pods()? {
                pass.batch_for(&pod).pods.push(plan);
            }
        }
        pass.assemble()
    }

    fn batch_for(&mut self, object: &Object) -> &mut Batch {
        let was_refused = self.refused.contains(&(object.kind() == POD, object.key().clone()));
        if was_refused { &mut self.retries } else { &mut self.batch }
    }

    fn look_at_claims(&mut self) -> Result<()> {
        let finder = self.finder;
        // An audit never fills a batch.
        let most = if self.mode == Mode::Audit { MOST_REVIEWED } else { usize::MAX };
        self.look_at(finder.endangered(), most, |pass| pass.batch.has_room_to_remove())?;
        if finder.set.phase != Phase::Live {
            return Ok(());
        }
        // Marked claims whose references are always refused must leave room for others.
        self.most_gains = self.batch.gains() + MOST_ADDITIONS;
        let goes_on = |pass: &Self| {
            let waits_for_hold = pass.has_gain && !is_held(pass.finder.set.object);
            pass.batch.has_room_to_remove() && pass.batch.gains() < pass.most_gains && !waits_for_hold
        };
        let (safe, right) = (!finder.endangered(), finder.plainly_right());
        self.look_at(Filter::all([safe.clone(), !right.clone()]), most, goes_on)?;
        self.look_at(Filter::all([safe, right, finder.maybe_out_of_range()]), MOST_REVIEWED, goes_on)
    }

    fn look_at(&mut self, filter: Filter, most: usize, goes_on: fn(&Self) -> bool) -> Result<()> {
        let finder = self.finder;
        // Only the last plan's refusals are known. Where they fill batches, a fixed start would never get past them.
        let start = if self.refused.len() < MOST_ADDITIONS / 2 {
            0
        } else {
            finder.cx.random(3).into_iter().fold(0, |number, byte| number << 8 | usize::from(byte))
        };
        let mut searches = Vec::from_iter(finder.claims(filter));
        let templates = searches.len().max(1);
        searches.rotate_left(start % templates);
        for search in searches {
            let objects = search.objects()?;
            let skipped = start / templates % objects.len().max(1);
            for object in objects.skip(skipped).chain(search.objects()?.take(skipped)).take(most) {
                if !goes_on(self) {
                    self.is_full = true;
                    return Ok(());
                }
                if finder.is_only_anothers(&object) {
                    self.rivalled += 1;
                    if self.rivalled > MOST_REVIEWED {
                        continue;
                    }
                }
                if let Some(claim) = finder.claim(object)? {
                    self.consider(&claim)?;
                }
            }
        }
        Ok(())
    }

    fn consider(&mut self, claim: &Claim<'_>) -> Result<()> {
        let mut decision = claim.decide();
        if matches!(decision.finding, Some(Finding::Unselected)) {
            self.unselected += 1;
            // With no Pod, a claim that the selector leaves out is most likely not the set's at all.
            if self.unselected > MOST_REVIEWED || self.finder.pod(claim.ordinal)?.is_none() {
                decision.finding = None;
            }
        }
        if claim.set.phase == Phase::Live && claim.set.is_valid {
            self.reports.findings(claim, &decision);
        }
        match self.mode {
            Mode::Audit if claim.set.phase == Phase::Live => self.reports.audit(claim, &decision),
            Mode::Audit => {}
            Mode::Unguarded => self.unguarded(claim, &decision),
            Mode::Guarded => self.guarded(claim, &decision),
        }
        Ok(())
    }

    /// Plans the removal that the decision asks for, if any.
    fn rescue(&mut self, claim: &Claim<'_>, decision: &Decision<'_>) {
        let Some(references) = &decision.rescued else { return };
        // The built-in controller hands a claim to its Pod once, just before it deletes the Pod. Seen through a late
        // watch of the set, that looks like a Pod that owns a claim in range.
        let set = claim.set;
        let may_be_scaling_down = set.is_built_in()
            && set.hands_claims_to_pods()
            && set.phase == Phase::Live
            && !claim.is_exempt()
            && claim.pod.as_ref().is_some_and(|pod| claim.names(pod.uid()));
        let batch = self.batch_for(&claim.object);
        let removals = if may_be_scaling_down { &mut batch.checked_removals } else { &mut batch.removals };
        removals.push(claim.patch_owners(references));
    }

    fn unguarded(&mut self, claim: &Claim<'_>, decision: &Decision<'_>) {
        if let Some(pending) = claim.pending_owner() {
            // The guard was turned off in the middle of its work.
            let cancellation = guard::cancel(claim, &pending, decision.rescued.as_deref());
            return self.batch_for(&claim.object).removals.push(cancellation);
        }
        self.rescue(claim, decision);
        if let Some((owner, references)) = decision.owner.zip(decision.completed.as_ref()) {
            self.add(claim, owner, Some(claim.patch_owners(references)), None);
        }
    }

    fn guarded(&mut self, claim: &Claim<'_>, decision: &Decision<'_>) {
        let owner = decision.owner.filter(|owner| !owner.is_terminating());
        let pending = claim.pending_owner();
        if let Some(pending) = &pending
            && (decision.rescued.is_some() || owner.is_none_or(|owner| owner.uid() != pending))
        {
            let cancellation = guard::cancel(claim, pending, decision.rescued.as_deref());
            return self.batch_for(&claim.object).removals.push(cancellation);
        }
        if decision.rescued.is_some() {
            return self.rescue(claim, decision);
        }
        let Some(owner) = owner.filter(|_| pending.is_some() || decision.completed.is_some()) else { return };
        self.has_gain = true;
        if !is_held(claim.set.object) {
            return;
        }
        if pending.is_none() && !claim.names(owner.uid()) {
            let must_wait =
                owner.kind() == POD && self.holds.as_ref().is_some_and(|it| it.is_being_released(claim.ordinal));
            if !must_wait && let Some(batch) = self.batch_with_room(claim) {
                batch.marks.push(guard::mark(claim, owner));
            }
        } else if is_held(owner) {
            let references = decision.completed.as_deref().unwrap_or(claim.object.owners());
            let place = references.iter().position(|reference| reference.is_to(owner)).filter(|_| pending.is_some());
            let reference = decision.completed.as_ref().map(|references| claim.patch_owners(references));
            self.add(claim, owner, reference, place.map(|place| guard::confirm(claim, owner, place)));
        }
    }

    fn add(&mut self, claim: &Claim<'_>, owner: &Object, reference: Option<Patch>, confirmation: Option<Patch>) {
        if let Some(batch) = self.batch_with_room(claim) {
            batch.additions.push(Addition { owner: owner.clone(), reference, confirmation });
        }
    }

    fn batch_with_room(&mut self, claim: &Claim<'_>) -> Option<&mut Batch> {
        if self.batch_for(&claim.object).gains() >= self.most_gains {
            self.is_full = true;
            return None;
        }
        Some(self.batch_for(&claim.object))
    }

    fn assemble(self) -> Result<Plan> {
        let set = self.finder.set;
        let is_idle = self.batch.is_empty() && self.retries.is_empty();
        let (batch, is_deferring) =
            if self.batch.is_empty() { (self.retries, false) } else { (self.batch, !self.retries.is_empty()) };
        // A full batch has not seen all claims, and its reports would differ from pass to pass.
        let reports = if self.is_full { Plan::new() } else { self.reports.plan(set) };

        // A claim that is always refused must not hold back the others. A failed check still ends the plan.
        let mut plan = batch.removals.into_iter().fold(Plan::new().keep_going(), Plan::patch);
        if set.phase == Phase::Live && !(plan.is_empty() && batch.checked_removals.is_empty() && reports.is_empty()) {
            // The set's watch may lag behind the claims'. Then what the set's own controller has just done looks wrong.
            plan = plan.require_unchanged(set.object);
        }
        plan = batch.checked_removals.into_iter().fold(plan, Plan::patch);
        plan = batch.pods.into_iter().fold(plan, Plan::then).then(reports);
        plan = plan.then(additions(set, self.mode, &batch.additions));
        plan = batch.marks.into_iter().fold(plan, Plan::patch);

        let mut has_next_step = self.is_full || is_deferring;
        match &self.holds {
            Some(holds) if set.phase == Phase::Live => {
                has_next_step |= !is_idle || self.has_gain;
                match (is_held(set.object), self.has_gain || holds.wants_set()?) {
                    (false, true) => plan = plan.add_finalizer(set.object, FINALIZER),
                    (true, false) => plan = plan.require_unchanged(set.object).remove_finalizer(set.object, FINALIZER),
                    _ => {}
                }
            }
            Some(holds) if is_idle && is_held(set.object) => plan = plan.then(holds.release_set()?),
            Some(_) => has_next_step |= !is_idle,
            None => plan = plan.then(warnings_without_guard(set)),
        }
        if set.phase == Phase::Live && set.is_valid && set.prefixes.is_empty() && !set.is_built_in() {
            let message = "It has no spec.volumeClaimTemplates, so no retention policy is applied to any claim";
            plan = plan.warn(set.object, "NoClaimTemplates", message);
        }
        if set.phase == Phase::Orphaning && !set.object.has_finalizer(ORPHAN) && (self.is_full || is_deferring) {
            // Only the events tell of this delete, and only a retry keeps them.
            return Ok(plan.retry("more claims have to lose their owners, which the garbage collector has left them"));
        }
        Ok(if has_next_step { plan.requeue_after(NEXT_STEP) } else { plan })
    }
}

/// Each reference is written between live checks of the set. The one after it takes the owner back at once if the set
/// has changed meanwhile, even if the set's watch has stalled.
fn additions(set: &Set<'_>, mode: Mode, additions: &[Addition]) -> Plan {
    let check = |mut plan: Plan, group: &[Addition]| {
        let mut checked = BTreeSet::from([set.object.uid()]);
        for Addition { owner, .. } in group {
            if checked.insert(owner.uid()) {
                plan = plan.require_unchanged(owner);
            }
        }
        plan.require_unchanged(set.object)
    };
    let mut plan = Plan::new();
    for group in additions.chunks(if mode == Mode::Guarded { ADDITIONS_PER_CHECK } else { 1 }) {
        plan = group.iter().filter_map(|addition| addition.reference.clone()).fold(check(plan, group), Plan::patch);
        if mode == Mode::Guarded {
            let confirmations = group.iter().filter_map(|addition| addition.confirmation.clone());
            plan = confirmations.fold(check(plan, group), Plan::patch);
        }
    }
    if mode == Mode::Unguarded && !plan.is_empty() { plan.require_unchanged(set.object) } else { plan }
}

fn warnings_without_guard(set: &Set<'_>) -> Plan {
    if !is_held(set.object) {
        return Plan::new();
    }
    let message = format!(
        "The guard is off, so nothing removes its finalizer; turn it on again, or run: trimtab release DIR --finalizer {FINALIZER}"
    );
    Plan::new().warn(set.object, "StillHeld", message)
}
