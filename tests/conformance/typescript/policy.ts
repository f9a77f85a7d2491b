// The policy of ../src/lib.rs, in TypeScript.

import type { Admission, Context, Event, Key, Manifest, Mutation, Resource, Ruling, Verdict } from "trimtab";
import { PermanentError, Plan, changed, counter, definePolicy, gauge, keyText, kind, make } from "trimtab";
import { sibling, states } from "trimtab";
import { ConfigMap, Node, Pod, ReplicaSet, Secret } from "trimtab/kinds";
import * as z from "zod";

interface Spec {
  do?: string;
  names?: string[];
  labels?: string;
  payload?: unknown;
  status?: object;
  guarded?: boolean;
  reason?: string;
  message?: string;
  busy?: boolean;
  fail?: string;
  outcomes?: { afterMs?: number; retry?: string; giveUp?: string }[];
  size?: number | bigint;
  replicas?: number | bigint;
  legacy?: unknown;
}

interface Widget {
  spec?: Spec;
  status?: Record<string, unknown>;
}

const Settings = z.strictObject({ greeting: z.string(), limit: z.int() });
type Cx = Context<z.infer<typeof Settings>>;

const Widget = kind<Widget>("example.com/v1", "Widget");
const Gadget = kind("example.com/v1", "Gadget");
const gadgetSchema = z.toJSONSchema(z.object({ spec: z.object({ colour: z.string() }) }), { io: "input" });
const SEEN = counter("widget_seen_total", "Reconciles of a Widget");
const SIZE = gauge("widget_size", "The size of a part", ["part"]);
const RESTARTS = "status.containerStatuses[].restartCount";
const API = { service: "shop/api", port: 80 };

export default definePolicy({
  settings: Settings,
  for: Widget,
  needs: {
    kinds: [
      { ...Widget, whole: true, verbs: ["status", "finalizers"] },
      { ...ConfigMap, whole: true },
      { ...Pod, fields: ["metadata.labels", "spec.nodeName", "status.conditions", RESTARTS], changes: true },
    ],
    ownerChains: true,
    nothingElse: true,
  },
  metrics: [SEEN, SIZE],
  crds: [{ names: { shortNames: ["gg"] }, versions: [{ ...Gadget, storage: true, schema: gadgetSchema }] }],

  check({ limit }): void {
    if (limit < 1) throw new Error("limit must be positive");
  },

  filter(cx, event: Event<Pod>): Verdict {
    if (states(event).some((pod) => pod.metadata.labels?.fail === "filter")) throw new Error("cannot filter");
    if (event.before && event.after && !changed(event, (pod) => pod.spec?.nodeName)) {
      return { drop: `${cx.settings.greeting}: ${event.kind} ${keyText(event.key)} stayed` };
    }
    return { keep: "moved" };
  },

  *keys(cx, event): Generator<Key> {
    for (const pod of states(event)) {
      const { fail, widget } = pod.metadata.labels ?? {};
      if (fail === "keys") throw new Error("cannot map");
      if (widget) yield sibling(pod, widget);
      yield* cx
        .ancestors(pod, Widget)
        .slice(0, 1)
        .map(({ metadata }) => metadata);
    }
  },

  reconcileKey(cx, key, widget): Plan {
    const plan = new Plan();
    if (!widget) return plan.forget(`gone ${keyText(key)}`);
    const spec = widget.spec ?? {};
    const notes = (spec.names ?? []).map((name) => note(cx, { name }));
    switch (spec.do) {
      case "actions":
        return actions(cx, widget);
      case "read":
        return report(widget, read(cx, widget));
      case "search":
        return report(widget, search(cx, widget));
      case "walk":
        return report(widget, walk(cx, widget));
      case "attempt":
        return report(widget, attempt(cx)).forget(...cx.callIds());
      case "find":
        return report(widget, names(cx.find(Pod, { labels: spec.labels ?? "" })));
      case "secret":
        return report(widget, cx.get(Secret, "shop/hidden") !== undefined);
      case "children":
        return plan.children(cx, widget, [ConfigMap], notes);
      case "owned":
        plan.apply(cx.owned(widget, note(cx, { name: "note" })));
        return plan.create(cx.owned(widget, make(ConfigMap, { metadata: { generateName: "note-" } })));
      case "copy":
        plan.apply(make(Widget, { metadata: { namespace: "shop", name: "copy" }, spec: { payload: spec.payload } }));
        return plan.setStatus(cx, widget, { payload: spec.payload });
      case "status":
        return plan.setStatus(cx, widget, { ...spec.status }, { ifUnchanged: spec.guarded });
      case "condition": {
        const condition = { type: "Ready", status: false, reason: spec.reason ?? "", message: spec.message };
        return plan.setCondition(widget, cx.validCondition(condition));
      }
      case "refusal":
        plan.keepGoing().apply(cx.owned(widget, ...notes));
        return plan.setConditionOrRefusal(cx, widget, { type: "Ready", status: true, reason: "Applied" });
      case "finalizer":
        return cx.withFinalizer(widget, "example.com/cleanup", {
          live: () => plan.notify(widget, "Live", "").keepGoing().requeueAfter(3_600_000),
          cleanup: () => ({ done: !spec.busy, plan: plan.notify(widget, "Cleaning", "").keepGoing() }),
        });
      case "calls":
        return calls(cx, widget);
      case "poll":
        return poll(cx, widget);
      case "outcomes":
        return (spec.outcomes ?? []).reduce((all, outcome) => all.append(ending(outcome)), plan.forget("first"));
      case "random":
        if (cx.children(widget, ConfigMap).length > 0) return plan;
        return plan.create(cx.owned(widget, note(cx, { name: `r${Math.random().toString(36).slice(2)}` })));
      case "log":
        console.warn(cx.settings.greeting, "from", keyText(key));
        return plan;
      default:
        return plan;
    }
  },

  validate(cx, request: Admission<Widget>): Ruling {
    const { object, oldObject, user } = request;
    if (request.operation === "DELETE") {
      const who = `${user.username} (${user.uid}; ${user.groups.join("+")}; ${user.extra.scopes?.join("+") ?? ""})`;
      return { deny: `${who} may not delete ${oldObject?.metadata.name ?? ""}` };
    }
    const wanted = object?.spec?.size ?? 0;
    if (wanted === 13) throw new Error("cannot validate");
    const ruling: Required<Omit<Ruling, "deny">> = { causes: [], warnings: [] };
    if (wanted > cx.settings.limit) {
      ruling.causes.push({ field: "spec.size", message: `must be at most ${cx.settings.limit}` });
    }
    if (wanted < (oldObject?.spec?.size ?? 0)) ruling.causes.push({ field: "spec.size", message: "must not shrink" });
    if (request.dryRun) {
      const subject = `${request.kind} ${keyText(request.key)} ${request.subresource ?? "itself"}`;
      ruling.warnings.push(`${subject}, beside ${cx.find(Pod).length} Pods`);
    }
    return ruling;
  },

  mutate(cx, object: Manifest<Widget>): Mutation {
    if (object.spec?.size === 14) throw new Error("cannot mutate");
    const warnings = object.spec?.legacy === undefined ? [] : ["spec.legacy is dropped"];
    object.metadata.annotations = { ...object.metadata.annotations, "example.com/greeting": cx.settings.greeting };
    delete object.spec?.legacy;
    return { object, warnings };
  },

  convert(_, object: Manifest<Widget>, apiVersion): Manifest {
    if (!["example.com/v1", "example.com/v2"].includes(apiVersion)) throw new Error(`cannot convert to ${apiVersion}`);
    if (object.spec) {
      const { size, replicas, ...rest } = object.spec;
      object.spec = apiVersion === "example.com/v1" ? { ...rest, size: replicas } : { ...rest, replicas: size };
    }
    return object;
  },
});

function note(cx: Cx, metadata: Key): Manifest<ConfigMap> {
  return make(ConfigMap, { metadata, data: { greeting: cx.settings.greeting } });
}

function report(widget: Resource, seen: unknown): Plan {
  return new Plan().patch(widget, { status: { seen } }, { subresource: "status" });
}

function names(objects: Iterable<Resource>): string[] {
  return Array.from(objects, ({ metadata }) => metadata.name);
}

function actions(cx: Cx, widget: Resource<Widget>): Plan {
  const { greeting } = cx.settings;
  const [pod, old] = [cx.require(Pod, "shop/a"), cx.require(ConfigMap, "shop/old")];
  const { namespace, name } = widget.metadata;
  return new Plan()
    .requireUnchanged(widget)
    .apply(note(cx, { namespace, name: "forced" }))
    .apply(note(cx, { namespace, name: "shared" }), { manager: "side", force: false })
    .apply(make(Widget, { metadata: { namespace, name }, status: { phase: "Up" } }), { subresource: "status" })
    .create(note(cx, { namespace, name: "created" }))
    .patch(old, { data: { a: "1" } })
    .patch(old, [{ op: "remove", path: "/data/b" }], { format: "json", ifUnchanged: true })
    .patch(pod, { status: { message: "hi" } }, { format: "strategic", subresource: "status" })
    .patch(widget, { spec: { replicas: 2 } }, { subresource: "scale" })
    .annotate(old, "example.com/by", greeting)
    .delete(old)
    .delete(pod, { propagation: "foreground", graceSeconds: 0, ifUnchanged: true })
    .evict(pod)
    .setCondition(widget, { type: "Ready", status: "Unknown", reason: "Looking", message: greeting })
    .addFinalizer(widget, "example.com/a")
    .removeFinalizer(widget, "example.com/b")
    .notify(widget, "Greeted", greeting)
    .warn(pod, "Evicted", "it had to go")
    .call("upload", {
      peer: { pod, port: 8443 },
      tls: { ca: "CA", identity: "CERT\nKEY", serverName: "a.shop" },
      method: "PUT",
      path: "/blob",
      headers: { "x-one": "1" },
      body: Uint8Array.of(0xff, 0),
      timeoutMs: 1500,
    })
    .call("greet", { peer: API, method: "POST", path: "/greet", body: greeting })
    .exec("dump", { pod, container: "main", command: ["dump", "--to", "a b"] })
    .forget("stale")
    .count(SEEN, {})
    .gauge(SIZE, { part: "lid" }, 0.5)
    .keepGoing();
}

function read(cx: Cx, { metadata: { namespace, uid } }: Resource): object {
  return {
    pod: cx.get(Pod, "shop/a"),
    set: cx.get(ReplicaSet, "shop/set"),
    node: keyText(cx.require(Node, "one").metadata),
    missing: cx.get(Pod, "shop/missing") === undefined,
    all: names(cx.find(Pod)),
    chosen: names(cx.find(Pod, { namespace, labels: "tier in (db)", fields: { "spec.nodeName": "one" } })),
    owned: names(cx.find(ReplicaSet, { namespace, ownerUid: uid })),
    nowMs: cx.now().getTime(),
    randomBytes: cx.random(5).length,
    limit: cx.settings.limit,
  };
}

function search(cx: Cx, widget: Resource): object {
  const query = { namespace: widget.metadata.namespace };
  const restless = cx.search(Pod, {
    query,
    filter: { all: [{ greater: [RESTARTS, 1] }, { not: { in: ["spec.nodeName", ["two"]] } }] },
    order: { paths: [RESTARTS], descending: true },
  });
  const [first] = cx.search(Pod, { query, fields: ["spec.nodeName"] }).objects();
  return {
    count: cx.search(Pod, { query }).count(),
    sum: cx.search(Pod, { query, below: widget }).sum(RESTARTS),
    keys: Array.from(cx.search(Pod, { query: { ...query, namePrefix: "p-", numbered: true } }).keys(), keyText),
    restless: names(restless.objects()),
    first,
    above: names(cx.search(Widget, { above: cx.require(Pod, "shop/a"), follow: "all" }).objects()),
  };
}

function walk(cx: Cx, widget: Resource): object {
  const pod = cx.require(Pod, "shop/b");
  return {
    controllers: names(cx.ancestors(pod, Widget)),
    owners: names(cx.ancestors(pod, Widget, "all")),
    controlled: names(cx.descendants(widget, Pod)),
    owned: names(cx.descendants(widget, Pod, "all")),
    children: names(cx.children(widget, ReplicaSet)),
  };
}

function progress(cx: Cx, id: string): string {
  const call = cx.progress(id);
  switch (call.state) {
    case "exited":
      return `exited ${call.exitCode} ${call.stdout.text()} ${call.stderr.text()}`;
    case "answered":
      return `${call.response.status} ${call.response.header("etag") ?? "-"} ${call.response.text()}`;
    case "failed":
      return `failed ${call.cause}`;
    default:
      return call.state;
  }
}

function attempt(cx: Cx): object {
  const { events, complete } = cx.changes();
  return {
    released: cx.released(),
    refusals: cx
      .refusals()
      .map((it) => [it.target.kind, keyText(it.target.key), it.code, it.reason, it.message].join(" ")),
    calls: [...cx.callIds(), "other"].map((id) => `${id}: ${progress(cx, id)}`),
    changes: (events as Event<Pod>[]).map(({ key, before, after }) => ({
      key: keyText(key),
      from: before?.spec?.nodeName,
      to: after?.spec?.nodeName,
    })),
    complete,
  };
}

function calls(cx: Cx, widget: Resource): Plan {
  const pods = cx.find(Pod, { namespace: widget.metadata.namespace });
  const { plan, records, allDone, inDoubt } = cx.calls(widget, { member: "calls", accept: [404], retryOn: [401] }, [
    { name: "register", request: { peer: { origin: "https://api.example.org" }, method: "POST", path: "/register" } },
    ...pods.map((pod) => ({ pod, request: { peer: { pod, port: 8080 }, method: "POST", path: "/flush" } })),
  ]);
  const done = records.filter(({ state }) => state === "Done").length;
  const message = `${done} done${inDoubt.includes("register") ? ", in doubt" : ""}`;
  return plan.setCondition(widget, { type: "Complete", status: allDone, reason: "Counted", message });
}

function poll(cx: Cx, widget: Resource<Widget>): Plan {
  // Asking twice makes one poll.
  cx.poll("health", { peer: API, path: "/health" }, 2000);
  const polled = cx.poll("health", { peer: API, path: "/health" }, 2000);
  if (widget.spec?.fail === "passing") throw new Error("it broke ☹");
  if (widget.spec?.fail === "permanent") throw new PermanentError("it is hopeless");
  if (!polled) return report(widget, "nothing yet");
  const ms = [polled.ageMs, polled.unchangedMs, polled.failingMs];
  if (polled.state === "failed") return report(widget, { ms, failed: polled.cause });
  return report(widget, { ms }).call("echo", {
    peer: API,
    method: "POST",
    path: "/echo",
    body: polled.response.bytes(),
  });
}

function ending({ afterMs, retry, giveUp }: NonNullable<Spec["outcomes"]>[number]): Plan {
  if (afterMs !== undefined) return new Plan().requeueAfter(afterMs);
  if (retry !== undefined) return new Plan().retry(retry);
  if (giveUp !== undefined) return new Plan().giveUp(giveUp);
  return new Plan().forget("next").keepGoing();
}
