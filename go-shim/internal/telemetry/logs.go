// Package telemetry brings the core's logs and metrics out through the framework's.
package telemetry

import (
	"context"
	"maps"
	"slices"

	"k8s.io/klog/v2"

	"oxide-ccm/go-shim/internal/core"
)

const maxVerbosity = 10

// ForwardLogs hands the core's log to klog until the context ends, and then what is left of it.
func ForwardLogs(ctx context.Context, c *core.Core) {
	for forward(ctx, c, true) {
	}
	forward(context.WithoutCancel(ctx), c, false)
}

func forward(ctx context.Context, c *core.Core, wait bool) bool {
	// Asked each time, since /debug/flags/v can change it.
	verbosity := 0
	for verbosity < maxVerbosity && klog.V(klog.Level(verbosity+1)).Enabled() {
		verbosity++
	}
	records, err := c.PullLogs(ctx, verbosity, wait)
	for _, record := range records {
		var pairs []any
		for _, key := range slices.Sorted(maps.Keys(record.Fields)) {
			pairs = append(pairs, key, record.Fields[key])
		}
		if record.Error {
			klog.ErrorS(nil, record.Message, pairs...)
		} else {
			klog.V(klog.Level(record.Verbosity)).InfoS(record.Message, pairs...)
		}
	}
	return err == nil
}
