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

// A floating IP stands for its holder's primary address, on every port, and
// leaves the source alone. The firewall is stateful and sees packets after
// that. Unmatched outbound packets pass, and unmatched inbound ones do not.
const rulesetFormat = `add table ip rack
flush table ip rack
table ip rack {
set dropped { type ipv4_addr . inet_service; flags dynamic; }
chain deny {
meta l4proto { tcp, udp } add @dropped { ip saddr . th sport }
drop
}
chain floating {
type nat hook prerouting priority dstnat;
%s
}
chain outbound {
type filter hook forward priority filter;
ct state established,related accept
%s
}
chain inbound {
type filter hook forward priority filter + 1;
ct state established,related accept
%s
oifname "nic-*" goto deny
}
}
`

// translate renders the simulator's attachments and firewall rules for nft(8).
func translate(state simctl.State) (string, error) {
	var translations []string
	for _, address := range state.FloatingIPs {
		if address.HolderIP != "" && netip.MustParseAddr(address.IP).Is4() {
			translations = append(translations, fmt.Sprintf("ip daddr %s dnat to %s", address.IP, address.HolderIP))
		}
	}
	byDirection := map[string][]string{}
	for _, vpc := range state.VPCs {
		scope := vpcScope{vpc, state.Instances}
		for _, rule := range slices.SortedStableFunc(slices.Values(vpc.FirewallRules), precedence) {
			lines, err := scope.translateRule(rule)
			if err != nil {
				return "", fmt.Errorf("firewall rule %s: %w", rule.Name, err)
			}
			byDirection[rule.Direction] = append(byDirection[rule.Direction], lines...)
		}
	}
	return fmt.Sprintf(rulesetFormat, strings.Join(translations, "\n"),
		strings.Join(byDirection["outbound"], "\n"), strings.Join(byDirection["inbound"], "\n")), nil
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

// translateRule gives no lines for a rule that cannot match an IPv4 packet.
func (s vpcScope) translateRule(rule simctl.FirewallRule) ([]string, error) {
	devices, hosts := s.devices(rule.Targets), s.ranges(rule.Filters.Hosts)
	if rule.Status != "enabled" || len(devices) == 0 || (len(rule.Filters.Hosts) > 0 && len(hosts) == 0) {
		return nil, nil
	}
	common := anyOf("oifname", devices) + anyOf("ip saddr", hosts)
	if rule.Direction == "outbound" {
		common = anyOf("iifname", devices) + anyOf("ip daddr", hosts)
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
		match, err := matchProtocol(protocol)
		if err != nil {
			return nil, err
		}
		// A sled ignores a rule's ports except for TCP and UDP that the rule names.
		if protocol.Type == "tcp" || protocol.Type == "udp" {
			match += anyOf("th dport", rule.Filters.Ports)
		}
		if protocol.Type != "icmp6" {
			lines = append(lines, common+match+verdict)
		}
	}
	return lines, nil
}

func matchProtocol(protocol simctl.Protocol) (string, error) {
	match := "ip protocol " + protocol.Type + " "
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
		match += fmt.Sprintf("icmp type %d ", icmp.Type)
		if icmp.Code != "" {
			match += "icmp code " + icmp.Code + " "
		}
	}
	return match, nil
}

// anyOf matches a field against a list. As in Oxide, an empty list matches everything.
func anyOf[T any](field string, values []T) string {
	if len(values) == 0 {
		return ""
	}
	var texts []string
	for _, value := range values {
		texts = append(texts, fmt.Sprint(value))
	}
	return fmt.Sprintf("%s { %s } ", field, strings.Join(texts, ", "))
}

// devices returns the links of the NICs whose private address the targets
// cover. No targets means every NIC in the VPC.
func (s vpcScope) devices(targets []simctl.Target) (devices []string) {
	ranges := s.ranges(targets)
	for _, instance := range s.instances {
		for _, nic := range s.nics(instance) {
			covers := func(prefix netip.Prefix) bool { return prefix.Contains(netip.MustParseAddr(nic.IPv4)) }
			if len(targets) == 0 || slices.ContainsFunc(ranges, covers) {
				devices = append(devices, `"`+device(nic)+`"`)
			}
		}
	}
	return devices
}

// nics returns an instance's NICs that have an IPv4 address in the VPC.
func (s vpcScope) nics(instance simctl.Instance) []simctl.NIC {
	return slices.DeleteFunc(slices.Clone(instance.NICs), func(nic simctl.NIC) bool {
		return instance.Project != s.vpc.Project || nic.VPC != s.vpc.Name || nic.IPv4 == ""
	})
}

// ranges returns the IPv4 addresses that targets or hosts stand for. An unknown name stands for none.
func (s vpcScope) ranges(names []simctl.Target) (ranges []netip.Prefix) {
	add := func(text string) {
		if !strings.Contains(text, "/") {
			text += "/32"
		}
		if prefix := netip.MustParsePrefix(text); prefix.Addr().Is4() {
			ranges = append(ranges, prefix.Masked())
		}
	}
	for _, name := range names {
		switch name.Type {
		case "ip", "ip_net":
			add(name.Value)
		case "vpc", "subnet":
			for _, subnet := range s.vpc.Subnets {
				if name == (simctl.Target{Type: "vpc", Value: s.vpc.Name}) || name == (simctl.Target{Type: "subnet", Value: subnet.Name}) {
					add(subnet.IPv4Block)
				}
			}
		case "instance":
			for _, instance := range s.instances {
				for _, nic := range s.nics(instance) {
					if instance.Name == name.Value {
						add(nic.IPv4)
					}
				}
			}
		}
	}
	return ranges
}
