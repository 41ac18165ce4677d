package provider

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// holding diverts the Events that a stock controller sends through client to the queue, which has its own rate limit.
func (q *eventQueue) holding(client kubernetes.Interface) kubernetes.Interface {
	return holdingClient{client, q}
}

type holdingClient struct {
	kubernetes.Interface
	queue *eventQueue
}

func (c holdingClient) CoreV1() typedcorev1.CoreV1Interface {
	return holdingGroup{c.Interface.CoreV1(), c.queue}
}

type holdingGroup struct {
	typedcorev1.CoreV1Interface
	queue *eventQueue
}

func (g holdingGroup) Events(namespace string) typedcorev1.EventInterface {
	return holdingEvents{g.CoreV1Interface.Events(namespace), g.queue}
}

// holdingEvents has the two methods that client-go's broadcaster sends with. They return at once, so its own queue stays empty.
type holdingEvents struct {
	typedcorev1.EventInterface
	queue *eventQueue
}

func (e holdingEvents) CreateWithEventNamespace(event *corev1.Event) (*corev1.Event, error) {
	return e.PatchWithEventNamespace(event, nil)
}

func (e holdingEvents) PatchWithEventNamespace(event *corev1.Event, patch []byte) (*corev1.Event, error) {
	e.queue.hold(event.Type, event.Reason, func(ctx context.Context) { e.queue.send(ctx, event, patch) })
	return event, nil
}
