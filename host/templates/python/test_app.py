import unittest

from trimtab import Object
from trimtab.kinds import DEPLOYMENT, POD_DISRUPTION_BUDGET
from trimtab.testing import FakeContext

from app import Budget

POLICY = Budget(max_unavailable=1)


def web(replicas: int) -> Object:
    return DEPLOYMENT.new("shop/web", spec={"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}})


class BudgetTest(unittest.TestCase):
    def test_several_replicas_get_a_budget(self) -> None:
        plan = FakeContext().reconcile(POLICY, web(3))
        budget = plan.applied(POD_DISRUPTION_BUDGET, "shop/web")
        self.assertEqual(budget["spec"]["selector"], {"matchLabels": {"app": "web"}})

    def test_a_single_replica_loses_its_budget(self) -> None:
        budget = FakeContext().owned(web(1), POD_DISRUPTION_BUDGET.new("web"))
        plan = FakeContext([budget]).reconcile(POLICY, web(1))
        self.assertEqual(plan.deleted(POD_DISRUPTION_BUDGET), ["shop/web"])
