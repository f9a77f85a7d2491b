"""How a module starts, and how it reports a failure."""

import json
import types
import unittest
from dataclasses import dataclass

from trimtab import Error, Plan, Reconciler, dispatch
from trimtab.errors import describe


class Bare(Reconciler):
    def reconcile(self, cx, obj):
        return Plan(cx)


@dataclass
class Picky(Bare):
    size: int = 1

    def check(self, setup):
        raise Error("never")


def configure(cls, **given):
    return dispatch.configure(cls, json.dumps({"roles": ["reconciler"], "config": {}} | given))


def module(**members):
    made = types.ModuleType("app")
    vars(made).update(members, Reconciler=Reconciler)
    return made


class Start(unittest.TestCase):
    def test_a_role_that_it_lacks_is_refused(self):
        self.assertRaisesRegex(Error, "not a mapper: Bare does not", configure, Bare, roles=["reconciler", "mapper"])

    def test_a_class_with_no_fields_takes_no_settings(self):
        self.assertEqual(configure(Bare)[2], '{"needs":[]}')
        self.assertRaisesRegex(Error, "config: unknown field `a`", configure, Bare, config={"a": 1})

    def test_settings_are_checked_only_on_load(self):
        self.assertRaisesRegex(Error, "never", configure, Picky)
        self.assertEqual(configure(Picky, loaded=True, config={"size": 2})[0], Picky(2))

    def test_the_policy_is_the_one_class_that_no_other_derives_from(self):
        class Other(Bare):
            pass

        class Empty(Reconciler):
            pass

        self.assertIs(dispatch.policy_in(module(a=Bare, b=Picky)), Picky)
        self.assertRaisesRegex(Error, "it has Other and Picky", dispatch.policy_in, module(a=Other, b=Picky))
        self.assertRaisesRegex(Error, "it has none", dispatch.policy_in, module())
        self.assertRaisesRegex(Error, "Empty lacks the method reconcile", dispatch.policy_in, module(a=Empty))


class Failures(unittest.TestCase):
    def test_the_place_is_in_the_policy_and_not_in_a_library(self):
        try:
            json.loads("{")
        except ValueError as error:
            line = error.__traceback__.tb_lineno
            self.assertRegex(describe(error), rf"^JSONDecodeError: .* \(test_dispatch.py:{line}\)$")

    def test_half_of_a_surrogate_pair_is_escaped(self):
        self.assertEqual(describe(Error("a\ud800")), "a\\ud800")
