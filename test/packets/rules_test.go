package packets

import (
	"oxide-ccm/test/netlab"
	"oxide-ccm/test/netlab/echo"
	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed/fixture"
)

// labEnforcesRules checks the firewall that the other cases rely on, with no controller.
func labEnforcesRules(s *scene) {
	type (
		rule  = simctl.FirewallRule
		rules = []rule
	)
	named := func(kind, value string) []simctl.Target { return []simctl.Target{{Type: kind, Value: value}} }
	with := func(action string, edit func(*rule)) rule {
		r := netlab.Inbound(action, action, simctl.FirewallFilters{})
		edit(&r)
		return r
	}
	allow := func(edit func(*rule)) rules { return rules{with("allow", edit)} }
	tcp := func(ports ...string) rules {
		return allow(func(r *rule) { r.Filters.Ports, r.Filters.Protocols = ports, []simctl.Protocol{{Type: "tcp"}} })
	}
	allowAll := netlab.Inbound("all", "allow", simctl.FirewallFilters{})
	defaults := fixture.Must(s.Sim.FirewallRules(""))(s.T)
	s.w1, s.w2 = s.addNode(simctl.DualStack()...), s.addNode(simctl.DualStack()...)
	pod := s.w1.AddPod("app")
	neighbour := s.w2.Client()
	judge := func(from *netlab.Client, ip, under string, open bool) {
		from.Await(netlab.TCP(ip, echo.Port), "to be judged rightly under "+under, func(outcome netlab.Outcome) bool {
			return (outcome.Backend == "app") == open && outcome.Firewalled != open
		})
	}

	for _, row := range []struct {
		name  string
		from  *netlab.Client
		rules rules
		open  bool
	}{
		{"no rules", neighbour, nil, false},
		{"the defaults, from inside", neighbour, defaults, true},
		{"the defaults, from a pod", s.w2.AddPod("client").Client(), defaults, true},
		{"the defaults, from outside", s.client, defaults, false},
		{"no targets", s.client, allow(func(r *rule) { r.Targets = nil }), true},
		{"its subnet", s.client, allow(func(r *rule) { r.Targets = named("subnet", simctl.DefaultSubnet) }), true},
		{"its address", s.client, allow(func(r *rule) { r.Targets = named("ip", s.w1.IP) }), true},
		{"another instance", s.client, allow(func(r *rule) { r.Targets = named("instance", "w2") }), false},
		{"an unknown host", neighbour, allow(func(r *rule) { r.Filters.Hosts = named("instance", "w9") }), false},
		{"a known host", neighbour, allow(func(r *rule) { r.Filters.Hosts = named("instance", "w2") }), true},
		{"a range of ports", s.client, tcp("1", "8000-8100"), true},
		{"another port", s.client, tcp("1"), false},
		{"another port and no protocol", s.client, allow(func(r *rule) { r.Filters.Ports = []string{"1"} }), true},
		{"another protocol", s.client, allow(func(r *rule) { r.Filters.Protocols = []simctl.Protocol{{Type: "udp"}} }), false},
		{"a disabled rule", s.client, allow(func(r *rule) { r.Status = "disabled" }), false},
		{"a deny that comes later", s.client, rules{allowAll, with("deny", func(r *rule) { r.Priority++ })}, true},
		{"an outbound deny", neighbour, rules{allowAll, with("deny", func(r *rule) { r.Direction = "outbound" })}, false},
	} {
		s.OK(s.Sim.SetFirewallRules("", row.rules...))
		for _, ip := range pod.IPs {
			judge(row.from, ip, row.name, row.open)
		}
	}

	s.OK(s.Sim.SetFirewallRules("", allow(func(r *rule) { r.Filters.Hosts = named("ip_net", "::/0") })...))
	judge(s.client, pod.IP, "an IPv6 host", false)
	judge(s.client, pod.IPLike(clientIPv6), "an IPv6 host", true)
}
