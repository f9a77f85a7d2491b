// Holds a policy against its manifest, and works out the answer to the host's `configure`.

import { isRecord } from "./json.ts";
import { type Kind, kindDocument } from "./object.ts";
import type { Need, Needs, Policy, Role, Setup } from "./policy.ts";

const FUNCTIONS: Record<Role, (keyof Policy)[]> = {
  predicate: ["filter"],
  mapper: ["keys"],
  reconciler: ["reconcile", "reconcileKey"],
  validator: ["validate"],
  mutator: ["mutate"],
  converter: ["convert"],
};

export function kindText({ apiVersion, kind }: Kind): string {
  return `${apiVersion} ${kind}`;
}

export function readSettings({ settings }: Policy, config: unknown): unknown {
  if (!settings) {
    const [stray] = isRecord(config) ? Object.keys(config) : [String(config)];
    if (stray !== undefined) throw new Error(`config: this policy takes no settings, but was given \`${stray}\``);
    return undefined;
  }
  if (!("~standard" in settings)) return settings(config);
  const result = settings["~standard"].validate(config);
  if (result instanceof Promise) throw new Error("the schema of the settings cannot be async");
  if (!result.issues) return result.value;
  const issues = result.issues.map(({ path = [], message }) => {
    const names = path.map((step) => String(typeof step === "object" ? step.key : step));
    return `${["config", ...names].join(".")}: ${message}`;
  });
  throw new Error(issues.join("; "));
}

export function checkSetup(policy: Policy, settings: unknown, setup: Setup): void {
  const lacking = setup.roles.find((role) => !FUNCTIONS[role].some((name) => policy[name] !== undefined));
  if (lacking)
    throw new Error(`it is no ${lacking}: the policy has no function \`${FUNCTIONS[lacking].join("` or `")}\``);
  if ("reconcile" in policy && "reconcileKey" in policy)
    throw new Error("the policy has both `reconcile` and `reconcileKey`");
  if (setup.roles.includes("reconciler")) {
    if (policy.for && (!setup.for || kindText(setup.for) !== kindText(policy.for))) {
      throw new Error(`\`for\` must be ${policy.for.kind} of ${policy.for.apiVersion}`);
    }
    if ("reconcile" in policy && !setup.for)
      throw new Error("`reconcile` needs a controller with `for`; use `reconcileKey`");
  }
  policy.check?.(settings, setup);
}

export function needsOf({ needs = {} }: Policy, settings: unknown, setup: Setup): Needs {
  return typeof needs === "function" ? needs(settings, setup) : needs;
}

export function needsDocument({ kinds = [], ownerChains, nothingElse }: Needs, setup: Setup): Need[] {
  const byKind = new Map<string, Need[]>();
  for (const need of [...kinds, ...(nothingElse ? setup.readable.map(kindDocument) : [])]) {
    byKind.set(kindText(need), [...(byKind.get(kindText(need)) ?? []), need]);
  }
  return Array.from(byKind.values(), (entries) => {
    const need: Need = { ...kindDocument(entries[0] as Need), verbs: entries.flatMap(({ verbs = [] }) => verbs) };
    if (entries.some(({ changes }) => changes)) need.changes = true;
    if (!entries.some(({ whole }) => whole) && (nothingElse || entries.some(({ fields }) => fields))) {
      need.fields = entries.flatMap(({ fields = [] }) => fields).concat(ownerChains ? "metadata.ownerReferences" : []);
    }
    return need;
  });
}
