// Queries, and questions about more objects than a module should hold.

import type { LabelSelector } from "kubernetes-types/meta/v1.js";

import type { Ask } from "./context.ts";
import { toJson } from "./json.ts";
import { type AnyManifest, type Key, type KeyLike, type Kind, type Resource } from "./object.ts";
import { kindDocument, readKey, readObject } from "./object.ts";
import { selectorText } from "./selector.ts";

/** Pages double from the first size to the last, so that taking a few results is cheap and taking all is too. */
const FIRST_PAGE = 16;
const LARGEST_PAGE = 1024;

/** All that is given must match. */
export interface Query {
  namespace?: string | undefined;
  /** Text as `kubectl -l` takes it, or a selector. */
  labels?: string | LabelSelector;
  /** The UID in one of the object's owner references. */
  ownerUid?: string;
  /** Values by path, such as `{ "spec.nodeName": "one" }`. `""` matches an absent field. */
  fields?: Record<string, string | number | boolean>;
}

/** Which owner references a walk follows. */
export type Follow = "controller" | "all";

/** A test that passes if any value at its path does. `[]` in a path enters each item of a list. */
export type Filter =
  | { exists: string }
  | { in: [path: string, values: string[]] }
  | { greater: [path: string, bound: number] }
  | { less: [path: string, bound: number] }
  | { item: [path: string, filter: Filter] }
  | { ordinal: [least: number, most: number] }
  | { not: Filter }
  | { all: Filter[] }
  | { any: Filter[] };

/** `query` and the walk decide what the host reads. Every path must be among the fields that the policy needs. */
export interface SearchOptions {
  /** With `numbered`, `namePrefix` must be followed by digits and nothing else. */
  query?: Query & { ownerKind?: string; namePrefix?: string; numbered?: boolean };
  /** Keeps to what a chain of owner references leads up from to this object. */
  below?: AnyManifest;
  /** Keeps to what such a chain leads up to from this object. */
  above?: AnyManifest;
  /** Default: `controller`. */
  follow?: Follow;
  filter?: Filter;
  /** Sorts by the greatest value at these paths. Ties, and a search with no order, go by namespace and name. */
  order?: { paths: string[]; descending?: boolean };
  /** `objects` hands over only these fields, and the identity. */
  fields?: string[];
}

/** A term that is named but undefined, as from an object that lacks its selector, must not find everything. */
function requireNamed<T extends object>(terms: T, names: (keyof T & string)[]): void {
  const missing = names.find((name) => name in terms && (terms[name] ?? undefined) === undefined);
  if (missing) throw new TypeError(`a query's \`${missing}\` is missing`);
}

export function queryDocument(query: Query): object {
  const { labels, fields = {} } = query;
  requireNamed(query, ["labels", "ownerUid"]);
  return {
    ...query,
    labels: typeof labels === "object" ? selectorText(labels) : labels,
    fields: Object.entries(fields).map(([path, value]) => [path, String(value)]),
  };
}

function walkDocument(start: AnyManifest | undefined, follow: Follow): object | undefined {
  if (!start) return undefined;
  const { namespace, name, uid, ownerReferences } = start.metadata;
  return { object: { ...kindDocument(start), metadata: { namespace, name, uid, ownerReferences } }, follow };
}

/** The host reads the objects once in a call, so all counts, sums and pages agree. */
export class Search<T> {
  readonly #ask: Ask;
  readonly #subject: readonly string[];

  constructor(ask: Ask, kind: Kind<T>, options: SearchOptions) {
    requireNamed(options, ["below", "above"]);
    const { query = {}, below, above, follow = "controller", ...rest } = options;
    const walks = { below: walkDocument(below, follow), above: walkDocument(above, follow) };
    this.#ask = ask;
    this.#subject = [toJson(kindDocument(kind)), toJson({ query: queryDocument(query), ...walks, ...rest })];
  }

  count(): number {
    return Number(this.#ask("count", this.#subject)[0]);
  }

  /** The sum of all values at these paths, each of which must be a number. */
  sum(...paths: string[]): number {
    return Number(this.#ask("sum", [...this.#subject, toJson(paths)])[0]);
  }

  /** The keys from position `start` on, fetched a page at a time. */
  *keys(start = 0): Generator<Key, void> {
    for (const text of this.#pages("keys", start)) yield readKey(JSON.parse(text) as KeyLike);
  }

  /** The objects from position `start` on, fetched a page at a time. */
  *objects(start = 0): Generator<Resource<T>, void> {
    for (const text of this.#pages("objects", start)) yield readObject<T>(text);
  }

  *#pages(name: string, start: number): Generator<string, void> {
    for (let limit = FIRST_PAGE; ; limit = Math.min(2 * limit, LARGEST_PAGE)) {
      const page = this.#ask(name, [...this.#subject, String(start), String(limit)]);
      if (page.length === 0) return;
      start += page.length;
      yield* page;
    }
  }
}
