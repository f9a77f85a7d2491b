//! Sets one condition of an owner from the health of all its workloads.
//!
//! Whatever stops a write leaves the last one standing, and that may be True. So no value in a workload is an error,
//! every condition is made valid, and a change of status that is refused is sent again in the plainest words.

mod rules;
#[cfg(test)]
mod tests;
mod workload;

use trimtab_sdk::prelude::*;

use crate::rules::Rule;
use crate::workload::Stated;

/// These are workloads even where the policy does not map them.
const BUILT_IN: [Kind; 4] = [DEPLOYMENT, STATEFUL_SET, DAEMON_SET, JOB];

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct HealthCheck {
    condition: String,
    label: Option<String>,
    /// What the label's value has before the owner's name.
    label_value_prefix: String,
    rule: Rule,
    requires: Option<String>,
    retry: Interval,
}

impl Default for HealthCheck {
    fn default() -> Self {
        let retry = Interval(Duration::from_secs(5));
        Self {
            condition: "Ready".into(),
            label: None,
            label_value_prefix: String::new(),
            rule: Rule::default(),
            requires: None,
            retry,
        }
    }
}

/// The kinds that it maps, and the built-in workloads among the controller's other cached sources.
fn workload_kinds(setup: &Setup) -> impl Iterator<Item = Kind> {
    let is_workload =
        |kind: &Kind| setup.shown().contains(kind) || BUILT_IN.contains(kind) && !setup.uncached().contains(kind);
    setup.readable().iter().copied().filter(is_workload).filter(|kind| setup.primary() != Ok(*kind))
}

impl Policy for HealthCheck {
    fn validate(&self, setup: &Setup) -> Result<()> {
        setup.primary()?;
        Selector::from_labels(self.label.iter().map(|label| (label, "")))
            .map_err(|error| error.context("config.label"))?;
        Selector::from_labels(self.label.iter().map(|label| (label, self.label_value("a"))))
            .map_err(|error| error.context("config.labelValuePrefix"))?;
        Condition::validate_type(&self.condition).map_err(|error| error.context("config.condition"))?;
        let problem = if self.label.is_none() && !self.label_value_prefix.is_empty() {
            "config.labelValuePrefix needs config.label"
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
            needs = workload_kinds(setup).fold(needs, |needs, kind| needs.fields(kind, self.rule.fields(kind)));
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
                Some(label) => {
                    let name = workload.label(label).and_then(|value| value.strip_prefix(&self.label_value_prefix));
                    names.extend(name.filter(|name| !name.is_empty()));
                }
                None => {
                    names.extend(workload.owners().iter().filter(|owner| owner.is_of(kind)).map(|owner| &*owner.name))
                }
            }
        }
        Ok(names.into_iter().map(|name| event.key().sibling(name)).collect())
    }
}

impl HealthCheck {
    fn label_value(&self, owner: &str) -> String {
        format!("{}{owner}", self.label_value_prefix)
    }

    fn workloads(&self, cx: &Context, owner: &Object) -> Result<Vec<Object>> {
        let query =
            match self.label.as_ref().map(|label| Selector::from_labels([(label, self.label_value(owner.name()))])) {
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

    /// That of the first workload by name that is not healthy, or else of the first.
    fn health(&self, cx: &Context, owner: &Object) -> Result<Condition> {
        let workloads = self.workloads(cx, owner)?;
        let judged = workloads.iter().map(|workload| (workload.key(), self.rule.health(workload)));
        Ok(match judged.min_by_key(|(key, health)| (health.is_true(), *key)) {
            Some((_, health)) => health,
            None => Condition::no("", "NoWorkloads").with_message(format!("No workload belongs to {}", owner.name())),
        })
    }

    /// What to write, if anything. While `requires` does not hold, the only write is one that takes back a True.
    fn wanted(&self, cx: &Context, owner: &Object) -> Result<Option<Condition>> {
        let Some(name) = &self.requires else { return self.health(cx, owner).map(Some) };
        let conditions = Stated::all(owner)?;
        let holding = |name: &str| conditions.iter().find(|stated| stated.name() == name && stated.is_true());
        let (required, ours) = (holding(name), holding(&self.condition));
        if required.is_some_and(|required| !required.is_behind(owner)) {
            return self.health(cx, owner).map(Some);
        }
        let Some(ours) = ours else { return Ok(None) };
        let health = self.health(cx, owner)?;
        if !health.is_true() {
            return Ok(Some(health));
        }
        // It names the generation that it was true of, and is so still. A write would vouch for the new one.
        if required.is_some() && ours.is_behind(owner) {
            return Ok(None);
        }
        let message = format!("Waiting for {name} to be True for the current generation");
        Ok(Some(Condition::no("", "RequirementNotMet").with_message(message)))
    }
}

impl Reconciler for HealthCheck {
    fn reconcile(&self, cx: &Context, owner: &Object) -> Result<Plan> {
        if cx.released() {
            return Ok(Plan::new());
        }
        let Some(mut condition) = self.wanted(cx, owner)? else {
            return Ok(Plan::new().requeue_after(self.retry));
        };
        condition.name.clone_from(&self.condition);
        let is_healthy = condition.is_true();
        let mut plan = if is_healthy { Plan::new() } else { Plan::new().requeue_after(self.retry) };
        // A schema or a webhook may be stricter than `metav1.Condition`. The full words still follow, so that the key
        // keeps its backoff for as long as they are refused.
        let was_refused = cx.refusals().iter().any(|refusal| matches!(refusal.code, 400 | 403 | 422));
        if was_refused && owner.is(&self.condition) != is_healthy {
            let word = if is_healthy { "Healthy" } else { "Unhealthy" };
            plan = plan.set_condition(owner, Condition::new(&*self.condition, is_healthy, word).with_message(word));
        }
        Ok(plan.set_condition(owner, condition.into_valid()))
    }
}

export!(HealthCheck: Mapper + Reconciler);
