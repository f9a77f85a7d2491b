// Turns the host's `dispatch` into a call of the policy's function. The module and the fake host both run this.

import { type Ask, Context } from "./context.ts";
import { readEvent } from "./event.ts";
import { isRecord, toJson } from "./json.ts";
import { type KeyLike, type Manifest, keyDocument, readKey, readOptionalObject, readTarget } from "./object.ts";
import { Plan } from "./plan.ts";
import { type Admission, PermanentError, type Policy, type Setup } from "./policy.ts";

/** A policy as `configure` left it. */
export interface Instance {
  readonly policy: Policy;
  readonly settings: unknown;
  readonly setup: Setup;
  readonly ask: Ask;
  /** The cause to report for what a reconciler threw. */
  readonly describe: (error: unknown) => string;
}

export function dispatch(instance: Instance, name: string, documents: readonly string[]): string[] {
  const { policy } = instance;
  const polls = new Set<string>();
  const cx = new Context(instance.ask, instance.settings, instance.setup, polls);

  if (name === "reconcile" && (policy.reconcile ?? policy.reconcileKey)) {
    let plan: Plan;
    try {
      plan = reconcile(policy, cx, documents);
    } catch (error) {
      const cause = instance.describe(error);
      plan = error instanceof PermanentError ? new Plan().giveUp(cause) : new Plan().retry(cause);
    }
    const planned = plan.toDocuments();
    return polls.size === 0 ? planned : planned.slice(0, 1).concat([...polls], planned.slice(1));
  }
  if (name === "filter" && policy.filter) {
    return [toJson(returned(name, policy.filter(cx, readEvent(documents))))];
  }
  if (name === "keys" && policy.keys) {
    return Array.from(returned(name, policy.keys(cx, readEvent(documents))), (key) => toJson(keyDocument(key)));
  }
  if (name === "validate" && policy.validate) {
    const { deny, causes = [], warnings, ...rest } = returned(name, policy.validate(cx, readAdmission(documents)));
    // A misspelt denial must not allow the request.
    const [stray] = Object.keys(rest);
    if (stray !== undefined)
      throw new TypeError(`a ruling has \`deny\`, \`causes\` and \`warnings\`, not \`${stray}\``);
    const denial = deny !== undefined || causes.length > 0 ? { message: deny ?? "", causes } : undefined;
    return [toJson({ denial, warnings })];
  }
  if (name === "mutate" && policy.mutate) {
    const request = readAdmission(documents);
    const { object, warnings } = returned(name, policy.mutate(cx, request.object as Manifest, request));
    if (!isRecord(object)) throw new TypeError("`mutate` must return `{ object }`");
    return [toJson({ warnings }), toJson(object)];
  }
  if (name === "convert" && policy.convert) {
    const [apiVersion = "", object] = documents;
    const converted = policy.convert(cx, readOptionalObject(object) as Manifest, JSON.parse(apiVersion) as string);
    return [toJson(returned(name, converted))];
  }
  throw new Error(`the policy has no function \`${name}\``);
}

function reconcile(policy: Policy, cx: Context, [key = "", text]: readonly string[]): Plan {
  const object = readOptionalObject(text);
  if (!policy.reconcileKey && !object) return new Plan();
  const plan = policy.reconcileKey
    ? policy.reconcileKey(cx, readKey(JSON.parse(key) as KeyLike), object)
    : object && policy.reconcile?.(cx, object);
  if (returned("reconcile", plan) instanceof Plan) return plan as Plan;
  throw new TypeError("`reconcile` must return a Plan");
}

/** A promise or nothing would otherwise pass for an empty answer, which allows a request. */
function returned<T>(name: string, answer: T): T {
  if (answer instanceof Promise) throw new TypeError(`\`${name}\` cannot be async, since a policy waits for nothing`);
  if (typeof answer !== "object" || answer === null) throw new TypeError(`\`${name}\` returned ${String(answer)}`);
  return answer;
}

function readAdmission([text = "", object, oldObject]: readonly string[]): Admission {
  const request = JSON.parse(text) as Omit<Admission, "subresource"> & { subresource: string | null };
  return {
    ...request,
    ...readTarget(request),
    subresource: request.subresource ?? undefined,
    object: readOptionalObject(object),
    oldObject: readOptionalObject(oldObject),
  };
}
