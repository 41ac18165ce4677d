package balancing_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestServicesShareAnAddressUntilTheLastLeaves(t *testing.T) {
	t.Parallel()
	for mode, kind := range map[string]simctl.AddressKind{"nat": simctl.FloatingIPKind, "routed": simctl.ExternalSubnetKind} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			env := fixture.WithWorkers(t, "w1", "w2")
			env.StartController(fixture.Balancing("addressMode: " + mode))
			key := testbed.Annotation("share-address", "dns")
			address := env.ServeOn("w1", "dns/tcp", key, tcp(53))

			env.CreateService("dns/udp", testbed.Ports(testbed.UDP(53)), testbed.LoadBalancerIP(address.IP))
			env.AwaitNotServed("dns/udp", "FloatingIPUnavailable", "dns/tcp", "share-address")
			env.EditService("dns/udp", key)
			require.Equal(t, address.ID, env.AwaitHolder("dns/udp", "w1").Addresses[0].ID)
			env.CreateService("dns/clash", key, tcp(53))
			env.AwaitNotServed("dns/clash", "SharingConflict", "dns/tcp", "TCP/53")
			env.RemoveService("dns/clash")

			env.ResetCounts()
			env.EditNode("w1", notReady)
			env.AwaitHolder("dns/tcp", "w2")
			env.AwaitHolder("dns/udp", "w2")
			require.Equal(t, fixture.MoveWrites(address, "w1", "w2"), env.OxideWrites())

			env.ResetCounts()
			env.RemoveService("dns/tcp")
			env.AwaitOxideWrites(string(kind.Operations().Update) + " " + address.Name)
			require.Contains(t, env.AwaitHolder("dns/udp", "w2").Addresses[0].Description, "service=dns/udp")

			env.OK(env.Controller.Restart())
			env.RemoveService("dns/udp")
			require.Empty(t, fixture.Must(env.Sim.Addresses(kind).List())(t))
		})
	}
}
