// What a policy consists of, and what the manifest tells it.

import type { Context } from "./context.ts";
import type { Event, Verdict } from "./event.ts";
import type { Metric } from "./metric.ts";
import type { AnyManifest, Key, KeyLike, Kind, Manifest, Resource, Target, Untyped } from "./object.ts";
import type { Plan } from "./plan.ts";

export type Role = "predicate" | "mapper" | "reconciler" | "validator" | "mutator" | "converter";

/** A kind of write, as a manifest's `writes` names it. */
export type Verb = "apply" | "create" | "patch" | "delete" | "evict" | "status" | "scale" | "finalizers" | "own";

/** How the manifest wires this policy. */
export interface Setup {
  readonly roles: readonly Role[];
  readonly for: Kind | undefined;
  /** The kinds whose events it gets. */
  readonly shown: readonly Kind[];
  /** Those of them for which it is a predicate. */
  readonly filtered: readonly Kind[];
  /** The kinds under `for` and `watches`. */
  readonly watched: readonly Kind[];
  /** Every kind that it may read, with its namespaces if the manifest bounds them. */
  readonly readable: readonly (Kind & { readonly namespaces?: readonly string[] })[];
  /** Those of them that it may `get` but not `find`. */
  readonly uncached: readonly Kind[];
}

/** What a policy needs of one kind, as in `{ ...Pod, fields: ["spec.nodeName"] }`. Entries for one kind add up. */
export interface Need extends Kind {
  /** It is handed only these and the identity, and other changes wake nothing. `[]` enters each item of a list. */
  fields?: readonly string[];
  /** It is handed whole objects, whatever else is said. */
  whole?: boolean;
  /** A manifest that does not grant these is refused. */
  verbs?: readonly Verb[];
  /** `cx.changes` has the events of this kind, which must be watched. */
  changes?: boolean;
}

export interface Needs {
  kinds?: readonly Need[];
  /** Adds the owner references, which owner walks follow, to the fields of every kind. */
  ownerChains?: boolean;
  /** It is handed only the identity of each readable kind that has neither `fields` nor `whole`. */
  nothingElse?: boolean;
}

/** One version of a declared kind. All but `schema` is as in a CustomResourceDefinition. */
export interface CrdVersion extends Kind {
  /** The JSON Schema (2020-12) of a whole object. */
  schema: object;
  storage?: boolean;
  served?: boolean;
  deprecationWarning?: string;
  subresources?: { status?: object; scale?: object };
  additionalPrinterColumns?: readonly object[];
  selectableFields?: readonly { jsonPath: string }[];
}

/** A kind that the policy owns, which `trimtab crd` prints. One version must have `storage: true`. */
export interface Crd {
  scope?: "Namespaced" | "Cluster";
  names?: { plural?: string; shortNames?: readonly string[]; categories?: readonly string[] };
  versions: readonly CrdVersion[];
}

/** A request that waits to be admitted. Its objects are whole, but have no `managedFields`. */
export interface Admission<T = Untyped> extends Target {
  readonly subresource: string | undefined;
  readonly operation: "CREATE" | "UPDATE" | "DELETE" | "CONNECT";
  readonly user: { username: string; uid: string; groups: string[]; extra: Record<string, string[]> };
  /** Nothing will be stored. */
  readonly dryRun: boolean;
  /** A delete has none. */
  readonly object: Manifest<T> | undefined;
  /** A create has none. */
  readonly oldObject: Manifest<T> | undefined;
}

/** A validator's answer. With neither `deny` nor a cause, the request is allowed. */
export interface Ruling {
  deny?: string;
  /** What is wrong with single fields, such as `spec.replicas`. */
  causes?: { field: string; message: string }[];
  /** The user is shown these either way. */
  warnings?: string[];
}

/** A mutator's answer. */
export interface Mutation<T = unknown> {
  /** All of it, since what is left out is removed. */
  object: Manifest<T>;
  warnings?: string[];
}

/** The part of https://standardschema.dev that is used here. Zod, Valibot and ArkType all have it. */
export interface Schema<T> {
  readonly "~standard": {
    readonly validate: (value: unknown) => SchemaResult<T> | Promise<SchemaResult<T>>;
    readonly types?: { readonly output: T } | undefined;
  };
}

type SchemaResult<T> =
  | { readonly value: T; readonly issues?: undefined }
  | {
      readonly issues: readonly {
        readonly message: string;
        readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
      }[];
    };

/**
 * A policy has a function for each role that it can take. None may be `async`, and none may keep anything for a later
 * call. Where `filter`, `keys` or a webhook gets only one kind, its parameter may say so, as in `event: Event<Pod>`.
 */
export interface Policy<Settings = unknown, T = unknown> {
  /** Reads the manifest's `config`: a schema, or a function that throws. Without it, `config` must be empty. */
  settings?: Schema<Settings> | ((config: unknown) => Settings);
  /** The kind that it reconciles. A manifest with another `for` is refused. */
  for?: Kind<T>;
  /** By default it is handed whole objects, and asks for no grant. */
  needs?: Needs | ((settings: Settings, setup: Setup) => Needs);
  metrics?: readonly Metric[];
  crds?: readonly Crd[];
  /** Throws to refuse the manifest on load. */
  check?(settings: Settings, setup: Setup): void;

  /** As a predicate, it decides which events matter. An error keeps the event. */
  filter?(cx: Context<Settings>, event: Event<unknown>): Verdict;
  /** As a mapper, it turns both states of an event into keys. An error is tried again. */
  keys?(cx: Context<Settings>, event: Event<unknown>): Iterable<KeyLike> & object;
  /** It states what should be true of an object, while that exists. An error is tried again, unless it is permanent. */
  reconcile?(cx: Context<Settings>, object: Resource<T>): Plan;
  /** In place of `reconcile`, it plans for a key whether or not an object stands behind it. */
  reconcileKey?(cx: Context<Settings>, key: Key, object: Resource<T> | undefined): Plan;
  /** After an error here or in `mutate`, the manifest's `failurePolicy` decides. */
  validate?(cx: Context<Settings>, request: Admission<unknown>): Ruling;
  /** It may change `object` in place. It may be handed its own result, and must then change nothing. */
  mutate?(cx: Context<Settings>, object: Manifest, request: Admission<unknown>): Mutation;
  /** It may read nothing. The host sets `apiVersion`, and of `metadata` takes only the labels and annotations. */
  convert?(cx: Context<Settings>, object: Manifest, apiVersion: string): AnyManifest;
}

/** Gives a policy its types. The module's entry file exports the result as its default. */
export function definePolicy<Settings = undefined, T = Untyped>(policy: Policy<Settings, T>): Policy<Settings, T> {
  return policy;
}

/** A failure that only a change can mend. A reconciler that throws it is not tried again until then. */
export class PermanentError extends Error {
  override name = "PermanentError";
}
