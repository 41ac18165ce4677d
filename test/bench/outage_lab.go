package main

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"oxide-ccm/test/netlab"
	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const (
	// With three, an address whose sibling has the second still has somewhere to go.
	outageWorkers  = 3
	outageClientIP = "198.51.100.2"
)

type addressMode struct {
	name   string
	choose testbed.ServiceOption
}

func (m addressMode) String() string { return m.name }

var addressModes = []addressMode{{"nat", testbed.NoAnnotation("address-mode")}, {"routed", testbed.Routed()}}

// outageLab is a site's nodes, Services and controllers for the runs of one fault.
type outageLab struct {
	*netlab.Lab
	config config
	fault  fault
	chart  chartOutput

	workers  []*netlab.Node
	client   *netlab.Client
	services int
	leader   *testbed.Controller
}

// frontend is an address, and the Service that it belongs to.
type frontend struct {
	simctl.Address
	service string
	target  netlab.Target
}

func (b *bench) newOutageLab(t testing.TB, s site, f fault, chart chartOutput) *outageLab {
	t.Cleanup(func() {
		if err := s.rack.Cluster.Wipe(context.Background()); err != nil {
			t.Errorf("wiping the cluster: %v", err)
		}
	})
	l := &outageLab{Lab: s.rack.NewLab(t, s.account, simctl.Options{}), config: b.config, fault: f, chart: chart, services: 1}
	l.client = l.AddClient(outageClientIP)
	l.OK(l.Sim.AddFirewallRules("", netlab.Inbound("services", "allow", simctl.FirewallFilters{Protocols: []simctl.Protocol{{Type: "udp"}}})))
	for _, name := range names("worker", outageWorkers) {
		worker := l.Plug(l.AddInitialisedNode(simctl.InstanceSpec{Name: name}))
		startProxy(worker)
		l.workers = append(l.workers, worker)
	}
	// The pod's instance is no Node, so it never fails, and each reply names the holder that it came through.
	pod := l.Plug(fixture.Must(l.Sim.AddInstance("backend"))(t)).AddPod("app")

	options := []testbed.ServiceOption{s.mode.choose}
	if f.sibling {
		options = append(options, testbed.Annotation("address-count", "2"))
	}
	if f.fullHolder {
		l.services = addressesPerInstance
	}
	for i := range l.services {
		l.CreateForPods(serviceName(i), []*netlab.Pod{pod}, append(options, testbed.Ports(testbed.UDP(outagePort(i))))...)
	}
	// Set from the start, because the controller goes by how long its reads have been taking.
	l.OK(l.Sim.SetLatency(s.latency))
	l.leader = l.startReplica()
	l.awaitFrontends()
	return l
}

func outagePort(service int) int32 { return int32(firstPort + service) }

// startReplica returns once the replica has called Oxide, which its own token shows.
func (l *outageLab) startReplica() *testbed.Controller {
	token := fixture.Must(l.Sim.AddTokenWithRole(simctl.Collaborator))(l.T)
	replica := l.StartController(fixture.LeaderElect(), fixture.Setenv("OXIDE_TOKEN", token),
		fixture.Settings(l.chart.settings), fixture.Flags(slices.Concat(l.chart.flags, l.config.controllerFlags)...))
	fixture.Await(l.Env, "a new replica to call Oxide", l.Sim.Counters,
		func(counters simctl.Counters) bool { return counters.ByToken[token].Calls > 0 })
	return replica
}

// awaitFrontends waits until the rack and each status agree on where the addresses are.
func (l *outageLab) awaitFrontends() (frontends []frontend) {
	holders := 1
	if l.fault.sibling {
		holders = 2
	}
	for i := range l.services {
		name := serviceName(i)
		serving := fixture.Await(l.Env, fmt.Sprintf("%s to have %d holders", name, holders),
			func() (testbed.Serving, error) { return l.Cluster.Serving(l.T.Context(), l.Sim, name) },
			func(serving testbed.Serving) bool { return len(serving.Holders) == holders })
		for _, address := range serving.Addresses {
			frontends = append(frontends, frontend{address, name, netlab.UDP(address.IP, outagePort(i))})
		}
	}
	return frontends
}
