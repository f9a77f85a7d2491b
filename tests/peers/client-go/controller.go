package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const (
	// As many as trimtab has by default.
	workers = 8
	byOwner = "owner"
)

// controller has a queue of the objects of one custom kind.
type controller struct {
	*cluster
	resource schema.GroupVersionResource
	kind     string
	primary  cache.SharedIndexInformer
	queue    workqueue.TypedRateLimitingInterface[cache.ObjectName]
}

type reconciler func(context.Context, *unstructured.Unstructured) error

func newController(cluster *cluster, kind, plural string) (*controller, error) {
	resource := schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: plural}
	c := &controller{
		cluster:  cluster,
		resource: resource,
		kind:     kind,
		primary:  cluster.customInformers.ForResource(resource).Informer(),
		queue:    workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]()),
	}
	if err := c.primary.SetTransform(dropManagedFields); err != nil {
		return nil, err
	}
	enqueue := func(object metav1.Object) { c.queue.Add(cache.MetaObjectToName(object)) }
	return c, watch(c.primary, always, enqueue)
}

func ownersDiffer(before, after metav1.Object) bool {
	return !reflect.DeepEqual(before.GetOwnerReferences(), after.GetOwnerReferences())
}

func always(_, _ metav1.Object) bool { return true }

func never(_, _ metav1.Object) bool { return false }

// watch hands to wake each object that comes, goes or changes owners, and each whose update matters.
func watch[T metav1.Object](informer cache.SharedIndexInformer, matters func(before, after T) bool, wake func(T)) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { wake(object.(T)) },
		UpdateFunc: func(before, after any) {
			if ownersDiffer(before.(T), after.(T)) {
				wake(before.(T))
				wake(after.(T))
			} else if matters(before.(T), after.(T)) {
				wake(after.(T))
			}
		},
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			wake(object.(T))
		},
	})
	return err
}

func indexByOwner(informer cache.SharedIndexInformer) error {
	return informer.AddIndexers(cache.Indexers{byOwner: func(object any) ([]string, error) {
		if owner := metav1.GetControllerOfNoCopy(object.(metav1.Object)); owner != nil {
			return []string{string(owner.UID)}, nil
		}
		return nil, nil
	}})
}

// ownedBy returns the cached objects that one of the owners controls.
func ownedBy[T any, Owner metav1.Object](informer cache.SharedIndexInformer, owners ...Owner) ([]T, error) {
	var owned []T
	for _, owner := range owners {
		objects, err := informer.GetIndexer().ByIndex(byOwner, string(owner.GetUID()))
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			owned = append(owned, object.(T))
		}
	}
	return owned, nil
}

func (c *controller) enqueueOwner(object metav1.Object) {
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil && owner.Kind == c.kind {
		c.queue.Add(cache.NewObjectName(object.GetNamespace(), owner.Name))
	}
}

// run says when the caches are filled, and then reconciles until the context ends.
func (c *controller) run(ctx context.Context, reconcile reconciler, others ...cache.InformerSynced) error {
	defer c.queue.ShutDown()
	c.informers.Start(ctx.Done())
	c.customInformers.Start(ctx.Done())
	if !cache.WaitForCacheSync(ctx.Done(), append(others, c.primary.HasSynced)...) {
		return errors.New("the caches were not filled")
	}
	fmt.Println("ready")
	for range workers {
		go func() {
			for c.processNext(ctx, reconcile) {
			}
		}()
	}
	<-ctx.Done()
	return nil
}

func (c *controller) processNext(ctx context.Context, reconcile reconciler) bool {
	key, shutDown := c.queue.Get()
	if shutDown {
		return false
	}
	defer c.queue.Done(key)
	object, exists, err := c.primary.GetIndexer().GetByKey(key.String())
	if exists {
		err = reconcile(ctx, object.(*unstructured.Unstructured))
	}
	if err != nil {
		log.Printf("reconcile of %s failed: %v", key, err)
		c.queue.AddRateLimited(key)
	} else {
		c.queue.Forget(key)
	}
	return true
}
