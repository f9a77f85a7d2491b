import { Plan, definePolicy, make } from "trimtab";
import { Deployment, PodDisruptionBudget } from "trimtab/kinds";
import * as z from "zod";

export default definePolicy({
  // `config` in controller.yaml.
  settings: z.strictObject({ maxUnavailable: z.int().nonnegative() }),
  for: Deployment,

  // Optional. The host then caches only these fields, and refuses a manifest that lacks the verbs.
  needs: {
    kinds: [
      { ...Deployment, fields: ["spec.replicas", "spec.selector"] },
      { ...PodDisruptionBudget, verbs: ["apply", "delete"] },
    ],
  },

  // Says what should exist. The host writes only what differs.
  reconcile(cx, deployment): Plan {
    const budget = make(PodDisruptionBudget, {
      metadata: { name: deployment.metadata.name },
      spec: { maxUnavailable: cx.settings.maxUnavailable, selector: deployment.spec?.selector },
    });
    const wanted = (deployment.spec?.replicas ?? 0) > 1 ? [budget] : [];
    return new Plan().children(cx, deployment, [PodDisruptionBudget], wanted);
  },
});
