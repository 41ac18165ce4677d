package provider

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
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

type eventsOnlyClient struct {
	kubernetes.Interface
	server arrivals
}

func (c eventsOnlyClient) CoreV1() typedcorev1.CoreV1Interface {
	return eventsOnlyGroup{server: c.server}
}

type eventsOnlyGroup struct {
	typedcorev1.CoreV1Interface
	server arrivals
}

func (g eventsOnlyGroup) Events(string) typedcorev1.EventInterface { return g.server }

// stockRecorder records as the stock service controller does.
func stockRecorder(t *testing.T) (queue *eventQueue, send func(message string), arrived <-chan time.Time) {
	queue, server := &eventQueue{}, arrivals{at: make(chan time.Time, 100)}
	queue.yield()
	broadcaster := record.NewBroadcaster()
	t.Cleanup(broadcaster.Shutdown)
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: queue.holding(eventsOnlyClient{server: server}).CoreV1().Events("")})
	recorder := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{})
	return queue, func(message string) {
		recorder.Event(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "app"}}, "Normal", "Ensured", message)
	}, server.at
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
				queue, send, arrived := stockRecorder(t)
				// A repeat goes as a patch.
				for _, sent := range []string{"new", "repeated"} {
					began := time.Now()
					queue.yield()
					send("ensured")
					for time.Since(began) < c.writingFor {
						time.Sleep(lull / 2)
						queue.yield()
					}
					if held := (<-arrived).Sub(began); held != c.held {
						t.Errorf("a %s Event was held for %s, not %s", sent, held, c.held)
					}
				}
			})
		})
	}
}

func TestFlushWaitsForHeldEventsAndCombinedOnesAddNoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// client-go combines those from the tenth on.
		const events = 20
		queue, send, arrived := stockRecorder(t)
		began := time.Now()
		for i := range events {
			send(strconv.Itoa(i))
		}
		synctest.Wait()
		queue.flush()
		if len(arrived) != events {
			t.Fatalf("%d of %d Events had been sent", len(arrived), events)
		}
		for range events {
			if held := (<-arrived).Sub(began); held != lull {
				t.Errorf("an Event was held for %s, not %s", held, lull)
			}
		}
	})
}
