//! Sets one condition of an owner from the health of all its workloads.

#[cfg(test)]
mod tests;
mod workload;

use trimtab_sdk::prelude::*;

use crate::workload::{KNOWN, Rule};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HealthCheck {
    condition: String,
    label: Option<String>,
    rule: Rule,
    requires: Option<String>,
    retry: Interval,
}

impl Default for HealthCheck {
    fn default() -> Self {
        let retry = Interval(Duration::from_secs(5));
        Self { condition: "Ready".into(), label: None, rule: Rule::default(), requires: None, retry }
    }
}

/// The kinds that it maps, and the built-in workloads among the controller's other cached sources.
fn workload_kinds(setup: &Setup) -> impl Iterator<Item = Kind> {
    let is_workload =
        |kind: &Kind| setup.shown().contains(kind) || KNOWN.contains(kind) && !setup.uncached().contains(kind);
    setup.readable().iter().copied().filter(is_workload).filter(|kind| setup.primary() != Ok(*kind))
}

impl Policy for HealthCheck {
    fn validate(&self, setup: &Setup) -> Result<()> {
        setup.primary()?;
        Selector::from_labels(self.label.iter().map(|label| (label, "")))
            .map_err(|error| error.context("config.label"))?;
        let problem = if self.condition.is_empty() {
            "config.condition is empty"
        } else if self.requires.as_ref() == Some(&self.condition) {
            "config.requires names the condition that this policy sets"
        } else if self.retry.0.is_zero() {
            "config.retry is zero"
        } else if setup.has_role(Role::Reconciler) && workload_kinds(setup).next().is_none() {
            "there is no workload kind: watch one with this policy as its mapper"
        } else {
            return Ok(());
        };
        Err(Error::new(problem))
    }

    fn needs(&self, setup: &Setup) -> Needs {
        let link = match &self.label {
            Some(label) => FieldPath::from_names(["metadata", "labels", label]).to_string(),
            None => "metadata.ownerReferences".into(),
        };
        let mut needs = Needs::new().nothing_else();
        for kind in workload_kinds(setup).chain(setup.shown().iter().copied()) {
            needs = needs.fields(kind, [link.clone()]);
        }
        if setup.has_role(Role::Reconciler)
            && let Ok(owner) = setup.primary()
        {
            needs = needs.fields(owner, ["metadata.generation", "status.conditions"]).verbs(owner, [Verb::Status]);
            needs =
                workload_kinds(setup).fold(needs, |needs, kind| needs.fields(kind, workload::fields(kind, self.rule)));
        }
        needs
    }
}

impl Mapper for HealthCheck {
    fn keys(&self, cx: &Context, event: &Event) -> Result<Vec<Key>> {
        let kind = cx.setup().primary()?;
        let mut names = Vec::new();
        for workload in event.objects() {
            match &self.label {
                Some(label) => names.extend(workload.label(label).filter(|name| !name.is_empty())),
                None => {
                    names.extend(workload.owners().iter().filter(|owner| owner.is_of(kind)).map(|owner| &*owner.name))
                }
            }
        }
        Ok(names.into_iter().map(|name| event.key().sibling(name)).collect())
    }
}

impl HealthCheck {
    fn workloads(&self, cx: &Context, owner: &Object) -> Result<Vec<Object>> {
        let query = match self.label.as_ref().map(|label| Selector::from_labels([(label, owner.name())])) {
            None => Query::owned_by(owner),
            Some(Ok(selector)) => Query::beside(owner).labels(selector),
            // No label can hold this name.
            Some(Err(_)) => return Ok(Vec::new()),
        };
        let mut workloads = Vec::new();
        let is_near = |kind: &Kind| cx.setup().readable_beside(owner).any(|near| near == *kind);
        // With no kind for this namespace the search must fail, or a missing grant would pass for a missing workload.
        let has_near = workload_kinds(cx.setup()).any(|kind| is_near(&kind));
        for kind in workload_kinds(cx.setup()).filter(|kind| is_near(kind) || !has_near) {
            workloads.extend(cx.find(kind, query.clone())?);
        }
        Ok(workloads)
    }
}

impl Reconciler for HealthCheck {
    fn reconcile(&self, cx: &Context, owner: &Object) -> Result<Plan> {
        if cx.released() {
            return Ok(Plan::new());
        }
        if self.requires.as_ref().is_some_and(|required| !owner.is(required)) {
            return Ok(Plan::new().requeue_after(self.retry));
        }
        let workloads = self.workloads(cx, owner)?;
        let judged = workloads.iter().map(|one| Ok((one.key(), workload::health(one, self.rule)?)));
        let first =
            judged.collect::<Result<Vec<_>>>()?.into_iter().min_by_key(|(key, health)| (health.is_true(), *key));
        let none = || Condition::no("", "NoWorkloads").with_message(format!("No workload belongs to {}", owner.name()));
        let mut condition = first.map_or_else(none, |(_, health)| health);
        condition.name.clone_from(&self.condition);
        let plan = if condition.is_true() { Plan::new() } else { Plan::new().requeue_after(self.retry) };
        Ok(plan.set_condition(owner, condition))
    }
}

export!(HealthCheck: Mapper + Reconciler);
