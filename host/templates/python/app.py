"""Gives a Deployment of two or more replicas a disruption budget."""

from dataclasses import dataclass

from trimtab import Context, Key, Needs, Object, Plan, Reconciler, Setup
from trimtab.kinds import DEPLOYMENT, POD_DISRUPTION_BUDGET


@dataclass(frozen=True)
class Budget(Reconciler):
    """The policy is its settings: `config` in controller.yaml."""

    max_unavailable: int

    def needs(self, setup: Setup) -> Needs:
        """Optional. The host then caches only these fields, and refuses a manifest that lacks the verbs."""
        needs = Needs().fields(DEPLOYMENT, "spec.replicas", "spec.selector")
        return needs.verbs(POD_DISRUPTION_BUDGET, "apply", "delete")

    def reconcile(self, cx: Context, deployment: Object) -> Plan:
        """Says what should exist. The host writes only what differs."""
        spec, wanted = deployment["spec"], []
        if spec.get("replicas", 1) > 1:
            budget = {"maxUnavailable": self.max_unavailable, "selector": spec["selector"]}
            wanted.append(POD_DISRUPTION_BUDGET.new(Key.of(deployment), spec=budget))
        return Plan(cx).children(deployment, [POD_DISRUPTION_BUDGET], wanted)
