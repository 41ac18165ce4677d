package provider

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"

	"oxide-ccm/go-shim/internal/core"
)

const requestTimeout = 15 * time.Second

// writer carries out the Kubernetes requests that the core asks for.
type writer struct {
	core     *core.Core
	client   kubernetes.Interface
	services corelisters.ServiceLister
	nodes    nodeWriter
}

func (w *writer) run(ctx context.Context, events *eventQueue) {
	beforeEvents := func(id uint64, write func(context.Context) core.Outcome) {
		events.yield()
		go w.finish(ctx, id, func(ctx context.Context) core.Outcome {
			defer events.yield()
			return write(ctx)
		})
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for {
			batch, err := w.core.PullWork(ctx)
			if err != nil {
				klog.V(2).InfoS("Cannot pull work from the core", "err", err)
				return
			}
			for _, work := range batch {
				switch {
				case work.Event != nil:
					events.add(work.Event)
				case work.Publish != nil:
					beforeEvents(work.Publish.ID, func(ctx context.Context) core.Outcome { return w.publish(ctx, work.Publish) })
				case work.Find != nil:
					go w.finish(ctx, work.Find.ID, func(ctx context.Context) core.Outcome { return w.find(ctx, work.Find.Service) })
				case work.MarkPods != nil:
					beforeEvents(work.MarkPods.ID, func(ctx context.Context) core.Outcome { return w.nodes.markPods(ctx, work.MarkPods) })
				case work.SetHoldsAddresses != nil:
					go w.finish(ctx, work.SetHoldsAddresses.ID, func(ctx context.Context) core.Outcome { return w.nodes.setHoldsAddresses(ctx, work.SetHoldsAddresses) })
				}
			}
		}
	}, time.Second)
}

func (w *writer) finish(ctx context.Context, id uint64, request func(context.Context) core.Outcome) {
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := w.core.FinishWork(ctx, id, request(bounded)); err != nil && ctx.Err() == nil {
		klog.ErrorS(err, "Cannot report to the core")
	}
}

func (w *writer) publish(ctx context.Context, p *core.Publish) core.Outcome {
	cached, err := w.services.Services(p.Service.Namespace).Get(p.Service.Name)
	if err != nil || cached.UID != p.Service.UID {
		return core.Absent
	}
	if cached.ResourceVersion != p.ResourceVersion {
		return core.Conflict
	}
	patch, err := statusPatch(cached, p, metav1.Now())
	if err != nil {
		return core.Failed(err)
	}
	options := metav1.PatchOptions{FieldManager: core.FieldManager}
	written, err := w.client.CoreV1().Services(cached.Namespace).Patch(ctx, cached.Name, types.StrategicMergePatchType, patch, options, "status")
	switch {
	case apierrors.IsConflict(err):
		return core.Conflict
	case apierrors.IsNotFound(err):
		return core.Absent
	case err != nil:
		return core.Failed(err)
	// Without its last finalizer the Service is deleted, and the reply is its last version.
	case written.ResourceVersion == p.ResourceVersion && len(p.DropFinalizers) == 0:
		return core.Failed(errors.New("the API server did not keep the change; ipMode needs Kubernetes 1.30 or later"))
	}
	return core.Done
}

// statusPatch replaces the ingress and our conditions, provided that the Service is still this very version.
func statusPatch(service *corev1.Service, p *core.Publish, now metav1.Time) ([]byte, error) {
	status := p.Status
	type object = map[string]any
	conditions := []any{}
	for _, c := range status.Conditions {
		since := now
		if old := meta.FindStatusCondition(service.Status.Conditions, c.Type); old != nil && old.Status == c.Status {
			since = old.LastTransitionTime
		}
		conditions = append(conditions, metav1.Condition{Type: c.Type, Status: c.Status, Reason: c.Reason, Message: c.Message, LastTransitionTime: since})
	}
	for _, old := range service.Status.Conditions {
		if core.IsOurs(old) && !slices.ContainsFunc(status.Conditions, func(c core.Condition) bool { return c.Type == old.Type }) {
			conditions = append(conditions, object{"type": old.Type, "$patch": "delete"})
		}
	}
	if len(status.Ingress) == 0 {
		status.Ingress = nil
	}
	metadata := object{"uid": service.UID, "resourceVersion": service.ResourceVersion}
	if p.Finalizer != "" {
		metadata["finalizers"] = []string{p.Finalizer}
	}
	if len(p.DropFinalizers) > 0 {
		metadata["$deleteFromPrimitiveList/finalizers"] = p.DropFinalizers
	}
	changes := object{"conditions": conditions}
	// Another controller's entries have fields that the core does not see, and writing them back would lose those.
	if !slices.Equal(status.Ingress, core.IngressOf(service)) {
		changes["loadBalancer"] = object{"ingress": status.Ingress}
	}
	return json.Marshal(object{"metadata": metadata, "status": changes})
}

// find lists by name, because upstream's role may not get a Service.
func (w *writer) find(ctx context.Context, wanted corev1.ObjectReference) core.Outcome {
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, wanted.Name).String()
	list, err := w.client.CoreV1().Services(wanted.Namespace).List(ctx, metav1.ListOptions{FieldSelector: byName})
	if err != nil {
		return core.Failed(err)
	}
	if len(list.Items) == 0 {
		return core.Absent
	}
	return core.Found(&list.Items[0])
}
