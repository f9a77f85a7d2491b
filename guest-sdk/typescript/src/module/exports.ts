// The functions that the world `dispatching-policy` exports.

import { checkSetup, needsDocument, needsOf, readSettings } from "../configure.ts";
import { type Instance, dispatch } from "../dispatch.ts";
import { isRecord, parseJson, toJson } from "../json.ts";
import type { Kind } from "../object.ts";
import type { Policy, Setup } from "../policy.ts";
import { ask, beginDecision, endStart } from "./host.ts";

/** The build defines it: for each line of the bundle that is the project's own, its file and line. It is JSON. */
declare const TRIMTAB_PLACES: string;

/** An instance whose memory has grown cannot be rewound, so this much is free from the start. */
const SPARE_BYTES = 3 << 20;

export interface Exports {
  setup: { configure(context: string): string };
  dispatcher: { dispatch(name: string, documents: string[]): string[] };
}

interface Given extends Omit<Setup, "for"> {
  config: unknown;
  for: Kind | null;
  loaded?: boolean;
}

/** The message, and the innermost place in the project's own files. */
function describe(error: unknown): string {
  if (!(error instanceof Error)) return (isRecord(error) ? toJson(error) : String(error)).toWellFormed();
  const message = ["Error", "PermanentError"].includes(error.name) ? error.message : String(error);
  const places = JSON.parse(TRIMTAB_PLACES) as Record<string, string>;
  const frames = Array.from((error.stack ?? "").matchAll(/:(\d+):\d+\)?$/gm), ([, line = ""]) => places[line]);
  const place = frames.find((found) => found !== undefined);
  return (place ? `${message} (${place})` : message).toWellFormed();
}

/** The bindings make a `result`'s error of a thrown string. */
function reporting<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    // eslint-disable-next-line @typescript-eslint/only-throw-error
    throw describe(error);
  }
}

/** The object that is made while the buffer lives starts a collection, which puts the next one beyond that room. */
function makeRoom(): unknown {
  return [new ArrayBuffer(SPARE_BYTES), {}].length;
}

export function exportsOf(policy: Policy): Exports {
  if (!isRecord(policy)) throw new TypeError("the entry file must have `export default definePolicy({ … })`");
  let instance: Instance;

  function configure(context: string): string {
    const { config, loaded = false, for: primary, ...rest } = parseJson(context) as Given;
    const setup: Setup = { ...rest, for: primary ?? undefined };
    try {
      const settings = readSettings(policy, config);
      instance = { policy, settings, setup, ask, describe };
      if (loaded) return "{}";
      checkSetup(policy, settings, setup);
      const needs = needsDocument(needsOf(policy, settings, setup), setup);
      return toJson({ needs, metrics: policy.metrics, crds: policy.crds });
    } finally {
      endStart(!loaded);
    }
  }

  makeRoom();
  return {
    setup: { configure: (context) => reporting(() => configure(context)) },
    dispatcher: {
      dispatch(name, documents) {
        beginDecision();
        return reporting(() => dispatch(instance, name, documents));
      },
    },
  };
}
