package netlab

import (
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
)

func TestPortsCountOnlyForTCPAndUDP(t *testing.T) {
	nic := simctl.NIC{ID: "00000000-0000-4000-8000-000000000001", IPv4: "172.30.0.5"}
	scope := vpcScope{instances: []simctl.Instance{{NICs: []simctl.NIC{nic}}}}
	for protocol, counts := range map[string]bool{"": false, "icmp": false, "tcp": true, "udp": true} {
		rule := simctl.FirewallRule{Status: "enabled", Filters: simctl.FirewallFilters{Ports: []string{"443"}}}
		if protocol != "" {
			rule.Filters.Protocols = []simctl.Protocol{{Type: protocol}}
		}
		lines, err := scope.translateRule(rule, ipv4)
		require.NoError(t, err)
		require.Len(t, lines, 1)
		if counts {
			require.Contains(t, lines[0], "meta l4proto "+protocol+" th dport { 443 }")
		} else {
			require.NotContains(t, lines[0], "dport")
		}
	}
}
