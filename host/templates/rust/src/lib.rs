use trimtab_sdk::prelude::*;

/// The policy is its settings: `config` in controller.yaml.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Budget {
    max_unavailable: u32,
}

impl Policy for Budget {
    /// Optional. The host then caches only these fields, and refuses a manifest that lacks the verbs.
    fn needs(&self, _: &Setup) -> Needs {
        Needs::new()
            .fields(DEPLOYMENT, ["spec.replicas", "spec.selector"])
            .verbs(POD_DISRUPTION_BUDGET, [Verb::Apply, Verb::Delete])
    }
}

impl Reconciler for Budget {
    /// Says what should exist. The host writes only what differs.
    fn reconcile(&self, cx: &Context, deployment: &Object) -> Result<Plan> {
        let replicas: u32 = deployment.field_or_default("spec.replicas")?;
        let budget = Object::new(POD_DISRUPTION_BUDGET, deployment.name())
            .with("spec.maxUnavailable", self.max_unavailable)
            .with("spec.selector", &deployment["spec"]["selector"]);
        let wanted = (replicas > 1).then_some(budget);
        Plan::new().children(cx, deployment, [POD_DISRUPTION_BUDGET], wanted)
    }
}

export!(Budget: Reconciler);

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: Budget = Budget { max_unavailable: 1 };

    fn web(replicas: u32) -> Object {
        Object::new(DEPLOYMENT, "shop/web")
            .with("spec.replicas", replicas)
            .with("spec.selector.matchLabels.app", "web")
    }

    #[test]
    fn several_replicas_get_a_budget() -> Result<()> {
        let web = web(3);
        let plan = Context::fake([&web]).reconcile(&POLICY, &web)?;
        let budget = plan.applied(POD_DISRUPTION_BUDGET, "shop/web");
        assert_eq!(budget["spec"]["selector"]["matchLabels"]["app"], "web");
        Ok(())
    }

    #[test]
    fn a_single_replica_loses_its_budget() -> Result<()> {
        let web = web(1);
        let budget = Object::new(POD_DISRUPTION_BUDGET, "web").owned_by(&web);
        let plan = Context::fake([&web, &budget]).reconcile(&POLICY, &web)?;
        assert_eq!(plan.deleted(POD_DISRUPTION_BUDGET), ["shop/web"]);
        Ok(())
    }
}
