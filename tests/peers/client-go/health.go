package main

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

const retry = 5 * time.Second

type provider struct {
	Status providerStatus `json:"status"`
}

type providerStatus struct {
	Conditions []metav1.Condition `json:"conditions"`
}

// healthController keeps a Provider's Ready equal to the Available of the Deployments that it owns.
type healthController struct {
	*controller
	deployments cache.SharedIndexInformer
}

func checkHealth(ctx context.Context, cluster *cluster) error {
	base, err := newController(cluster, "Provider", "providers")
	if err != nil {
		return err
	}
	c := &healthController{controller: base, deployments: cluster.informers.Apps().V1().Deployments().Informer()}
	if err := errors.Join(indexByOwner(c.deployments), watch(c.deployments, always, c.enqueueOwner)); err != nil {
		return err
	}
	return c.run(ctx, c.reconcile, c.deployments.HasSynced)
}

func availability(deployment *appsv1.Deployment) metav1.Condition {
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentAvailable {
			status := metav1.ConditionStatus(condition.Status)
			return metav1.Condition{Status: status, Reason: condition.Reason, Message: condition.Message}
		}
	}
	const message = "A Deployment has no Available condition"
	return metav1.Condition{Status: metav1.ConditionFalse, Reason: "NoAvailableCondition", Message: message}
}

func (c *healthController) reconcile(ctx context.Context, object *unstructured.Unstructured) error {
	deployments, err := ownedBy[*appsv1.Deployment](c.deployments, object)
	if err != nil {
		return err
	}
	ready := metav1.Condition{Status: metav1.ConditionFalse, Reason: "NoWorkloads", Message: "It owns no Deployment"}
	for _, deployment := range deployments {
		if ready = availability(deployment); ready.Status != metav1.ConditionTrue {
			break
		}
	}
	ready.Type, ready.ObservedGeneration = "Ready", object.GetGeneration()
	if ready.Status != metav1.ConditionTrue {
		c.queue.AddAfter(cache.MetaObjectToName(object), retry)
	}

	var stored provider
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &stored); err != nil {
		return err
	}
	if !meta.SetStatusCondition(&stored.Status.Conditions, ready) {
		return nil
	}
	// The version keeps this from erasing a condition that someone else has just written.
	metadata := map[string]string{"resourceVersion": object.GetResourceVersion()}
	patch, err := json.Marshal(map[string]any{"metadata": metadata, "status": stored.Status})
	if err != nil {
		return err
	}
	providers := c.customClient.Resource(c.resource).Namespace(object.GetNamespace())
	_, err = providers.Patch(ctx, object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
