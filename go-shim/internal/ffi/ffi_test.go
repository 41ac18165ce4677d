// These tests use only the standard library, so that the race detector and cgocheck2 have little to compile.
package ffi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	// The core answers the first on the caller's thread, and the second in a task.
	immediate = []byte(`{"observe":{"nodeGone":"w1"}}`)
	inTask    = []byte(`{"loadBalancerExists":{"uid":"u-1"}}`)
	// This waits for a view of the cluster, which no test completes.
	endless = []byte(`{"instanceExists":{"name":"w1","providerID":"oxide://7d4c1c0e-52a6-4f0b-9d57-3f6e1b1a9c20"}}`)
)

func openWith(t *testing.T, environment map[string]string) Handle {
	t.Helper()
	options, err := json.Marshal(map[string]any{"cloudProvider": "oxide", "readOnly": true, "environment": environment})
	must(t, err)
	var opened struct{ Handle Handle }
	must(t, Open(options, &opened))
	t.Cleanup(opened.Handle.Close)
	return opened.Handle
}

// open gives a core that waits for its credentials, and so calls no rack.
func open(t *testing.T) Handle {
	t.Helper()
	absent := filepath.Join(t.TempDir(), "absent")
	return openWith(t, map[string]string{"OXIDE_HOST_FILE": absent, "OXIDE_TOKEN_FILE": absent, "OXIDE_PROJECT_FILE": absent})
}

// callInFlight returns once a call has reached a rack that will never answer.
func callInFlight(ctx context.Context, t *testing.T) (core Handle, rack net.Conn, result <-chan error) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer listener.Close()
	core = openWith(t, map[string]string{"OXIDE_HOST": "http://" + listener.Addr().String(), "OXIDE_TOKEN": "token", "OXIDE_PROJECT": "demo"})
	done := make(chan error, 1)
	go func() { done <- core.Call(ctx, []byte(`{"explain":{"command":"check","cluster":"absent"}}`), nil) }()

	must(t, listener.SetDeadline(time.Now().Add(DefaultTimeout)))
	rack, err = listener.Accept()
	must(t, err)
	t.Cleanup(func() { _ = rack.Close() })
	must(t, rack.SetDeadline(time.Now().Add(DefaultTimeout)))
	return core, rack, done
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func kind(err error) string {
	if reported, ok := errors.AsType[*Error](err); ok {
		return reported.Kind
	}
	return ""
}

func wantKind(t *testing.T, err error, want string) {
	t.Helper()
	if kind(err) != want {
		t.Errorf("got %#v, want an error of kind %s", err, want)
	}
}

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %#v, want %v", err, want)
	}
}

func wantUsable(t *testing.T, core Handle) {
	t.Helper()
	must(t, core.Call(t.Context(), immediate, nil))
	must(t, core.Call(t.Context(), inTask, nil))
}

func TestCancellingEndsTheCallAndItsRequestToTheRack(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	core, rack, result := callInFlight(ctx, t)
	cancel()
	wantIs(t, <-result, context.Canceled)
	_, err := io.Copy(io.Discard, rack)
	must(t, err)
	wantUsable(t, core)
	wantIs(t, core.Call(ctx, immediate, nil), context.Canceled)
}

// withDeadline replaces Deadline, which Call asks after it has found the context alive.
type withDeadline struct {
	context.Context
	deadline func() (time.Time, bool)
}

func (c withDeadline) Deadline() (time.Time, bool) { return c.deadline() }

func TestACancellationThatRacesWithTheStartIsNotLost(t *testing.T) {
	core := open(t)
	// Padding lets the cancellation come while the core is still parsing the request.
	for _, padding := range []int{0, 1 << 10, 1 << 18} {
		request := append([]byte(strings.Repeat(" ", padding)), endless...)
		for range 100 {
			ctx, cancel := context.WithCancel(t.Context())
			atTheLastMoment := withDeadline{ctx, func() (time.Time, bool) { cancel(); return time.Time{}, false }}
			wantIs(t, core.Call(atTheLastMoment, request, nil), context.Canceled)
		}
	}
}

func TestADeadlineEndsTheCall(t *testing.T) {
	core := open(t)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	wantIs(t, core.Call(ctx, endless, nil), context.DeadlineExceeded)

	// These contexts never end, so only the core's own timer can.
	for _, left := range []time.Duration{20 * time.Millisecond, -time.Hour} {
		err := core.Call(withDeadline{context.Background(), func() (time.Time, bool) { return time.Now().Add(left), true }}, endless, nil)
		wantKind(t, err, "deadline")
		wantIs(t, err, context.DeadlineExceeded)
	}
	must(t, core.Call(withDeadline{t.Context(), func() (time.Time, bool) { return time.Now().AddDate(1000, 0, 0), true }}, inTask, nil))
}

func TestBadInputIsAnError(t *testing.T) {
	core := open(t)
	for name, input := range map[string][]byte{
		"nil":               nil,
		"empty":             {},
		"not JSON":          []byte("hello"),
		"null":              []byte("null"),
		"cut short":         immediate[:len(immediate)-1],
		"trailing NUL":      []byte(string(immediate) + "\x00"),
		"not UTF-8":         []byte("{\"observe\":{\"nodeGone\":\"\xff\xfe\"}}"),
		"lone surrogate":    []byte(`{"observe":{"nodeGone":"\ud800"}}`),
		"unknown operation": []byte(`{"reboot":{}}`),
		"two operations":    []byte(`{"metrics":{},"permissions":{}}`),
		"unknown field":     []byte(`{"instanceExists":{"colour":"w1"}}`),
		"wrong type":        []byte(`{"loadBalancerExists":{"uid":1}}`),
		"out of range":      []byte(`{"instanceExists":{"kubeletPort":65536}}`),
		"deeply nested":     []byte(`{"observe":` + strings.Repeat("[", 100_000)),
	} {
		t.Run(name, func(t *testing.T) {
			wantKind(t, core.Call(t.Context(), input, nil), "badRequest")
			wantKind(t, Open(input, nil), "badRequest")
			wantUsable(t, core)
		})
	}
	wantKind(t, Open([]byte("{}"), nil), "config")
}

func TestAReplyOfAnotherTypeIsAnError(t *testing.T) {
	if err := open(t).Call(t.Context(), inTask, new([]string)); err == nil || !strings.Contains(err.Error(), "malformed reply") {
		t.Errorf("got %v, want a malformed reply", err)
	}
}

func TestCloseFailsCallsInFlightAndLaterOnes(t *testing.T) {
	other := open(t)
	core, _, result := callInFlight(t.Context(), t)
	core.Close()
	wantKind(t, <-result, "closed")
	core.Close()

	// A newer core does not take over the number.
	open(t)
	for _, handle := range []Handle{core, 0, 1 << 63} {
		wantKind(t, handle.Call(t.Context(), immediate, nil), "closed")
		wantKind(t, handle.Call(t.Context(), inTask, nil), "closed")
	}
	wantUsable(t, other)
}

func TestCloseRacesWithCalls(t *testing.T) {
	for range 50 {
		core := open(t)
		var callers sync.WaitGroup
		for _, request := range [][]byte{immediate, inTask, endless, inTask} {
			callers.Go(func() {
				var err error
				for err == nil {
					err = core.Call(t.Context(), request, nil)
				}
				wantKind(t, err, "closed")
			})
		}
		wantUsable(t, core)
		callers.Go(core.Close)
		callers.Go(core.Close)
		callers.Wait()
	}
}

func TestConcurrentCallsGetTheirOwnRepliesAndCancellations(t *testing.T) {
	core := open(t)
	var callers sync.WaitGroup
	for caller := range 64 {
		callers.Go(func() {
			for round := range 30 {
				// The refusal comes from a task, and quotes the provider ID.
				id := fmt.Sprintf("oxide://é-%d-%d", caller, round)
				err := core.Call(t.Context(), fmt.Appendf(nil, `{"instanceExists":{"providerID":%q}}`, id), nil)
				if kind(err) != "blocked" || !strings.Contains(err.Error(), `"`+id+`"`) {
					t.Errorf("%s got %#v", id, err)
				}
				ctx, cancel := context.WithCancel(t.Context())
				time.AfterFunc(time.Duration(round)*10*time.Microsecond, cancel)
				if err := core.Call(ctx, endless, nil); !errors.Is(err, context.Canceled) {
					t.Errorf("a cancelled call got %#v", err)
				}
			}
		})
	}
	callers.Wait()
}
