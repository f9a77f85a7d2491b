// Tells what a policy finds in QuickJS, as the cause of a retry.

import { Plan, definePolicy } from "../../src/index.ts";
import { broken } from "./broken.ts";

console.log("loading", Math.random() < 1);
let calls = 0;

const answers: Record<string, () => unknown> = {
  random: () => [
    Math.random(),
    Math.random(),
    crypto.randomUUID(),
    crypto.getRandomValues(new Uint32Array(2)).join("+"),
  ],
  time: () => [Date.now(), new Date().toISOString()],
  text: () => [new TextEncoder().encode("é🌍").join("+"), new TextDecoder().decode(Uint8Array.of(0xc3, 0xa9, 0xff))],
  calls: () => ++calls,
  broken,
};

export default definePolicy({
  settings: (config) => config as { early?: boolean },
  check({ early }) {
    if (early) crypto.randomUUID();
  },
  reconcileKey: (_, { name }) => new Plan().retry(String(answers[name]?.())),
});
