// Runs a policy in Node as the host would. Each question goes to `trimtab fake`, which is the host's own code.

import { checkSetup, kindText, needsDocument, needsOf, readSettings } from "../configure.ts";
import { type Ask, Context, type Level, type Refusal } from "../context.ts";
import { dispatch } from "../dispatch.ts";
import type { Verdict } from "../event.ts";
import type { PolledDocument, ProgressDocument } from "../http.ts";
import { clone, parseJson, toJson } from "../json.ts";
import type { AnyManifest, KeyLike, Kind, Manifest, TargetLike, Untyped } from "../object.ts";
import { keyDocument, keyOf, keyText, kindDocument, targetDocument } from "../object.ts";
import type { Plan } from "../plan.ts";
import type { Admission, Mutation, Policy, Role, Ruling, Setup } from "../policy.ts";
import { withGlobals } from "./globals.ts";
import { Planned } from "./planned.ts";
import { runFake } from "./program.ts";

/** With `after` alone it is a creation, and with `before` alone a deletion. */
export type Change = { before?: AnyManifest; after: AnyManifest } | { before: AnyManifest; after?: undefined };

/** All that a policy can learn. */
export interface World {
  /** The manifest's `config`. */
  config?: unknown;
  /** The cluster. An object with no UID gets one that follows from its kind and key. */
  objects?: readonly AnyManifest[];
  /** Default: the policy's own `for`. `reconcile` takes the kind of its object. */
  for?: Kind;
  /** The kinds that may be read. Default: all. */
  readable?: readonly Kind[];
  /** Default: 2026-01-01T00:00:00Z. */
  now?: Date;
  /** All randomness follows from it. */
  seed?: number;
  refusals?: readonly (Omit<Refusal, "target"> & { target: TargetLike })[];
  released?: boolean;
  /** By id: `"pending"`, `{ answered: { status, body } }`, `{ exited: { exitCode, stdout } }` or `{ failed }`. */
  calls?: Record<string, ProgressDocument>;
  /** By id. Its times are 0 unless they are given. */
  polls?: Record<string, Pick<PolledDocument, "last"> & Partial<PolledDocument>>;
  /** A complete batch of changes. */
  changes?: readonly Change[];
}

/** With `object` alone it is a create, with `oldObject` alone a delete, and with both an update. */
export interface Review {
  object?: AnyManifest;
  oldObject?: AnyManifest;
  operation?: Admission["operation"];
  subresource?: string;
  /** The kind that has the subresource, where the objects are of another. */
  of?: Kind;
  user?: Partial<Admission["user"]>;
  dryRun?: boolean;
}

/** What would end a call in the host, such as a read that is not granted. A policy cannot catch it. */
export class HostFailure extends Error {
  override name = "HostFailure";
}

/** One call. */
interface Session<Settings> {
  policy: Policy;
  settings: Settings;
  setup: Setup;
  ask: Ask;
  failure?: HostFailure;
}

/**
 * Runs a policy's functions against a world, with objects cut down to its needs. What a function throws reaches the
 * test. Nothing is applied: `trimtab test` does that, over many reconciles.
 */
export class FakeHost<Settings = unknown> {
  /** What the policy has logged. */
  readonly logs: { level: Level; message: string }[] = [];
  /** A test may change it between calls. */
  readonly world: World;
  readonly #policy: Policy;
  #draws = 0;

  constructor(policy: Policy<Settings>, world: World = {}) {
    this.#policy = policy as Policy;
    this.world = { ...world };
  }

  /** Plans for this object, which takes the place of its namesake in the world. */
  reconcile(object: AnyManifest): Planned {
    const isOther = (other: AnyManifest): boolean => toJson(targetDocument(other)) !== toJson(targetDocument(object));
    const objects = [...(this.world.objects ?? []).filter(isOther), object];
    const session = this.#start("reconciler", [object], { ...this.world, for: object, objects });
    return this.#reconcile(session, keyOf(object), session.ask("show", [toJson(object)])[0]);
  }

  /** Plans for a key, and for the object of the `for` kind that the world has there. */
  reconcileKey(key: KeyLike): Planned {
    const session = this.#start("reconciler");
    const primary = session.setup.for;
    return this.#reconcile(session, key, primary && session.ask("get", [toJson(primary), toJson(keyDocument(key))])[0]);
  }

  /** As in the host, an update of no field that the policy needs is dropped without asking it. */
  filter(change: Change): Verdict {
    const [session, event] = this.#show("predicate", change);
    if (event[1] === event[2]) return { drop: "none of the fields that it needs changed" };
    return this.#dispatch(session, "filter", event).map(parseJson)[0] as Verdict;
  }

  /** The keys as text, sorted and without repeats. */
  keys(change: Change): string[] {
    const [session, event] = this.#show("mapper", change);
    const keys = this.#dispatch(session, "keys", event).map(parseJson) as KeyLike[];
    return [...new Set(keys.map(keyText))].sort();
  }

  validate(review: Review): Required<Ruling> & { allowed: boolean } {
    const [answer] = this.#review("validator", "validate", review);
    const { denial, warnings = [] } = answer as Ruling & { denial?: { message: string } & Pick<Ruling, "causes"> };
    return { allowed: !denial, deny: denial?.message ?? "", causes: denial?.causes ?? [], warnings };
  }

  mutate<T extends AnyManifest>(review: Review & { object: T }): Required<Mutation<T>> {
    const [head, object] = this.#review("mutator", "mutate", review);
    return { object: object as Manifest<T>, warnings: (head as Mutation).warnings ?? [] };
  }

  /** As in the host, nothing may be read, and of `metadata` only the labels and annotations can change. */
  convert<T = Untyped>(object: AnyManifest, to: Kind<T> | string): Manifest<T> {
    const apiVersion = typeof to === "string" ? to : to.apiVersion;
    const session = this.#start("converter", [], { ...this.world, readable: [] });
    const [text = ""] = this.#dispatch(session, "convert", [toJson(apiVersion), toJson(object)]);
    const converted = parseJson(text) as Partial<Manifest>;
    const { labels, annotations } = converted.metadata ?? {};
    return clone({ ...converted, apiVersion, metadata: { ...object.metadata, labels, annotations } }) as Manifest<T>;
  }

  /** Runs a part of a policy that takes a context. */
  run<T>(part: (cx: Context<Settings>) => T): T {
    const session = this.#start(undefined);
    return this.#within(session, () => part(new Context(session.ask, session.settings, session.setup)));
  }

  /** Reads a plan that a part of a policy returned. */
  read(plan: Plan): Planned {
    return new Planned(this.#start(undefined).ask("finish", plan.toDocuments()).map(parseJson));
  }

  #reconcile(session: Session<Settings>, key: KeyLike, object = "null"): Planned {
    const plan = this.#dispatch(session, "reconcile", [toJson(keyDocument(key)), object]);
    return new Planned(session.ask("finish", plan).map(parseJson));
  }

  #show(role: Role, { before, after }: Change): [session: Session<Settings>, event: string[]] {
    const subject = after ?? before;
    const session = this.#start(role, [subject]);
    const shown = [before, after].map((state) => (state && session.ask("show", [toJson(state)])[0]) ?? "null");
    return [session, [toJson(targetDocument(subject)), ...shown]];
  }

  #review(role: Role, name: string, { object, oldObject, of, user, ...rest }: Review): unknown[] {
    const subject = object ?? oldObject;
    if (!subject) throw new TypeError("a review needs `object`, `oldObject` or both");
    const admission = {
      ...targetDocument(subject),
      ...(of && kindDocument(of)),
      operation: object ? (oldObject ? "UPDATE" : "CREATE") : "DELETE",
      subresource: null,
      dryRun: false,
      user: { username: "", uid: "", groups: [], extra: {}, ...user },
      ...rest,
    };
    return this.#dispatch(this.#start(role), name, [admission, object, oldObject].map(toJson)).map(parseJson);
  }

  #dispatch(session: Session<Settings>, name: string, documents: string[]): string[] {
    const describe = (error: unknown): never => {
      throw error;
    };
    return this.#within(session, () => dispatch({ ...session, describe }, name, documents));
  }

  #within<T>(session: Session<Settings>, call: () => T): T {
    let result: T;
    try {
      result = withGlobals(session.ask, call);
    } catch (error) {
      throw session.failure ?? error;
    }
    if (session.failure) throw session.failure;
    return result;
  }

  /** Configures the policy, as for a manifest that lets it see the kinds of `shown`. */
  #start(role: Role | undefined, shown: readonly Kind[] = [], world = this.world): Session<Settings> {
    const policy = this.#policy;
    const primary = world.for ?? policy.for;
    const changed = (world.changes ?? []).map(({ before, after }) => (after ?? before) as Kind);
    const watched = distinct([...(primary ? [primary] : []), ...shown, ...changed]);
    const setup: Setup = {
      roles: role ? [role] : [],
      for: primary && kindDocument(primary),
      shown: watched,
      filtered: role === "predicate" ? watched : [],
      watched,
      readable: distinct(world.readable ?? [...watched, ...(world.objects ?? [])]),
      uncached: [],
    };
    const settings = readSettings(policy, clone(world.config ?? {})) as Settings;
    checkSetup(policy, settings, setup);
    const needs = needsDocument(needsOf(policy, settings, setup), setup);

    const scene = { ...worldDocument(world), needs, metrics: policy.metrics };
    const ask: Ask = (name, documents) => {
      const seed = (world.seed ?? 0) + (name === "random" ? this.#draws++ : 0);
      const reply = runFake(
        `{"world":${toJson({ ...scene, seed })},"ask":${toJson(name)},"arguments":[${documents.join()}]}`,
      );
      if (reply.error !== undefined) throw new Error(reply.error);
      if (!reply.results) {
        throw (session.failure ??= new HostFailure(
          typeof reply.failure === "string" ? reply.failure : toJson(reply.failure),
        ));
      }
      if (name === "log") {
        const [level, message] = documents.map(parseJson) as [Level, string];
        this.logs.push({ level, message });
      }
      return reply.results.map(toJson);
    };
    const session: Session<Settings> = { policy, settings, setup, ask };
    return session;
  }
}

function distinct(kinds: readonly Kind[]): Kind[] {
  return [...new Map(kinds.map((kind) => [kindText(kind), kindDocument(kind)])).values()];
}

function worldDocument({ objects, readable, now, refusals, released, calls, polls = {}, changes }: World): object {
  const times = { ageMs: 0, unchangedMs: 0, failingMs: 0 };
  return {
    objects,
    readable: readable?.map(kindDocument),
    nowMs: now?.getTime(),
    refusals: refusals?.map((refusal) => ({ ...refusal, target: targetDocument(refusal.target) })),
    released,
    calls,
    polls: Object.fromEntries(Object.entries(polls).map(([id, polled]) => [id, { ...times, ...polled }])),
    changes,
  };
}

/** The object with `owner` as its controller, and in the owner's namespace if it has none. */
export function ownedBy<T extends AnyManifest>(owner: AnyManifest, object: T): T {
  // What a test gives may belong to a terminating owner, for which a policy can make nothing.
  const living = { ...owner, metadata: { ...owner.metadata, deletionTimestamp: undefined } };
  return new FakeHost({}).run((cx) => {
    const [shown = ""] = cx.ask("show", [toJson(living)]);
    return parseJson(cx.ask("owned", [shown, toJson(object)])[0] ?? "") as T;
  });
}
