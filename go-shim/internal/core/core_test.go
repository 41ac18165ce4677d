package core

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"oxide-ccm/go-shim/internal/ffi"
)

const instancePage = `{"items": [{
	"id": %q, "project_id": "0b8f5a52-6d0e-4b7a-8a55-0c1f2e3d4a5b", "name": "w1", "hostname": "w1", "description": "",
	"ncpus": 4, "memory": 17179869184, "run_state": "running", "auto_restart_enabled": true, "enable_jumbo_frames": false,
	"time_created": %[2]q, "time_modified": %[2]q, "time_run_state_updated": %[2]q
}]}`

// openOnRack opens a core that has seen sampleNode, on a rack that lists its instance and refuses all else.
func openOnRack(t testing.TB) (core *Core, lists *atomic.Int64) {
	t.Helper()
	lists = new(atomic.Int64)
	rack := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/instances" {
			http.Error(w, `{"request_id": "r-1", "message": "Forbidden"}`, http.StatusForbidden)
			return
		}
		lists.Add(1)
		fmt.Fprintf(w, instancePage, instanceID, created.UTC().Format(time.RFC3339))
	}))
	t.Cleanup(rack.Close)
	// A developer's own profile would win over the variables below.
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OXIDE_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("OXIDE_HOST", rack.URL)
	t.Setenv("OXIDE_TOKEN", "oxide-token-for-tests")
	t.Setenv("OXIDE_PROJECT", "demo")
	t.Setenv("NO_PROXY", "*")

	core, err := Open(Options{CloudProvider: "oxide", ReadOnly: true})
	must(t, err)
	t.Cleanup(core.Close)
	must(t, core.Observe(t.Context(), Seen(sampleNode())))
	must(t, core.Synced(t.Context(), "cluster-1", true))
	return core, lists
}

func errorOf[T any](_ T, err error) error { return err }

// The golden files cover the records. This covers the names and arguments around them.
func TestTheCoreUnderstandsEveryRequest(t *testing.T) {
	c, _ := openOnRack(t)
	denied, err := c.Permissions(t.Context())
	must(t, err)
	check := func(cluster ClusterState) func(context.Context) error {
		return func(ctx context.Context) error {
			return errorOf(c.Explain(ctx, Question{Command: "check", Cluster: cluster}))
		}
	}
	for name, request := range map[string]func(context.Context) error{
		"StartLoadBalancers":  c.StartLoadBalancers,
		"Drain":               c.Drain,
		"StandBy":             func(ctx context.Context) error { return errorOf(c.StandBy(ctx)) },
		"ObserveAsStandby":    func(ctx context.Context) error { return c.ObserveAsStandby(ctx, Seen(sampleNode())) },
		"TakeOver":            c.TakeOver,
		"Now":                 func(ctx context.Context) error { return errorOf(c.Now(ctx)) },
		"AllowWrites":         func(ctx context.Context) error { return c.AllowWrites(ctx, math.MaxUint64) },
		"InstanceShutdown":    func(ctx context.Context) error { return errorOf(c.InstanceShutdown(ctx, sampleNode())) },
		"InstanceMetadata":    func(ctx context.Context) error { return errorOf(c.InstanceMetadata(ctx, sampleNode())) },
		"LoadBalancerExists":  func(ctx context.Context) error { return errorOf(c.LoadBalancerExists(ctx, "service-1")) },
		"EnsureLoadBalancer":  func(ctx context.Context) error { return c.EnsureLoadBalancer(ctx, sampleService()) },
		"ReleaseLoadBalancer": func(ctx context.Context) error { return c.ReleaseLoadBalancer(ctx, sampleService()) },
		"ListRoutes":          func(ctx context.Context) error { return errorOf(c.ListRoutes(ctx)) },
		"CreateRoute":         func(ctx context.Context) error { return c.CreateRoute(ctx, "w1", "10.244.1.0/24") },
		"DeleteRoute":         func(ctx context.Context) error { return c.DeleteRoute(ctx, "pods-w1") },
		"PullWork":            func(ctx context.Context) error { return errorOf(c.PullWork(ctx)) },
		"FinishWork":          func(ctx context.Context) error { return c.FinishWork(ctx, 1, Conflict) },
		"PullLogs":            func(ctx context.Context) error { return errorOf(c.PullLogs(ctx, 0, false)) },
		"Metrics":             func(ctx context.Context) error { return errorOf(c.Metrics(ctx)) },
		"ClusterAbsent":       check(ClusterAbsent()),
		"ClusterRead":         check(ClusterRead(nil)),
		"ClusterFailed":       check(ClusterFailed(errors.New("refused"), denied)),
	} {
		// Some would wait for a cluster. A request is parsed before it can time out.
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		err := request(ctx)
		cancel()
		reported, ok := errors.AsType[*ffi.Error](err)
		isRefusal := ok && (reported.Kind == "oxide" || reported.Kind == "blocked")
		if err != nil && !isRefusal && !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestInstanceExistsIsAnsweredFromTheInventory(t *testing.T) {
	const calls = 100
	c, lists := openOnRack(t)
	for range calls {
		exists, err := c.InstanceExists(t.Context(), sampleNode())
		must(t, err)
		wantEqual(t, exists, true)
	}
	if got := lists.Load(); got == 0 || got > calls/10 {
		t.Errorf("%d calls listed the instances %d times", calls, got)
	}
}

// BenchmarkInstanceExists measures one call from Go to the core and back, with its JSON both ways.
// The core lists instances again every few seconds; the lists metric says how often it did.
//
//	make build && cd go-shim && go test -tags release -run '^$' -bench InstanceExists ./internal/core
func BenchmarkInstanceExists(b *testing.B) {
	c, lists := openOnRack(b)
	node := sampleNode()
	must(b, errorOf(c.InstanceExists(b.Context(), node)))
	lists.Store(0)
	b.ReportAllocs()
	for b.Loop() {
		if exists, err := c.InstanceExists(b.Context(), node); err != nil || !exists {
			b.Fatal(exists, err)
		}
	}
	b.ReportMetric(float64(lists.Load()), "lists")
}
