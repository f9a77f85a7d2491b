// Kubernetes objects, which are plain JSON, and their addresses.

import type { ObjectMeta } from "kubernetes-types/meta/v1.js";

import { decodeBase64, decodeText, encodeBase64, encodeText } from "./bytes.ts";
import { parseJson, toJson } from "./json.ts";

declare const shape: unique symbol;

/** An `apiVersion` and a `kind`. `T` is the type of its objects, which nothing checks at run time. */
export interface Kind<T = unknown> {
  readonly apiVersion: string;
  readonly kind: string;
  readonly [shape]?: T;
}

/** An object whose type nobody has stated. */
export type Untyped = Record<string, unknown>;

/** An object that is to be written. */
export type Manifest<T = unknown> = T & { apiVersion: string; kind: string; metadata: ObjectMeta };

/** An object that was read. Where the policy names the fields that it needs, the others are absent. */
export type Resource<T = unknown> = Manifest<T> & { metadata: { name: string; uid: string } };

/** Any object, also as a literal. */
export type AnyManifest = Manifest | Manifest<Untyped>;

/** A unit of work, and an object's address within its kind. An object's `metadata` is one. */
export interface Key {
  readonly namespace?: string | undefined;
  readonly name: string;
}

/** A key, or `"namespace/name"`, which is split at the first slash. */
export type KeyLike = Key | string;

/** The address of an object. */
export interface Target extends Kind {
  readonly key: Key;
}

/** An object that this call was handed or read, or that an earlier action of the plan wrote, or its address. */
export type TargetLike = AnyManifest | (Kind & { readonly key: KeyLike });

/** One entry of `status.conditions`. The host keeps its `lastTransitionTime` and `observedGeneration`. */
export interface Condition {
  type: string;
  status: boolean | "True" | "False" | "Unknown";
  reason: string;
  message?: string;
}

/** A condition as an object has it. */
export interface StoredCondition {
  type: string;
  status: "True" | "False" | "Unknown";
  reason?: string;
  message?: string;
  observedGeneration?: number;
  lastTransitionTime?: string;
}

/** Names a kind, as in `kind<WebApp>("example.com/v1", "WebApp")`. `trimtab/kinds` has the usual ones. */
export function kind<T = Untyped>(apiVersion: string, name: string): Kind<T> {
  return { apiVersion, kind: name };
}

/** Makes an object of a kind, and has the compiler check its members. */
export function make<T>(
  of: Kind<T>,
  members: NoInfer<Omit<T, "apiVersion" | "kind" | "metadata">> & { metadata: ObjectMeta },
): Manifest<T> {
  return { ...members, apiVersion: of.apiVersion, kind: of.kind } as Manifest<T>;
}

/** Whether an object is of this kind, in this version. */
export function isKind<T>(object: Kind | undefined, of: Kind<T>): object is Manifest<T> {
  return object?.apiVersion === of.apiVersion && object.kind === of.kind;
}

/** The key of that name in the object's namespace. */
export function sibling(object: AnyManifest, name: string): Key {
  return { namespace: object.metadata.namespace, name };
}

/** A key as people write it: `shop/web`. */
export function keyText(key: KeyLike): string {
  const { namespace, name } = readKey(key);
  return namespace ? `${namespace}/${name}` : name;
}

/** The condition of this type in the object's status. */
export function findCondition(object: AnyManifest, type: string): StoredCondition | undefined {
  const { status } = object as { status?: { conditions?: StoredCondition[] } };
  return status?.conditions?.find((condition) => condition.type === type);
}

/** Whether the condition of this type is True. */
export function isTrue(object: AnyManifest, type: string): boolean {
  return findCondition(object, type)?.status === "True";
}

/** One entry of a Secret's `data`, decoded. */
export function secretBytes(secret: Manifest<{ data?: Record<string, string> }>, name: string): Uint8Array {
  const encoded = secret.data && Object.hasOwn(secret.data, name) ? secret.data[name] : undefined;
  if (encoded === undefined) throw new Error(`Secret ${keyText(keyOf(secret))} has no entry ${name}`);
  return decodeBase64(encoded);
}

/** One entry of a Secret's `data`, which must be UTF-8. */
export function secretText(secret: Manifest<{ data?: Record<string, string> }>, name: string): string {
  const bytes = secretBytes(secret, name);
  try {
    return decodeText(bytes, true);
  } catch {
    throw new Error(`the entry ${name} of Secret ${keyText(keyOf(secret))} is not UTF-8`);
  }
}

/** The `data` of a Secret with these entries. */
export function secretData(entries: Record<string, string | Uint8Array>): Record<string, string> {
  const encode = (value: string | Uint8Array): string =>
    encodeBase64(typeof value === "string" ? encodeText(value) : value);
  return Object.fromEntries(Object.entries(entries).map(([name, value]) => [name, encode(value)]));
}

// The rest is for the SDK: the documents in which the host takes and gives these.

export function keyOf({ metadata }: AnyManifest): Key {
  return { namespace: metadata.namespace, name: metadata.name ?? "" };
}

export function readKey(key: KeyLike): Key {
  if (typeof key !== "string") return key;
  const slash = key.indexOf("/");
  return slash > 0 ? { namespace: key.slice(0, slash), name: key.slice(slash + 1) } : { name: key.slice(slash + 1) };
}

export function keyDocument(key: KeyLike): KeyLike {
  if (typeof key === "string") return key;
  const { namespace = "", name } = key;
  if (typeof name !== "string") throw new TypeError("a key needs a name");
  if (namespace.includes("/")) return { namespace, name };
  return namespace || name.includes("/") ? `${namespace}/${name}` : name;
}

export function kindDocument({ apiVersion, kind }: Kind): Kind {
  return { apiVersion, kind };
}

export function targetDocument(target: TargetLike): Kind & { key: KeyLike } {
  const key = "metadata" in target ? keyOf(target) : target.key;
  return { apiVersion: target.apiVersion, kind: target.kind, key: keyDocument(key) };
}

export function readTarget({ apiVersion, kind, key }: Kind & { key: KeyLike }): Target {
  return { apiVersion, kind, key: readKey(key) };
}

export function conditionDocument({ type, status, reason, message = "" }: Condition): Required<Condition> {
  if (typeof status === "boolean") return { type, status: status ? "True" : "False", reason, message };
  return { type, status, reason, message };
}

const originals = new WeakMap<object, string>();

export function readObject<T>(text: string): Resource<T> {
  const object = parseJson(text) as Resource<T>;
  originals.set(object, text);
  return object;
}

export function readOptionalObject<T>(text: string | undefined): Resource<T> | undefined {
  return text === undefined || text === "null" ? undefined : readObject(text);
}

/** The shared logic must see an object as the host handed it over, whatever the policy has since done to it. */
export function originalText(object: AnyManifest): string {
  return originals.get(object) ?? toJson(object);
}
