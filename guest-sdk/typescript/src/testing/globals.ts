// Gives Node the clock, randomness and console of a module, for the length of one call.

import { makeConsole, makeCrypto, seededOnUse } from "../ambient.ts";
import type { Ask } from "../context.ts";

/** Returns the function that puts the members back. */
function replace(object: object, members: object): () => void {
  const before = Object.keys(members).map((name) => [name, Object.getOwnPropertyDescriptor(object, name)] as const);
  Object.defineProperties(object, Object.getOwnPropertyDescriptors(members));
  return () => {
    for (const [name, descriptor] of before) {
      if (descriptor) Object.defineProperty(object, name, descriptor);
      else Reflect.deleteProperty(object, name);
    }
  };
}

export function withGlobals<T>(ask: Ask, call: () => T): T {
  const now = (): number => Number(ask("now", [])[0]);
  const stopped = new Proxy(Date, {
    construct: (date, values, kind) => Reflect.construct(date, values.length > 0 ? values : [now()], kind) as Date,
    get: (date, name): unknown => (name === "now" ? now : Reflect.get(date, name)),
  });
  const restorers = [
    replace(globalThis, { Date: stopped, crypto: makeCrypto(ask), console: makeConsole(ask) }),
    replace(Math, { random: seededOnUse(ask) }),
    replace(process.env, { TZ: "UTC" }),
  ];
  try {
    return call();
  } finally {
    for (const restore of restorers) restore();
  }
}
