"""What the Kopf operators share. Kopf writes only to the object being handled, so owners need a client of their own."""

import asyncio
import base64
import logging
import os
import ssl
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import aiohttp
import kopf
import yaml

# As many as trimtab has by default.
WORKERS = 8


@kopf.on.startup()
def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.scanning.disabled = True
    # Kopf would otherwise post an Event for each line that it logs.
    settings.posting.level = logging.WARNING


@cache
def announce_ready() -> None:
    """Kopf calls no handler before its indexes are filled."""
    print("ready", flush=True)


@cache
def workers() -> asyncio.Semaphore:
    return asyncio.Semaphore(WORKERS)


@cache
def lock_of(uid: str) -> asyncio.Lock:
    """Kopf handles objects concurrently, and several share an owner."""
    return asyncio.Lock()


@cache
def session() -> aiohttp.ClientSession:
    config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    trust = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    headers = {"Authorization": f"Bearer {user['token']}", "Content-Type": "application/merge-patch+json"}
    return aiohttp.ClientSession(cluster["server"], headers=headers, connector=aiohttp.TCPConnector(ssl=trust))


async def merge(plural: str, namespace: str, name: str, patch: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the object as written. `name` may end in a subresource."""
    async with session().patch(f"/apis/example.com/v1/namespaces/{namespace}/{plural}/{name}", json=patch) as reply:
        reply.raise_for_status()
        written: dict[str, Any] = await reply.json()
        return written


def owner_uids(meta: Mapping[str, Any]) -> list[str]:
    return [owner["uid"] for owner in meta.get("ownerReferences", [])]
