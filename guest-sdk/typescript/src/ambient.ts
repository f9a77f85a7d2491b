// `Math.random`, `crypto` and `console` as a policy has them, in a module and under the fake host.
//
// A generator is seeded when a call first uses it, so that a snapshot holds no seed and a replay is exact.

import { decodeBase64 } from "./bytes.ts";
import type { Ask, Level } from "./context.ts";
import { toJson } from "./json.ts";

function randomBytes(ask: Ask, length: number): Uint8Array {
  return decodeBase64(JSON.parse(ask("random", [String(length)])[0] ?? "") as string);
}

/** xoshiro128**, from https://prng.di.unimi.it. The seed is 16 bytes, not all of them zero. */
export function generator(seed: Uint8Array): () => number {
  const words = new DataView(seed.buffer);
  let [a, b, c, d] = [words.getInt32(0), words.getInt32(4), words.getInt32(8), words.getInt32(12)];
  const rotate = (word: number, bits: number): number => (word << bits) | (word >>> (32 - bits));
  const next = (): number => {
    const result = Math.imul(rotate(Math.imul(b, 5), 7), 9);
    const shifted = b << 9;
    c ^= a;
    d ^= b;
    b ^= c;
    a ^= d;
    c ^= shifted;
    d = rotate(d, 11);
    return result;
  };
  return () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
}

/** `Math.random` for one call. */
export function seededOnUse(ask: Ask): () => number {
  let next: (() => number) | undefined;
  return () => (next ??= generator(randomBytes(ask, 16)))();
}

export interface RandomSource {
  getRandomValues<T extends ArrayBufferView>(array: T): T;
  randomUUID(): string;
}

export function makeCrypto(ask: Ask): RandomSource {
  return {
    getRandomValues(array) {
      new Uint8Array(array.buffer, array.byteOffset, array.byteLength).set(randomBytes(ask, array.byteLength));
      return array;
    },
    randomUUID() {
      const hex = Array.from(randomBytes(ask, 16), (byte, index) => {
        if (index === 6) byte = (byte & 0x0f) | 0x40;
        if (index === 8) byte = (byte & 0x3f) | 0x80;
        return byte.toString(16).padStart(2, "0");
      });
      return hex.join("").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
    },
  };
}

function withheld(_: string, value: unknown): unknown {
  if (typeof value === "bigint") return value.toString();
  const object = value as { kind?: unknown; metadata?: { namespace?: unknown; name?: unknown } } | null | undefined;
  if (object?.kind !== "Secret" || !object.metadata) return value;
  return { kind: "Secret", namespace: object.metadata.namespace, name: object.metadata.name };
}

/** Objects are shown as JSON, but a Secret only by its address. */
function shown(value: unknown): string {
  if (value instanceof Error) return value.toString();
  if (typeof value !== "object" || value === null) return String(value);
  try {
    return JSON.stringify(value, withheld);
  } catch {
    return "[an object that JSON cannot hold]";
  }
}

function line([first = "", ...rest]: unknown[]): string {
  const fill = (mark: string): string => (rest.length > 0 ? shown(rest.shift()) : mark);
  const start = typeof first === "string" ? first.replace(/%[sdifjoO]/g, fill) : shown(first);
  return [start, ...rest.map(shown)].join(" ");
}

export function makeConsole(ask: Ask): Record<string, (...values: unknown[]) => void> {
  const at =
    (level: Level) =>
    (...values: unknown[]): void => {
      ask("log", [toJson(level), toJson(line(values))]);
    };
  const [debug, info, error] = [at("debug"), at("info"), at("error")];
  const assert = (holds: unknown, ...values: unknown[]): void => {
    if (!holds) error("Assertion failed", ...values);
  };
  return { debug, trace: debug, log: info, info, dir: info, table: info, warn: at("warn"), error, assert };
}
