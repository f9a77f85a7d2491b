// Durations, times and quantities as Kubernetes writes them.

const UNITS_MS = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5 };
const DURATION_PART = /(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h|d)/gy;
const QUANTITY = /^([+-]?(?:\d+\.?\d*|\.\d+))(?:([KMGTPE])i|[eE]([+-]?\d+)|([numkMGTPE]))?$/;

/** The milliseconds of a duration such as `500ms`, `1h30m` or `7d`. */
export function parseDuration(text: string): number {
  let [ms, length] = [0, 0];
  for (const [part, number, unit] of text.matchAll(DURATION_PART)) {
    ms += Number(number) * UNITS_MS[unit as keyof typeof UNITS_MS];
    length += part.length;
  }
  if (text !== "0" && (length === 0 || length < text.length)) {
    throw new RangeError(`\`${text}\` is not a duration such as 30s or 1h30m`);
  }
  return ms;
}

/** The value of a quantity such as `500m` or `2Gi`, as the nearest `number`. */
export function parseQuantity(quantity: string | number): number {
  const [, number, binary, exponent, decimal] = QUANTITY.exec(String(quantity)) ?? [];
  if (number === undefined) throw new RangeError(`\`${String(quantity)}\` is not a quantity such as 500m or 2Gi`);
  if (binary) return Number(number) * 1024 ** ("KMGTPE".indexOf(binary) + 1);
  return Number(`${number}e${exponent ?? String(3 * ("num kMGTPE".indexOf(decimal ?? " ") - 3))}`);
}

/** A time as a `metav1.Time` holds it, in whole seconds. */
export function timestamp(time: Date): string {
  return time.toISOString().replace(/\.\d+Z$/, "Z");
}

/** A delay as the host takes it. One that has passed is 0. */
export function wholeMs(ms: number): number {
  if (Number.isNaN(ms) || typeof ms !== "number") throw new RangeError(`${String(ms)} is not a number of milliseconds`);
  return Math.min(Math.max(Math.ceil(ms), 0), Number.MAX_SAFE_INTEGER);
}
