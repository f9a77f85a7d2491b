"""Policies against `trimtab fake`."""

import contextlib
import os
import shutil
import tempfile
import unittest
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

from trimtab import (
    Calls,
    Cleanup,
    Condition,
    Converter,
    Error,
    Failed,
    Filter,
    Finalizer,
    Key,
    Kind,
    Mapper,
    Metric,
    Mutation,
    Mutator,
    Needs,
    Output,
    Peer,
    Plan,
    Polled,
    Predicate,
    Reconciler,
    Refusal,
    Request,
    Response,
    Ruling,
    Target,
    User,
    Validator,
    Verdict,
    is_controlled_by,
)
from trimtab.kinds import CONFIG_MAP, NODE, POD, SECRET
from trimtab.testing import CallEnded, FakeContext

APP = Kind("example.com/v1", "App")
WEB = APP.new("shop/web", metadata={"generation": 1}, spec={"size": 1}, status={"lag": {"a": 1}, "phase": "Up"})
LEAVING = APP.new("shop/web", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["example.com/a"]})
HEALTH = Request("GET", Peer.service("shop/api", 80), "/health")


def run(reconcile, cx=None, obj=WEB, needs=None):
    members = {"reconcile": staticmethod(reconcile), "needs": lambda self, setup: needs or Needs()}
    return (cx or FakeContext()).reconcile(type("Test", (Reconciler,), members)(), obj)


class Reads(unittest.TestCase):
    def test_needs_cut_the_objects_down(self):
        def reconcile(cx, app):
            return Plan(cx).set_status(app, {"pod": cx.require(POD, "shop/a")["spec"], "app": sorted(app)})

        cx = FakeContext([POD.new("shop/a", spec={"nodeName": "one", "priority": 1})])
        status = run(reconcile, cx, needs=Needs().fields(POD, "spec.nodeName").nothing_else()).patched(WEB)["status"]
        self.assertEqual((status["pod"], status["app"]), ({"nodeName": "one"}, ["apiVersion", "kind", "metadata"]))

    def test_a_policy_cannot_catch_a_missing_grant(self):
        with self.assertRaisesRegex(CallEnded, "Secret"), contextlib.suppress(Exception):
            FakeContext(readable=[POD]).get(SECRET, "shop/a")

    def test_queries(self):
        cx = FakeContext([POD.new("shop/a", metadata={"labels": {"a": "b"}}, spec={"on": True}), POD.new("blog/b")])
        for query in [{"namespace": "shop"}, {"labels": {"a": "b"}}, {"labels": "a"}, {"fields": {"spec.on": True}}]:
            self.assertEqual([Key.of(pod) for pod in cx.find(POD, **query)], [Key("shop", "a")], query)
        self.assertRaises(Error, cx.find, POD, labels="a in (")

    def test_a_search_goes_through_its_pages(self):
        pods = FakeContext(POD.new(f"shop/p-{n}", spec={"priority": n}) for n in range(60)).search(POD)
        ordered = pods.order_by("spec.priority")
        self.assertEqual([pod["spec"]["priority"] for pod in ordered.objects()], list(range(60)))
        self.assertEqual([key.name for key in ordered.keys(start=58)], ["p-58", "p-59"])
        few = pods.filter(Filter.ordinal(2, 5) | Filter.less("spec.priority", 1)).filter(~Filter.ordinal(3, 4))
        self.assertEqual((few.count(), repr(few.sum("spec.priority"))), (3, "6"))

    def test_time_and_randomness(self):
        now = datetime(2030, 1, 1, 0, 0, 0, 1000, UTC)
        cx = FakeContext(now=now)
        first = cx.random_text(20)
        self.assertEqual((cx.now(), first), (now, FakeContext().random_text(20)))
        self.assertRegex(first, "^[A-Za-z0-9]{20}$")
        self.assertNotEqual(first, cx.random_text(20))

    def test_what_the_host_remembers(self):
        calls = {"a": Response(200, b"\xff", (("a", "b"),)), "b": Output(1, b"o", b"e", True), "c": Failed("no")}
        cx = FakeContext(calls=calls | {"d": "pending"}, changes=[(POD.new("shop/a"), None)])
        self.assertEqual({id: cx.progress(id) for id in cx.call_ids()}, calls | {"d": "pending"})
        self.assertEqual((cx.progress("e"), cx.has_pending_calls()), ("unsent", True))

        def reconcile(cx, app):
            return Plan(cx).set_status(app, {"gone": [str(one.key) for one in cx.changes().events if not one.after]})

        self.assertEqual(run(reconcile, cx, needs=Needs().changes(POD)).patched(WEB)["status"]["gone"], ["shop/a"])


class Plans(unittest.TestCase):
    def test_the_shared_logic_sees_an_object_as_it_was_read(self):
        def reconcile(cx, app):
            app["status"]["lag"] = {"b": 2}
            return Plan(cx).set_status(app, app["status"])

        self.assertEqual(run(reconcile).patched(WEB)["status"], {"lag": {"b": 2}, "phase": "Up"})
        self.assertRaisesRegex(TypeError, "not a copy", run, lambda cx, app: Plan(cx).set_status(dict(app), {}))

    def test_children_are_applied_pruned_and_never_adopted(self):
        def wanting(name):
            return lambda cx, app: Plan(cx).children(app, [CONFIG_MAP], [CONFIG_MAP.new(name)])

        cx = FakeContext([FakeContext().owned(WEB, CONFIG_MAP.new("old")), CONFIG_MAP.new("shop/theirs")])
        plan = run(wanting("new"), cx)
        self.assertTrue(is_controlled_by(plan.applied(CONFIG_MAP, "shop/new"), owner=cx.show(WEB)))
        self.assertEqual(plan.deleted(CONFIG_MAP), ["shop/old"])
        self.assertRaises(AssertionError, plan.applied, CONFIG_MAP, "shop/old")
        self.assertRaisesRegex(Error, "does not belong", run, wanting("theirs"), cx)

    def test_nothing_is_made_for_a_terminating_owner(self):
        def reconcile(cx, app):
            return Plan(cx).create(SECRET.new(metadata={"generateName": "a-"}), owner=app)

        self.assertEqual(run(reconcile).created(SECRET)[0]["metadata"]["namespace"], "shop")
        self.assertEqual(run(reconcile, obj=LEAVING).actions, [])

    def test_a_finalizer(self):
        def reconcile(cx, app):
            def note(reason):
                return Plan(cx).notify(app, reason, "")

            return Finalizer("example.com/a").guard(
                cx, app, lambda: note("On"), lambda: Cleanup(note("Off"), done=True)
            )

        live, gone = run(reconcile), run(reconcile, obj=LEAVING)
        self.assertEqual(
            (live.patched(WEB)["metadata"]["finalizers"], live.notices()), (["example.com/a"], [("On", "")])
        )
        self.assertEqual((gone.patched(LEAVING)["metadata"].get("finalizers"), gone.notices()), (None, [("Off", "")]))
        self.assertEqual(run(reconcile, FakeContext(released=True), LEAVING).notices(), [])

    def test_a_refusal_shows_in_the_condition(self):
        def reconcile(cx, app):
            return Plan(cx).apply(SECRET.new("shop/a")).set_condition_or_refusal(app, Condition("Ready", True, "Up"))

        refusal = Refusal(Target(SECRET, Key("shop", "a")), 403, "Forbidden", "quota")
        cx = FakeContext(refusals=[refusal])
        self.assertEqual(cx.refusals(), [refusal])
        self.assertTrue(run(reconcile).condition(WEB, "Ready").status)
        self.assertEqual(run(reconcile, cx).condition(WEB, "Ready").message, "Secret shop/a: quota")

    def test_a_call_is_made_once(self):
        def reconcile(cx, app):
            request = Request("POST", Peer.origin("https://a.example"), "/", json={"a": 1}, bearer="token\n")
            calls = Calls(cx, app, "calls").once("register", request)
            return calls.plan().set_condition(app, Condition("Complete", calls.all_done(), "Counted"))

        first = run(reconcile)
        [(id, request)] = first.calls().items()
        self.assertEqual(request.body, b'{"a":1}')
        self.assertEqual(dict(request.headers), {"authorization": "Bearer token", "content-type": "application/json"})
        answered = FakeContext(calls={id: Response(200)})
        second = run(reconcile, answered, first.patched(WEB))
        self.assertTrue(second.condition(WEB, "Complete").status)
        third = run(reconcile, answered, second.patched(WEB))
        self.assertEqual((second.calls(), third.calls(), third.forgotten()), ({}, {}, [id]))

    def test_a_poll_joins_the_plan(self):
        def reconcile(cx, app):
            polled = cx.poll("health", HEALTH, timedelta(seconds=1))
            return Plan(cx).exec("say", POD.new("shop/a"), "main", ["echo", polled.success.text, str(polled.age)])

        plan = run(reconcile, FakeContext(polls={"health": Polled(Response(200, b"up"), age=timedelta(seconds=2))}))
        self.assertEqual([name for action in plan.actions for name in action], ["poll", "exec"])
        self.assertEqual((plan.polls()["health"].path, plan.execs()), ("/health", {"say": ["echo", "up", "0:00:02"]}))

    def test_metrics_must_be_declared(self):
        seen, lag = Metric.counter("seen_total", "Seen"), Metric.gauge("lag", "Lag", "value")

        def reconcile(cx, app):
            return Plan(cx).count(seen).count(seen, 2).gauge(lag, 0.5, value="a")

        plan = run(reconcile, needs=Needs().metrics(seen, lag))
        self.assertEqual((plan.counted(seen), plan.gauged(lag, value="a"), plan.gauged(lag, value="b")), (3, 0.5, None))
        self.assertRaisesRegex(CallEnded, "seen_total", run, reconcile)

    def test_the_most_urgent_outcome_wins(self):
        cx = FakeContext()
        plan = Plan(cx).requeue_after(timedelta(hours=1)).then(Plan(cx).requeue_after(timedelta(seconds=-5)))
        self.assertEqual(cx.finish(plan).outcome, {"requeueAfterMs": 0})
        self.assertEqual(cx.finish(plan.retry("busy").give_up("no")).outcome, {"retry": "busy"})

    def test_a_forgotten_return_is_no_empty_plan(self):
        self.assertRaisesRegex(Error, "must return a Plan, and not NoneType", run, lambda cx, app: None)


@dataclass
class Roles(Predicate, Mapper, Validator, Mutator, Converter):
    def needs(self, setup):
        return Needs().fields(POD, "spec.nodeName")

    def filter(self, cx, event):
        return Verdict.keep(f"saw {event.after['spec']}")

    def keys(self, cx, event):
        return [event.key.sibling(pod["spec"]["nodeName"]) for pod in event.objects]

    def validate(self, cx, request):
        ruling = Ruling.allow().warn(f"{request.operation} by {request.user.name}")
        return ruling.invalid("spec", "is fixed") if request.old_object else ruling

    def mutate(self, cx, request, obj):
        obj["spec"]["size"] += 1
        return Mutation(obj, [f"was {request.object['spec']['size']}"])

    def convert(self, cx, obj, api_version):
        return obj | {"spec": cx.get(POD, "a") if api_version == "example.com/v3" else {}}


class OtherRoles(unittest.TestCase):
    def test_a_predicate_is_asked_only_about_what_it_needs(self):
        before, after = (POD.new("shop/a", spec={"nodeName": "one", "priority": n}) for n in (1, 2))
        self.assertEqual(FakeContext().filter(Roles(), after=after), Verdict.keep("saw {'nodeName': 'one'}"))
        self.assertFalse(FakeContext().filter(Roles(), before=before, after=after).is_keep)

    def test_a_mapper(self):
        before, after = (POD.new("shop/a", spec={"nodeName": name}) for name in ("two", "one"))
        self.assertEqual(FakeContext().keys(Roles(), before=before, after=after), ["shop/one", "shop/two"])
        self.assertEqual(FakeContext([NODE.new("one")], primary=NODE).keys(Roles(), before=after), ["one"])

    def test_a_validator(self):
        self.assertEqual(FakeContext().validate(Roles(), WEB, user=User("ada")), Ruling.allow().warn("CREATE by ada"))
        denied = FakeContext().validate(Roles(), None, old=WEB)
        self.assertEqual(denied, Ruling.allow().invalid("spec", "is fixed").warn("DELETE by "))

    def test_a_mutator_leaves_the_request_as_it_came(self):
        self.assertEqual(FakeContext().mutate(Roles(), WEB), Mutation(WEB | {"spec": {"size": 2}}, ["was 1"]))

    def test_a_converter_may_read_nothing(self):
        converted = FakeContext().convert(Roles(), WEB, "example.com/v2")
        self.assertEqual(converted, WEB | {"apiVersion": "example.com/v2", "spec": {}})
        self.assertRaises(CallEnded, FakeContext().convert, Roles(), WEB, "example.com/v3")


class FindingTheHost(unittest.TestCase):
    def test_a_project_names_it_where_the_environment_does_not(self):
        program = os.path.abspath(os.environ.get("TRIMTAB_BIN") or shutil.which("trimtab"))
        project = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (project / "tests").mkdir()
        self.enterContext(contextlib.chdir(project / "tests"))
        self.enterContext(mock.patch.dict(os.environ, TRIMTAB_BIN="", PATH=str(project)))
        self.assertRaisesRegex(CallEnded, "install trimtab and put it on PATH", FakeContext().now)

        (project / ".trimtab").mkdir()
        (project / ".trimtab/host").write_text(f"{program}\n")
        self.assertEqual(FakeContext().now().year, 2026)
