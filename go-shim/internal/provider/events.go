package provider

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"oxide-ccm/go-shim/internal/core"
)

const (
	// An Event waits for this long a lull in status writes, and never longer than longestHold.
	lull         = 200 * time.Millisecond
	longestHold  = 5 * time.Second
	longestFlush = 2 * time.Second
	// maxHeldEvents is what client-go's own queue takes at once. The core logs each Event too.
	maxHeldEvents = 1000
	// maxRememberedEvents is a quarter of client-go's default. The core already drops most repeats.
	maxRememberedEvents = 1024
)

// eventQueue lets status writes, which traffic waits for, reach the API server before the Events about them.
type eventQueue struct {
	held        chan heldEvent
	recorder    record.EventRecorder
	lastPublish atomic.Pointer[time.Time]
	lastRecord  atomic.Pointer[time.Time]
}

type heldEvent struct {
	*core.Event
	since time.Time
}

func newEventQueue(ctx context.Context, client kubernetes.Interface) *eventQueue {
	// By default an object's Events share one budget, so a noisy reason would silence a failover.
	byReason := func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.InvolvedObject.Name + e.Reason }
	correlation := record.CorrelatorOptions{SpamKeyFunc: byReason, LRUCacheSize: maxRememberedEvents}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(correlation))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	q := &eventQueue{
		held:     make(chan heldEvent, maxHeldEvents),
		recorder: broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: core.FieldManager}),
	}
	q.lastPublish.Store(&time.Time{})
	q.lastRecord.Store(&time.Time{})
	go q.run(ctx)
	return q
}

// yield says that a status write has begun.
func (q *eventQueue) yield() { q.lastPublish.Store(new(time.Now())) }

// noteActivity says that an Event is on its way, which flush waits for.
func (q *eventQueue) noteActivity() { q.lastRecord.Store(new(time.Now())) }

func (q *eventQueue) add(event *core.Event) {
	q.noteActivity()
	select {
	case q.held <- heldEvent{event, time.Now()}:
	default:
		q.record(event)
	}
}

func (q *eventQueue) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-q.held:
			q.awaitLull(event.since)
			q.record(event.Event)
		}
	}
}

// awaitLull holds an Event made at the given time. That counts as a status write, since one often follows.
func (q *eventQueue) awaitLull(made time.Time) {
	for min(time.Since(made), time.Since(*q.lastPublish.Load())) < lull && time.Since(made) < longestHold {
		time.Sleep(lull / 4)
	}
}

// flush gives recent Events time to be sent. client-go does not say when they have been.
func (q *eventQueue) flush() {
	giveUp := time.Now().Add(longestFlush)
	for (len(q.held) > 0 || time.Since(*q.lastRecord.Load()) < 3*lull) && time.Now().Before(giveUp) {
		time.Sleep(lull / 4)
	}
}

func (q *eventQueue) record(event *core.Event) {
	q.noteActivity()
	event.Object.APIVersion = "v1"
	q.recorder.Event(&event.Object, event.Type, event.Reason, event.Message)
}
