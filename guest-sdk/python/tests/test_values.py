"""What needs no host."""

import enum
import unittest
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from fractions import Fraction
from typing import Literal

from trimtab import (
    Condition,
    Error,
    Event,
    Filter,
    Key,
    Kind,
    Peer,
    Request,
    Selector,
    Tls,
    condition_of,
    format_duration,
    format_quantity,
    format_time,
    lookup,
    parse,
    parse_duration,
    parse_quantity,
    secret_data,
    secret_text,
    wire,
)
from trimtab.kinds import POD, SECRET


class Tier(enum.Enum):
    GOLD = "gold"


@dataclass
class Port:
    number: int
    protocol: Literal["TCP", "UDP"] = "TCP"


@dataclass
class Spec:
    max_size: int
    note: str | None
    ports: list[Port] = field(default_factory=list)
    weights: dict[str, float] = field(default_factory=dict)
    pod_cidr: str = field(default="", metadata={"name": "podCIDR"})
    every: timedelta | None = None
    since: datetime | None = None
    memory: Fraction | None = None
    of: Kind | None = None
    tier: Tier | None = None
    selector: Selector | None = None


class Parsing(unittest.TestCase):
    def test_every_type_goes_there_and_back(self):
        given = {
            "maxSize": 3,
            "ports": [{"number": 80, "protocol": "UDP"}],
            "weights": {"a": 1},
            "podCIDR": "10.0.0.0/8",
            "every": "1h30m",
            "since": "2026-01-01T00:00:00.5Z",
            "memory": "250m",
            "of": {"apiVersion": "v1", "kind": "Pod"},
            "tier": "gold",
            "selector": "app in (web)",
        }
        spec = parse(Spec, given, strict=True)
        self.assertEqual((spec.note, spec.every, spec.of, spec.tier), (None, timedelta(minutes=90), POD, Tier.GOLD))
        self.assertEqual(wire.loads(wire.dumps(spec)), given)

    def test_an_error_names_the_field(self):
        for members, message in [
            ({"maxSize": True}, "spec.maxSize: expected a whole number"),
            ({"maxSize": 1.5}, "spec.maxSize: expected a whole number"),
            ({"maxSize": None}, "spec.maxSize: expected a whole number"),
            ({"max_size": 1}, "spec: unknown field `max_size`, expected one of maxSize, note"),
            ({"ports": "80"}, "spec.ports: expected a list"),
            ({"ports": [{}]}, "spec.ports[0]: missing field `number`"),
            ({"ports": [{"number": 1, "x": 1}]}, "spec.ports[0]: unknown field `x`"),
            ({"ports": [{"number": 1, "protocol": "tcp"}]}, "spec.ports[0].protocol: expected one of TCP, UDP"),
            ({"every": 5}, "spec.every: expected a duration"),
            ({"since": "2026-01-01"}, "spec.since: expected a time with a zone"),
            ({"selector": {"app": "web"}}, "spec.selector: a label selector has matchLabels"),
        ]:
            with self.subTest(message), self.assertRaises(Error) as raised:
                parse(Spec, {"maxSize": 1} | members, strict=True, path="spec")
            self.assertIn(message, str(raised.exception))

    def test_an_object_may_have_more_fields(self):
        self.assertEqual(parse(Port, {"number": 1, "name": "http"}), Port(1))

    def test_what_json_cannot_hold_is_refused(self):
        self.assertRaises(ValueError, wire.dumps, float("nan"))
        self.assertRaisesRegex(TypeError, "a bytes cannot", wire.dumps, {"a": b""})


class Units(unittest.TestCase):
    def test_durations(self):
        for text, written in [("0", "0s"), ("7d", "168h"), ("1.5s", "1s500ms"), ("90m", "1h30m"), ("2000ns", "2us")]:
            self.assertEqual(format_duration(parse_duration(text)), written)
        for text in ["", "5", "-1s", "1s ", "1x", "s", "٣s", "9" * 30 + "h"]:
            self.assertRaises(Error, parse_duration, text)

    def test_quantities(self):
        for text, written in [
            ("1000m", "1"),
            ("0.25", "250m"),
            ("1e3", "1k"),
            ("1E", "1E"),
            ("-0.1n", "-1n"),
            (0, "0"),
        ]:
            self.assertEqual(format_quantity(parse_quantity(text)), written)
        self.assertEqual(format_quantity(parse_quantity("1.5Gi") * 2 + parse_quantity("512Mi"), binary=True), "3584Mi")
        for text in ["", "1K", "Gi", "1 Gi", "1e999999999", True, None]:
            self.assertRaises(Error, parse_quantity, text)

    def test_times(self):
        self.assertEqual(
            format_time(datetime(2026, 1, 1, 1, tzinfo=timezone(timedelta(hours=1)))), "2026-01-01T00:00:00Z"
        )
        self.assertEqual(format_time(datetime(2026, 1, 1, tzinfo=UTC), micro=True), "2026-01-01T00:00:00.000000Z")
        self.assertRaises(ValueError, format_time, datetime.fromisoformat("2026-01-01"))


class Selectors(unittest.TestCase):
    def test_each_operator(self):
        pod = POD.new("a", metadata={"labels": {"app": "web", "example.com/n": "5"}})
        for text in ["", "app=web", "app == web, !x", "app in (db, web),x notin (a)", "x!=a", "example.com/n>4", "app"]:
            self.assertTrue(Selector.parse(text).matches(pod), text)
            self.assertEqual(Selector.parse(str(Selector.parse(text))), Selector.parse(text))
        for text in ["app=", "!app", "x", "app notin (web)", "example.com/n<5", "app>1"]:
            self.assertFalse(Selector.parse(text).matches(pod), text)

    def test_what_is_malformed_never_selects_more(self):
        for selector in [
            "a,",
            ",a",
            "a in (b",
            "a b",
            "!a=b",
            "a>x",
            {"app": "web"},
            {"matchLabels": {"a": "b),c notin (d"}},
            {"matchLabels": {"a": "b\n"}},
            {"matchExpressions": [{"key": "a", "operator": "In"}]},
            {"matchExpressions": [{"key": "a", "operator": "Near"}]},
        ]:
            with self.subTest(selector):
                self.assertRaises(Error, Selector.parse, selector)


class Objects(unittest.TestCase):
    def test_a_slash_stays_in_its_part_of_a_key(self):
        for key in [Key("a", "b"), Key(None, "b"), Key(None, "a/b"), Key("a", "b/c"), Key("a/b", "c")]:
            self.assertEqual(wire.read_key(wire.write_key(key)), key)

    def test_paths(self):
        pod = POD.new("a", metadata={"labels": {"example.com/a": "1"}}, spec={"priority": 0})
        self.assertEqual(lookup(pod, 'metadata.labels."example.com/a"'), "1")
        self.assertEqual((lookup(pod, "spec.priority", 7), lookup(pod, "status.phase", "none")), (0, "none"))
        for path in ["", "a..b", "a[0]", 'a."b', "a."]:
            self.assertRaises(ValueError, lookup, pod, path)

    def test_conditions(self):
        pod = POD.new("a", status={"conditions": [{"type": "Ready", "status": "Unknown", "reason": "Lost"}]})
        self.assertEqual(
            (condition_of(pod, "Ready"), condition_of(pod, "Up")), (Condition("Ready", None, "Lost"), None)
        )

    def test_secrets(self):
        secret = SECRET.new("shop/db", data=secret_data({"password": "é", "key": b"\xff"}))
        self.assertEqual(secret_text(secret, "password"), "é")
        self.assertRaisesRegex(Error, "key of Secret shop/db is not text", secret_text, secret, "key")
        self.assertRaisesRegex(Error, "has no entry user", secret_text, secret, "user")

    def test_what_an_event_changed(self):
        before = POD.new("a", spec={"on": 1})
        after = POD.new("a", spec={"on": True}, metadata={"annotations": {"a.b": "1"}})
        event = Event(POD, Key(None, "a"), before, after)
        self.assertEqual((event.changed("spec"), event.changed("status")), (True, False))
        self.assertEqual(event.first_change(), "metadata.annotations")
        self.assertEqual(event.first_change(['metadata.annotations."a.b"']), "spec.on")
        self.assertIsNone(event.first_change(["metadata", "spec.on"]))

    def test_a_request_shows_no_credentials(self):
        tls = Tls(identity="hunter2")
        request = Request("GET", Peer.origin("https://a"), "/?t=hunter2", bearer="hunter2", body="hunter2", tls=tls)
        self.assertNotIn("hunter2", f"{request} {tls}")
        self.assertEqual([Request.escape(text) for text in ("a/b c.é", "..")], ["a%2Fb%20c.%C3%A9", "%2E%2E"])

    def test_and_cannot_drop_a_filter(self):
        with self.assertRaisesRegex(TypeError, "combine filters"):
            _ = Filter.exists("a") and Filter.exists("b")
