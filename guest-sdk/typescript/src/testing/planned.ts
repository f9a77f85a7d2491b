// A plan as the host reads it, with ways to look into it.

import type { CommandDocument, RequestDocument } from "../http.ts";
import { clone, equal, isRecord } from "../json.ts";
import type { Metric } from "../metric.ts";
import type { AnyManifest, KeyLike, Kind, Manifest, StoredCondition, TargetLike, Untyped } from "../object.ts";
import { isKind, keyOf, keyText, targetDocument } from "../object.ts";
import type { Outcome } from "../plan.ts";

type Address = Kind & { key: string };

/** The value of each action, in the form that test cases use. */
export interface Actions {
  requireUnchanged: { target: Address };
  apply: { object: Manifest<Untyped>; force: boolean; subresource?: string | null; manager?: string | null };
  create: { object: Manifest<Untyped> };
  patch: { target: Address; body: unknown; format: string; subresource?: string | null; ifUnchanged: boolean };
  delete: { target: Address; propagation: string; graceSeconds?: number | null; ifUnchanged: boolean };
  evict: { target: Address };
  setCondition: { target: Address } & Required<Pick<StoredCondition, "type" | "status" | "reason" | "message">>;
  addFinalizer: { target: Address; name: string };
  removeFinalizer: { target: Address; name: string };
  notify: { target: Address; warning: boolean; reason: string; message: string };
  call: { id: string; request: RequestDocument };
  poll: { id: string; request: RequestDocument; everyMs: number };
  exec: { id: string; request: CommandDocument };
  forget: { id: string };
  count: { name: string; labels?: Record<string, string>; by: number };
  gauge: { name: string; labels?: Record<string, string>; value: number };
}

function isAt(address: Address, target: TargetLike): boolean {
  const wanted = targetDocument(target);
  return isKind(address, wanted) && keyText(address.key) === keyText(wanted.key);
}

/** RFC 7386. */
function merged(value: unknown, patch: unknown): unknown {
  if (!isRecord(patch)) return patch;
  const members = new Map(isRecord(value) ? Object.entries(value) : []);
  for (const [name, below] of Object.entries(patch)) {
    if (below === null) members.delete(name);
    else members.set(name, merged(members.get(name), below));
  }
  return Object.fromEntries(members);
}

export class Planned {
  /** In order. Each has one member. */
  readonly actions: Partial<Actions>[];
  /** The most urgent of the plan's outcomes. */
  readonly outcome: Outcome;
  readonly keepGoing: boolean;

  constructor([head, ...actions]: unknown[]) {
    ({ outcome: this.outcome, keepGoing: this.keepGoing } = head as Planned);
    this.actions = actions as Partial<Actions>[];
  }

  /** The name of each action, in order. */
  get names(): string[] {
    return this.actions.flatMap((action) => Object.keys(action));
  }

  /** The actions of one name, such as `notify`. */
  all<Name extends keyof Actions>(name: Name): Actions[Name][] {
    return this.actions.flatMap((action) => action[name] ?? []);
  }

  /** The object that is applied under this key. It throws if there is none. */
  applied<T>(kind: Kind<T>, key: KeyLike): Manifest<T> {
    const objects: Manifest[] = this.all("apply").map(({ object }) => object);
    const found = objects.findLast((object) => isKind(object, kind) && keyText(keyOf(object)) === keyText(key));
    if (found) return found as Manifest<T>;
    const others = objects.map((object) => `${object.kind} ${keyText(keyOf(object))}`);
    throw new Error(`the plan does not apply ${kind.kind} ${keyText(key)}; it applies [${others.join(", ")}]`);
  }

  created<T>(kind: Kind<T>): Manifest<T>[] {
    return this.all("create").flatMap(({ object }) => (isKind(object, kind) ? [object] : []));
  }

  /** The keys of the objects of this kind that are deleted. */
  deleted(kind: Kind): string[] {
    return this.all("delete").flatMap(({ target }) => (isKind(target, kind) ? [target.key] : []));
  }

  /** A copy of the object after the plan's merge patches, those of `setStatus` and `cx.calls` included. */
  patched<T extends AnyManifest>(object: T): T {
    let result: unknown = clone(object);
    for (const { format, body } of this.all("patch").filter(({ target }) => isAt(target, object))) {
      if (format !== "merge") throw new Error(`only \`trimtab test\` can apply a ${format} patch`);
      result = merged(result, body);
    }
    return result as T;
  }

  /** The condition of this type that is set last. It throws if there is none. */
  condition(target: TargetLike, type: string): Actions["setCondition"] {
    const found = this.all("setCondition").findLast((set) => set.type === type && isAt(set.target, target));
    if (found) return found;
    throw new Error(`the plan sets no condition ${type} on ${target.kind} ${keyText(targetDocument(target).key)}`);
  }

  /** How much is added to this series. */
  counted(counter: Metric<"counter">, labels: Record<string, string> = {}): number {
    const counts = this.all("count").filter((it) => it.name === counter.name && equal(it.labels ?? {}, labels));
    return counts.reduce((sum, { by }) => sum + by, 0);
  }

  /** The value that this series is given. */
  gauged(gauge: Metric<"gauge">, labels: Record<string, string> = {}): number | undefined {
    return this.all("gauge").findLast((it) => it.name === gauge.name && equal(it.labels ?? {}, labels))?.value;
  }
}
