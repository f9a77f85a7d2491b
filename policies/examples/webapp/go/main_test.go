package main

import (
	"slices"
	"testing"

	trimtab "trimtab.dev/sdk"
	"trimtab.dev/sdk/fake"
)

var web = trimtab.ParseKey("shop/web")

func newApp() *WebApp {
	return &WebApp{trimtab.ObjectMeta{Namespace: "shop", Name: "web"}, WebAppSpec{Image: "web:1", Port: 80}}
}

func reconcile(t *testing.T, cluster *fake.Cluster, app any) *fake.Plan {
	t.Helper()
	plan, err := cluster.Reconcile(&Policy{}, app)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestThePasswordIsGeneratedOnce(t *testing.T) {
	cluster := fake.New(t)
	created := fake.Created(reconcile(t, cluster, newApp()), secrets)
	if password, err := created[0].Secret("password"); err != nil || len(password) != 24 {
		t.Fatalf("the password has %d bytes: %v", len(password), err)
	}
	cluster.Add(created[0])
	if plan := reconcile(t, cluster, newApp()); len(plan.Of("create")) > 0 {
		t.Errorf("it is generated again by %s", plan)
	}
}

func TestTheServiceGoesWithThePort(t *testing.T) {
	cluster, app := fake.New(t), newApp()
	cluster.AddOwned(app, service(app))
	app.Spec.Port = 0
	if plan := reconcile(t, cluster, app); !slices.Equal(plan.Deleted(services), []string{"shop/web"}) {
		t.Errorf("it is not deleted by %s", plan)
	}
}

func TestStatusShowsAvailabilityAndRestarts(t *testing.T) {
	cluster, app := fake.New(t), trimtab.NewObject(webApps, web).With("spec.image", "web:1")
	available := trimtab.Conditions{{Type: "Available", Status: trimtab.ConditionTrue}}
	deployment := cluster.AddOwned(app, trimtab.NewObject(deployments, web).With("status.conditions", available))
	replicas := cluster.AddOwned(deployment, trimtab.NewObject(trimtab.Untyped("apps/v1", "ReplicaSet"), web))
	cluster.AddOwned(replicas, trimtab.NewObject(pods, web).With("status.containerStatuses", []members{{"restartCount": 2}}))

	after := fake.Patched(reconcile(t, cluster, app), app)
	if !after.Conditions().IsTrue("Ready") || string(after.Raw("status.restarts")) != "2" {
		t.Errorf("the status is %s", after.Raw("status"))
	}
}

func TestARefusedWriteIsReported(t *testing.T) {
	cluster := fake.New(t)
	cluster.Refusals = []trimtab.Refusal{{Target: services.Target(web), Code: 403, Message: "exceeded quota"}}
	plan := reconcile(t, cluster, newApp())
	if plan.Condition(newApp(), "Ready").Reason != "WriteRefused" || !plan.KeepGoing || plan.RequeueAfter == nil {
		t.Errorf("got %s", plan)
	}
}

func TestADeploymentThatIsNotItsOwnIsLeftAlone(t *testing.T) {
	plan, err := fake.New(t, trimtab.NewObject(deployments, web)).Reconcile(&Policy{}, newApp())
	if err == nil || len(plan.Actions) != 1 || plan.Condition(newApp(), "Ready").Reason != "NameTaken" {
		t.Errorf("got %v and %s", err, plan)
	}
}
