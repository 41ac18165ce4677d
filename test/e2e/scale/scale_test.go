// Package scale_test guards what work costs in calls. Times belong to the benchmark.
//
// The controller also looks at the rack on timers, so a slow machine sees more
// calls. Each limit is therefore a count for the work plus an allowance for the
// time that passed, and no test fails for being slow.
package scale_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const (
	creators = 16
	// burstTimeout only decides how long a failure takes.
	burstTimeout = 5 * time.Minute
	// idleCallsPerSecond is what the controller may ask of the rack with nothing to do.
	idleCallsPerSecond = 2
)

func TestMain(m *testing.M) { fixture.Main(m) }

// meter counts Oxide calls from the moment that it is made.
type meter struct {
	env   *fixture.Env
	began time.Time
}

func startMeter(env *fixture.Env) meter {
	began := time.Now()
	env.ResetCounts()
	return meter{env, began}
}

// read returns the counters, and the seconds that they cover at most, rounded up.
func (m meter) read() (counters simctl.Counters, seconds int) {
	counters = fixture.Must(m.env.Sim.Counters())(m.env.T)
	seconds = int(time.Since(m.began)/time.Second) + 1
	m.env.T.Logf("within %d s: %+v", seconds, counters.ByOperation)
	return counters, seconds
}

func atOnce(env *fixture.Env, count int, do func(ctx context.Context, i int) error) {
	env.T.Helper()
	ctx, errs := env.T.Context(), make([]error, count)
	workqueue.ParallelizeUntil(ctx, creators, count, func(i int) { errs[i] = do(ctx, i) })
	env.OK(errors.Join(errs...))
}

// awaitAll polls gently, because each look is a whole list.
func awaitAll(env *fixture.Env, what string, pending func(context.Context) (int, error)) {
	env.T.Helper()
	ctx, cancel := context.WithTimeout(env.Context(), burstTimeout)
	defer cancel()
	fixture.Must(testbed.Poll(ctx, what, func(ctx context.Context) (int, error) {
		time.Sleep(250 * time.Millisecond)
		return pending(ctx)
	}, func(left int) bool { return left == 0 }))(env.T)
}

// joinNodes registers Nodes at once and waits until all are initialised. Each
// takes a single write, since an edit in mid-initialisation rightly repeats the work.
func joinNodes(env *fixture.Env, prefix string, count int, options ...testbed.NodeOption) {
	env.T.Helper()
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("%s-%03d", prefix, i)
	}
	fixture.Must(env.Sim.AddInstances(names...))(env.T)
	nodes := env.Cluster.Client.CoreV1().Nodes()
	atOnce(env, count, func(ctx context.Context, i int) error {
		_, err := nodes.Create(ctx, testbed.NewNode(names[i], options...), metav1.CreateOptions{})
		return err
	})
	awaitAll(env, "no Node to be left uninitialised", func(ctx context.Context) (left int, err error) {
		list, err := nodes.List(ctx, metav1.ListOptions{})
		if err != nil {
			return 0, err
		}
		for _, node := range list.Items {
			if !testbed.IsInitialised(&node) {
				left++
			}
		}
		return left, nil
	})
}

// serveServices creates Services on distinct ports at once and waits until all are published.
func serveServices(env *fixture.Env, count int) (keys []string) {
	env.T.Helper()
	for i := range count {
		keys = append(keys, fmt.Sprintf("default/app-%03d", i))
	}
	atOnce(env, count, func(ctx context.Context, i int) error {
		_, err := env.Cluster.CreateService(ctx, keys[i], testbed.Ports(testbed.TCP(int32(20000+i))))
		return err
	})
	awaitAll(env, "no Service to be left unserved", func(ctx context.Context) (left int, err error) {
		list, err := env.Cluster.Client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
		if err != nil {
			return 0, err
		}
		for _, service := range list.Items {
			if service.Spec.Type == corev1.ServiceTypeLoadBalancer && !testbed.IsServed(&service) {
				left++
			}
		}
		return left, nil
	})
	return keys
}
