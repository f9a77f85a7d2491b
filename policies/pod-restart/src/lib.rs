//! Tells an object about container restarts in the Pods below it, however many owners lie between.
//!
//! Restarts are announced from the Pods' changes, which the host hands over once each, and not from the total: that
//! falls when a Pod goes, and so hides a restart that comes with it. A stored total only makes up for changes that the
//! host has missed.

mod announce;
mod containers;
#[cfg(test)]
mod tests;
mod total;

use trimtab_sdk::prelude::*;

use crate::announce::Restart;
use crate::containers::{COUNTS, Containers, DETAILS, SIGNS};
use crate::total::Total;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PodRestart {
    owners: Follow,
    report: Report,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Report {
    #[default]
    Annotation,
    Status,
    Events,
}

impl Policy for PodRestart {
    fn validate(&self, setup: &Setup) -> Result<()> {
        if setup.has_role(Role::Mapper) || setup.has_role(Role::Reconciler) {
            setup.primary()?;
        }
        if setup.has_role(Role::Reconciler) && self.report == Report::Events && !setup.watched().contains(&POD) {
            return Err(Error::permanent("`report: events` needs v1 Pod under `watches`"));
        }
        Ok(())
    }

    fn needs(&self, setup: &Setup) -> Needs {
        let mut needs = Needs::new().nothing_else();
        if setup.has_role(Role::Predicate) {
            needs = needs.fields(POD, COUNTS).fields(POD, SIGNS).fields(POD, ["metadata.ownerReferences"]);
            // Other kinds pass, and the host would drop their changes to any field that is left out here.
            needs = setup.filtered().iter().filter(|kind| **kind != POD).fold(needs, |needs, kind| needs.whole(*kind));
        }
        if setup.has_role(Role::Mapper) {
            needs = needs.owner_chains();
        }
        if setup.has_role(Role::Reconciler)
            && let Ok(owner) = setup.primary()
        {
            needs = needs.owner_chains().fields(POD, COUNTS);
            if setup.watched().contains(&POD) {
                needs = needs.changes(POD);
            }
            needs = match self.report {
                Report::Annotation => {
                    needs.fields(owner, [r#"metadata.annotations."trimtab.dev/restarts""#]).verbs(owner, [Verb::Patch])
                }
                Report::Status => {
                    needs.fields(POD, DETAILS).fields(owner, ["status.restarts"]).verbs(owner, [Verb::Status])
                }
                Report::Events => needs.fields(POD, DETAILS),
            };
        }
        needs
    }
}

impl Predicate for PodRestart {
    fn filter(&self, cx: &Context, event: &Event) -> Result<Verdict> {
        if event.kind() != POD {
            return Ok(Verdict::keep("not a Pod"));
        }
        let containers = |pod: Option<&Object>| pod.map_or_else(|| Ok(Containers::default()), Containers::of);
        let (before, after) = (containers(event.before())?, containers(event.after())?);
        let kept = match event.update() {
            None if event.after().is_some() => {
                after.have_restarted().then(|| "a Pod that has restarted appeared".into())
            }
            None => before.have_restarted().then(|| "a Pod that had restarted is gone".into()),
            Some((_, pod)) => match after.restart_since(&before) {
                None if event.changed("metadata.ownerReferences")? && after.have_restarted() => {
                    Some("a Pod that has restarted changed owners".into())
                }
                // The total counts the Pods below it too. Only a mapper is handed the chains that lead to them.
                None if cx.setup().has_role(Role::Mapper) && event.changed("metadata.ownerReferences")? => {
                    let below = cx.search(POD, Query::all()).below(pod, self.owners).count()?;
                    (below > 0).then(|| "a Pod with Pods below it changed owners".into())
                }
                sign => sign,
            },
        };
        Ok(kept.map_or_else(|| Verdict::drop("no container restarted"), Verdict::keep))
    }
}

impl Mapper for PodRestart {
    fn keys(&self, cx: &Context, event: &Event) -> Result<Vec<Key>> {
        let states = if event.update().is_some() && !event.changed("metadata.ownerReferences")? { 1 } else { 2 };
        let mut keys = Vec::new();
        for pod in event.objects().take(states) {
            keys.extend(cx.search(cx.setup().primary()?, Query::all()).above(pod, self.owners).keys()?);
        }
        Ok(keys)
    }
}

impl Reconciler for PodRestart {
    fn reconcile(&self, cx: &Context, owner: &Object) -> Result<Plan> {
        if owner.is_terminating() || cx.released() {
            return Ok(Plan::new());
        }
        let changes = cx.changes();
        let mut restarts = Restart::all_in(&changes.events)?;
        if self.report == Report::Events {
            return Ok(announce::singly(owner, &restarts));
        }
        let total = Total::below(cx, owner, self.owners)?;
        let (reported, write) =
            if self.report == Report::Status { total.in_status(owner)? } else { total.in_annotation(owner) };
        // Otherwise a rise that no change explains is one whose change is still on its way here.
        if !changes.complete {
            let seen: u64 = restarts.iter().map(|restart| restart.times).sum();
            let missed = total.restarts.saturating_sub(reported.saturating_add(seen));
            if missed > 0
                && let Some(latest) = total.latest(missed)?
            {
                restarts.insert(0, latest);
            }
        }
        // The Events follow the write, so a refused write announces nothing twice.
        Ok(announce::as_rises(write, owner, &restarts, total.restarts))
    }
}

export!(PodRestart: Predicate + Mapper + Reconciler);
