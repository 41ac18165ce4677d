package provider

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"oxide-ccm/go-shim/internal/core"
)

const (
	// dataPlaneRecheck is how soon a service proxy that is installed or changed later is noticed.
	dataPlaneRecheck = 5 * time.Minute
	dataPlaneRetry   = 30 * time.Second
	dataPlaneTimeout = 30 * time.Second
)

// followDataPlane runs beside the feed, so that no plan waits for it. After a failure the last reading stands.
func followDataPlane(ctx context.Context, c *core.Core, client kubernetes.Interface) {
	for {
		pause := dataPlaneRecheck
		if err := readDataPlane(ctx, c, client); err != nil {
			klog.V(2).InfoS("Cannot tell which service proxy runs", "err", err)
			pause = dataPlaneRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// readDataPlane gets the objects that the core names, and hands them over. A refusal is no error.
func readDataPlane(ctx context.Context, c *core.Core, client kubernetes.Interface) error {
	ctx, cancel := context.WithTimeout(ctx, dataPlaneTimeout)
	defer cancel()
	objects, err := c.DataPlaneObjects(ctx)
	if err != nil {
		return err
	}
	readings := make([]core.Reading, len(objects))
	for i, object := range objects {
		switch found, err := getDataPlaneObject(ctx, client, object); {
		case err == nil:
			readings[i] = object.Found(found)
		case apierrors.IsNotFound(err):
			readings[i] = object.Absent()
		case apierrors.IsForbidden(err):
			readings[i] = object.Refused()
		default:
			return fmt.Errorf("getting %s %s/%s: %w", object.Kind, object.Namespace, object.Name, err)
		}
	}
	return c.ObserveDataPlane(ctx, readings)
}

func getDataPlaneObject(ctx context.Context, client kubernetes.Interface, object core.DataPlaneObject) (any, error) {
	if object.Kind == "DaemonSet" {
		return client.AppsV1().DaemonSets(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
	}
	return client.CoreV1().ConfigMaps(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
}
