package provider

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	recordutil "k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"oxide-ccm/go-shim/internal/core"
)

const (
	// Events are held for this long a lull in status writes and new Events, or until they have waited as below.
	lull               = 200 * time.Millisecond
	longestHold        = 30 * time.Second
	longestWarningHold = 5 * time.Second
	longestFlush       = 2 * time.Second
	// A lane holds nothing back once it is half full. A burst of 2,000 Services makes about 8,000 Events.
	laneSize = 1 << 14
	// maxRememberedEvents is far below client-go's 4,096, at about 2 kB each. The core already drops most repeats.
	maxRememberedEvents = 256
)

// eventRetries pauses for two minutes in all, as client-go does.
var eventRetries = wait.Backoff{Steps: 24, Duration: 5 * time.Second}

// eventQueue lets status writes, which traffic waits for, reach the API server before the Events about them.
// It stands in for client-go's queue, which would drop all but 1,000 Events while they wait.
type eventQueue struct {
	client typedcorev1.EventInterface
	// correlator is for the core's Events. A stock controller has its own.
	correlator *record.EventCorrelator
	// Warnings have their own lane, so that no backlog of the others delays them or takes their room.
	warnings, others chan *heldEvent
	// unsent includes those being sent.
	unsent       atomic.Int64
	lastActivity atomic.Pointer[time.Time]
	isHurried    atomic.Bool
}

type heldEvent struct {
	since time.Time
	send  func(context.Context)
}

func newEventQueue(ctx context.Context, client typedcorev1.EventInterface) *eventQueue {
	// By default an object's Events share one budget, so a noisy reason would silence a failover.
	byReason := func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.InvolvedObject.Name + e.Reason }
	q := &eventQueue{
		client:     client,
		correlator: record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{SpamKeyFunc: byReason, LRUCacheSize: maxRememberedEvents}),
		warnings:   make(chan *heldEvent, laneSize),
		others:     make(chan *heldEvent, laneSize),
	}
	q.yield()
	go q.run(ctx, q.warnings, longestWarningHold)
	go q.run(ctx, q.others, longestHold)
	return q
}

// yield starts the wait for a lull anew.
func (q *eventQueue) yield() { q.lastActivity.Store(new(time.Now())) }

func (q *eventQueue) isLull() bool { return time.Since(*q.lastActivity.Load()) >= lull }

// add queues one of the core's Events.
func (q *eventQueue) add(asked *core.Event) {
	now := metav1.Now()
	q.hold(asked.Type, asked.Reason, func(ctx context.Context) {
		// A repeat is worth sending even without its patch, which is all that can fail here.
		if result, _ := q.correlator.EventCorrelate(newEvent(asked, now)); !result.Skip {
			q.send(ctx, result.Event, result.Patch)
		}
	})
}

// hold never blocks, since the status writes come through the same loop.
func (q *eventQueue) hold(eventType, reason string, send func(context.Context)) {
	lane := q.others
	if eventType == corev1.EventTypeWarning {
		lane = q.warnings
	}
	// An Event is often the first sign of a status write.
	q.yield()
	q.unsent.Add(1)
	select {
	case lane <- &heldEvent{time.Now(), send}:
	default:
		q.unsent.Add(-1)
		klog.ErrorS(nil, "Dropping an Event, because too many are waiting", "reason", reason)
	}
}

func (q *eventQueue) run(ctx context.Context, lane <-chan *heldEvent, longest time.Duration) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-lane:
			for !q.isLull() && time.Since(event.since) < longest && len(lane) < laneSize/2 && !q.isHurried.Load() {
				time.Sleep(lull / 4)
			}
			event.send(ctx)
			q.unsent.Add(-1)
		}
	}
}

// hurry ends the holding, since the process is about to exit.
func (q *eventQueue) hurry() { q.isHurried.Store(true) }

// flush gives the Events time to be sent, with those that are just being made.
func (q *eventQueue) flush() {
	giveUp := time.Now().Add(longestFlush)
	for (q.unsent.Load() > 0 || !q.isLull()) && time.Now().Before(giveUp) {
		time.Sleep(lull / 4)
	}
	if unsent := q.unsent.Load(); unsent > 0 {
		klog.InfoS("Exiting with Events unsent", "count", unsent)
	}
}

func newEvent(asked *core.Event, made metav1.Time) *corev1.Event {
	object := asked.Object
	object.APIVersion = "v1"
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Name:      recordutil.GenerateEventName(object.Name, made.UnixNano()),
			Namespace: cmp.Or(object.Namespace, metav1.NamespaceDefault),
		},
		InvolvedObject: object, Type: asked.Type, Reason: asked.Reason, Message: asked.Message,
		Source: corev1.EventSource{Component: core.FieldManager}, ReportingController: core.FieldManager,
		FirstTimestamp: made, LastTimestamp: made, Count: 1,
	}
}

// send patches a repeat, unless the earlier Event has expired. It tries again only if the API server gave no answer.
func (q *eventQueue) send(ctx context.Context, event *corev1.Event, patch []byte) {
	isUnanswered := func(err error) bool {
		_, isAnswer := errors.AsType[*apierrors.StatusError](err)
		return !isAnswer && ctx.Err() == nil
	}
	err := retry.OnError(eventRetries, isUnanswered, func() error {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		if patch != nil {
			if _, err := q.client.PatchWithEventNamespaceWithContext(ctx, event, patch); !apierrors.IsNotFound(err) {
				return err
			}
		}
		_, err := q.client.CreateWithEventNamespaceWithContext(ctx, event)
		return err
	})
	isMoot := apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || ctx.Err() != nil
	if err != nil && !isMoot {
		klog.ErrorS(err, "Cannot record an Event", "object", klog.KRef(event.InvolvedObject.Namespace, event.InvolvedObject.Name), "reason", event.Reason)
	}
}
