// This policy gives each Deployment of two or more replicas a disruption budget.
package main

import trimtab "trimtab.dev/sdk"

// Any type that marshals to JSON will do, such as those of k8s.io/api.
var (
	deployments = trimtab.NewKind[Deployment]("apps/v1", "Deployment")
	budgets     = trimtab.NewKind[PodDisruptionBudget]("policy/v1", "PodDisruptionBudget")
)

type Deployment struct {
	trimtab.ObjectMeta `json:"metadata"`
	Spec               struct {
		Replicas int                   `json:"replicas"`
		Selector trimtab.LabelSelector `json:"selector"`
	} `json:"spec"`
}

type PodDisruptionBudget struct {
	trimtab.ObjectMeta `json:"metadata"`
	Spec               struct {
		MaxUnavailable uint32                `json:"maxUnavailable"`
		Selector       trimtab.LabelSelector `json:"selector"`
	} `json:"spec"`
}

// The policy is its settings: `config` in controller.yaml.
type Policy struct {
	MaxUnavailable uint32 `json:"maxUnavailable"`
}

func init() { trimtab.Register(&Policy{MaxUnavailable: 1}) }

// The host never runs main.
func main() {}

// Setup has the host cache only these fields, and refuse a manifest that lacks the verbs.
func (p *Policy) Setup(s *trimtab.Setup) error {
	s.NeedFields(deployments, "spec.replicas", "spec.selector")
	s.NeedVerbs(budgets, trimtab.VerbApply, trimtab.VerbDelete)
	return nil
}

// Reconcile says what should exist. The host writes only what differs.
func (p *Policy) Reconcile(ctx *trimtab.Context, req trimtab.Request) (*trimtab.Plan, error) {
	deployment, err := deployments.Get(ctx, req.Key)
	if err != nil {
		return nil, trimtab.IgnoreNotFound(err)
	}

	var wanted []any
	if deployment.Spec.Replicas > 1 {
		budget := &PodDisruptionBudget{}
		budget.Name = deployment.Name
		budget.Spec.MaxUnavailable = p.MaxUnavailable
		budget.Spec.Selector = deployment.Spec.Selector
		wanted = append(wanted, budget)
	}

	plan := trimtab.NewPlan(ctx)
	err = plan.Children(deployment, []trimtab.AnyKind{budgets}, wanted...)
	return plan, err
}
