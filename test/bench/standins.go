package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// standIns answer health checks in the nodes' place, each on a loopback address of its own.
// The simulator's default addresses are private ones that may be someone's, so no node gets one.
type standIns struct {
	// port is both the service proxy's and the kubelet's, so that no probe goes to another.
	port     int
	answered atomic.Int64

	mutex  sync.Mutex
	last   netip.Addr
	byName map[string]*standIn
}

type standIn struct {
	http.Server
	silent atomic.Bool
}

func newStandIns() (*standIns, error) {
	port, err := testbed.FreePort()
	return &standIns{port: port, last: netip.MustParseAddr("127.64.0.0"), byName: map[string]*standIn{}}, err
}

// add starts to answer for an instance, and returns the address that it must have.
func (s *standIns) add(name string) (string, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.last = s.last.Next()
	listener, err := net.Listen("tcp", net.JoinHostPort(s.last.String(), strconv.Itoa(s.port)))
	if err != nil {
		return "", err
	}
	node := new(standIn)
	node.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case node.silent.Load():
			<-r.Context().Done()
		case r.URL.Path == "/healthz":
			s.answered.Add(1)
		default:
			http.NotFound(w, r)
		}
	})
	s.byName[name] = node
	go func() { _ = node.Serve(listener) }()
	return s.last.String(), nil
}

// setSilent makes a node take requests and never answer, which is as near as loopback comes to losing them.
func (s *standIns) setSilent(name string, silent bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.byName[name].silent.Store(silent)
}

func (s *standIns) remove(name string) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	defer delete(s.byName, name)
	return s.byName[name].Close()
}

func (s *standIns) close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, node := range s.byName {
		_ = node.Close()
	}
}

// addInstances creates instances on loopback, each with its stand-in.
func (w *world) addInstances(names []string, transitIPs ...string) ([]simctl.Instance, error) {
	specs := make([]simctl.InstanceSpec, len(names))
	for i, name := range names {
		ip, err := w.standIns.add(name)
		if err != nil {
			return nil, err
		}
		specs[i] = simctl.InstanceSpec{Name: name, NICs: simctl.OnLoopback(ip)}
		specs[i].NICs[0].TransitIPs = transitIPs
	}
	return w.sim.CreateInstances(specs)
}

// probes says whether the controller makes health checks. Another project's binary has no such setting.
func (b *bench) probes() bool { return b.healthChecks && b.ours }

// checkProbeTargets must pass before a controller starts with health checks.
func (w *world) checkProbeTargets(ctx context.Context) error {
	instances, rackErr := w.sim.Instances()
	nodes, err := w.nodeClient.List(ctx, metav1.ListOptions{})
	if err = errors.Join(rackErr, err); err != nil {
		return err
	}
	return fixture.AllOnLoopback(instances, nodes.Items)
}

// awaitProbe keeps a run without health checks from counting as one with them, as it would under another --cloud-config.
func (w *world) awaitProbe(ctx context.Context) error {
	if w.controller == nil || !w.probes() {
		return nil
	}
	return w.until(ctx, "a health check", func() (bool, error) { return w.standIns.answered.Load() > 0, nil })
}
