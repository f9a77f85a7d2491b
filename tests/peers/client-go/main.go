// The benchmark's jobs as a controller on client-go: shared informers, listers and a work queue, with protobuf for the
// built-in kinds. It is built without modules, so the next line asks for the runtime that a current go.mod would.
//
//go:debug default=go1.26
package main

import (
	"context"
	"errors"
	"log"
	"os"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

// cluster holds the clients and informers for the built-in kinds, and for the custom ones.
type cluster struct {
	client          kubernetes.Interface
	informers       informers.SharedInformerFactory
	customClient    dynamic.Interface
	customInformers dynamicinformer.DynamicSharedInformerFactory
}

func connect() (*cluster, error) {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return nil, err
	}
	// Like the other contestants, it leaves the limit to the API server.
	config.QPS = -1
	customClient, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &cluster{
		client:          client,
		informers:       informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(dropManagedFields)),
		customClient:    customClient,
		customInformers: dynamicinformer.NewDynamicSharedInformerFactory(customClient, 0),
	}, nil
}

func dropManagedFields(object any) (any, error) {
	if accessor, err := meta.Accessor(object); err == nil {
		accessor.SetManagedFields(nil)
	}
	return object, nil
}

func run(ctx context.Context, job string) error {
	cluster, err := connect()
	if err != nil {
		return err
	}
	switch job {
	case "pod-restart":
		return sumPods(ctx, cluster, podJob{annotation: "trimtab.dev/restarts", count: restarts, announce: true})
	case "whole-pods":
		return sumPods(ctx, cluster, podJob{annotation: "example.com/mentions", count: mentions})
	case "health-check":
		return checkHealth(ctx, cluster)
	}
	return errors.New("the jobs are pod-restart, whole-pods and health-check")
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: client-go JOB")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
