package main

import (
	"slices"
	"testing"

	trimtab "trimtab.dev/sdk"
	"trimtab.dev/sdk/fake"
)

func web(replicas int) *Deployment {
	web := &Deployment{ObjectMeta: trimtab.ObjectMeta{Namespace: "shop", Name: "web"}}
	web.Spec.Replicas = replicas
	web.Spec.Selector.MatchLabels = map[string]string{"app": "web"}
	return web
}

func TestSeveralReplicasGetABudget(t *testing.T) {
	plan, err := fake.New(t).Reconcile(&Policy{MaxUnavailable: 1}, web(3))
	if err != nil {
		t.Fatal(err)
	}
	budget := fake.Applied(plan, budgets, "shop/web")
	if budget.Spec.MaxUnavailable != 1 || budget.Spec.Selector.MatchLabels["app"] != "web" {
		t.Errorf("the budget is %+v", budget.Spec)
	}
}

func TestASingleReplicaLosesItsBudget(t *testing.T) {
	cluster := fake.New(t)
	cluster.AddOwned(web(1), &PodDisruptionBudget{ObjectMeta: trimtab.ObjectMeta{Name: "web"}})

	plan, err := cluster.Reconcile(&Policy{MaxUnavailable: 1}, web(1))
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(plan.Deleted(budgets), []string{"shop/web"}) {
		t.Errorf("the budget is not deleted by %s", plan)
	}
}
