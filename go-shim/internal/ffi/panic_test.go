//go:build !release

package ffi

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// Only a development build of the core can be asked to panic.
func TestAPanicBecomesAnErrorAndALogRecord(t *testing.T) {
	for _, isInTask := range []bool{false, true} {
		t.Run(fmt.Sprintf("inTask=%t", isInTask), func(t *testing.T) {
			core := open(t)
			// More than the runtime has threads.
			const panics = 10
			for range panics {
				err := core.Call(t.Context(), fmt.Appendf(nil, `{"panic":{"inTask":%t}}`, isInTask), nil)
				if kind(err) != "panic" || !strings.Contains(err.Error(), "asked to") {
					t.Fatalf("got %#v, want the panic's message", err)
				}
				if reported, _ := errors.AsType[*Error](err); reported.Fatal {
					t.Fatal("a panic is to end the process")
				}
			}
			wantUsable(t, core)

			var records []struct{ Fields struct{ Panic string } }
			must(t, core.Call(t.Context(), []byte(`{"pullLogs":{"verbosity":0,"wait":false}}`), &records))
			located := 0
			for _, record := range records {
				if strings.Contains(record.Fields.Panic, "requests.rs") {
					located++
				}
			}
			if located != panics {
				t.Errorf("%d log records say where the core panicked, want %d", located, panics)
			}
		})
	}
}
