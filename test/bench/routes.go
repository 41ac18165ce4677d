package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
)

const (
	podRouter = "pods"
	// Each half of 10.128.0.0/9 has room for maxRoutes ranges.
	clusterCIDR          = "10.128.0.0/10"
	ourOctet, theirOctet = 128, 192
	maxRoutes            = 1 << 14
	// routePeriod is short, so that little of the measured CPU is spent waiting for a pass.
	routePeriod  = 500 * time.Millisecond
	listedPasses = 5
)

// routeSample is the CPU for making all routes, for one pass that finds them in order, and for deleting them all.
type routeSample struct{ create, list, remove time.Duration }

func podCIDR(secondOctet, number int) string {
	return fmt.Sprintf("10.%d.%d.0/24", secondOctet+number/256, number%256)
}

// provisionRoutes adds Nodes that each need a route, and as many routes that are someone else's.
func (w *world) provisionRoutes(ctx context.Context, count int) error {
	instances, err := w.addInstances(names("node", count), clusterCIDR)
	if err = errors.Join(err, w.sim.AddRouter(simctl.DefaultVPC, podRouter, w.subnet)); err != nil {
		return err
	}
	w.atOnce(ctx, count, func(i int) error {
		foreign := fmt.Sprintf("foreign-%04d", i)
		return errors.Join(
			w.createNode(ctx, instances[i].Name, testbed.PodCIDRs(podCIDR(ourOctet, i)),
				testbed.Initialised(instances[i].ID, instances[i].PrimaryNIC().IPv4)),
			w.sim.AddRoute(simctl.DefaultVPC, podRouter, simctl.Route{
				Name:        foreign,
				Destination: simctl.Target{Type: "ip_net", Value: podCIDR(theirOctet, i)},
				Target:      simctl.Target{Type: "instance", Value: foreign},
			}))
	})
	return context.Cause(ctx)
}

func (w *world) awaitTally(ctx context.Context, what string, operation simctl.Operation, wanted func(simctl.Tally) bool) error {
	return w.until(ctx, what, func() (bool, error) {
		counters, err := w.sim.Counters()
		return wanted(counters.ByOperation[operation]), err
	})
}

// holdRoutes makes each pass fail at its list, so that the first one afterwards has all the work before it.
func (w *world) holdRoutes() error {
	return errors.Join(w.sim.ResetCounters(), w.sim.Fail(simctl.RouteList, http.StatusBadRequest))
}

func (w *world) awaitHeldPass(ctx context.Context) error {
	return w.awaitTally(ctx, "a pass over the routes", simctl.RouteList, func(t simctl.Tally) bool { return t.Faults > 0 })
}

// releaseRoutes gives the CPU from the end of holdRoutes until done returns. The router must then have so many routes.
func (w *world) releaseRoutes(ctx context.Context, left int, done func() error) (time.Duration, error) {
	s, err := w.cost(func() (time.Duration, error) {
		if err := w.sim.ClearFaults(); err != nil {
			return 0, err
		}
		return 0, done()
	})
	if err != nil {
		return 0, err
	}
	return s.cpu, w.until(ctx, fmt.Sprintf("the router to have %d routes", left), func() (bool, error) {
		routes, err := w.sim.Routes(simctl.DefaultVPC, podRouter)
		return len(routes) == left, err
	})
}

func (w *world) createRoutes(ctx context.Context, count int) (time.Duration, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err := errors.Join(w.awaitHeldPass(ctx), w.settle(ctx)); err != nil {
		return 0, err
	}
	routed, err := w.trackNodes(ctx, "Nodes with a route", func(node *corev1.Node) bool {
		return testbed.NodeCondition(node, corev1.NodeNetworkUnavailable) == corev1.ConditionFalse
	})
	if err != nil {
		return 0, err
	}
	return w.releaseRoutes(ctx, 2*count, func() error {
		_, err := routed.await(ctx, count)
		return err
	})
}

// listRoutes gives the CPU of one pass. It counts from one pass's list to a later one's.
func (w *world) listRoutes(ctx context.Context, count int) (time.Duration, error) {
	awaitLists := func(lists int) error {
		return w.awaitTally(ctx, "passes over the routes", simctl.RouteList, func(t simctl.Tally) bool { return t.ItemsListed >= lists*2*count })
	}
	if err := errors.Join(w.sim.ResetCounters(), awaitLists(1)); err != nil {
		return 0, err
	}
	s, err := w.cost(func() (time.Duration, error) { return 0, awaitLists(listedPasses) })
	return s.cpu / listedPasses, err
}

func (w *world) deleteRoutes(ctx context.Context, count int) (time.Duration, error) {
	if err := errors.Join(w.holdRoutes(), w.awaitHeldPass(ctx)); err != nil {
		return 0, err
	}
	nodes := names("node", count)
	w.atOnce(ctx, count, func(i int) error { return w.nodeClient.Delete(ctx, nodes[i], metav1.DeleteOptions{}) })
	if err := pause(ctx, calm); err != nil {
		return 0, err
	}
	return w.releaseRoutes(ctx, count, func() error {
		return w.awaitTally(ctx, "the routes to be deleted", simctl.RouteDelete, func(t simctl.Tally) bool { return t.Calls >= count })
	})
}

func (b *bench) routeOnce(ctx context.Context, count int) (s routeSample, err error) {
	err = b.inWorld(ctx, true, func(ctx context.Context, w *world) error {
		w.settings = "routes: {enabled: true}\n"
		w.flags = []string{"--cluster-cidr=" + clusterCIDR, "--route-reconciliation-period=" + routePeriod.String()}
		if err := errors.Join(w.provisionRoutes(ctx, count), w.holdRoutes()); err != nil {
			return err
		}
		if err := w.start(ctx, controllerSubject); err != nil {
			return err
		}
		if s.create, err = w.createRoutes(ctx, count); err != nil {
			return err
		}
		if s.list, err = w.listRoutes(ctx, count); err != nil {
			return err
		}
		if s.remove, err = w.deleteRoutes(ctx, count); err != nil {
			return err
		}
		log.Printf("%d routes, CPU: %s to create, %s for a pass, %s to delete", count, s.create, s.list, s.remove)
		return nil
	})
	return s, err
}

func (b *bench) routeGrowth(ctx context.Context) (err error) {
	if !b.ours {
		b.report.note("Routes are left out: the binary is not this project's.")
		return nil
	}
	few := b.routes / growthFactor
	large, small := make([]routeSample, b.runs), make([]routeSample, b.runs)
	for i := range b.runs {
		if large[i], err = b.routeOnce(ctx, b.routes); err != nil {
			return err
		}
		if small[i], err = b.routeOnce(ctx, few); err != nil {
			return err
		}
	}
	grown := func(what string, cpu func(routeSample) float64) row {
		return grownRow("routes", what, few, b.routes, each(small, cpu), each(large, cpu))
	}
	b.report.add(
		grown("CPU to create them", func(s routeSample) float64 { return s.create.Seconds() }),
		grown("CPU of a pass that changes nothing", func(s routeSample) float64 { return s.list.Seconds() }),
		grown("CPU to delete them", func(s routeSample) float64 { return s.remove.Seconds() }))
	b.report.note("Routes: one for each Node, beside as many foreign ones on the same router.")
	return nil
}
