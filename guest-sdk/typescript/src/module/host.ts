// The module's way to the host, and the globals that lead there. It is evaluated before any of the policy's code.
//
// The top level of every file runs when the module is built, with no host. And an instance that asks for randomness
// in `configure` is unfit for a snapshot. So outside a decision, `Math.random` is a fixed sequence and `crypto` throws.

// eslint-disable-next-line @typescript-eslint/triple-slash-reference -- an ambient module cannot be imported
/// <reference path="./questions.d.ts" />
import { ask as askHost } from "trimtab:policy/questions@1.1.0";

import { generator, makeConsole, makeCrypto, seededOnUse } from "../ambient.ts";
import { decodeText, encodeText } from "../bytes.ts";

let isDeciding = false;
let random: (() => number) | undefined = generator(encodeText("any sixteen byte"));
/** The lines that were logged outside a decision. */
let earlyLog: (readonly string[])[] = [];

export function ask(name: string, documents: readonly string[]): string[] {
  try {
    return askHost(name, documents);
  } catch (error) {
    const { payload } = error as { payload?: unknown };
    throw typeof payload === "string" ? new Error(payload) : error;
  }
}

function askIfDeciding(name: string, documents: readonly string[]): string[] {
  if (isDeciding) return ask(name, documents);
  if (name !== "log") throw new Error("there is no randomness while a policy starts, since every call would share it");
  earlyLog.push(documents);
  return [];
}

/** Each instance starts alike, so only the first has anything new to say. */
export function endStart(isFirst: boolean): void {
  if (isFirst) for (const documents of earlyLog) ask("log", documents);
  earlyLog = [];
}

export function beginDecision(): void {
  isDeciding = true;
  random = undefined;
}

class TextEncoder {
  readonly encoding = "utf-8";

  encode(text = ""): Uint8Array {
    return encodeText(text);
  }
}

class TextDecoder {
  readonly encoding = "utf-8";
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^utf-?8$/i.test(label)) throw new RangeError(`a policy can decode only UTF-8, not ${label}`);
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }

  decode(input: ArrayBuffer | ArrayBufferView = new ArrayBuffer(0), { stream = false } = {}): string {
    if (stream) throw new RangeError("a policy cannot decode a stream");
    const isView = ArrayBuffer.isView(input);
    const bytes = isView ? new Uint8Array(input.buffer, input.byteOffset, input.byteLength) : new Uint8Array(input);
    const text = decodeText(bytes, this.fatal);
    return !this.ignoreBOM && text.startsWith("\ufeff") ? text.slice(1) : text;
  }
}

Math.random = (): number => (random ??= seededOnUse(ask))();
Object.assign(globalThis, {
  console: makeConsole(askIfDeciding),
  crypto: makeCrypto(askIfDeciding),
  TextEncoder,
  TextDecoder,
});
// The policy's own frame may lie below many of a library's.
Error.stackTraceLimit = 50;
