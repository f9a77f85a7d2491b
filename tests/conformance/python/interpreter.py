"""What only Python's module must show, for the cases in interpreter.yaml. A Widget's `spec.part` chooses."""

import collections
import importlib
import logging
import os
import random
import secrets
import sys
import time
import uuid
from datetime import UTC, datetime
from random import randbytes
from urllib.parse import urlsplit

from trimtab import Context, Key, Object, Plan
from trimtab.kinds import CONFIG_MAP

log = logging.getLogger(__name__)

UNSEEDED = random.Random()
CALLS: list[None] = []


def draws() -> dict[str, object]:
    return {
        "random": random.random(),
        "gauss": random.gauss(),
        "imported": randbytes(8).hex(),
        "instance": UNSEEDED.getrandbits(64),
        "uuid": uuid.uuid4(),
        "secrets": secrets.token_hex(8),
        "urandom": os.urandom(8).hex(),
    }


def library() -> dict[str, object]:
    import colorsys

    print("printing must not open a stream")
    try:
        int("x")
    except ValueError:
        log.exception("nor may a traceback look for a file")

    return {
        "strptime": datetime.strptime("3 March 2026 +0100", "%d %B %Y %z"),
        "encodings": ["é".encode(name).hex() for name in ("latin-1", "cp1252", "utf-16-le", "idna", "unicode_escape")],
        "common": collections.Counter("abb").most_common(1)[0][0],
        "host": urlsplit("https://[::1]/").hostname,
        "inFunction": colorsys.__name__,
        "seeded": random.Random(1).randrange(1000),
        "spare": len(bytes(3 << 20)),
        "time": datetime.fromtimestamp(time.time(), UTC),
        "now": datetime.now(UTC),
    }


def reconcile(cx: Context, widget: Object) -> Plan:
    plan, key = Plan(cx), Key.of(widget)
    match widget["spec"]["part"]:
        case "draw" if not cx.children(widget, CONFIG_MAP):
            # Two calls that draw alike want the same name.
            for name, value in draws().items():
                plan.create(CONFIG_MAP.new(f"{name}-{str(value).encode().hex()}"), owner=widget)
        case "library" if "status" not in widget:
            plan.set_status(widget, library())
        case "state":
            CALLS.append(None)
            plan.forget(f"call {len(CALLS)}")
        case "late":
            importlib.import_module("wave")
        case "codec":
            "a".encode("koi8-r")
        case "raise":
            int(key.name)
        case "exit":
            sys.exit(3)
        case "print":
            print("a line\nand half of one", end="")
    return plan
