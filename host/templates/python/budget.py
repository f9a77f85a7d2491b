"""Gives a Deployment of two or more replicas a disruption budget."""

from trimtab import Context, Key, Kind, Object, Plan, Policy, is_controlled_by, owned_by

DEPLOYMENT = Kind("apps/v1", "Deployment")
BUDGET = Kind("policy/v1", "PodDisruptionBudget")


class Budget(Policy):
    def __init__(self, config: Object) -> None:
        """`config` is the policy's settings in controller.yaml."""
        self.max_unavailable = int(config["maxUnavailable"])

    def needs(self) -> list[Object]:
        """Optional. The host then caches only these fields, and refuses a manifest that lacks the verbs."""
        return [DEPLOYMENT.need(fields=["spec.replicas", "spec.selector"]), BUDGET.need(verbs=["apply", "delete"])]

    def reconcile(self, cx: Context, key: Key, obj: Object | None) -> Plan:
        """Says what should exist. The host writes only what differs."""
        if obj is None or "deletionTimestamp" in obj["metadata"] or cx.released():
            return Plan()
        existing = cx.get(BUDGET, key)
        if existing and not is_controlled_by(obj, existing):
            return Plan().retry(f"the budget {key.name} belongs to someone else")
        if obj["spec"].get("replicas", 1) < 2:
            return Plan().delete(existing) if existing else Plan()
        spec = {"maxUnavailable": self.max_unavailable, "selector": obj["spec"]["selector"]}
        return Plan().apply(owned_by(obj, BUDGET.new(key, spec=spec)))
