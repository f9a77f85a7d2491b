import assert from "node:assert/strict";
import { chmodSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import type { Context, Event, Policy, Resource } from "../src/index.ts";
import { PermanentError, Plan, changed, counter, definePolicy, gauge, isEventOf, keyText, kind } from "../src/index.ts";
import { make, secretData, sibling, states } from "../src/index.ts";
import { ConfigMap, Deployment, Pod, ReplicaSet, Secret } from "../src/kinds.ts";
import { FakeHost, HostFailure, type World, ownedBy } from "../src/testing/index.ts";
import { findProgram } from "../src/testing/program.ts";

interface App {
  spec?: { size?: number | bigint; note?: string };
  status?: { lag?: Record<string, number>; phase?: string; calls?: { state: string }[] };
}

const App = kind<App>("example.com/v1", "App");
const app = make(App, { metadata: { namespace: "shop", name: "web", generation: 1 }, spec: { size: 1, note: "hi" } });
const api = { service: "shop/api", port: 80 };

function pod(name: string, nodeName = "one", hostname = "") {
  return make(Pod, { metadata: { namespace: "shop", name }, spec: { nodeName, hostname, containers: [] } });
}

function reconciling(
  reconcile: (cx: Context, app: Resource<App>) => Plan,
  world: World = {},
  rest: Policy<undefined, App> = {},
) {
  return new FakeHost(definePolicy({ for: App, reconcile, ...rest }), world);
}

test("objects are cut down to the needs", () => {
  const seen: unknown[] = [];
  const needs = { kinds: [{ ...App, fields: ["spec.size"] }], ownerChains: true, nothingElse: true };
  const set = ownedBy(app, make(ReplicaSet, { metadata: { name: "set" } }));
  const look = (cx: Context, app: Resource<App>) => {
    const below = cx.descendants(app, Pod);
    seen.push(
      app.spec,
      below.map((found) => [found.metadata.name, found.spec]),
    );
    return new Plan();
  };
  reconciling(look, { objects: [set, ownedBy(set, pod("a")), pod("b")] }, { needs }).reconcile(app);
  assert.deepEqual(seen, [{ size: 1 }, [["a", undefined]]]);
});

test("the shared logic sees an object as it was read, and undefined removes a member of status", () => {
  const stored = { ...app, status: { lag: { a: 1 }, phase: "Up" } };
  const host = reconciling((cx, app) => {
    app.status = { lag: { b: 2 } };
    return new Plan().setStatus(cx, app, { ...app.status, phase: undefined });
  });
  assert.deepEqual(host.reconcile(stored).patched(stored).status, { lag: { b: 2 } });
});

test("a plan can be looked into", () => {
  const [made, size] = [counter("made_total", "Made", ["by"]), gauge("size", "Size")];
  const old = ownedBy(app, make(ConfigMap, { metadata: { name: "old" } }));
  const reconcile = (cx: Context, app: Resource<App>) =>
    new Plan()
      .children(cx, app, [ConfigMap], [make(ConfigMap, { metadata: { name: "new" }, data: { a: "1" } })])
      .create(cx.owned(app, make(App, { metadata: { generateName: "x-" }, spec: app.spec })))
      .count(made, { by: "us" })
      .count(made, { by: "us" }, 2)
      .gauge(size, {}, 0.5)
      .setCondition(app, { type: "Ready", status: true, reason: "Up" })
      .requeueAfter(9000)
      .requeueAfter(0.5);
  const large = { ...app, spec: { size: 2n ** 60n } };
  const plan = reconciling(reconcile, { objects: [old] }, { metrics: [made, size] }).reconcile(large);

  assert.deepEqual(plan.names, ["apply", "delete", "create", "count", "count", "gauge", "setCondition"]);
  assert.deepEqual(plan.applied(ConfigMap, "shop/new").data, { a: "1" });
  assert.throws(() => plan.applied(ConfigMap, "new"), /it applies \[ConfigMap shop\/new\]/);
  assert.deepEqual([plan.deleted(ConfigMap), plan.deleted(Pod)], [["shop/old"], []]);
  assert.equal(plan.created(App)[0]?.spec?.size, 2n ** 60n);
  assert.deepEqual(
    [plan.counted(made, { by: "us" }), plan.counted(made, { by: "them" }), plan.gauged(size)],
    [3, 0, 0.5],
  );
  assert.equal(plan.condition(app, "Ready").status, "True");
  assert.throws(() => plan.condition(app, "Done"), /no condition Done on App shop\/web/);
  assert.deepEqual([plan.outcome, plan.keepGoing], [{ requeueAfterMs: 1 }, false]);

  assert.throws(() => reconciling(reconcile).reconcile(app), /made_total/);
});

test("an error reaches the test, and a missing grant cannot be caught", () => {
  const failing = reconciling(() => {
    throw new PermanentError("no way");
  });
  assert.throws(() => failing.reconcile(app), PermanentError);

  const nosy = (cx: Context) => {
    assert.throws(
      () => cx.find(App, { labels: "a in b" }),
      (error) => !(error instanceof HostFailure),
    );
    assert.throws(() => cx.get(Secret, "shop/token"));
    return new Plan();
  };
  assert.throws(() => reconciling(nosy, { readable: [App] }).reconcile(app), {
    name: "HostFailure",
    message: /Secret/,
  });
});

test("a query with a missing selector or owner is an error, and does not find everything", () => {
  const host = new FakeHost({}, { objects: [pod("a")] });
  assert.throws(() => host.run((cx) => cx.search(Pod, { below: cx.get(App, "shop/gone") })), /`below` is missing/);
  assert.throws(() => host.run((cx) => cx.find(Pod, { labels: undefined })), /`labels` is missing/);
});

test("a search is fetched in pages", () => {
  const objects = Array.from({ length: 50 }, (_, index) => pod(`p-${100 + index}`));
  const [all, rest] = new FakeHost({}, { objects }).run((cx) => [
    [...cx.search(Pod).keys()],
    [...cx.search(Pod).keys(48)],
  ]);
  assert.deepEqual(
    all?.map(keyText),
    objects.map(({ metadata }) => `shop/${metadata.name}`),
  );
  assert.deepEqual(rest?.map(keyText), ["shop/p-148", "shop/p-149"]);
});

test("a call is followed over two reconciles", () => {
  const host = reconciling(
    (cx, app) => cx.calls(app, { member: "calls" }, [{ name: "go", request: { peer: api, path: "/go" } }]).plan,
  );
  const first = host.reconcile(app);
  const [call] = first.all("call");
  assert.equal(call?.request.path, "/go");

  host.world.calls = { [call.id]: { answered: { status: 200 } } };
  const second = host.reconcile(first.patched(app));
  assert.deepEqual([second.all("call"), second.patched(app).status?.calls?.[0]?.state], [[], "Done"]);
});

test("the world tells what the host remembers", () => {
  const world = {
    released: true,
    refusals: [{ target: pod("a"), code: 403, reason: "Forbidden", message: "no" }],
    polls: { health: { last: { answered: { status: 200, body: '{"up":true}' } }, ageMs: 5 } },
    calls: { dump: { exited: { exitCode: 1, stdout: "", stderr: "full" } } },
    changes: [{ before: pod("a") }],
  };
  const look = (cx: Context, app: Resource) => {
    const [polled, dump] = [cx.poll("health", { peer: api, path: "/" }, 1000), cx.progress("dump")];
    assert.ok(polled?.state === "answered" && dump.state === "exited" && cx.isLeaving(app));
    assert.deepEqual([polled.response.json(), polled.ageMs, dump.stderr.text()], [{ up: true }, 5, "full"]);
    assert.deepEqual(cx.refusals()[0]?.target.key, { namespace: "shop", name: "a" });
    assert.deepEqual(
      cx.changes().events.map(({ key, after }) => [key.name, after]),
      [["a", undefined]],
    );
    return new Plan().forget("dump");
  };
  const needs = { kinds: [{ ...Pod, changes: true }] };
  assert.deepEqual(reconciling(look, world, { needs }).reconcile(app).names, ["poll", "forget"]);
});

test("a key is reconciled with or without its object", () => {
  const policy = definePolicy({
    for: App,
    reconcileKey: (_, key, app) => new Plan().retry(`${key.name} ${app?.spec?.note}`),
  });
  const host = new FakeHost(policy, { objects: [app] });
  assert.deepEqual(host.reconcileKey("shop/web").outcome, { retry: "web hi" });
  assert.deepEqual(host.reconcileKey("shop/gone").outcome, { retry: "gone undefined" });
  assert.deepEqual(reconciling(() => new Plan().retry("asked")).reconcileKey("shop/gone").outcome, "done");
});

test("events are filtered and mapped", () => {
  const host = new FakeHost(
    definePolicy({
      needs: { kinds: [{ ...Pod, fields: ["spec.nodeName"] }] },
      filter: (_, event) =>
        isEventOf(event, Pod) && changed(event, (it) => it.spec) ? { keep: "moved" } : { drop: "other" },
      keys: (_, event: Event<Pod>) => states(event).map((state) => sibling(state, state.spec?.nodeName ?? "")),
    }),
  );
  assert.deepEqual(host.filter({ before: pod("a"), after: pod("a", "two") }), { keep: "moved" });
  assert.deepEqual(host.filter({ before: pod("a"), after: pod("a", "one", "x") }), {
    drop: "none of the fields that it needs changed",
  });
  assert.deepEqual(host.filter({ after: app }), { drop: "other" });
  assert.deepEqual(host.keys({ before: pod("a", "two"), after: pod("a") }), ["shop/one", "shop/two"]);
});

test("requests are validated, mutated and converted", () => {
  const host = new FakeHost(
    definePolicy({
      validate: (_, { operation, user }) =>
        operation === "DELETE" ? { deny: `not ${user.username}` } : { warnings: [operation] },
      mutate: (_, object) => ({ object: { ...object, spec: { size: 2 } } }),
      convert: (_, object) => ({ ...object, metadata: { name: "ignored", labels: { a: "b" } } }),
    }),
  );
  assert.deepEqual(host.validate({ object: app, oldObject: app }), {
    allowed: true,
    deny: "",
    causes: [],
    warnings: ["UPDATE"],
  });
  assert.deepEqual(host.validate({ oldObject: app, user: { username: "ada" } }), {
    allowed: false,
    deny: "not ada",
    causes: [],
    warnings: [],
  });
  assert.deepEqual(host.mutate({ object: app }).object.spec, { size: 2 });
  const converted = { ...app, apiVersion: "example.com/v2", metadata: { ...app.metadata, labels: { a: "b" } } };
  assert.deepEqual(host.convert(app, "example.com/v2"), converted);
});

test("a ruling that is none allows nothing", () => {
  for (const [ruling, cause] of [
    [undefined, /returned undefined/],
    [Promise.resolve({}), /cannot be async/],
    [{ allowed: false }, /not `allowed`/],
  ] as const) {
    assert.throws(() => new FakeHost({ validate: () => ruling as object }).validate({ object: app }), cause);
  }
});

test("a policy refuses what it cannot do", () => {
  const idle = () => new Plan();
  assert.throws(
    () => reconciling(idle, { config: { size: 1 } }).reconcile(app),
    /takes no settings, but was given `size`/,
  );
  assert.throws(() => reconciling(idle).reconcile(make(Deployment, { metadata: { name: "a" } })), /`for` must be App/);
  assert.throws(() => reconciling(idle).filter({ after: app }), /no predicate: the policy has no function `filter`/);
  assert.throws(() => reconciling(idle, {}, { reconcileKey: idle }).reconcile(app), /both/);
  assert.throws(() => new FakeHost({ reconcile: idle }).reconcileKey("a"), /needs a controller with `for`/);
  assert.throws(() => reconciling(() => ({}) as Plan).reconcile(app), /must return a Plan/);
});

test("the clock, randomness and console are the host's during a call, and only then", () => {
  const now = new Date("2030-05-06T07:08:09Z");
  const draw = (cx: Context) => [Math.random(), crypto.randomUUID(), cx.randomText(40)];
  const [before, host] = [[Date, Math.random, crypto, console, process.env.TZ], new FakeHost({}, { now })];
  assert.deepEqual(
    host.run((cx) => [Date.now(), new Date(), cx.now(), new Date(0).getHours()]),
    [now.getTime(), now, now, 0],
  );

  const [first, second] = [host.run(draw), host.run(draw)];
  assert.ok(first.every((value, index) => value !== second[index]));
  assert.match(
    first.join(" "),
    /^0\.\d+ [\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12} [A-Za-z\d]{40}$/,
  );
  assert.deepEqual(new FakeHost({}).run(draw), first);
  assert.notDeepEqual(new FakeHost({}, { seed: 1 }).run(draw), first);

  const secret = make(Secret, { metadata: { name: "db" }, data: secretData({ password: "hunter2" }) });
  host.run(() => console.warn("%d of", 1, [secret], new Error("x")));
  assert.deepEqual(host.logs, [{ level: "warn", message: '1 of [{"kind":"Secret","name":"db"}] Error: x' }]);
  assert.deepEqual([Date, Math.random, crypto, console, process.env.TZ], before);
});

test("the program is TRIMTAB_BIN, or on PATH, or the one that made the project", (context) => {
  const root = mkdtempSync(join(tmpdir(), "trimtab-"));
  context.after(() => rmSync(root, { recursive: true }));
  const [program, below] = [join(root, "bin/trimtab"), join(root, "src/deep")];
  for (const directory of ["bin", ".trimtab", "src/deep"]) mkdirSync(join(root, directory), { recursive: true });
  writeFileSync(join(root, ".trimtab/host"), `${program}\n`);
  assert.throws(() => findProgram({}, below), /install it on PATH, or set TRIMTAB_BIN/);

  writeFileSync(program, "");
  chmodSync(program, 0o755);
  assert.equal(findProgram({ PATH: root }, below), program);
  assert.equal(findProgram({ PATH: join(root, "bin") }, "/"), program);
  assert.equal(findProgram({ TRIMTAB_BIN: "mine", PATH: join(root, "bin") }, below), "mine");
});
