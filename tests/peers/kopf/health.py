"""Keeps a Provider's Ready equal to the Available of the Deployments that it owns."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import kopf

from cluster import announce_ready, lock_of, merge, owner_uids, workers

Health = tuple[str, str, str]
SILENT = ("False", "NoAvailableCondition", "A Deployment has no Available condition")
NO_WORKLOADS = ("False", "NoWorkloads", "It owns no Deployment")


@dataclass
class Provider:
    namespace: str
    name: str
    generation: int
    version: str
    conditions: list[dict[str, Any]]


@kopf.index("example.com", "providers")
async def providers(uid: str, meta: kopf.Meta, status: kopf.Status, **_: Any) -> dict[str, Provider]:
    conditions = status.get("conditions", [])
    return {uid: Provider(meta["namespace"], meta["name"], meta["generation"], meta["resourceVersion"], conditions)}


@kopf.index("apps", "deployments")
async def workloads(meta: kopf.Meta, status: kopf.Status, **_: Any) -> dict[str, Health]:
    found = [one for one in status.get("conditions", []) if one["type"] == "Available"]
    health = (found[0]["status"], found[0]["reason"], found[0]["message"]) if found else SILENT
    return dict.fromkeys(owner_uids(meta), health)


@kopf.on.event("example.com", "providers")
@kopf.on.event("apps", "deployments")
async def changed(uid: str, meta: kopf.Meta, **indexes: Any) -> None:
    announce_ready()
    for owner in [uid] if uid in indexes["providers"] else owner_uids(meta):
        async with lock_of(owner), workers():
            for provider in list(indexes["providers"].get(owner, ())):
                await reconcile(provider, list(indexes["workloads"].get(owner, ())))


async def reconcile(provider: Provider, healths: list[Health]) -> None:
    status, reason, message = min(healths, key=lambda health: health[0] == "True", default=NO_WORKLOADS)
    stored = next((one for one in provider.conditions if one["type"] == "Ready"), {})
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    ready = {
        "type": "Ready",
        "status": status,
        "reason": reason,
        "message": message,
        "observedGeneration": provider.generation,
        "lastTransitionTime": stored["lastTransitionTime"] if stored.get("status") == status else now,
    }
    if stored != ready:
        conditions = [*(one for one in provider.conditions if one is not stored), ready]
        # The version keeps this from erasing a condition that someone else has just written.
        patch = {"metadata": {"resourceVersion": provider.version}, "status": {"conditions": conditions}}
        written = await merge("providers", provider.namespace, f"{provider.name}/status", patch)
        provider.version, provider.conditions = written["metadata"]["resourceVersion"], conditions
