//! Keeps the owner references of a StatefulSet-shaped object's claims in line with its retention policy. The garbage
//! collector does the deleting, so a wrong reference destroys data: in doubt, a claim stays.
//!
//! `set` reads the policy, `search` finds the claims that need a look, and `claim` decides for each. `pass` turns the
//! decisions into a plan with the removals first. `guard` closes the races that remain, with what `deletion` can tell of
//! a set's delete, and `report` has the Events.

mod claim;
mod deletion;
mod guard;
mod pass;
mod report;
mod search;
mod set;
#[cfg(test)]
mod tests;

use trimtab_sdk::prelude::*;

use crate::pass::{Mode, Pass};
use crate::set::{Fate, Phase, Retention, Set};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct PvcRetention {
    when_deleted: Fate,
    when_scaled: Fate,
    audit: Option<bool>,
    guard: bool,
}

impl PvcRetention {
    fn mode(&self, kind: Kind) -> Mode {
        // OpenKruise's controller writes references of another form, and would undo ours.
        if self.audit.unwrap_or(kind.group() == "apps.kruise.io") {
            Mode::Audit
        } else if self.guard {
            Mode::Guarded
        } else {
            Mode::Unguarded
        }
    }
}

impl Policy for PvcRetention {
    fn validate(&self, setup: &Setup) -> Result<()> {
        setup.primary()?;
        if self.guard && setup.uncached().contains(&POD) {
            return Err(Error::new("`guard` has to search for the Pods that it holds, so they need `cache: true`"));
        }
        Ok(())
    }

    fn needs(&self, setup: &Setup) -> Needs {
        let needs = Needs::new()
            .fields(POD, ["metadata.ownerReferences"])
            .fields(PERSISTENT_VOLUME_CLAIM, claim::FIELDS)
            .nothing_else();
        let Ok(kind) = setup.primary() else { return needs };
        let needs = needs.fields(kind, set::FIELDS);
        match self.mode(kind) {
            Mode::Audit => needs,
            Mode::Unguarded => needs.verbs(PERSISTENT_VOLUME_CLAIM, [Verb::Patch, Verb::Own]),
            Mode::Guarded => needs
                .verbs(PERSISTENT_VOLUME_CLAIM, [Verb::Patch, Verb::Own])
                .fields(POD, ["metadata.finalizers"])
                .verbs(POD, [Verb::Finalizers])
                .verbs(kind, [Verb::Finalizers])
                .changes(kind),
        }
    }
}

impl KeyReconciler for PvcRetention {
    fn reconcile_key(&self, cx: &Context, key: &Key, object: Option<&Object>) -> Result<Plan> {
        let Some(object) = object else {
            let kind = cx.setup().primary()?;
            return if self.mode(kind) == Mode::Guarded {
                guard::release_strays(cx, kind, key)
            } else {
                Ok(Plan::new())
            };
        };
        let mode = self.mode(object.kind());
        let fallback = Retention { when_deleted: self.when_deleted, when_scaled: self.when_scaled };
        let phase = match (object.is_terminating(), cx.released()) {
            (true, _) if mode == Mode::Guarded => deletion::phase(cx, object),
            (true, _) => Phase::Terminating,
            (false, true) => Phase::Released,
            (false, false) => Phase::Live,
        };
        match Set::read(object, phase, fallback) {
            Ok(set) => Pass::plan(cx, &set, mode),
            Err(error) if mode == Mode::Audit => Err(Error::permanent(error)),
            // Whatever it was meant to say, its claims must not be lost for it, and nothing must stay held.
            Err(error) => match Pass::plan(cx, &Set::in_doubt(object, phase), mode)? {
                plan if plan.is_empty() => Err(Error::permanent(error)),
                plan => Ok(plan.give_up(error.to_string())),
            },
        }
    }
}

export!(PvcRetention: KeyReconciler);
