package main

import (
	"encoding/json"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	trimtab "trimtab.dev/sdk"
	"trimtab.dev/sdk/fake"
)

var (
	_ = trimtab.NewKind[corev1.Service]("v1", "Service")
	_ = trimtab.Key(types.NamespacedName{})
)

func TestAnApplyHoldsOnlyWhatWasSet(t *testing.T) {
	meta := metav1.ObjectMeta{Name: "web"}
	pod := corev1.PodSpec{
		Containers: []corev1.Container{{Name: "a"}, {Name: "b", Resources: corev1.ResourceRequirements{
			Limits: corev1.ResourceList{"cpu": resource.MustParse("0")},
		}}},
		Volumes: []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
	}
	for _, test := range []struct {
		value any
		want  string
	}{
		{
			&corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}},
			`{"apiVersion":"v1","kind":"Service","metadata":{"name":"web"},"spec":{"ports":[{"port":80}]}}`,
		},
		{
			appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: new(int32), Template: corev1.PodTemplateSpec{Spec: pod}}},
			`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},"spec":{"replicas":0,"template":{"spec":{` +
				`"volumes":[{"name":"v","emptyDir":{}}],"containers":[{"name":"a"},{"name":"b","resources":{"limits":{"cpu":"0"}}}]}}}}`,
		},
		{
			&unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Pod", "spec": map[string]any{}}},
			`{"apiVersion":"v1","kind":"Pod","spec":{}}`,
		},
	} {
		object, err := trimtab.ToObject(test.value)
		if got, _ := json.Marshal(object); err != nil || string(got) != test.want {
			t.Errorf("got %s, %v\nwant %s", got, err, test.want)
		}
	}
}

func TestADeepCopyLeadsBackToWhatWasRead(t *testing.T) {
	key := trimtab.ParseKey("shop/web")
	ctx := fake.New(t, trimtab.NewObject(deployments, key).With("spec.future", 1)).Context()
	deployment, err := deployments.Get(ctx, key)
	if err != nil {
		t.Fatal(err)
	}
	if original, err := ctx.Original(deployment.DeepCopy()); err != nil || string(original.Raw("spec.future")) != "1" {
		t.Errorf("got %v, %v", original, err)
	}
}

func TestABudgetHasNoStatus(t *testing.T) {
	web := trimtab.NewObject(deployments, trimtab.ParseKey("shop/web")).With("spec.replicas", 2)
	plan, err := fake.New(t).Reconcile(&Policy{MaxUnavailable: intstr.FromString("10%")}, web)
	if err != nil || !slices.Equal(plan.Types(), []string{"apply"}) {
		t.Fatal(plan, err)
	}
	budget := fake.Applied(plan, trimtab.Untyped("policy/v1", "PodDisruptionBudget"), "shop/web")
	if budget.Raw("status") != nil || string(budget.Raw("spec")) != `{"maxUnavailable":"10%"}` {
		t.Error(plan)
	}
}
