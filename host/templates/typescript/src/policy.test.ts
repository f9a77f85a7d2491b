import assert from "node:assert/strict";
import { test } from "node:test";

import { make } from "trimtab";
import { Deployment, PodDisruptionBudget } from "trimtab/kinds";
import { FakeHost, ownedBy } from "trimtab/testing";

import policy from "./policy.ts";

const config = { maxUnavailable: 1 };
const selector = { matchLabels: { app: "web" } };

function web(replicas: number) {
  return make(Deployment, { metadata: { namespace: "shop", name: "web" }, spec: { replicas, selector, template: {} } });
}

test("several replicas get a budget", () => {
  const plan = new FakeHost(policy, { config }).reconcile(web(3));
  assert.deepEqual(plan.applied(PodDisruptionBudget, "shop/web").spec, { maxUnavailable: 1, selector });
});

test("a single replica loses its budget", () => {
  const budget = ownedBy(web(1), make(PodDisruptionBudget, { metadata: { name: "web" } }));
  const plan = new FakeHost(policy, { config, objects: [budget] }).reconcile(web(1));
  assert.deepEqual(plan.deleted(PodDisruptionBudget), ["shop/web"]);
});
