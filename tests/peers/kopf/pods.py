"""Writes on each WebApp a sum over the Pods below it: their restarts, or how many mention a word."""

import json
import os
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import kopf

from cluster import Cache, Controller, merge

COUNTS_RESTARTS = os.environ["JOB"] == "pod-restart"
ANNOTATION = "trimtab.dev/restarts" if COUNTS_RESTARTS else "example.com/mentions"
WORD = "OOMKilled"


class Pod(NamedTuple):
    name: str
    share: int
    last_restart: tuple[str, str]


@dataclass
class WebApp:
    namespace: str
    name: str
    reported: str | None


apps = Cache[WebApp]("/apis/example.com/v1/webapps")
deployments = Cache[None]("/apis/apps/v1/deployments")
replica_sets = Cache[None]("/apis/apps/v1/replicasets")
pods = Cache[Pod]("/api/v1/pods")


@kopf.on.event("example.com", "webapps")
async def app_changed(event: kopf.RawEvent, uid: str, meta: kopf.Meta, **_: Any) -> None:
    apps.update(event, WebApp(meta["namespace"], meta["name"], meta.annotations.get(ANNOTATION)))
    await controller.wake([uid])


@kopf.on.event("apps", "deployments")
async def deployment_changed(event: kopf.RawEvent, **_: Any) -> None:
    await controller.wake(deployments.update(event, None))


@kopf.on.event("apps", "replicasets")
async def replica_set_changed(event: kopf.RawEvent, **_: Any) -> None:
    await controller.wake(deployments.above(replica_sets.update(event, None)))


@kopf.on.event("v1", "pods")
async def pod_changed(event: kopf.RawEvent, name: str, body: kopf.Body, **_: Any) -> None:
    if COUNTS_RESTARTS:
        containers = [*body.status.get("initContainerStatuses", []), *body.status.get("containerStatuses", [])]
        exits = [(one["lastState"].get("terminated", {}).get("finishedAt", ""), one["name"]) for one in containers]
        pod = Pod(name, sum(one["restartCount"] for one in containers), max(exits, default=("", "")))
    else:
        metadata = {key: value for key, value in body.metadata.items() if key != "managedFields"}
        pod = Pod(name, int(WORD in json.dumps({**body, "metadata": metadata})), ("", ""))
    await controller.wake(deployments.above(replica_sets.above(pods.update(event, pod))))


async def reconcile(uid: str) -> None:
    below = [pods.values[pod] for pod in pods.below(replica_sets.below(deployments.below([uid])))]
    total = sum(pod.share for pod in below)
    app, wanted = apps.values[uid], str(total) if total else None
    if app.reported == wanted:
        return
    written = await merge("webapps", app.namespace, app.name, {"metadata": {"annotations": {ANNOTATION: wanted}}})
    reported, app.reported = int(app.reported or 0), wanted
    if COUNTS_RESTARTS and total > reported:
        latest = max(below, key=lambda pod: pod.last_restart)
        place = f"container {latest.last_restart[1]} of Pod {latest.name}"
        message = f"Restarts rose from {reported} to {total}; the latest is in {place}"
        kopf.warn(kopf.Body(cast(kopf.RawBody, written)), reason="ContainerRestarted", message=message)


controller = Controller(reconcile, apps, deployments, replica_sets, pods)
