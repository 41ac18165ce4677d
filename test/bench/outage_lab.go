package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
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
	mode   addressMode
	fault  fault
	chart  chartOutput

	workers  []*netlab.Node
	client   *netlab.Client
	services []string
	// workload is nil unless the fault has backends on the nodes.
	workload        *netlab.Workload
	leader, standby *testbed.Controller
	// undo is what a strike leaves for the mend to call.
	undo func()
}

// frontend is an address, and the Service that it belongs to.
type frontend struct {
	simctl.Address
	service string
	target  netlab.Target
}

// newOutageLab has nodes with kube-proxy and a client, and no controller or Service yet.
func (b *bench) newOutageLab(t testing.TB, s site, f fault, chart chartOutput) *outageLab {
	t.Cleanup(func() {
		if err := s.rack.Cluster.Wipe(context.Background()); err != nil {
			t.Errorf("wiping the cluster: %v", err)
		}
	})
	l := &outageLab{Lab: s.rack.NewLab(t, s.account, simctl.Options{}), config: b.config, mode: s.mode, fault: f, chart: chart}
	l.client = l.AddClient(outageClientIP)
	l.OK(l.Sim.AddFirewallRules("", netlab.Inbound("services", "allow", simctl.FirewallFilters{Protocols: []simctl.Protocol{{Type: "tcp"}, {Type: "udp"}}})))
	for _, name := range names("worker", outageWorkers) {
		worker := l.Plug(l.AddInitialisedNode(simctl.InstanceSpec{Name: name}))
		startProxy(worker)
		l.workers = append(l.workers, worker)
	}
	// Set from the start, because the controller goes by how long its reads have been taking.
	l.OK(l.Sim.SetLatency(s.latency))
	return l
}

// serve makes the fault's Services, and starts the controller.
func (l *outageLab) serve() {
	options := []testbed.ServiceOption{l.mode.choose}
	if l.fault.sibling {
		options = append(options, testbed.Annotation("address-count", "2"))
	}
	if l.fault.hasBackends {
		l.workload = l.StartWorkload(l.workers...)
		l.services = []string{l.workload.Expose(serviceName(0), append(options, testbed.Ports(testbed.TCP(outagePort(0))))...)}
	} else {
		// The pod's instance is no Node, so it never fails, and each reply names the holder that it came through.
		pod := l.Plug(fixture.Must(l.Sim.AddInstance("backend"))(l.T)).AddPod("app")
		l.services = names("app", 1)
		if l.fault.fullHolder {
			l.services = names("app", addressesPerInstance)
		}
		for i, name := range l.services {
			l.CreateForPods(name, []*netlab.Pod{pod}, append(options, testbed.Ports(testbed.UDP(outagePort(i))))...)
		}
	}
	l.leader = l.startReplica()
	l.awaitFrontends()
}

// scheduleControlPlane gives etcd and the API server one of chrt(1)'s policies.
func (l *outageLab) scheduleControlPlane(policy string) {
	for _, process := range []*testbed.Process{l.Cluster.Etcd, l.Cluster.APIServer} {
		chrt := testbed.Command{Argv: []string{"chrt", "--all-tasks", policy, "--pid", "0", strconv.Itoa(process.PID())}}
		fixture.Must(chrt.Run(context.Background(), ""))(l.T)
	}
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
	for i, name := range l.services {
		serving := fixture.Await(l.Env, fmt.Sprintf("%s to have %d holders", name, holders),
			func() (testbed.Serving, error) { return l.Cluster.Serving(l.T.Context(), l.Sim, name) },
			func(serving testbed.Serving) bool { return len(serving.Holders) == holders && isSettled(serving) })
		for _, address := range serving.Addresses {
			frontends = append(frontends, frontend{address, name, netlab.UDP(address.IP, outagePort(i))})
		}
	}
	return frontends
}

// isSettled is false while the status is ahead of an attach.
func isSettled(serving testbed.Serving) bool {
	return !slices.ContainsFunc(serving.Addresses, func(address simctl.Address) bool { return address.AttachedTo() == "" })
}
