"""What the Kopf operators share. Kopf writes only to the object being handled, so owners need a client of their own."""

import asyncio
import base64
import logging
import os
import ssl
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import aiohttp
import kopf
import yaml

# As many as trimtab has by default.
WORKERS = 8

T = TypeVar("T")


@kopf.on.startup()
def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.scanning.disabled = True
    # Kopf would otherwise post an Event for each line that it logs.
    settings.posting.level = logging.WARNING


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


class Cache(Generic[T]):
    """What the operator keeps of each object of one kind, by UID and by owner.

    Kopf's own indexes would do this, but they take minutes to fill with 5,000 objects.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.values: dict[str, T] = {}
        self.owners: dict[str, list[str]] = {}
        self.children: dict[str, set[str]] = {}

    def update(self, event: kopf.RawEvent, value: T) -> list[str]:
        """Returns the UIDs of the object's owners, before and after."""
        meta: Mapping[str, Any] = event["object"]["metadata"]
        uid = meta["uid"]
        before, after = self.owners.pop(uid, []), [owner["uid"] for owner in meta.get("ownerReferences", [])]
        self.values.pop(uid, None)
        for owner in before:
            self.children[owner].discard(uid)
        if event["type"] != "DELETED":
            self.values[uid], self.owners[uid] = value, after
            for owner in after:
                self.children.setdefault(owner, set()).add(uid)
        return list({*before, *after})

    def below(self, owners: Iterable[str]) -> list[str]:
        return [uid for owner in owners for uid in self.children.get(owner, ())]

    def above(self, uids: Iterable[str]) -> list[str]:
        return [owner for uid in uids for owner in self.owners.get(uid, ())]

    async def wait_until_filled(self) -> None:
        """Kopf does not say when a list has ended, so this asks how many objects there are."""
        async with session().get(self.path, params={"limit": "1"}) as reply:
            page = await reply.json()
        while len(self.values) < len(page["items"]) + page["metadata"].get("remainingItemCount", 0):
            await asyncio.sleep(0.01)


class Controller:
    """Reconciles nothing until the caches are filled, and then every owner."""

    def __init__(self, reconcile: Callable[[str], Awaitable[None]], owners: Cache[Any], *others: Cache[Any]) -> None:
        self.reconcile, self.owners, self.others = reconcile, owners, others
        self.starting: asyncio.Task[None] | None = None
        self.filled = False

    async def start(self) -> None:
        for kind in (self.owners, *self.others):
            await kind.wait_until_filled()
        self.filled = True
        print("ready", flush=True)
        await asyncio.gather(*(self.wake([uid]) for uid in self.owners.values))

    async def wake(self, uids: Iterable[str]) -> None:
        self.starting = self.starting or asyncio.create_task(self.start())
        for uid in uids if self.filled else ():
            async with lock_of(uid), workers():
                if uid in self.owners.values:
                    await self.reconcile(uid)
