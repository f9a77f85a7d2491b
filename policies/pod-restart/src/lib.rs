//! Tells an object about container restarts in the Pods below it, however many owners lie between.

mod containers;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use trimtab_sdk::prelude::*;

use crate::containers::{COUNTS, Container, Containers, DETAILS, SIGNS};

const ANNOTATION: &str = "trimtab.dev/restarts";
/// Keeps the object small whatever the number of Pods.
const MOST_CONTAINERS_IN_STATUS: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PodRestart {
    owners: Follow,
    report: Report,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Report {
    #[default]
    Annotation,
    Status,
}

impl Policy for PodRestart {
    fn validate(&self, setup: &Setup) -> Result<()> {
        if setup.has_role(Role::Mapper) || setup.has_role(Role::Reconciler) {
            setup.primary()?;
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
            needs = match self.report {
                Report::Annotation => {
                    needs.fields(owner, [r#"metadata.annotations."trimtab.dev/restarts""#]).verbs(owner, [Verb::Patch])
                }
                Report::Status => {
                    needs.fields(POD, DETAILS).fields(owner, ["status.restarts"]).verbs(owner, [Verb::Status])
                }
            };
        }
        needs
    }
}

impl Predicate for PodRestart {
    fn filter(&self, _: &Context, event: &Event) -> Result<Verdict> {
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
            Some(_) => match after.restart_since(&before) {
                None if event.changed("metadata.ownerReferences")? && after.have_restarted() => {
                    Some("a Pod that has restarted changed owners".into())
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
            keys.extend(cx.ancestors(pod, cx.setup().primary()?, self.owners)?.iter().map(|owner| owner.key().clone()));
        }
        Ok(keys)
    }
}

impl Reconciler for PodRestart {
    fn reconcile(&self, cx: &Context, owner: &Object) -> Result<Plan> {
        if owner.is_terminating() || cx.released() {
            return Ok(Plan::new());
        }
        let pods = cx.descendants(owner, POD, self.owners)?;
        let mut restarted = Vec::new();
        for pod in &pods {
            restarted.extend(Containers::of(pod)?.all().filter(|one| one.restart_count > 0).map(|one| (pod, one)));
        }
        let total: u64 = restarted.iter().map(|(_, container)| u64::from(container.restart_count)).sum();
        let (reported, plan) = match self.report {
            Report::Annotation => in_annotation(owner, total),
            Report::Status => in_status(owner, total, &restarted),
        };
        let latest = restarted.iter().max_by_key(|(_, container)| container.last_exit().map(|exit| &exit.finished_at));
        // The Event follows the write that records it, so a refused write reports nothing twice.
        Ok(match latest.filter(|_| total > reported) {
            Some((pod, Container { name, .. })) => {
                let latest = format!("container {name} of Pod {}", pod.name());
                plan.warn(
                    owner,
                    "ContainerRestarted",
                    format!("Restarts rose from {reported} to {total}; the latest is in {latest}"),
                )
            }
            None => plan,
        })
    }
}

/// The total that was last reported, and the write that reports this one.
fn in_annotation(owner: &Object, total: u64) -> (u64, Plan) {
    let (stored, wanted) = (owner.annotation(ANNOTATION), (total > 0).then(|| total.to_string()));
    let plan = if stored == wanted { Plan::new() } else { Plan::new().annotate(owner, ANNOTATION, wanted.as_deref()) };
    (stored.and_then(|text| text.parse().ok()).unwrap_or(0), plan)
}

fn in_status(owner: &Object, total: u64, restarted: &[(&Object, Container)]) -> (u64, Plan) {
    let mut worst: Vec<_> = restarted.iter().collect();
    worst.sort_by_key(|(_, container)| Reverse(container.restart_count));
    let containers = worst.into_iter().take(MOST_CONTAINERS_IN_STATUS).map(|(pod, container)| {
        let mut entry = json!({"pod": pod.name(), "container": container.name, "restarts": container.restart_count});
        if let Some(exit) = container.last_exit() {
            let details = [
                ("reason", json!(exit.reason)),
                ("exitCode", json!(exit.exit_code)),
                ("finishedAt", json!(exit.finished_at)),
            ];
            details.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(name, value)| entry[name] = value);
        }
        entry
    });
    let wanted =
        if total == 0 { Value::Null } else { json!({"total": total, "containers": containers.collect::<Value>()}) };
    let stored = &owner["status"]["restarts"];
    let plan = if *stored == wanted { Plan::new() } else { Plan::new().set_status(owner, json!({"restarts": wanted})) };
    (stored["total"].as_u64().unwrap_or(0), plan)
}

export!(PodRestart: Predicate + Mapper + Reconciler);
