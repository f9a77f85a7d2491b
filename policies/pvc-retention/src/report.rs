//! The Events on a set. The host sends one once for as long as its message stays the same.

use trimtab_sdk::prelude::*;

use crate::claim::{Claim, Decision, Finding};
use crate::set::{Fate, Set};

/// Past this many claims with one reason, the others share one Event.
const MOST_NAMED: usize = 20;
/// The same where naming a claim costs a live read, in every pass.
const MOST_CHECKED: usize = 3;

struct Entry {
    claim: Object,
    message: String,
}

struct Group {
    reason: &'static str,
    entries: Vec<Entry>,
    /// The names of the other claims, as far as an Event has room.
    others: String,
    is_cut: bool,
}

#[derive(Default)]
pub struct Reports(Vec<Group>);

/// The Pod's deletion may have been seen ahead of the write that handed it the claim.
fn needs_check(set: &Set<'_>, reason: &str) -> bool {
    reason == "LeftoverClaim" && set.retention.when_scaled == Fate::Delete
}

impl Reports {
    fn add(&mut self, claim: &Claim<'_>, reason: &'static str, message: impl FnOnce(&str) -> String) {
        let index = self.0.iter().position(|group| group.reason == reason).unwrap_or_else(|| {
            self.0.push(Group { reason, entries: Vec::new(), others: String::new(), is_cut: false });
            self.0.len() - 1
        });
        let (group, name) = (&mut self.0[index], claim.object.name());
        if group.entries.len() < if needs_check(claim.set, reason) { MOST_CHECKED } else { MOST_NAMED } {
            group.entries.push(Entry { claim: claim.object.clone(), message: message(name) });
        } else if group.others.len() + name.len() < 900 {
            group.others.extend([if group.others.is_empty() { "" } else { ", " }, name]);
        } else {
            group.is_cut = true;
        }
    }

    pub fn findings(&mut self, claim: &Claim<'_>, decision: &Decision<'_>) {
        let conflict = |name: &str, OwnerReference { kind, name: owner, .. }: &OwnerReference, fault: &str| {
            format!("The retention policy cannot hold for claim {name}: its reference to {kind} {owner} {fault}")
        };
        let pod = || claim.set.pod_name(claim.ordinal);
        match decision.finding {
            None => {}
            Some(Finding::Stale(stale)) => self.add(claim, "ConflictingController", |name| {
                conflict(name, stale, "names an owner that has been replaced or is gone")
            }),
            Some(Finding::Rival(rival)) => {
                self.add(claim, "ConflictingController", |name| conflict(name, rival, "is another controller's"));
            }
            Some(Finding::Unselected) => self.add(claim, "UnselectedClaim", |name| {
                let selector = &claim.set.selector;
                format!(
                    "Claim {name} gets no owner and will be retained: its labels do not match the selector {selector}"
                )
            }),
            Some(Finding::Misnumbered) => self.add(claim, "NoOrdinal", |name| {
                format!(
                    "whenScaled: Delete is not applied to claim {name}: the name of Pod {} seems to end at random and \
                     not in an ordinal, so the set may still want that Pod",
                    pod()
                )
            }),
        }
        if decision.is_leftover {
            self.add(claim, "LeftoverClaim", |name| {
                format!("Claim {name} is left over: its ordinal is out of range and Pod {} is gone", pod())
            });
        }
    }

    /// Reports a claim that has the wrong owners. The form of a reference is its writer's business.
    pub fn audit(&mut self, claim: &Claim<'_>, decision: &Decision<'_>) {
        let Some(wanted) = decision.completed.as_ref().or(decision.rescued.as_ref()) else { return };
        if wanted.len() == claim.object.owners().len() && wanted.iter().all(|reference| claim.names(&reference.uid)) {
            return;
        }
        self.add(claim, "RetentionMismatch", |name| {
            let owner = decision.owner.map_or("neither the set nor its Pod".into(), Object::to_string);
            format!("By the retention policy, claim {name} should be owned by {owner}")
        });
    }

    pub fn plan(self, set: &Set<'_>) -> Plan {
        let mut plan = Plan::new();
        for Group { reason, entries, others, is_cut } in self.0 {
            let is_checked = needs_check(set, reason);
            let tell = |plan: Plan, message: String| {
                if reason == "LeftoverClaim" && !is_checked {
                    plan.notify(set.object, reason, message)
                } else {
                    plan.warn(set.object, reason, message)
                }
            };
            for Entry { claim, message } in entries {
                if is_checked {
                    plan = plan.require_unchanged(&claim);
                }
                plan = tell(plan, message);
            }
            if !others.is_empty() {
                plan = tell(plan, format!("The same goes for {others}{}", if is_cut { " and more" } else { "" }));
            }
        }
        plan
    }
}
