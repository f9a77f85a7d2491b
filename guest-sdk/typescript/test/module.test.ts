// What only a compiled module can show. The conformance suite covers the rest.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { fileURLToPath } from "node:url";

import { findProgram } from "../src/testing/program.ts";

const here = fileURLToPath(new URL(".", import.meta.url));
const work = mkdtempSync(join(tmpdir(), "trimtab-"));

function build(entry: string) {
  const command = ["--import", "tsx", "../src/build.ts", entry, join(work, "policy.wasm")];
  return spawnSync(process.execPath, command, { cwd: here, encoding: "utf8" });
}

function trimtab(command: string[], policy: object, cases: object[] = []) {
  const head = (kind: string, name: string) => ({ apiVersion: "trimtab.dev/v1alpha1", kind, metadata: { name } });
  const policies = { probe: { module: "policy.wasm", ...policy } };
  const documents = [
    {
      ...head("Controller", "probe"),
      spec: { policies, watches: [{ apiVersion: "v1", kind: "Pod" }], reconciler: "probe" },
    },
    ...cases.map((spec, index) => ({ ...head("Test", `case-${index}`), spec })),
  ];
  writeFileSync(join(work, "probe.yaml"), documents.map((document) => JSON.stringify(document)).join("\n---\n"));
  return spawnSync(findProgram(), [...command, work], { encoding: "utf8" });
}

/** What the policy says to each of these steps. A case shows that only where it fails, so each is a case that does. */
function answers(steps: { reconcile: string; seed?: string }[], policy = {}) {
  const cases = steps.map((step) => ({ steps: [{ ...step, expect: { outcome: { retry: "" } } }] }));
  const { stdout, stderr } = trimtab(["test"], policy, cases);
  const found = Array.from(
    stdout.matchAll(/outcome\.retry: expected "", found (".*")/g),
    ([, text]) => JSON.parse(text!) as string,
  );
  assert.equal(found.length, steps.length, stdout + stderr);
  return found;
}

before(() => {
  const { status, stderr } = build("module/policy.ts");
  assert.equal(status, 0, stderr);
});

after(() => rmSync(work, { recursive: true }));

for (const reuse of [false, true]) {
  test(`randomness differs between calls and is exact in a replay, with reuse: ${reuse}`, () => {
    const [one, two] = ["1", "2"].map((digit) => ({ reconcile: "random", seed: digit.repeat(64) }));
    const [first, second] = answers([one!, two!], { reuse }) as [string, string];
    assert.equal(new Set(`${first},${second}`.split(",")).size, 8);

    // The steps of one case share their instances.
    const steps = [
      [one, first],
      [two, second],
      [one, first],
    ] as const;
    const replay = { steps: steps.map(([step, retry]) => ({ ...step, expect: { outcome: { retry } } })) };
    const { status, stdout } = trimtab(["test"], { reuse }, [replay]);
    assert.equal(status, 0, stdout);
  });

  test(`the clock is the call's, with reuse: ${reuse}`, () => {
    const time = (retry: string) => ({ reconcile: "time", expect: { outcome: { retry } } });
    const steps = [
      time("1767225600000,2026-01-01T00:00:00.000Z"),
      { advance: "1h" },
      time("1767229200000,2026-01-01T01:00:00.000Z"),
    ];
    const { status, stdout } = trimtab(["test"], { reuse }, [{ steps }]);
    assert.equal(status, 0, stdout);
  });
}

test("no call sees another", () => {
  const step = { reconcile: "calls", expect: { outcome: { retry: "1" } } };
  const { status, stdout } = trimtab(["test"], {}, [{ steps: [step, step, step] }]);
  assert.equal(status, 0, stdout);
});

test("text can be encoded, and an exception names its file and line", () => {
  const [text, broken] = answers([{ reconcile: "text" }, { reconcile: "broken" }]);
  assert.equal(text, "195+169+240+159+140+141,é\ufffd");
  assert.match(broken!, /^SyntaxError: .* \(module\/broken\.ts:2\)$/);
});

test("there is no secret randomness at the start", () => {
  const { status, stderr } = trimtab(["check"], { config: { early: true } });
  assert.equal(status, 1);
  assert.match(stderr, /no randomness while a policy starts.*module\/policy\.ts:25/);
});

test("a build names what a module cannot have", () => {
  const { status, stderr } = build("../src/testing/program.ts");
  assert.equal(status, 1);
  assert.match(stderr, /Could not resolve "node:child_process"/);
});
