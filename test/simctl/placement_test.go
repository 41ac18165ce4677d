package simctl_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
)

func TestAntiAffinityGroups(t *testing.T) {
	r := start(t, simctl.Options{})
	id := must(r.AddAntiAffinityGroup(simctl.AntiAffinityGroupSpec{Name: "apart", Policy: simctl.PolicyFail, Members: []string{"w1"}}))
	members := "anti-affinity-groups/" + id + "/members"
	require.Equal(t, http.StatusOK, r.get(members))
	r.ok(r.SetAntiAffinityMembers("apart"))
	require.Equal(t, http.StatusOK, r.get(members))
	require.Equal(t, simctl.Tally{Calls: 2, ItemsListed: 1}, must(r.Counters()).ByOperation[simctl.AntiAffinityMemberList])
	r.ok(r.DeleteAntiAffinityGroup("apart"))
	require.Equal(t, http.StatusNotFound, r.get(members))
}

func TestLoopbackNICs(t *testing.T) {
	r := start(t, simctl.Options{})
	must(r.AddLoopbackSubnet())
	instance := must(r.CreateInstance(simctl.InstanceSpec{Name: "w2", NICs: simctl.OnLoopback("127.1.2.3")}))
	require.Equal(t, "127.1.2.3", instance.PrimaryNIC().IPv4)
}
