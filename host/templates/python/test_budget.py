import unittest
from unittest.mock import Mock

from budget import BUDGET, DEPLOYMENT, Budget
from trimtab import Context, Key, Object, Plan, owned_by

KEY = Key("shop", "web")


def web(replicas: int) -> Object:
    deployment = DEPLOYMENT.new(KEY, spec={"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}})
    deployment["metadata"]["uid"] = "1"
    return deployment


def reconcile(deployment: Object, existing: Object | None) -> Plan:
    cx = Mock(Context, get=Mock(return_value=existing), released=Mock(return_value=False))
    return Budget({"maxUnavailable": 1}).reconcile(cx, KEY, deployment)


class BudgetTest(unittest.TestCase):
    def test_several_replicas_get_a_budget(self) -> None:
        [action] = reconcile(web(3), None).actions
        self.assertEqual(action["apply"]["object"]["spec"]["selector"], {"matchLabels": {"app": "web"}})

    def test_a_single_replica_loses_its_budget(self) -> None:
        budget = owned_by(web(1), BUDGET.new(KEY))
        self.assertEqual(reconcile(web(1), budget), Plan().delete(budget))
