package simctl

import "encoding/json"

// VPC is a VPC and everything in it.
type VPC struct {
	ID            string         `json:"id"`
	Name          string         `json:"name"`
	Project       string         `json:"project"`
	Subnets       []Subnet       `json:"subnets"`
	Routers       []Router       `json:"routers"`
	FirewallRules []FirewallRule `json:"firewall_rules"`
}

// SubnetSpec describes a subnet. A block that is left empty is chosen.
type SubnetSpec struct {
	Name      string `json:"name"`
	VPC       string `json:"vpc,omitempty"`
	IPv4Block string `json:"ipv4_block,omitempty"`
	IPv6Block string `json:"ipv6_block,omitempty"`
}

// Subnet is a VPC subnet.
type Subnet struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	IPv4Block string `json:"ipv4_block"`
	IPv6Block string `json:"ipv6_block"`
	// CustomRouter is a router's name, or empty.
	CustomRouter string `json:"custom_router"`
}

// Router is a VPC router. Kind is "system" or "custom".
type Router struct {
	ID     string  `json:"id"`
	Name   string  `json:"name"`
	Kind   string  `json:"kind"`
	Routes []Route `json:"routes"`
}

// Target is Oxide's {type, value} pair, such as {"instance", "w1"} or
// {"ip_net", "10.244.1.0/24"}.
type Target struct {
	Type  string `json:"type"`
	Value string `json:"value,omitempty"`
}

// Route is a router's route. ID is ignored on input.
type Route struct {
	ID          string `json:"id,omitempty"`
	Name        string `json:"name"`
	Description string `json:"description"`
	Destination Target `json:"destination"`
	Target      Target `json:"target"`
}

// FirewallRule is a rule in Oxide's own shape. It leaves out the ID and
// timestamps, which change with every write, so that rules can be compared.
type FirewallRule struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// Status is "enabled" or "disabled", Direction "inbound" or "outbound", and
	// Action "allow" or "deny".
	Status    string          `json:"status"`
	Direction string          `json:"direction"`
	Action    string          `json:"action"`
	Priority  int             `json:"priority"`
	Targets   []Target        `json:"targets"`
	Filters   FirewallFilters `json:"filters"`
}

// FirewallFilters narrows a rule. An empty list matches everything.
type FirewallFilters struct {
	Hosts []Target `json:"hosts"`
	// Each of Ports is "80" or "80-90".
	Ports     []string   `json:"ports"`
	Protocols []Protocol `json:"protocols"`
}

// Protocol has the Type "tcp", "udp", "icmp" or "icmp6". Only the last two
// have a Value.
type Protocol struct {
	Type  string          `json:"type"`
	Value json.RawMessage `json:"value,omitempty"`
}

// AddVPC creates "name" or "project/name", with a subnet named default, a
// system router and the default firewall rules.
func (s *Sim) AddVPC(vpc string) (VPC, error) { return ask[VPC](s, "add_vpc", vpc) }

// VPC returns one VPC.
func (s *Sim) VPC(vpc string) (VPC, error) { return ask[VPC](s, "vpc", vpc) }

// AddSubnet creates a subnet.
func (s *Sim) AddSubnet(spec SubnetSpec) (Subnet, error) { return ask[Subnet](s, "add_subnet", spec) }

// AddRouter creates a custom router and attaches it to the given subnets.
func (s *Sim) AddRouter(vpc, name string, subnets ...string) error {
	if err := s.do("add_router", args{"vpc": vpc, "name": name}); err != nil {
		return err
	}
	for _, subnet := range subnets {
		if err := s.SetSubnetRouter(vpc, subnet, name); err != nil {
			return err
		}
	}
	return nil
}

// SetSubnetRouter attaches a custom router to a subnet. An empty router
// detaches it.
func (s *Sim) SetSubnetRouter(vpc, subnet, router string) error {
	return s.do("set_subnet_router", args{"vpc": vpc, "subnet": subnet, "router": router})
}

// AddRoute adds a route to a custom router.
func (s *Sim) AddRoute(vpc, router string, route Route) error {
	return s.do("add_route", args{"vpc": vpc, "router": router, "route": route})
}

// DeleteRoute deletes a custom router's route by name.
func (s *Sim) DeleteRoute(vpc, router, route string) error {
	return s.do("delete_route", args{"vpc": vpc, "router": router, "route": route})
}

// Routes returns a router's routes by name.
func (s *Sim) Routes(vpc, router string) ([]Route, error) {
	return ask[[]Route](s, "routes", args{"vpc": vpc, "router": router})
}

// AppliedRules returns the rules in force on an instance's primary NIC, by
// name. They differ from the stored ones if its sled has missed an update.
func (s *Sim) AppliedRules(instance string) ([]FirewallRule, error) {
	return ask[[]FirewallRule](s, "applied_rules", instance)
}

// FirewallRules returns a VPC's stored rules by name.
func (s *Sim) FirewallRules(vpc string) ([]FirewallRule, error) {
	found, err := s.VPC(vpc)
	return found.FirewallRules, err
}

// SetFirewallRules replaces all of a VPC's rules.
func (s *Sim) SetFirewallRules(vpc string, rules ...FirewallRule) error {
	return s.do("set_firewall_rules", ruleArgs(vpc, rules))
}

// AddFirewallRules adds to a VPC's rules in one step, so that it cannot erase
// a controller's concurrent write.
func (s *Sim) AddFirewallRules(vpc string, rules ...FirewallRule) error {
	return s.do("add_firewall_rules", ruleArgs(vpc, rules))
}

// ruleArgs spells out empty lists, since Oxide refuses null for them.
func ruleArgs(vpc string, rules []FirewallRule) args {
	rules = append([]FirewallRule{}, rules...)
	for i := range rules {
		rules[i].Targets = append([]Target{}, rules[i].Targets...)
	}
	return args{"vpc": vpc, "rules": rules}
}
