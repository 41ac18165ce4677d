package testbed

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"
)

const (
	// DefaultTimeout bounds a wait whose context has no deadline. It is
	// generous because it only decides how long a failure takes.
	DefaultTimeout = 60 * time.Second

	pollInterval = 50 * time.Millisecond
)

func withDefaultDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, DefaultTimeout)
}

// Poll observes until a value is wanted, and returns that value. Errors from
// observe are retried. A failure names what was awaited and what was last seen.
func Poll[T any](ctx context.Context, what string, observe func(context.Context) (T, error), wanted func(T) bool) (T, error) {
	ctx, cancel := withDefaultDeadline(ctx)
	defer cancel()

	var last T
	var lastErr error
	for first := true; ; first = false {
		value, err := observe(ctx)
		if err == nil && wanted(value) {
			return value, nil
		}
		// An observation cut short by the deadline says less than the one before it.
		if first || err == nil || ctx.Err() == nil {
			last, lastErr = value, err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			if lastErr != nil {
				return last, fmt.Errorf("waiting for %s: %w\nlast error: %w", what, context.Cause(ctx), lastErr)
			}
			return last, fmt.Errorf("waiting for %s: %w\nlast seen:\n%s", what, context.Cause(ctx), Describe(last))
		}
	}
}

// Retry polls until check returns nil.
func Retry(ctx context.Context, what string, check func(context.Context) error) error {
	_, err := Poll(ctx, what,
		func(ctx context.Context) (struct{}, error) { return struct{}{}, check(ctx) },
		func(struct{}) bool { return true })
	return err
}

// Hold observes for the whole period and fails on the first value that is not
// wanted. It is how a test shows that something does not happen.
func Hold[T any](ctx context.Context, what string, period time.Duration, observe func(context.Context) (T, error), wanted func(T) bool) error {
	for end := time.Now().Add(period); ; time.Sleep(pollInterval) {
		over := time.Now().After(end)
		value, err := observe(ctx)
		switch {
		case err != nil:
			return fmt.Errorf("checking that %s: %w", what, err)
		case !wanted(value):
			return fmt.Errorf("expected that %s, but saw:\n%s", what, Describe(value))
		case over || ctx.Err() != nil:
			return context.Cause(ctx)
		}
	}
}

// Describe renders a value for a failure message.
func Describe(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	text, err := yaml.Marshal(value)
	if err != nil {
		return fmt.Sprintf("%+v", value)
	}
	return string(text)
}

func awaitGone[T any](ctx context.Context, kind, name string, get func(context.Context, string) (*T, error)) error {
	_, err := Poll(ctx, kind+" "+name+" to be gone", func(ctx context.Context) (*T, error) {
		object, err := get(ctx, name)
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		return object, err
	}, func(object *T) bool { return object == nil })
	return err
}
