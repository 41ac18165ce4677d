package simctl_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
)

func TestEitherKindOfAddress(t *testing.T) {
	for kind, path := range map[simctl.AddressKind]string{
		simctl.FloatingIPKind: "floating-ips", simctl.ExternalSubnetKind: "external-subnets",
	} {
		t.Run(string(kind), func(t *testing.T) {
			r := start(t, simctl.Options{})
			addresses := r.Addresses(kind)
			now := func() simctl.Address { return must(addresses.Get("192.0.2.0")) }
			must(addresses.AddPool(simctl.PoolSpec{Name: "small", Ranges: []string{"192.0.2.0/30"}}))
			r.ok(addresses.SetPoolDefault("small", true))
			added := must(addresses.Add(simctl.AddressSpec{Name: "old"}))
			require.Equal(t, []any{kind, "192.0.2.0/32", "small"}, []any{added.Kind, added.Block, added.Pool})

			r.ok(addresses.Rename("old", "db"), addresses.Describe("db", "text"), addresses.LeaveAttaching("db", "w1"))
			require.Equal(t, []any{"db", "text", simctl.Attaching}, []any{now().Name, now().Description, now().Attachment})
			r.ok(addresses.Attach("db", "w1"), addresses.LeaveDetaching("db"), addresses.Detach("db"), addresses.ForceAttach("db", "w1"))
			require.Equal(t, "w1", now().AttachedTo())
			require.Contains(t, must(addresses.List()), now())
			require.ErrorContains(t, addresses.Delete("db"), "attached")

			r.ok(r.Inject(simctl.Fault{Operation: kind.Operations().Detach, Address: "db", Status: http.StatusConflict}))
			require.Equal(t, http.StatusConflict, r.post(path+"/db/detach"))
			require.Equal(t, string(kind)+"_detach db w1 (refused)", must(r.Writes())[0].String())

			r.ok(addresses.ForceDetach("db"), addresses.ForceDelete("db"), addresses.SetPoolRanges("small"))
			_, err := addresses.Add(simctl.AddressSpec{Name: "db"})
			require.Regexp(t, "Insufficient capacity|Could not allocate", err)
			r.ok(addresses.RemovePool("small"))
			require.True(t, simctl.IsNotFound(addresses.RemovePool("small")))
		})
	}
}

func TestExternalSubnets(t *testing.T) {
	r := start(t, simctl.Options{})
	subnets := r.ExternalSubnets()
	must(subnets.Add(simctl.AddressSpec{Name: "wide", PrefixLength: 26, Holder: "w1"}))
	require.Equal(t, []string{"198.18.64.0/26"}, must(r.Instance("w1")).ExternalSubnets)
	state := must(r.State())
	require.Equal(t, []string{"wide", simctl.DefaultSubnetPool}, []string{state.ExternalSubnets[0].Name, state.SubnetPools[0].Name})

	must(subnets.AddPool(simctl.PoolSpec{Name: "six", Ranges: []string{"2001:db8::/48"}, MinPrefixLength: 64, MaxPrefixLength: 128}))
	require.Equal(t, "2001:db8::/128", must(subnets.Add(simctl.AddressSpec{Name: "first", Pool: "six"})).Block)
	r.ok(r.SetRelease20Allocation(true))
	_, err := subnets.Add(simctl.AddressSpec{Name: "second", Pool: "six"})
	require.ErrorContains(t, err, "already exists")
}
