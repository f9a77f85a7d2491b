// JSON that loses nothing: an integer that a `number` cannot hold is a `bigint`, in both directions.
//
// The engine's own functions do the work wherever no such integer occurs. Node 20 has neither `JSON.rawJSON` nor a
// reviver that sees the source, so the rare case is handled here.

/** A JSON value. */
export type Json = null | boolean | number | bigint | string | Json[] | { [member: string]: Json };

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const LONG_INTEGER = /^-?\d{16,}$/;

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Like `JSON.parse`, but an integer past 2⁵³ becomes a `bigint`. */
export function parseJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (!mayBeRounded(value)) return value;
  const quoted = text.replace(STRING_OR_NUMBER, (token) => (LONG_INTEGER.test(token) ? `"${token}"` : token));
  return restore(value, JSON.parse(quoted));
}

// Unlike a search of the text for digits, this passes over long strings at no cost.
function mayBeRounded(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (typeof value !== "object" || value === null) return false;
  const members: unknown[] = Array.isArray(value) ? value : Object.values(value);
  for (let index = members.length - 1; index >= 0; index--) {
    const member = members[index];
    if (typeof member !== "string" && mayBeRounded(member)) return true;
  }
  return false;
}

/** `quoted` is the same document with its long integers as strings. */
function restore(value: unknown, quoted: unknown): unknown {
  if (typeof value === "number" && typeof quoted === "string" && !Number.isSafeInteger(value)) return BigInt(quoted);
  if (typeof value === "object" && value !== null) {
    const members = value as Record<string, unknown>;
    for (const name of Object.keys(members)) {
      members[name] = restore(members[name], (quoted as Record<string, unknown>)[name]);
    }
  }
  return value;
}

/** Like `JSON.stringify`, but it writes a `bigint` as a number, and half of a surrogate pair as U+FFFD. */
export function toJson(value: unknown): string {
  try {
    const text = JSON.stringify(value ?? null);
    if (!text.includes("\\ud")) return text;
  } catch {
    // Any other cause than a bigint fails again below.
  }
  let mark = "bigint";
  const plain = JSON.stringify(value, (_, member: unknown) => (typeof member === "bigint" ? 0 : member));
  while (plain.includes(mark)) mark += "!";
  const marked = JSON.stringify(value, (_, member: unknown) => {
    if (typeof member === "bigint") return mark + member.toString();
    return typeof member === "string" ? member.toWellFormed() : member;
  });
  return marked.replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1");
}

/** A deep copy of a JSON value. A module has no `structuredClone`. */
export function clone<T>(value: T): T {
  return parseJson(toJson(value)) as T;
}

/** Whether two JSON values are the same, in whatever order their members are. */
export function equal(one: unknown, other: unknown): boolean {
  if (Array.isArray(one) && Array.isArray(other)) {
    return one.length === other.length && one.every((item, index) => equal(item, other[index]));
  }
  if (isRecord(one) && isRecord(other)) {
    const member = (record: Record<string, unknown>, name: string): unknown =>
      Object.hasOwn(record, name) ? record[name] : undefined;
    return Object.keys({ ...one, ...other }).every((name) => equal(member(one, name), member(other, name)));
  }
  return one === other;
}
