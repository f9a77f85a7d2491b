"""Keeps a Provider's Ready equal to the Available of the Deployments that it owns."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import kopf

from cluster import Cache, Controller, merge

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


providers = Cache[Provider]("/apis/example.com/v1/providers")
deployments = Cache[Health]("/apis/apps/v1/deployments")


@kopf.on.event("example.com", "providers")
async def provider_changed(event: kopf.RawEvent, uid: str, meta: kopf.Meta, status: kopf.Status, **_: Any) -> None:
    conditions = status.get("conditions", [])
    provider = Provider(meta["namespace"], meta["name"], meta["generation"], meta["resourceVersion"], conditions)
    providers.update(event, provider)
    await controller.wake([uid])


@kopf.on.event("apps", "deployments")
async def deployment_changed(event: kopf.RawEvent, status: kopf.Status, **_: Any) -> None:
    found = [one for one in status.get("conditions", []) if one["type"] == "Available"]
    health = (found[0]["status"], found[0]["reason"], found[0]["message"]) if found else SILENT
    await controller.wake(deployments.update(event, health))


async def reconcile(uid: str) -> None:
    provider, healths = providers.values[uid], [deployments.values[one] for one in deployments.below([uid])]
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


controller = Controller(reconcile, providers, deployments)
