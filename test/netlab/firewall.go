package netlab

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"oxide-ccm/test/simctl"
)

// Inbound returns an operator's rule for the whole VPC, at the priority of Oxide's defaults.
func Inbound(name, action string, filters simctl.FirewallFilters) simctl.FirewallRule {
	return simctl.FirewallRule{
		Name: name, Status: "enabled", Direction: "inbound", Action: action, Priority: 65534,
		Targets: []simctl.Target{{Type: "vpc", Value: simctl.DefaultVPC}}, Filters: filters,
	}
}

// firewallRules renders the simulator's firewall rules for nft(8), by direction.
func firewallRules(state simctl.State) (map[string][]string, error) {
	byDirection := map[string][]string{}
	for _, vpc := range state.VPCs {
		scope := vpcScope{vpc, state.Instances}
		for _, rule := range slices.SortedStableFunc(slices.Values(vpc.FirewallRules), precedence) {
			for _, f := range []family{ipv4, ipv6} {
				lines, err := scope.translateRule(rule, f)
				if err != nil {
					return nil, fmt.Errorf("firewall rule %s: %w", rule.Name, err)
				}
				byDirection[rule.Direction] = append(byDirection[rule.Direction], lines...)
			}
		}
	}
	return byDirection, nil
}

// precedence puts the lower priority number first, and in a tie "deny" before "allow".
func precedence(a, b simctl.FirewallRule) int {
	return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(b.Action, a.Action))
}

// vpcScope resolves the names in one VPC's rules.
type vpcScope struct {
	vpc       simctl.VPC
	instances []simctl.Instance
}

// translateRule gives no lines for a rule that cannot match a packet of the family.
func (s vpcScope) translateRule(rule simctl.FirewallRule, f family) ([]string, error) {
	devices, hosts := s.devices(rule.Targets), f.keep(s.ranges(rule.Filters.Hosts)...)
	if rule.Status != "enabled" || len(devices) == 0 || (len(rule.Filters.Hosts) > 0 && len(hosts) == 0) {
		return nil, nil
	}
	common := f.match() + anyOf("oifname", devices) + anyOf(string(f)+" saddr", hosts)
	if rule.Direction == "outbound" {
		common = f.match() + anyOf("iifname", devices) + anyOf(string(f)+" daddr", hosts)
	}
	verdict := "accept"
	if rule.Action == "deny" {
		verdict = "goto deny"
	}
	verdict += fmt.Sprintf(" comment %q", rule.Name)

	if len(rule.Filters.Protocols) == 0 {
		return []string{common + verdict}, nil
	}
	var lines []string
	for _, protocol := range rule.Filters.Protocols {
		if (protocol.Type == "icmp" && f != ipv4) || (protocol.Type == "icmp6" && f != ipv6) {
			continue
		}
		match, err := matchProtocol(protocol)
		if err != nil {
			return nil, err
		}
		// A sled ignores a rule's ports except for TCP and UDP that the rule names.
		if protocol.Type == "tcp" || protocol.Type == "udp" {
			match += anyOf("th dport", rule.Filters.Ports)
		}
		lines = append(lines, common+match+verdict)
	}
	return lines, nil
}

func matchProtocol(protocol simctl.Protocol) (string, error) {
	name := strings.Replace(protocol.Type, "icmp6", "icmpv6", 1)
	match := "meta l4proto " + name + " "
	var icmp *struct {
		Type int    `json:"icmp_type"`
		Code string `json:"code"`
	}
	if len(protocol.Value) > 0 {
		if err := json.Unmarshal(protocol.Value, &icmp); err != nil {
			return "", err
		}
	}
	if icmp != nil {
		match += fmt.Sprintf("%s type %d ", name, icmp.Type)
		if icmp.Code != "" {
			match += name + " code " + icmp.Code + " "
		}
	}
	return match, nil
}

// anyOf matches a field against a list. As in Oxide, an empty list matches everything.
func anyOf(field string, values []string) string {
	if len(values) == 0 {
		return ""
	}
	return fmt.Sprintf("%s { %s } ", field, strings.Join(values, ", "))
}

// devices returns the links of the NICs whose private address the targets
// cover. No targets means every NIC in the VPC.
func (s vpcScope) devices(targets []simctl.Target) (devices []string) {
	ranges := s.ranges(targets)
	for _, instance := range s.instances {
		for _, nic := range s.nics(instance) {
			covered := func(ip string) bool { return covers(ranges, ip) }
			if len(targets) == 0 || slices.ContainsFunc(addresses(nic), covered) {
				devices = append(devices, `"`+device(nic)+`"`)
			}
		}
	}
	return devices
}

// nics returns an instance's NICs in the VPC.
func (s vpcScope) nics(instance simctl.Instance) []simctl.NIC {
	return slices.DeleteFunc(slices.Clone(instance.NICs), func(nic simctl.NIC) bool {
		return instance.Project != s.vpc.Project || nic.VPC != s.vpc.Name
	})
}

// ranges returns the CIDR blocks that targets or hosts stand for. An unknown name stands for none.
func (s vpcScope) ranges(names []simctl.Target) (ranges []string) {
	add := func(texts ...string) {
		for _, text := range texts {
			if ip, err := netip.ParseAddr(text); err == nil {
				text = netip.PrefixFrom(ip, ip.BitLen()).String()
			}
			ranges = append(ranges, netip.MustParsePrefix(text).Masked().String())
		}
	}
	for _, name := range names {
		switch name.Type {
		case "ip", "ip_net":
			add(name.Value)
		case "vpc", "subnet":
			wholeVPC := name == simctl.Target{Type: "vpc", Value: s.vpc.Name}
			if wholeVPC {
				// A sled knows the VPC that a packet came from, whatever its source.
				add(clusterCIDRs...)
			}
			for _, subnet := range s.vpc.Subnets {
				if wholeVPC || name == (simctl.Target{Type: "subnet", Value: subnet.Name}) {
					add(subnet.IPv4Block, subnet.IPv6Block)
				}
			}
		case "instance":
			for _, instance := range s.instances {
				for _, nic := range s.nics(instance) {
					if instance.Name == name.Value {
						add(addresses(nic)...)
					}
				}
			}
		}
	}
	return ranges
}
