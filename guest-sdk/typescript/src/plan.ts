// What a reconciler returns. Each action becomes text as it is added, so later changes to an object do not reach it.

import type { Context } from "./context.ts";
import { type Command, type Request, commandDocument, requestDocument } from "./http.ts";
import { toJson } from "./json.ts";
import type { Metric } from "./metric.ts";
import type { AnyManifest, Condition, Kind, Resource, TargetLike } from "./object.ts";
import { conditionDocument, kindDocument, originalText, targetDocument } from "./object.ts";
import { wholeMs } from "./values.ts";

/** What follows a plan. It replaces any timer that an earlier plan set. */
export type Outcome = "done" | { requeueAfterMs: number } | { retry: string } | { giveUp: string };

export interface ApplyOptions {
  /** Whether it takes over fields that another manager set, which is how drift is repaired. Default: true. */
  force?: boolean;
  /** Tells apart several keys that apply to one object, which would otherwise erase each other's fields. */
  manager?: string;
  subresource?: "status";
}

export interface Guard {
  /** The write is refused atomically, and planned anew, if the object changed since this call saw it. */
  ifUnchanged?: boolean;
}

export interface PatchOptions extends Guard {
  /** Default: `merge`, where null removes a field and a list is replaced whole. */
  format?: "merge" | "json" | "strategic";
  subresource?: "status" | "scale";
}

export interface DeleteOptions extends Guard {
  /** Default: `background`. */
  propagation?: "background" | "foreground" | "orphan";
  graceSeconds?: number;
}

/** Some members of an object's status. Null removes one. */
export type StatusMembers<T> = T extends { status?: infer Status }
  ? unknown extends Status
    ? object
    : { [Name in keyof Status]?: Status[Name] | null }
  : object;

/**
 * Actions and an outcome. The host checks them all against the manifest, and then applies them in order, leaving out
 * those that would change nothing. The first refused write ends the plan, and the key is tried again.
 *
 * Each method changes this plan, and returns it.
 */
export class Plan {
  #actions: string[] = [];
  #outcomes: Outcome[] = [];
  #keepGoing = false;

  /** For the SDK: the plan of a head and actions from the host. */
  static fromDocuments(documents: readonly string[]): Plan {
    return new Plan().#become(documents);
  }

  /** For the SDK: the head, and then the actions. */
  toDocuments(): string[] {
    return [toJson({ keepGoing: this.#keepGoing, outcomes: this.#outcomes })].concat(this.#actions);
  }

  #become(documents: readonly string[]): this {
    const head = JSON.parse(documents[0] ?? "") as { keepGoing?: boolean; outcomes?: Outcome[] };
    this.#actions = documents.slice(1);
    this.#outcomes = head.outcomes ?? [];
    this.#keepGoing = head.keepGoing ?? false;
    return this;
  }

  #add(action: object): this {
    this.#actions.push(toJson(action));
    return this;
  }

  #extend(actions: readonly string[]): this {
    this.#actions = this.#actions.concat(actions);
    return this;
  }

  #end(outcome: Outcome): this {
    this.#outcomes.push(outcome);
    return this;
  }

  /** Whether it has no action. */
  get isEmpty(): boolean {
    return this.#actions.length === 0;
  }

  /**
   * Ends the plan, and reconciles again, unless a live read shows the same UID, generation and deletion state.
   * It narrows a race; it is no lock.
   */
  requireUnchanged(target: TargetLike): this {
    return this.#add({ requireUnchanged: { target: targetDocument(target) } });
  }

  /** Server-side apply of one object or several. Where the cache has no such object it only creates. */
  apply(objects: AnyManifest | readonly AnyManifest[], options: ApplyOptions = {}): this {
    for (const object of [objects].flat()) this.#add({ apply: { object, ...options, force: options.force ?? true } });
    return this;
  }

  /** For `generateName`, and for what is written once, such as a password. */
  create(objects: AnyManifest | readonly AnyManifest[]): this {
    for (const object of [objects].flat()) this.#add({ create: { object } });
    return this;
  }

  patch(target: TargetLike, body: object, options: PatchOptions = {}): this {
    return this.#add({ patch: { target: targetDocument(target), body, ...options } });
  }

  /** Sets one annotation, or removes it with null. */
  annotate(target: TargetLike, name: string, value: string | null): this {
    return this.patch(target, { metadata: { annotations: { [name]: value } } });
  }

  delete(target: TargetLike, options: DeleteOptions = {}): this {
    return this.#add({ delete: { target: targetDocument(target), ...options } });
  }

  /** Deletes a Pod within its disruption budget. */
  evict(pod: TargetLike): this {
    return this.#add({ evict: { target: targetDocument(pod) } });
  }

  /**
   * Makes `wanted` the children of `owner`: applies each, and then deletes its other children of `kinds`. It plans
   * nothing for an owner that is terminating or released. It never adopts: where a wanted name belongs to an object
   * that `owner` does not control, it throws.
   */
  children(cx: Context, owner: Resource, kinds: readonly Kind[], wanted: readonly AnyManifest[]): this {
    const subject = [originalText(owner), toJson(kinds.map(kindDocument))];
    return this.#extend(cx.ask("children", subject.concat(wanted.map(toJson))));
  }

  /** Replaces each member of status that `members` has, and leaves the others. The policy must be handed those. */
  setStatus<T extends Resource>(cx: Context, object: T, members: StatusMembers<T>, guard: Guard = {}): this {
    // To leave out an undefined member would keep its old value.
    const named = Object.entries(members).map(([name, value]: [string, unknown]) => [name, value ?? null]);
    const documents = [originalText(object), toJson(Object.fromEntries(named)), toJson(guard.ifUnchanged ?? false)];
    return this.#extend(cx.ask("status", documents));
  }

  /** Changes this condition and no other. Put words from elsewhere through `cx.validCondition` first. */
  setCondition(target: TargetLike, condition: Condition): this {
    return this.#add({ setCondition: { target: targetDocument(target), ...conditionDocument(condition) } });
  }

  /**
   * Sets `condition` if every write so far succeeds. Once one has been refused, it sets it False instead, with the
   * reason `WriteRefused` and the server's words, until they all succeed. Call it last.
   */
  setConditionOrRefusal(cx: Context, target: TargetLike, condition: Condition): this {
    const subject = [toJson(targetDocument(target)), toJson(conditionDocument(condition))];
    return this.#become(cx.ask("conditionOrRefusal", subject.concat(this.toDocuments())));
  }

  /** `cx.withFinalizer` covers the whole life cycle. */
  addFinalizer(target: TargetLike, name: string): this {
    return this.#add({ addFinalizer: { target: targetDocument(target), name } });
  }

  removeFinalizer(target: TargetLike, name: string): this {
    return this.#add({ removeFinalizer: { target: targetDocument(target), name } });
  }

  /** A Normal Kubernetes Event. Repeats are merged and rate-limited. */
  notify(target: TargetLike, reason: string, message: string): this {
    return this.#add({ notify: { target: targetDocument(target), warning: false, reason, message } });
  }

  /** A Warning Kubernetes Event. */
  warn(target: TargetLike, reason: string, message: string): this {
    return this.#add({ notify: { target: targetDocument(target), warning: true, reason, message } });
  }

  /**
   * Starts an HTTP request, unless the same one is pending under this id. The key is reconciled again when it ends.
   * Delivery is at least once; `cx.calls` keeps the record.
   */
  call(id: string, request: Request): this {
    return this.#add({ call: { id, request: requestDocument(request) } });
  }

  /** Starts a command. In all else it is like `call`. */
  exec(id: string, command: Command): this {
    return this.#add({ exec: { id, request: commandDocument(command) } });
  }

  /** Cancels the calls of these ids, and drops their results. */
  forget(...ids: string[]): this {
    for (const id of ids) this.#add({ forget: { id } });
    return this;
  }

  /** Adds to a counter, unless the write before it was refused. So put it right after the write that it counts. */
  count<Label extends string>(counter: Metric<"counter", Label>, labels: Record<NoInfer<Label>, string>, by = 1): this {
    return this.#add({ count: { name: counter.name, labels, by } });
  }

  /** Sets a gauge to a finite value. The series ends with the first plan that leaves it out and asks for no retry. */
  gauge<Label extends string>(
    gauge: Metric<"gauge", Label>,
    labels: Record<NoInfer<Label>, string>,
    value: number,
  ): this {
    return this.#add({ gauge: { name: gauge.name, labels, value } });
  }

  /** An action newer than this SDK, in the form that test cases use. */
  extension(action: object): this {
    return this.#add(action);
  }

  /** Goes on after a refused write. The key is still tried again, and `cx.refusals` then lists each one. */
  keepGoing(): this {
    this.#keepGoing = true;
    return this;
  }

  /** Reconciles again after this many milliseconds, or sooner if the plan already says so. */
  requeueAfter(ms: number): this {
    return this.#end({ requeueAfterMs: wholeMs(ms) });
  }

  /** Applies the actions, and then counts as a failure and is tried again with backoff. It outranks the others. */
  retry(cause: string): this {
    return this.#end({ retry: cause });
  }

  /** Applies the actions, and then counts as a failure that only a change can mend. It outranks a timer. */
  giveUp(cause: string): this {
    return this.#end({ giveUp: cause });
  }

  /** Adds the actions and outcomes of another plan. Whether it keeps going stays as this one has it. */
  append(other: Plan): this {
    this.#outcomes = this.#outcomes.concat(other.#outcomes);
    return this.#extend(other.#actions);
  }
}
