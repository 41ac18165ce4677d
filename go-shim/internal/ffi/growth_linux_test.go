// The race detector's own memory swings by megabytes, which would hide a leak or feign one.
//go:build !race

package ffi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"
)

func processStatus(t *testing.T, field string) (value int) {
	t.Helper()
	status, err := os.ReadFile("/proc/self/status")
	must(t, err)
	_, rest, _ := strings.Cut(string(status), field)
	_, err = fmt.Sscan(rest, &value)
	must(t, err)
	return value
}

// residentBytes covers Rust's heap and threads' stacks, which Go's own statistics cannot see.
func residentBytes(t *testing.T) int {
	t.Helper()
	debug.FreeOSMemory()
	return processStatus(t, "RssAnon:") << 10
}

func TestAWaitingCallHoldsNoThread(t *testing.T) {
	const calls = 500
	core := open(t)
	wantUsable(t, core)
	before := processStatus(t, "Threads:")
	var callers sync.WaitGroup
	for range calls {
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if err := core.Call(ctx, endless, nil); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %#v, want the call to wait until its deadline", err)
			}
		})
	}
	callers.Wait()
	// Go keeps every thread that it has needed.
	if gained := processStatus(t, "Threads:") - before; gained > calls/4 {
		t.Errorf("%d waiting calls took %d more threads", calls, gained)
	}
}

func TestTheProcessDoesNotGrow(t *testing.T) {
	const (
		calls = 100_000
		// Half of what it costs to leak the allocator's smallest block in every call.
		allowed = 4 * calls
		rounds  = 4
	)
	for name, request := range map[string][]byte{"immediate": immediate, "task": inTask} {
		t.Run(name, func(t *testing.T) {
			core := open(t)
			// A leak could hide in the free memory that earlier tests left, so the first round does not count.
			// After it, a leak shows in every round and the runtimes' own noise does not.
			var growth []int
			for round := range rounds {
				before := residentBytes(t)
				for range calls {
					must(t, core.Call(t.Context(), request, nil))
				}
				growth = append(growth, residentBytes(t)-before)
				if round > 0 && growth[round] < allowed {
					t.Logf("bytes gained in each %d calls: %v", calls, growth)
					return
				}
			}
			t.Errorf("every %d calls made the process larger, by %v bytes", calls, growth)
		})
	}
}

func TestFreedMemoryGoesBackToTheSystem(t *testing.T) {
	const nodes, label = 4000, 16 << 10
	core := open(t)
	before, value := residentBytes(t), strings.Repeat("x", label)
	for i := range nodes {
		must(t, core.Call(t.Context(), fmt.Appendf(nil, `{"observe":{"node":{"name":"w%d","uid":"u","labels":{"a":%q}}}}`, i, value), nil))
	}
	grown := residentBytes(t) - before
	if grown < nodes*label/2 {
		t.Fatalf("the Nodes took only %d bytes", grown)
	}
	// Those that stay lie all over the heap, so it cannot just shrink from its end.
	for i := range nodes {
		if i%100 != 99 {
			must(t, core.Call(t.Context(), fmt.Appendf(nil, `{"observe":{"nodeGone":"w%d"}}`, i), nil))
		}
	}
	for deadline := time.Now().Add(time.Minute); residentBytes(t)-before > grown/4; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d of %d bytes are still resident", residentBytes(t)-before, grown)
		}
	}
}
