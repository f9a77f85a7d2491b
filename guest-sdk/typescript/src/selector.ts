// Label selectors in the form that objects have them.

import type { LabelSelector, LabelSelectorRequirement } from "kubernetes-types/meta/v1.js";

import type { AnyManifest } from "./object.ts";

// Whatever passes these stays one word of a selector's text. The host checks the finer rules.
const NAME = /^[\w./-]+$/;
const VALUE = /^[\w.-]*$/;

function requirements(selector: LabelSelector): Required<LabelSelectorRequirement>[] {
  // A plain map of labels would otherwise select everything.
  const stray = Object.keys(selector).find((name) => name !== "matchLabels" && name !== "matchExpressions");
  if (stray !== undefined) throw new Error(`a selector has \`matchLabels\` and \`matchExpressions\`, not \`${stray}\``);

  const labels = Object.entries(selector.matchLabels ?? {});
  const equalities = labels.map(([key, value]) => ({ key, operator: "In", values: [value] }));
  return [...equalities, ...(selector.matchExpressions ?? [])].map(({ key, operator, values = [] }) => {
    if (!NAME.test(key)) throw new Error(`\`${key}\` is not a label name`);
    const bad = values.find((value) => !VALUE.test(value));
    if (bad !== undefined) throw new Error(`\`${bad}\` is not a label value`);
    const takesValues = operator === "In" || operator === "NotIn";
    if (!takesValues && operator !== "Exists" && operator !== "DoesNotExist") {
      throw new Error(`\`${operator}\` is not an operator of a selector`);
    }
    if (takesValues !== values.length > 0) {
      throw new Error(`the test of \`${key}\` takes ${takesValues ? "at least one value" : "no values"}`);
    }
    return { key, operator, values };
  });
}

/** A selector as `kubectl -l` takes it. */
export function selectorText(selector: LabelSelector): string {
  const terms = requirements(selector).map(({ key, operator, values }) => {
    if (values.length === 0) return operator === "Exists" ? key : `!${key}`;
    if (values.length === 1) return `${key}${operator === "In" ? "=" : "!="}${values.join()}`;
    return `${key} ${operator.toLowerCase()} (${values.join()})`;
  });
  return terms.join();
}

/** Whether the object's labels match. An empty selector matches every object. */
export function selects(selector: LabelSelector, object: AnyManifest): boolean {
  const labels = new Map(Object.entries(object.metadata.labels ?? {}));
  return requirements(selector).every(({ key, operator, values }) => {
    const label = labels.get(key);
    const found = label !== undefined && (values.length === 0 || values.includes(label));
    return found === (operator === "In" || operator === "Exists");
  });
}
