// The policy of the Go template, with the types of k8s.io/api. It is built from a GOPATH, by scripts/build-go.
package main

import (
	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	trimtab "trimtab.dev/sdk"
)

var (
	deployments = trimtab.NewKind[appsv1.Deployment]("apps/v1", "Deployment")
	budgets     = trimtab.NewKind[policyv1.PodDisruptionBudget]("policy/v1", "PodDisruptionBudget")
)

type Policy struct {
	MaxUnavailable intstr.IntOrString `json:"maxUnavailable"`
}

func init() { trimtab.Register(&Policy{MaxUnavailable: intstr.FromInt32(1)}) }

func main() {}

func (p *Policy) Setup(s *trimtab.Setup) error {
	s.NeedFields(deployments, "spec.replicas", "spec.selector")
	s.NeedVerbs(budgets, trimtab.VerbApply, trimtab.VerbDelete)
	return nil
}

func (p *Policy) Reconcile(ctx *trimtab.Context, req trimtab.Request) (*trimtab.Plan, error) {
	deployment, err := deployments.Get(ctx, req.Key)
	if err != nil {
		return nil, trimtab.IgnoreNotFound(err)
	}

	var wanted []any
	if deployment.Spec.Replicas != nil && *deployment.Spec.Replicas > 1 {
		wanted = append(wanted, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: deployment.Name},
			Spec:       policyv1.PodDisruptionBudgetSpec{MaxUnavailable: &p.MaxUnavailable, Selector: deployment.Spec.Selector},
		})
	}

	plan := trimtab.NewPlan(ctx)
	err = plan.Children(deployment, []trimtab.AnyKind{budgets}, wanted...)
	return plan, err
}
