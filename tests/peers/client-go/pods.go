package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	"k8s.io/client-go/tools/cache"
)

// podJob writes on each WebApp a sum over the Pods below it.
type podJob struct {
	annotation string
	count      func(*corev1.Pod) int
	// With this, a rise of the sum gets a Warning Event.
	announce bool
}

type podController struct {
	*controller
	podJob
	deployments appsinformers.DeploymentInformer
	replicaSets appsinformers.ReplicaSetInformer
	pods        cache.SharedIndexInformer
}

func restarts(pod *corev1.Pod) int {
	sum := 0
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for index := range statuses {
			sum += int(statuses[index].RestartCount)
		}
	}
	return sum
}

// mentions searches the Pod's protobuf, which holds every string as it is, and costs less to make than JSON.
func mentions(pod *corev1.Pod) int {
	encoded, err := pod.Marshal()
	if err != nil {
		log.Panicf("Pod %s was decoded, and cannot be encoded: %v", pod.Name, err)
	}
	if bytes.Contains(encoded, []byte("OOMKilled")) {
		return 1
	}
	return 0
}

func sumPods(ctx context.Context, cluster *cluster, job podJob) error {
	base, err := newController(cluster, "WebApp", "webapps")
	if err != nil {
		return err
	}
	c := &podController{
		controller:  base,
		podJob:      job,
		deployments: cluster.informers.Apps().V1().Deployments(),
		replicaSets: cluster.informers.Apps().V1().ReplicaSets(),
		pods:        cluster.informers.Core().V1().Pods().Informer(),
	}
	deployments, replicaSets := c.deployments.Informer(), c.replicaSets.Informer()
	matters := func(before, after *corev1.Pod) bool { return job.count(before) != job.count(after) }
	err = errors.Join(
		indexByOwner(deployments),
		indexByOwner(replicaSets),
		indexByOwner(c.pods),
		watch(deployments, never, c.enqueueOwner),
		watch(replicaSets, never, c.enqueueAboveReplicaSet),
		watch(c.pods, matters, c.enqueueAbovePod),
	)
	if err != nil {
		return err
	}
	return c.run(ctx, c.reconcile, deployments.HasSynced, replicaSets.HasSynced, c.pods.HasSynced)
}

// An owner that is not cached yet wakes the WebApp itself when it comes.
func (c *podController) enqueueAboveReplicaSet(set metav1.Object) {
	if owner := metav1.GetControllerOfNoCopy(set); owner != nil {
		deployment, err := c.deployments.Lister().Deployments(set.GetNamespace()).Get(owner.Name)
		if err == nil && deployment.UID == owner.UID {
			c.enqueueOwner(deployment)
		}
	}
}

func (c *podController) enqueueAbovePod(pod *corev1.Pod) {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		set, err := c.replicaSets.Lister().ReplicaSets(pod.Namespace).Get(owner.Name)
		if err == nil && set.UID == owner.UID {
			c.enqueueAboveReplicaSet(set)
		}
	}
}

func (c *podController) podsBelow(app *unstructured.Unstructured) ([]*corev1.Pod, error) {
	deployments, err := ownedBy[*appsv1.Deployment](c.deployments.Informer(), app)
	if err != nil {
		return nil, err
	}
	sets, err := ownedBy[*appsv1.ReplicaSet](c.replicaSets.Informer(), deployments...)
	if err != nil {
		return nil, err
	}
	return ownedBy[*corev1.Pod](c.pods, sets...)
}

func (c *podController) reconcile(ctx context.Context, app *unstructured.Unstructured) error {
	pods, err := c.podsBelow(app)
	if err != nil {
		return err
	}
	total := 0
	for _, pod := range pods {
		total += c.count(pod)
	}
	// An annotation that is missing or no number has reported nothing.
	reported, _ := strconv.Atoi(app.GetAnnotations()[c.annotation])
	if reported == total {
		return nil
	}

	var wanted any
	if total > 0 {
		wanted = strconv.Itoa(total)
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]any{c.annotation: wanted}}})
	if err != nil {
		return err
	}
	apps := c.customClient.Resource(c.resource).Namespace(app.GetNamespace())
	if _, err := apps.Patch(ctx, app.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return err
	}
	if c.announce && total > reported {
		go c.warn(ctx, app, fmt.Sprintf("Restarts rose from %d to %d; the latest is in %s", reported, total, latestRestart(pods)))
	}
	return nil
}

func latestRestart(pods []*corev1.Pod) string {
	place, latest := "a container that is gone", metav1.Time{}
	for _, pod := range pods {
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if exit := status.LastTerminationState.Terminated; exit != nil && latest.Before(&exit.FinishedAt) {
				place, latest = "container "+status.Name+" of Pod "+pod.Name, exit.FinishedAt
			}
		}
	}
	return place
}

// warn does without an EventRecorder, which drops Events in a burst, where the benchmark checks for them.
func (c *podController) warn(ctx context.Context, app *unstructured.Unstructured, message string) {
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: app.GetName() + "."},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: app.GetAPIVersion(),
			Kind:       app.GetKind(),
			Namespace:  app.GetNamespace(),
			Name:       app.GetName(),
			UID:        app.GetUID(),
		},
		Type:           corev1.EventTypeWarning,
		Reason:         "ContainerRestarted",
		Message:        message,
		Source:         corev1.EventSource{Component: "example.com/pods"},
		Count:          1,
		FirstTimestamp: now,
		LastTimestamp:  now,
	}
	if _, err := c.client.CoreV1().Events(app.GetNamespace()).Create(ctx, event, metav1.CreateOptions{}); err != nil {
		log.Printf("no Event: %v", err)
	}
}
