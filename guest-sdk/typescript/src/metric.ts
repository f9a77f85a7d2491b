// A policy's own metrics. The host adds the labels `controller`, `namespace` and `name`.

/** A counter or a gauge, which the policy lists under `metrics`. */
export interface Metric<Type extends "counter" | "gauge" = "counter" | "gauge", Label extends string = string> {
  readonly name: string;
  readonly type: Type;
  readonly help: string;
  readonly labels: readonly Label[];
}

/** Its name must end in `_total`. */
export function counter<const Label extends string = never>(
  name: string,
  help: string,
  labels: readonly Label[] = [],
): Metric<"counter", Label> {
  return { name, type: "counter", help, labels };
}

/** Its name must not end in `_total`. */
export function gauge<const Label extends string = never>(
  name: string,
  help: string,
  labels: readonly Label[] = [],
): Metric<"gauge", Label> {
  return { name, type: "gauge", help, labels };
}
