package provider

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"oxide-ccm/go-shim/internal/core"
)

type arrival struct {
	at    time.Time
	verb  string
	event *corev1.Event
}

// eventServer stands for the API server. It fails one request for each error that waits in failures.
type eventServer struct {
	typedcorev1.EventInterface
	arrived  chan arrival
	failures chan error
}

func (s eventServer) take(verb string, event *corev1.Event) (*corev1.Event, error) {
	s.arrived <- arrival{time.Now(), verb, event}
	if len(s.failures) > 0 {
		return nil, <-s.failures
	}
	return event, nil
}

func (s eventServer) CreateWithEventNamespaceWithContext(_ context.Context, event *corev1.Event) (*corev1.Event, error) {
	return s.take("create", event)
}

func (s eventServer) PatchWithEventNamespaceWithContext(_ context.Context, event *corev1.Event, _ []byte) (*corev1.Event, error) {
	return s.take("patch", event)
}

// eventsOnlyClient is a stock controller's, through which no Event may go.
type eventsOnlyClient struct{ kubernetes.Interface }

func (eventsOnlyClient) CoreV1() typedcorev1.CoreV1Interface { return eventsOnlyGroup{} }

type eventsOnlyGroup struct{ typedcorev1.CoreV1Interface }

func (eventsOnlyGroup) Events(string) typedcorev1.EventInterface { return nil }

type eventRig struct {
	eventServer
	queue  *eventQueue
	record func(eventType, service, message string)
}

func (r eventRig) send(service, message string) { r.record("Normal", service, message) }

// fromEitherSource runs a test for the core's Events and for a stock controller's, on synctest's exact clock.
func fromEitherSource(t *testing.T, test func(*testing.T, eventRig)) {
	for _, source := range []string{"core", "stock"} {
		t.Run(source, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := eventServer{arrived: make(chan arrival, 2*laneSize), failures: make(chan error, 10)}
				queue := newEventQueue(t.Context(), server)
				broadcaster := record.NewBroadcaster()
				t.Cleanup(broadcaster.Shutdown)
				broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: queue.holding(eventsOnlyClient{}).CoreV1().Events("")})
				recorder := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{})
				test(t, eventRig{server, queue, func(eventType, service, message string) {
					if source == "core" {
						queue.add(&core.Event{Object: corev1.ObjectReference{Kind: "Service", Name: service}, Type: eventType, Reason: "Ensured", Message: message})
					} else {
						recorder.Event(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: service}}, eventType, "Ensured", message)
					}
					synctest.Wait()
				}})
			})
		})
	}
}

func TestEventsWaitForALullButNotForEver(t *testing.T) {
	for name, c := range map[string]struct {
		eventType        string
		writingFor, held time.Duration
	}{
		"no status writes": {"Normal", 0, lull},
		"a short burst":    {"Normal", time.Second, time.Second + lull},
		"no lull at all":   {"Normal", time.Minute, longestHold},
		"a Warning":        {"Warning", time.Minute, longestWarningHold},
	} {
		t.Run(name, func(t *testing.T) {
			fromEitherSource(t, func(t *testing.T, rig eventRig) {
				for _, verb := range []string{"create", "patch"} {
					began := time.Now()
					rig.record(c.eventType, "app", "ensured")
					for time.Since(began) < c.writingFor {
						time.Sleep(lull / 2)
						rig.queue.yield()
					}
					if got := <-rig.arrived; got.verb != verb || got.at.Sub(began) != c.held {
						t.Errorf("got a %s after %s, want a %s after %s", got.verb, got.at.Sub(began), verb, c.held)
					}
				}
			})
		})
	}
}

func TestABurstLosesNoEventAndKeepsTheirOrder(t *testing.T) {
	fromEitherSource(t, func(t *testing.T, rig eventRig) {
		const events = laneSize + 1000
		for i := range events {
			rig.send(strconv.Itoa(i), "ensured")
			time.Sleep(time.Millisecond)
			if i == laneSize/2-1 && len(rig.arrived) > 0 {
				t.Errorf("%d Events were sent during the burst, though there was room for them", len(rig.arrived))
			}
		}
		time.Sleep(2 * lull)
		if len(rig.arrived) != events {
			t.Fatalf("%d of %d Events were sent", len(rig.arrived), events)
		}
		for i := range events {
			if got := (<-rig.arrived).event.InvolvedObject.Name; got != strconv.Itoa(i) {
				t.Fatalf("Event %s came in place %d", got, i)
			}
		}
	})
}

func TestAWarningPassesAFullLaneOfOtherEvents(t *testing.T) {
	fromEitherSource(t, func(t *testing.T, rig eventRig) {
		// The lane stands still until this one is tried again.
		rig.failures <- errors.New("refused")
		rig.send("first", "ensured")
		<-rig.arrived
		for i := range laneSize + 10 {
			rig.send(strconv.Itoa(i), "ensured")
		}
		rig.record("Warning", "down", "no holder")
		if got := (<-rig.arrived).event; got.Type != "Warning" {
			t.Errorf("%s came before the Warning", got.Name)
		}
		time.Sleep(time.Minute)
		if unsent := rig.queue.unsent.Load(); len(rig.arrived) != 1+laneSize || unsent != 0 {
			t.Errorf("%d other Events were sent and %d wait, want %d and none", len(rig.arrived), unsent, 1+laneSize)
		}
	})
}

func TestTheCoresEventIsWhatClientGoWouldMake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broadcaster, made := record.NewBroadcaster(), make(chan *corev1.Event)
		defer broadcaster.Shutdown()
		broadcaster.StartEventWatcher(func(event *corev1.Event) { made <- event })
		recorder := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: core.FieldManager})
		for _, object := range []corev1.ObjectReference{{Kind: "Node", Name: "w1", UID: "n"}, {Kind: "Service", Namespace: "shop", Name: "app", UID: "s"}} {
			got := newEvent(&core.Event{Object: object, Type: "Warning", Reason: "Down", Message: "100% down"}, metav1.Now())
			object.APIVersion = "v1"
			recorder.Event(&object, "Warning", "Down", "100% down")
			if want := <-made; !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
	})
}

func TestWhatFollowsAFailedRequest(t *testing.T) {
	events := corev1.Resource("events")
	for name, c := range map[string]struct {
		failures []error
		want     []string
	}{
		"no answer":            {[]error{errors.New("refused"), context.DeadlineExceeded}, []string{"patch 2", "patch 2", "patch 2", "patch 3"}},
		"the Event is expired": {[]error{apierrors.NewNotFound(events, "app")}, []string{"patch 2", "create 2", "patch 3"}},
		"a refusal":            {[]error{apierrors.NewForbidden(events, "app", errors.New("no"))}, []string{"patch 2", "patch 3"}},
	} {
		t.Run(name, func(t *testing.T) {
			fromEitherSource(t, func(t *testing.T, rig eventRig) {
				rig.send("app", "ensured")
				<-rig.arrived
				synctest.Wait()
				for _, failure := range c.failures {
					rig.failures <- failure
				}
				rig.send("app", "ensured")
				rig.send("app", "ensured")
				time.Sleep(time.Minute)
				var got []string
				for len(rig.arrived) > 0 {
					request := <-rig.arrived
					got = append(got, fmt.Sprint(request.verb, " ", request.event.Count))
				}
				if !slices.Equal(got, c.want) {
					t.Errorf("got %q, want %q", got, c.want)
				}
			})
		})
	}
}

func TestFlushSendsHeldEventsThoughWritesGoOn(t *testing.T) {
	fromEitherSource(t, func(t *testing.T, rig eventRig) {
		// client-go combines those from the tenth on.
		const events = 20
		for i := range events {
			rig.send("app", strconv.Itoa(i))
		}
		go func() {
			for range longestFlush / lull * 2 {
				rig.queue.yield()
				time.Sleep(lull / 2)
			}
		}()
		rig.queue.hurry()
		rig.queue.flush()
		if sent := len(rig.arrived); sent != events {
			t.Errorf("%d of %d Events had been sent", sent, events)
		}
		time.Sleep(longestFlush)
	})
}

func TestDrainEndsTheHolding(t *testing.T) {
	server, cloud := eventServer{arrived: make(chan arrival, 1)}, &Cloud{core: openCore(t)}
	defer cloud.core.Close()
	queue := newEventQueue(t.Context(), server)
	cloud.events.Store(queue)
	// As if status writes never paused.
	queue.lastActivity.Store(new(time.Now().Add(time.Hour)))
	queue.others <- &heldEvent{time.Now().Add(time.Hour), func(ctx context.Context) { queue.send(ctx, &corev1.Event{}, nil) }}

	must(t, cloud.Drain(t.Context()))
	select {
	case <-server.arrived:
	case <-time.After(time.Minute):
		t.Error("the Event is still held")
	}
}
