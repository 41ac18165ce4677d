package restore_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestANewControlPlaneOnTheSameInstancesKeepsTheAddresses(t *testing.T) {
	t.Parallel()
	p := newProduction(t)
	p.OK(p.Cluster.Wipe(t.Context()))
	p.CreateNode("w1")
	p.CreateNode("w2")
	p.CreateService(shop)
	p.CreateService(app)
	startAs(p.Env, "rebuilt")

	p.requireTakenOverInPlace("rebuilt")
}

// newSuccessor has an empty cluster on instances n1 and n2. Production's are gone, so its addresses are unattached.
func newSuccessor(t *testing.T) production {
	t.Helper()
	p := newProduction(t)
	p.OK(p.Cluster.Wipe(t.Context()))
	for key, address := range p.addresses {
		p.OK(p.Sim.DeleteInstance(address.Holder))
		p.addresses[key] = fixture.Must(p.Sim.FloatingIP(address.ID))(t)
	}
	p.AddNode("n1")
	p.AddNode("n2")
	return p
}

func TestAPreviousClustersAddressesWaitForTheirServices(t *testing.T) {
	t.Parallel()
	p := newSuccessor(t)
	p.CreateService(app)
	startAs(p.Env, "next", "prod")
	p.awaitKept(app, "next")

	outlastOrphanGrace(p.Env, "next")
	requireUntouched(p.Env, p.addresses[shop])

	// Asking for the address does not make it a borrowed one.
	p.CreateService(shop, testbed.Annotation("floating-ip", p.addresses[shop].IP))
	p.awaitKept(shop, "next")
	require.Len(t, p.FloatingIPs(), 2)
	require.ElementsMatch(t, []string{"n1:443", "n2:443"}, openings(awaitRulesOf(p.Env, "next", app, shop)))
}

func TestNamingThePreviousClusterLateBringsTheOldAddressBack(t *testing.T) {
	t.Parallel()
	p := newSuccessor(t)
	old := p.addresses[app]
	p.CreateService(app)
	startAs(p.Env, "next")

	p.AwaitWarning(app, old.IP, "previousClusterIDs")
	standIn := p.AwaitServed(app).FloatingIPs[0]
	require.NotEqual(t, old.IP, standIn.IP)
	requireUntouched(p.Env, old)

	startAs(p.Env, "next", "prod")
	p.awaitKept(app, "next")
	fixture.Await(p.Env, "the stand-in to be released", p.Sim.FloatingIPs, func(all []simctl.FloatingIP) bool { return len(all) == 2 })
	require.Equal(t, old.Name, p.awaitKept(app, "next").Name)
	requireUntouched(p.Env, p.addresses[shop])
}
