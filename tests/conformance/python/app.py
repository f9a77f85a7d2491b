"""The policy of the conformance suite. A Widget's `spec.do` names the part of the SDK that its reconcile uses."""

import logging
import random
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from trimtab import (
    Admission,
    Calls,
    Cleanup,
    Condition,
    Context,
    Converter,
    Error,
    Event,
    Failed,
    Filter,
    Finalizer,
    Key,
    KeyReconciler,
    Kind,
    Mapper,
    Metric,
    Mutation,
    Mutator,
    Needs,
    Object,
    Output,
    Peer,
    PermanentError,
    Plan,
    Predicate,
    Request,
    Response,
    Ruling,
    Setup,
    Tls,
    Validator,
    Verdict,
    lookup,
)
from trimtab.kinds import CONFIG_MAP, NODE, POD, REPLICA_SET, SECRET

import interpreter

WIDGET = Kind("example.com/v1", "Widget")
CLEANUP = Finalizer("example.com/cleanup")
SEEN = Metric.counter("widget_seen_total", "Reconciles of a Widget")
SIZE = Metric.gauge("widget_size", "The size of a part", "part")
RESTARTS = "status.containerStatuses[].restartCount"
API = Peer.service("shop/api", 80)
MILLISECOND = timedelta(milliseconds=1)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Conformance(Predicate, Mapper, KeyReconciler, Validator, Mutator, Converter):
    greeting: str
    limit: int

    def __post_init__(self) -> None:
        log.debug("logging must not ask for the time before the snapshot")

    def check(self, setup: Setup) -> None:
        if setup.primary != WIDGET:
            raise Error("`for` must be Widget")
        if self.limit < 1:
            raise Error("limit must be positive")

    def needs(self, setup: Setup) -> Needs:
        needs = Needs().whole(WIDGET).verbs(WIDGET, "status", "finalizers").whole(CONFIG_MAP)
        needs.fields(POD, "metadata.labels", "spec.nodeName", "status.conditions", RESTARTS).changes(POD)
        return needs.owner_chains().nothing_else().metrics(SEEN, SIZE)

    def crds(self) -> list[dict[str, Any]]:
        spec = {"type": "object", "properties": {"colour": {"type": "string"}}, "required": ["colour"]}
        schema = {"type": "object", "properties": {"spec": spec}, "required": ["spec"]}
        version = {"apiVersion": "example.com/v1", "kind": "Gadget", "schema": schema, "storage": True}
        return [{"names": {"shortNames": ["gg"]}, "versions": [version]}]

    def filter(self, cx: Context, event: Event) -> Verdict:
        if any(lookup(pod, "metadata.labels.fail") == "filter" for pod in event.objects):
            raise Error("cannot filter")
        if event.is_update and not event.changed("spec.nodeName"):
            return Verdict.drop(f"{self.greeting}: {event.kind.kind} {event.key} stayed")
        return Verdict.keep("moved")

    def keys(self, cx: Context, event: Event) -> Iterator[Key]:
        for pod in event.objects:
            labels = lookup(pod, "metadata.labels", {})
            if labels.get("fail") == "keys":
                raise Error("cannot map")
            if "widget" in labels:
                yield event.key.sibling(labels["widget"])
            if widget := cx.ancestor(pod, WIDGET):
                yield Key.of(widget)

    def note(self, key: str) -> Object:
        return CONFIG_MAP.new(key, data={"greeting": self.greeting})

    def reconcile_key(self, cx: Context, key: Key, widget: Object | None) -> Plan:
        plan = Plan(cx)
        if widget is None:
            return plan.forget(f"gone {key}")
        spec = widget.get("spec", {})
        notes = [self.note(name) for name in spec.get("names", [])]
        match spec.get("do"):
            case "actions":
                return self.actions(cx, widget)
            case "read":
                return report(cx, widget, self.read(cx, widget))
            case "search":
                return report(cx, widget, search(cx, widget))
            case "walk":
                return report(cx, widget, walk(cx, widget))
            case "attempt":
                return report(cx, widget, attempt(cx)).forget_all()
            case "find":
                return report(cx, widget, names(cx.find(POD, labels=spec.get("labels", ""))))
            case "secret":
                return report(cx, widget, cx.get(SECRET, "shop/hidden") is not None)
            case "children":
                plan.children(widget, [CONFIG_MAP], notes)
            case "owned":
                plan.apply(self.note("note"), owner=widget)
                plan.create(CONFIG_MAP.new(metadata={"generateName": "note-"}), owner=widget)
            case "copy":
                plan.apply(WIDGET.new("shop/copy", spec={"payload": spec["payload"]}))
                plan.set_status(widget, {"payload": spec["payload"]})
            case "status":
                plan.set_status(widget, spec["status"], if_unchanged=spec.get("guarded", False))
            case "condition":
                condition = Condition("Ready", False, spec.get("reason", ""), spec.get("message", ""))
                plan.set_condition(widget, cx.valid_condition(condition))
            case "refusal":
                for note in notes:
                    plan.apply(note, owner=widget)
                plan.keep_going().set_condition_or_refusal(widget, Condition("Ready", True, "Applied"))
            case "finalizer":
                return CLEANUP.guard(
                    cx,
                    widget,
                    lambda: plan.notify(widget, "Live", "").keep_going().requeue_after(timedelta(hours=1)),
                    lambda: Cleanup(plan.notify(widget, "Cleaning", "").keep_going(), done=not spec.get("busy")),
                )
            case "calls":
                return calls(cx, widget)
            case "poll":
                return poll(cx, widget, spec.get("fail"))
            case "outcomes":
                plan.forget("first")
                for outcome in spec.get("outcomes", []):
                    plan.then(ending(cx, outcome))
            case "random" if not cx.children(widget, CONFIG_MAP):
                plan.create(self.note("r" + "".join(random.choices(string.ascii_lowercase, k=12))), owner=widget)
            case "log":
                log.warning("%s from %s", self.greeting, key)
            case "python":
                return interpreter.reconcile(cx, widget)
        return plan

    def actions(self, cx: Context, widget: Object) -> Plan:
        pod, old = cx.require(POD, "shop/a"), cx.require(CONFIG_MAP, "shop/old")
        upload = Request(
            "PUT",
            Peer.pod(pod, 8443),
            "/blob",
            headers={"x-one": "1"},
            body=b"\xff\0",
            tls=Tls(ca="CA", identity="CERT\nKEY", server_name="a.shop"),
            timeout=timedelta(seconds=1.5),
        )
        return (
            Plan(cx)
            .require_unchanged(widget)
            .apply(self.note("shop/forced"))
            .apply(self.note("shop/shared"), manager="side", force=False)
            .apply(WIDGET.new(Key.of(widget), status={"phase": "Up"}), subresource="status")
            .create(self.note("shop/created"))
            .patch(old, {"data": {"a": "1"}})
            .patch(old, [{"op": "remove", "path": "/data/b"}], format="json", if_unchanged=True)
            .patch(pod, {"status": {"message": "hi"}}, format="strategic", subresource="status")
            .patch(widget, {"spec": {"replicas": 2}}, subresource="scale")
            .annotate(old, "example.com/by", self.greeting)
            .delete(old)
            .delete(pod, propagation="foreground", grace=timedelta(), if_unchanged=True)
            .evict(pod)
            .set_condition(widget, Condition("Ready", None, "Looking", self.greeting))
            .add_finalizer(widget, "example.com/a")
            .remove_finalizer(widget, "example.com/b")
            .notify(widget, "Greeted", self.greeting)
            .notify(pod, "Evicted", "it had to go", warning=True)
            .call("upload", upload)
            .call("greet", Request("POST", API, "/greet", body=self.greeting))
            .exec("dump", pod, "main", ["dump", "--to", "a b"])
            .forget("stale")
            .count(SEEN)
            .gauge(SIZE, 0.5, part="lid")
            .keep_going()
        )

    def read(self, cx: Context, widget: Object) -> dict[str, Any]:
        node, namespace = cx.get(NODE, "one"), Key.of(widget).namespace
        return {
            "pod": cx.get(POD, "shop/a"),
            "set": cx.get(REPLICA_SET, "shop/set"),
            "node": node and str(Key.of(node)),
            "missing": cx.get(POD, "shop/missing") is None,
            "all": names(cx.find(POD)),
            "chosen": names(cx.find(POD, namespace, labels="tier in (db)", fields={"spec.nodeName": "one"})),
            "owned": names(cx.find(REPLICA_SET, owner=widget)),
            "nowMs": round(cx.now().timestamp() * 1000),
            "randomBytes": len(cx.random(5)),
            "limit": self.limit,
        }

    def validate(self, cx: Context, request: Admission) -> Ruling:
        user, old = request.user, request.old_object
        if request.operation == "DELETE":
            who = f"{user.name} ({user.uid}; {'+'.join(user.groups)}; {'+'.join(user.extra.get('scopes', []))})"
            return Ruling.deny(f"{who} may not delete {lookup(old, 'metadata.name', '')}")
        wanted, ruling = lookup(request.object, "spec.size", 0), Ruling.allow()
        if wanted == 13:
            raise Error("cannot validate")
        if wanted > self.limit:
            ruling.invalid("spec.size", f"must be at most {self.limit}")
        if old is not None and wanted < lookup(old, "spec.size", 0):
            ruling.invalid("spec.size", "must not shrink")
        if request.dry_run:
            part = request.subresource or "itself"
            ruling.warn(f"{request.kind.kind} {request.key} {part}, beside {len(cx.find(POD))} Pods")
        return ruling

    def mutate(self, cx: Context, request: Admission, widget: Object) -> Object | Mutation:
        if lookup(widget, "spec.size") == 14:
            raise Error("cannot mutate")
        widget["metadata"].setdefault("annotations", {})["example.com/greeting"] = self.greeting
        if widget.get("spec", {}).pop("legacy", None) is None:
            return widget
        return Mutation(widget, ["spec.legacy is dropped"])

    def convert(self, cx: Context, widget: Object, api_version: str) -> Object:
        moves = {"example.com/v1": ("replicas", "size"), "example.com/v2": ("size", "replicas")}
        if api_version not in moves:
            raise Error(f"cannot convert to {api_version}")
        (old, new), spec = moves[api_version], widget.get("spec", {})
        if old in spec:
            spec[new] = spec.pop(old)
        return widget


def report(cx: Context, widget: Object, seen: object) -> Plan:
    return Plan(cx).patch(widget, {"status": {"seen": seen}}, subresource="status")


def names(objects: Iterable[Object]) -> list[str]:
    return [obj["metadata"]["name"] for obj in objects]


def search(cx: Context, widget: Object) -> dict[str, Any]:
    pods = cx.search(POD, Key.of(widget).namespace)
    restless = Filter.greater(RESTARTS, 1) & ~Filter.equals("spec.nodeName", "two")
    return {
        "count": pods.count(),
        "sum": pods.below(widget).sum(RESTARTS),
        "keys": [str(key) for key in pods.numbered("p-").keys()],  # noqa: SIM118 - a search is no dictionary
        "restless": names(pods.filter(restless).order_by(RESTARTS, descending=True).objects()),
        "first": next(pods.fields("spec.nodeName").objects(), None),
        "above": names(cx.search(WIDGET).above(cx.require(POD, "shop/a"), "all").objects()),
    }


def walk(cx: Context, widget: Object) -> dict[str, Any]:
    pod = cx.require(POD, "shop/b")
    return {
        "controllers": names(cx.ancestors(pod, WIDGET)),
        "owners": names(cx.ancestors(pod, WIDGET, "all")),
        "controlled": names(cx.descendants(widget, POD)),
        "owned": names(cx.descendants(widget, POD, "all")),
        "children": names(cx.children(widget, REPLICA_SET)),
    }


def progress(cx: Context, id: str) -> str:
    match cx.progress(id):
        case Output(code, stdout, stderr):
            return f"{id}: exited {code} {stdout.decode(errors='replace')} {stderr.decode(errors='replace')}"
        case Response() as response:
            return f"{id}: {response.status} {response.header('etag') or '-'} {response.text}"
        case Failed(cause):
            return f"{id}: failed {cause}"
        case state:
            return f"{id}: {state}"


def attempt(cx: Context) -> dict[str, Any]:
    events, complete = cx.changes()
    return {
        "released": cx.released(),
        "refusals": [f"{one.target} {one.code} {one.reason} {one.message}" for one in cx.refusals()],
        "calls": [progress(cx, id) for id in [*cx.call_ids(), "other"]],
        "changes": [
            {"key": str(key), "from": lookup(before, "spec.nodeName"), "to": lookup(after, "spec.nodeName")}
            for _, key, before, after in events
        ],
        "complete": complete,
    }


def calls(cx: Context, widget: Object) -> Plan:
    calls = Calls(cx, widget, "calls", accept=[404], retry_on=[401])
    calls.once("register", Request("POST", Peer.origin("https://api.example.org"), "/register"))
    for pod in cx.find(POD, Key.of(widget).namespace):
        calls.once_per_pod(pod, Request("POST", Peer.pod(pod, 8080), "/flush"))
    message = f"{calls.count('Done')} done{', in doubt' if calls.is_in_doubt('register') else ''}"
    return calls.plan().set_condition(widget, Condition("Complete", calls.all_done(), "Counted", message))


def poll(cx: Context, widget: Object, fail: str | None) -> Plan:
    # Asking twice makes one poll.
    _, polled = (cx.poll("health", Request("GET", API, "/health"), timedelta(seconds=2)) for _ in range(2))
    if fail == "passing":
        raise Error("it broke ☹")
    if fail == "permanent":
        raise PermanentError("it is hopeless")
    if polled is None:
        return report(cx, widget, "nothing yet")
    ms = [time // MILLISECOND for time in (polled.age, polled.unchanged_for, polled.failing_for)]
    if isinstance(polled.last, Failed):
        return report(cx, widget, {"ms": ms, "failed": polled.last.cause})
    echo = Request("POST", API, "/echo", body=polled.last.body)
    return report(cx, widget, {"ms": ms, "failed": None}).call("echo", echo)


def ending(cx: Context, outcome: dict[str, Any]) -> Plan:
    match outcome:
        case {"afterMs": ms}:
            return Plan(cx).requeue_after(ms * MILLISECOND)
        case {"retry": why}:
            return Plan(cx).retry(why)
        case {"giveUp": why}:
            return Plan(cx).give_up(why)
    return Plan(cx).forget("next").keep_going()
