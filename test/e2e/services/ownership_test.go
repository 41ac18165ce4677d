package services_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestAnotherClustersNamesakeIsNeverTouched(t *testing.T) {
	t.Parallel()
	marked := upstreamDescription + " v=1 uid=7d1c6a0e-52a4-4c0b-9d55-0c1f6b7e8a90 service=web/app cluster=another"
	for name, spec := range map[string]simctl.FloatingIPSpec{
		"it runs upstream":        {Description: upstreamDescription, Holder: "their-node"},
		"it runs us":              {Description: marked, Holder: "their-node"},
		"it is between two nodes": {Description: marked},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := newRack(t)
			fixture.Must(env.Sim.AddInstance("their-node"))(t)
			spec.Name = appName
			theirs := addAddress(env, spec)
			env.StartController(fixture.Brisk())
			env.CreateService(app)

			require.NotEqual(t, theirs.ID, awaitAddress(env, app).ID)
			env.LetResync()
			deleteAndWait(env, app)
			require.Equal(t, []simctl.FloatingIP{theirs}, env.FloatingIPs())
		})
	}
}

func TestServicesWhoseNamesCollideGetAnAddressEach(t *testing.T) {
	t.Parallel()
	long := "web/" + strings.Repeat("x", 55)
	for name, c := range map[string]struct{ cluster, first, second string }{
		"dash in either part":     {"kubernetes", "a-b/c", "a/b-c"},
		"same first 63":           {"kubernetes", long + "-one", long + "-two"},
		"illegal cluster name":    {"9 Prod_EU.example", "web/one", "web/two"},
		"cluster name fills name": {strings.Repeat("c", 62), "web/one", "web/two"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := newRack(t)
			// Both exist at the start, so that they race for the name.
			env.CreateService(c.first)
			env.CreateService(c.second, onPort(80))
			env.StartController(fixture.Brisk(), fixture.Flags("--cluster-name="+c.cluster))

			first, second := awaitAddress(env, c.first), awaitAddress(env, c.second)
			require.NotEqual(t, first.IP, second.IP)
			require.Len(t, env.FloatingIPs(), 2)

			deleteAndWait(env, c.first)
			require.Len(t, env.FloatingIPs(), 1)
			require.Equal(t, second.ID, awaitAddress(env, c.second).ID)
		})
	}
}

func TestARenameAndANewClusterNameAreHarmless(t *testing.T) {
	t.Parallel()
	env, renamed := servedRack(t)
	env.CreateService("web/other", onPort(80))
	other := awaitAddress(env, "web/other")
	env.ResetCounts()
	env.OK(env.Sim.RenameFloatingIP(renamed.ID, "front-door"))
	env.LetResync()
	env.Controller.Stop()
	env.StartController(fixture.Brisk(), fixture.Flags("--cluster-name=renamed"))
	env.LetResync()

	require.Empty(t, env.OxideWrites())
	requireUndisturbed(env, app, renamed)
	requireUndisturbed(env, "web/other", other)

	deleteAndWait(env, app)
	deleteAndWait(env, "web/other")
	require.Empty(t, env.FloatingIPs())
}

func TestARecreatedServiceIsServedUnderThePlainName(t *testing.T) {
	t.Parallel()
	env, _ := servedRack(t)
	deleteAndWait(env, app)
	recreated := env.CreateService(app, testbed.Ports(testbed.UDP(53)))

	require.Contains(t, awaitOnlyAddress(env, appName, "default").Description, string(recreated.UID))
}
