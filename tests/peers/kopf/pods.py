"""Writes on each WebApp a sum over the Pods below it: their restarts, or how many mention a word."""

import json
import os
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import kopf

from cluster import announce_ready, lock_of, merge, owner_uids, workers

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


@kopf.index("example.com", "webapps")
async def apps(uid: str, namespace: str | None, name: str, meta: kopf.Meta, **_: Any) -> dict[str, WebApp]:
    return {uid: WebApp(namespace or "", name, meta.annotations.get(ANNOTATION))}


@kopf.index("apps", "deployments")
@kopf.index("apps", "replicasets")
async def children(uid: str, meta: kopf.Meta, **_: Any) -> dict[str, str]:
    return dict.fromkeys(owner_uids(meta), uid)


@kopf.index("apps", "deployments")
@kopf.index("apps", "replicasets")
async def parents(uid: str, meta: kopf.Meta, **_: Any) -> dict[str, list[str]]:
    return {uid: owner_uids(meta)}


@kopf.index("v1", "pods")
async def pods(name: str, body: kopf.Body, **_: Any) -> dict[str, Pod]:
    if COUNTS_RESTARTS:
        containers = [*body.status.get("initContainerStatuses", []), *body.status.get("containerStatuses", [])]
        exits = [(one["lastState"].get("terminated", {}).get("finishedAt", ""), one["name"]) for one in containers]
        pod = Pod(name, sum(one["restartCount"] for one in containers), max(exits, default=("", "")))
    else:
        metadata = {key: value for key, value in body.metadata.items() if key != "managedFields"}
        pod = Pod(name, int(WORD in json.dumps({**body, "metadata": metadata})), ("", ""))
    return dict.fromkeys(owner_uids(body.metadata), pod)


@kopf.on.event("example.com", "webapps")
@kopf.on.event("apps", "deployments")
@kopf.on.event("apps", "replicasets")
@kopf.on.event("v1", "pods")
async def changed(uid: str, meta: kopf.Meta, **indexes: Any) -> None:
    announce_ready()
    chain = [uid] if uid in indexes["apps"] else owner_uids(meta)
    for link in chain:
        if link in indexes["apps"]:
            async with lock_of(link):
                await reconcile(link, indexes["apps"], indexes["children"], indexes["pods"])
        else:
            chain.extend(owner for owners in indexes["parents"].get(link, []) for owner in owners)


async def reconcile(
    uid: str, apps: kopf.Index[str, WebApp], children: kopf.Index[str, str], pods: kopf.Index[str, Pod]
) -> None:
    sets = [replicas for deployment in children.get(uid, ()) for replicas in children.get(deployment, ())]
    below = [pod for replicas in sets for pod in pods.get(replicas, ())]
    total = sum(pod.share for pod in below)
    wanted = str(total) if total else None
    app = next(iter(apps.get(uid, ())), None)
    if app is None or app.reported == wanted:
        return
    async with workers():
        written = await merge("webapps", app.namespace, app.name, {"metadata": {"annotations": {ANNOTATION: wanted}}})
    reported, app.reported = int(app.reported or 0), wanted
    if COUNTS_RESTARTS and total > reported:
        latest = max(below, key=lambda pod: pod.last_restart)
        place = f"container {latest.last_restart[1]} of Pod {latest.name}"
        message = f"Restarts rose from {reported} to {total}; the latest is in {place}"
        kopf.warn(kopf.Body(cast(kopf.RawBody, written)), reason="ContainerRestarted", message=message)
