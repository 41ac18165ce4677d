package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// watchSeconds outlasts any run.
const watchSeconds = 7 * 24 * 60 * 60

const pollPeriod = 20 * time.Millisecond

// errUnable marks work that the controller did not do, as opposed to a fault of the benchmark.
var errUnable = errors.New("the controller did not do this")

// source is a typed client whose lists are of type L.
type source[L metav1.ListInterface] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// follow hands over each object that is added or changed from now until ctx ends.
func follow[T any, L metav1.ListInterface](ctx context.Context, w *world, objects source[L], handle func(T)) error {
	list, err := objects.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	watcher, err := objects.Watch(ctx, metav1.ListOptions{ResourceVersion: list.GetResourceVersion(), TimeoutSeconds: new(int64(watchSeconds))})
	if err != nil {
		return err
	}
	go func() {
		for event := range watcher.ResultChan() {
			if object, ok := event.Object.(T); ok && event.Type != watch.Deleted {
				handle(object)
			}
		}
		if ctx.Err() == nil {
			w.abort(errors.New("the API server ended the benchmark's watch"))
		}
	}()
	return nil
}

// progress records when each object was first seen as wanted.
type progress struct {
	what     string
	patience time.Duration

	mutex sync.Mutex
	seen  map[string]bool
	times []time.Time
}

func track[T metav1.Object, L metav1.ListInterface](ctx context.Context, w *world, objects source[L], what string, wanted func(T) bool) (*progress, error) {
	p := &progress{what: what, patience: w.patience, seen: map[string]bool{}}
	return p, follow(ctx, w, objects, func(object T) {
		if wanted(object) {
			p.record(object.GetName(), time.Now())
		}
	})
}

func (w *world) trackNodes(ctx context.Context, what string, wanted func(*corev1.Node) bool) (*progress, error) {
	return track(ctx, w, w.nodeClient, what, wanted)
}

func (w *world) trackServices(ctx context.Context, what string, wanted func(*corev1.Service) bool) (*progress, error) {
	return track(ctx, w, w.serviceClient, what, wanted)
}

func (p *progress) record(name string, at time.Time) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if !p.seen[name] {
		p.seen[name], p.times = true, append(p.times, at)
	}
}

func (p *progress) arrivals() []time.Time {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.times
}

// await returns when the count was reached. The watch took that time, so polling adds nothing to it.
func (p *progress) await(ctx context.Context, count int) (time.Time, error) {
	latest := time.Now()
	for {
		times := p.arrivals()
		if len(times) >= count {
			return times[count-1], nil
		}
		if len(times) > 0 && times[len(times)-1].After(latest) {
			latest = times[len(times)-1]
		}
		if time.Since(latest) > p.patience {
			return time.Time{}, fmt.Errorf("%w: %d of %d %s, then nothing for %s", errUnable, len(times), count, p.what, p.patience)
		}
		if err := pause(ctx, pollPeriod); err != nil {
			return time.Time{}, err
		}
	}
}

// until polls for as long as the driver's patience lasts.
func (w *world) until(ctx context.Context, what string, done func() (bool, error)) error {
	for deadline := time.Now().Add(w.patience); time.Now().Before(deadline); {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := pause(ctx, pollPeriod); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w: waited %s for %s", errUnable, w.patience, what)
}

func pause(ctx context.Context, period time.Duration) error {
	select {
	case <-time.After(period):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
