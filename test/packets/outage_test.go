package packets

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	// promisedGap is how long an outage may last with health checks on.
	promisedGap = 3 * time.Second
	// Kubernetes alone would take 50 s to notice.
	outageDeadline = 30 * time.Second
)

// outage times the recovery from a fault.
type outage struct {
	t testing.TB
	// ctx ends when even a loaded machine should have recovered.
	ctx        context.Context
	began      time.Time
	cpuWaitWas time.Duration
}

// beginOutage is called just before the fault.
func (s *scene) beginOutage() outage {
	ctx, cancel := context.WithTimeout(s.Context(), outageDeadline)
	s.T.Cleanup(cancel)
	waited, _ := cpuWait() // requireBrief reports the error.
	return outage{t: s.T, ctx: ctx, began: time.Now(), cpuWaitWas: waited}
}

// requireBrief logs the gap, and fails if it is over promisedGap. Time spent
// waiting for a CPU is not held against it, so a loaded machine passes too.
func (o outage) requireBrief(what string, ended time.Time) {
	o.t.Helper()
	gap := ended.Sub(o.began)
	waited, err := cpuWait()
	if err != nil {
		o.t.Logf("OUTAGE %.2f s until %s; the machine's load is unknown, so only %s is enforced: %v", gap.Seconds(), what, outageDeadline, err)
		return
	}
	waited -= o.cpuWaitWas
	o.t.Logf("OUTAGE %.2f s until %s (%s; %.2f s of waiting for a CPU)", gap.Seconds(), what, o.t.Name(), waited.Seconds())
	require.LessOrEqual(o.t, gap, promisedGap+waited, "the time until %s", what)
}

// cpuWait is for how long since boot some task on this machine has been waiting for a CPU.
func cpuWait() (time.Duration, error) {
	pressure, err := os.ReadFile("/proc/pressure/cpu")
	if err != nil {
		return 0, err
	}
	var average float64
	var microseconds time.Duration
	_, err = fmt.Sscanf(string(pressure), "some avg10=%f avg60=%f avg300=%f total=%d", &average, &average, &average, &microseconds)
	return microseconds * time.Microsecond, err
}
