package provider

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

// arrivals stands for the API server, and says when each Event reaches it.
type arrivals struct {
	typedcorev1.EventInterface
	at chan time.Time
}

func (a arrivals) CreateWithEventNamespaceWithContext(_ context.Context, event *corev1.Event) (*corev1.Event, error) {
	a.at <- time.Now()
	return event, nil
}

func (a arrivals) PatchWithEventNamespaceWithContext(ctx context.Context, event *corev1.Event, _ []byte) (*corev1.Event, error) {
	return a.CreateWithEventNamespaceWithContext(ctx, event)
}

// The clock here is synctest's, so the times are exact.
func TestAStockControllersEventsWaitForALullButNotForEver(t *testing.T) {
	for name, c := range map[string]struct{ writingFor, held time.Duration }{
		"no status writes": {0, lull},
		"a short burst":    {time.Second, time.Second + lull},
		"no lull at all":   {time.Minute, longestHold},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				queue, server := &eventQueue{}, arrivals{at: make(chan time.Time, 1)}
				broadcaster := record.NewBroadcaster()
				defer broadcaster.Shutdown()
				broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: holdingEvents{server, queue}})
				recorder := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{})

				// A repeat goes as a patch.
				for _, sent := range []string{"new", "repeated"} {
					began := time.Now()
					queue.yield()
					recorder.Event(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "app"}}, "Normal", "Ensured", "ensured")
					for time.Since(began) < c.writingFor {
						time.Sleep(lull / 2)
						queue.yield()
					}
					if held := (<-server.at).Sub(began); held != c.held {
						t.Errorf("a %s Event was held for %s, not %s", sent, held, c.held)
					}
				}
			})
		})
	}
}
