// Package packets sends real traffic to the Services that the controller
// serves, through the simulator's NAT and firewall and a real kube-proxy.
package packets

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"oxide-ccm/test/netlab"
	"oxide-ccm/test/netlab/echo"
	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const (
	app = fixture.App

	clientIP, clientRange = "198.51.100.2", "198.51.100.0/24"
	strangerIP            = "192.0.2.2"

	holdPeriod = 2 * time.Second
)

var cases = []struct {
	name string
	run  func(*scene)
}{
	{"AClientReachesABackendUntilTheServiceIsDeleted", clientReachesBackend},
	{"TwoServicesOnOnePortReachTheirOwnBackends", twoServicesOnOnePort},
	{"LocalShowsTheClientsAddressAndFollowsItsPod", localShowsClientAddress},
	{"TrafficResumesAfterTheHolderStops", trafficResumes},
	{"ThePortIsClosedUntilTheFirewallIsManaged", closedUntilManaged},
	{"SourceRangesKeepAStrangerOut", sourceRangesKeepStrangerOut},
	{"ThePortStaysOpenAfterAFailover", openAfterFailover},
	{"AnOperatorsDenyRuleWins", operatorsDenyWins},
	{"TheLabEnforcesRulesAsOxideDescribesThem", labEnforcesRules},
}

func TestPackets(t *testing.T) {
	netlab.Require(t, "iptables")
	for _, mode := range []string{"nftables", "iptables"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			rack := netlab.NewRack(t, testbed.ClusterOptions{})
			account := fixture.Must(rack.Cluster.InstallChart(t.Context(), fixture.Release))(t)
			for _, c := range cases {
				t.Run(c.name, func(t *testing.T) { c.run(newScene(t, rack, account, mode)) })
			}
		})
	}
}

// scene is two nodes and a client, under Oxide's default firewall rules.
type scene struct {
	*netlab.Lab
	w1, w2 *netlab.Node
	client *netlab.Client
	mode   string
}

func newScene(t *testing.T, rack *netlab.Rack, account testbed.Account, mode string) *scene {
	t.Cleanup(func() {
		if err := rack.Cluster.Wipe(context.Background()); err != nil {
			t.Errorf("wiping the cluster: %v", err)
		}
	})
	s := &scene{Lab: rack.NewLab(t, account, simctl.Options{}), mode: mode}
	s.w1, s.w2 = s.Plug(s.AddNode("w1")), s.Plug(s.AddNode("w2"))
	s.client = s.AddClient(clientIP)
	return s
}

// start runs the controller, and then each node's kube-proxy.
func (s *scene) start(options ...fixture.ControllerOption) {
	s.StartController(options...)
	for _, node := range []*netlab.Node{s.w1, s.w2} {
		s.AwaitInitialised(node.Instance.Name)
		node.StartProxy(s.mode)
	}
}

// startOpen is start for a VPC whose operator has opened TCP 443 by hand.
func (s *scene) startOpen() {
	s.OK(s.Sim.AddFirewallRules("", inbound("https", "allow", simctl.FirewallFilters{
		Ports: []string{"443"}, Protocols: []simctl.Protocol{{Type: "tcp"}},
	})))
	s.start()
}

// inbound returns an operator's rule for the whole VPC, at the priority of Oxide's defaults.
func inbound(name, action string, filters simctl.FirewallFilters) simctl.FirewallRule {
	return simctl.FirewallRule{
		Name: name, Status: "enabled", Direction: "inbound", Action: action, Priority: 65534,
		Targets: []simctl.Target{{Type: "vpc", Value: simctl.DefaultVPC}}, Filters: filters,
	}
}

// expose creates a Service for a pod, by default on TCP 443, and returns its floating IP.
func (s *scene) expose(key string, pod testbed.Endpoint, options ...testbed.ServiceOption) string {
	s.T.Helper()
	s.CreateService(key, append(options, func(service *corev1.Service) {
		for i := range service.Spec.Ports {
			service.Spec.Ports[i].TargetPort = intstr.FromInt32(echo.Port)
		}
	})...)
	s.SetEndpoints(key, pod)
	return s.AwaitServed(key).FloatingIPs[0].IP
}

// stopHolder takes w1 off the network and stops its instance. Its Node stays
// Ready, as it would for most of a minute.
func (s *scene) stopHolder(target netlab.Target) {
	s.T.Helper()
	s.AwaitServed(app, "w1")
	s.w1.Unplug()
	require.Empty(s.T, fixture.Must(s.client.Probe(target))(s.T).Backend, "an answer without the holder")
	s.OK(s.Sim.SetState("w1", simctl.Stopped))
}
