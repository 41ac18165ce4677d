package testbed

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Event is the part of a Kubernetes Event that a person reads.
type Event struct {
	// Object is a Node's name or a Service's "namespace/name".
	Kind, Object          string
	Type, Reason, Message string
	Count                 int32
}

// EventFilter selects Events. An empty field matches anything.
type EventFilter struct {
	// Object is a Node's name or a Service's "namespace/name".
	Object       string
	Type, Reason string
	// Mentions lists text that the message must contain.
	Mentions []string
}

// Matches reports whether the filter selects the Event.
func (f EventFilter) Matches(event Event) bool {
	return (f.Object == "" || f.Object == event.Object) &&
		(f.Type == "" || f.Type == event.Type) &&
		(f.Reason == "" || f.Reason == event.Reason) &&
		!slices.ContainsFunc(f.Mentions, func(text string) bool { return !strings.Contains(event.Message, text) })
}

// Events returns the matching Events. Those of one object come oldest first.
func (c *Cluster) Events(ctx context.Context, filter EventFilter) ([]Event, error) {
	list, err := c.Client.CoreV1().Events(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var events []Event
	for _, item := range list.Items {
		object := item.InvolvedObject
		event := Event{
			Kind:    object.Kind,
			Object:  strings.TrimPrefix(object.Namespace+"/"+object.Name, "/"),
			Type:    item.Type,
			Reason:  item.Reason,
			Message: item.Message,
			Count:   item.Count,
		}
		if filter.Matches(event) {
			events = append(events, event)
		}
	}
	return events, nil
}

// AwaitEvent polls for a matching Event. A failure shows the object's other Events.
func (c *Cluster) AwaitEvent(ctx context.Context, filter EventFilter) (Event, error) {
	events, err := Poll(ctx, fmt.Sprintf("an Event like %+v", filter),
		func(ctx context.Context) ([]Event, error) { return c.Events(ctx, EventFilter{Object: filter.Object}) },
		func(events []Event) bool { return slices.ContainsFunc(events, filter.Matches) })
	if err != nil {
		return Event{}, err
	}
	return events[slices.IndexFunc(events, filter.Matches)], nil
}
