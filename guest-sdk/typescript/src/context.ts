// A policy's view of the world. Every method is one or two questions to the host.

import { decodeBase64 } from "./bytes.ts";
import { type Event, readEvent } from "./event.ts";
import type { Polled, PolledDocument, Progress, ProgressDocument, Request } from "./http.ts";
import { readPolled, readProgress, requestDocument } from "./http.ts";
import { toJson } from "./json.ts";
import type { AnyManifest, Condition, KeyLike, Kind, Resource, Target } from "./object.ts";
import { conditionDocument, keyDocument, keyText, kindDocument, originalText } from "./object.ts";
import { readObject, readOptionalObject, readTarget } from "./object.ts";
import { Plan } from "./plan.ts";
import type { Setup } from "./policy.ts";
import { type Follow, type Query, Search, type SearchOptions, queryDocument } from "./search.ts";
import { wholeMs } from "./values.ts";

/** Puts a question to the host, and throws its error. */
export type Ask = (name: string, documents: readonly string[]) => string[];

export type Level = "debug" | "info" | "warn" | "error";

/** A write that the API server refused. */
export interface Refusal {
  target: Target;
  code: number;
  reason: string;
  message: string;
}

export interface Changes {
  /** In the order in which they were routed. */
  events: Event[];
  /** False where some may be missing, as in a key's first call. */
  complete: boolean;
}

export interface FinalizerStages {
  live(): Plan;
  /** If it is `done`, the finalizer goes once the plan has been applied. If not, something must wake the key again. */
  cleanup(): { done: boolean; plan?: Plan };
}

/** A call that is made once under its name, or once for a Pod as soon as that is Ready. */
export type WantedCall = { name: string; request: Request } | { pod: Resource; request: Request };

export interface CallOptions {
  /** The member of status that keeps the records. */
  member: string;
  /** Statuses that count as success too, such as 404 for a `DELETE`. */
  accept?: number[];
  /** Statuses that are tried again too, besides 5xx, 408 and 429. */
  retryOn?: number[];
}

export interface CallRecord {
  name: string;
  /** While the record is not yet stored as finished, `cx.progress(id)` has the answer. */
  id: string;
  observedGeneration?: number;
  state: "Waiting" | "Running" | "Retrying" | "Done" | "Failed";
  failures?: number;
  retryAt?: string;
  message?: string;
}

export interface Calls {
  /** One for each wanted call. */
  records: CallRecord[];
  /** Whether there are calls, and all have succeeded. */
  allDone: boolean;
  /** The names of stored calls that were sent and not answered, so that the peer may yet act on them. */
  inDoubt: string[];
  /** It stores the records, cancels every other call of the key, and sends. */
  plan: Plan;
}

const NOT_ALPHANUMERIC = /[^A-Za-z0-9]/g;

function parse(text: string | undefined): unknown {
  return JSON.parse(text ?? "");
}

/**
 * All that a policy can ask in one call. Reading a kind or a namespace that the manifest does not list ends the call,
 * so a missing grant never looks like a missing object.
 */
export class Context<Settings = unknown> {
  /** The manifest's `config`, as the policy's `settings` read it. */
  readonly settings: Settings;
  /** How the manifest wires this policy. */
  readonly setup: Setup;
  /** For the SDK, and for questions that are newer than it. */
  readonly ask: Ask;
  readonly #polls: Set<string>;

  /** It adds the actions of its polls to `polls`. */
  constructor(ask: Ask, settings: Settings, setup: Setup, polls = new Set<string>()) {
    this.ask = ask;
    this.settings = settings;
    this.setup = setup;
    this.#polls = polls;
  }

  /** One object. The namespace is ignored where the kind is cluster-scoped. */
  get<T>(kind: Kind<T>, key: KeyLike): Resource<T> | undefined {
    return readOptionalObject(this.ask("get", [toJson(kindDocument(kind)), toJson(keyDocument(key))])[0]);
  }

  /** One object, or an error that names it. */
  require<T>(kind: Kind<T>, key: KeyLike): Resource<T> {
    const object = this.get(kind, key);
    if (!object) throw new Error(`${kind.kind} ${keyText(key)} does not exist`);
    return object;
  }

  /** The objects that match, by namespace and then name. */
  find<T>(kind: Kind<T>, query: Query = {}): Resource<T>[] {
    return this.ask("find", [toJson(kindDocument(kind)), toJson(queryDocument(query))]).map(readObject<T>);
  }

  /** Counts, sums or pages through objects that stay in the host. */
  search<T>(kind: Kind<T>, options: SearchOptions = {}): Search<T> {
    return new Search(this.ask, kind, options);
  }

  /** The nearest object of `kind` up the chain of controllers. */
  ancestor<T>(object: AnyManifest, kind: Kind<T>): Resource<T> | undefined {
    return this.ancestors(object, kind)[0];
  }

  /** Every object of `kind` above this one, nearest first. */
  ancestors<T>(object: AnyManifest, kind: Kind<T>, follow: Follow = "controller"): Resource<T>[] {
    return this.#walk("ancestors", object, kind, toJson(follow));
  }

  /** Every object of `kind` below `owner`, nearest first. It does not look below those. */
  descendants<T>(owner: Resource, kind: Kind<T>, follow: Follow = "controller"): Resource<T>[] {
    return this.#walk("descendants", owner, kind, toJson(follow));
  }

  /** The objects of `kind` that `owner` controls. */
  children<T>(owner: Resource, kind: Kind<T>): Resource<T>[] {
    return this.#walk("dependents", owner, kind);
  }

  #walk<T>(name: string, start: AnyManifest, kind: Kind<T>, ...rest: string[]): Resource<T>[] {
    return this.ask(name, [originalText(start), toJson(kindDocument(kind)), ...rest]).map(readObject<T>);
  }

  /**
   * Copies of the objects with `owner` as their controller, and in its namespace if they have none. There are none if
   * the owner is terminating, since a foreground deletion would then never end.
   */
  owned<T extends AnyManifest>(owner: Resource, ...objects: T[]): T[] {
    return this.ask("owned", [originalText(owner)].concat(objects.map(toJson))).map(readObject<T>);
  }

  /** Makes the reason and the message fit `metav1.Condition`. The API server refuses the whole condition otherwise. */
  validCondition(condition: Condition): Condition {
    return parse(this.ask("validCondition", [toJson(conditionDocument(condition))])[0]) as Condition;
  }

  /** The same throughout one call, as `new Date()` is. */
  now(): Date {
    return new Date(Number(this.ask("now", [])[0]));
  }

  /** Bytes fit for keys and passwords. They differ in each call, so write them once, with `plan.create`. */
  random(length: number): Uint8Array {
    return decodeBase64(parse(this.ask("random", [toJson(length)])[0]) as string);
  }

  /** Random ASCII letters and digits, each equally likely. */
  randomText(length: number): string {
    let text = "";
    while (text.length < length) {
      // Whole groups of three bytes make evenly spread base64.
      const base64 = parse(this.ask("random", [toJson(3 * Math.ceil((length - text.length) / 3))])[0]) as string;
      text += base64.replace(NOT_ALPHANUMERIC, "");
    }
    return text.slice(0, length);
  }

  /** Writes a line to the host's log, as `console` does. */
  log(level: Level, message: string): void {
    this.ask("log", [toJson(level), toJson(message)]);
  }

  // The rest is for reconcilers only.

  /** The writes of this key's previous plan that the API server refused. */
  refusals(): Refusal[] {
    return this.ask("refusals", []).map((text) => {
      const refusal = parse(text) as Refusal;
      return { ...refusal, target: readTarget(refusal.target) };
    });
  }

  /** Whether the object has left the `for` selector: let go of it, and destroy nothing. */
  released(): boolean {
    return parse(this.ask("released", [])[0]) === true;
  }

  /** Whether the reconciled object is terminating or released, so that nothing should be made for it. */
  isLeaving(object: Resource): boolean {
    return object.metadata.deletionTimestamp !== undefined || this.released();
  }

  /** The watch events that were routed to this key, of the kinds whose need has `changes`. Use them only to report. */
  changes(): Changes {
    const documents = this.ask("changes", []);
    const events: Event[] = [];
    for (let start = 1; start < documents.length; start += 3) events.push(readEvent(documents.slice(start, start + 3)));
    return { events, complete: (parse(documents[0]) as Changes).complete };
  }

  /** How far this key's call or command of that id has come. */
  progress(id: string): Progress {
    return readProgress(parse(this.ask("progress", [toJson(id)])[0]) as ProgressDocument);
  }

  /** The ids of this key's calls that are pending or have a result, in order. */
  callIds(): string[] {
    return this.ask("callIds", []).map(parse) as string[];
  }

  /**
   * Has the host send this request again and again, and tells how the last one ended, once one has. The key is
   * reconciled again when the answer changes. The poll ends with the first reconcile that does not ask for it, unless
   * that one asks for a retry.
   */
  poll(id: string, request: Request, everyMs: number): Polled | undefined {
    this.#polls.add(toJson({ poll: { id, request: requestDocument(request), everyMs: wholeMs(everyMs) } }));
    const [polled] = this.ask("polled", [toJson(id)]);
    return polled === undefined ? undefined : readPolled(parse(polled) as PolledDocument);
  }

  /**
   * Makes each call once for each generation of `keeper`, with retries, and records its progress in that object's
   * status. The policy must be handed that member and `metadata.generation`. Deleting an object raises its generation,
   * so first ask `isLeaving`. Nothing happens unless the reconciler returns the plan.
   */
  calls(keeper: Resource, options: CallOptions, wanted: readonly WantedCall[]): Calls {
    const documents = [originalText(keeper), toJson(options)];
    for (const call of wanted) {
      const request = requestDocument(call.request);
      if ("pod" in call) documents.push(toJson({ request }), originalText(call.pod));
      else documents.push(toJson({ name: call.name, request }), "null");
    }
    const answer = this.ask("calls", documents);
    const { records, inDoubt } = parse(answer[0]) as Calls;
    const allDone = records.length > 0 && records.every((record) => record.state === "Done");
    return { records, allDone, inDoubt, plan: Plan.fromDocuments(answer.slice(1)) };
  }

  /**
   * Plans `live` with the finalizer in place first, or `cleanup` once the object is terminating. A released object
   * only loses the finalizer. The policy must be handed `metadata.finalizers`.
   */
  withFinalizer(object: Resource, name: string, stages: FinalizerStages): Plan {
    const subject = [originalText(object), toJson(name)];
    const stage = parse(this.ask("finalizerStage", subject)[0]);
    let [done, plan] = [false, new Plan()];
    if (stage === "live") plan = stages.live();
    if (stage === "cleanup") ({ done, plan = plan } = stages.cleanup());
    return Plan.fromDocuments(this.ask("finalizerPlan", subject.concat(toJson(done), plan.toDocuments())));
  }
}
