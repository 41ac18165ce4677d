package testbed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
)

// StartSimulator starts an Oxide simulator on the cluster's network. It fills
// in Binary, Prefix and Dial where options lacks them. The caller stops it.
func (c *Cluster) StartSimulator(ctx context.Context, options simctl.Options) (sim *simctl.Sim, err error) {
	if options.Binary == "" {
		if options.Binary, err = SimulatorBinary(); err != nil {
			return nil, err
		}
	}
	if options.Prefix == nil && options.Dial == nil {
		options.Prefix, options.Dial = c.Network.Prefix, c.Network.Dial
	}
	ctx, cancel := withDefaultDeadline(ctx)
	defer cancel()
	return simctl.Start(ctx, options)
}

// SimulatorCredentials point a controller at the simulator's default project.
func SimulatorCredentials(sim *simctl.Sim) Credentials {
	return Credentials{Host: sim.URL, Token: simctl.DefaultToken, Project: simctl.DefaultProject}
}

// Serving sets a Service's status beside what the rack says of the addresses in it.
type Serving struct {
	Status corev1.ServiceStatus
	// Addresses are of both kinds, in the order of the status. FloatingIPs are some of them.
	Addresses   []simctl.Address
	FloatingIPs []simctl.FloatingIP `json:"-"`
	// Holders are the sorted names of the instances that have those addresses,
	// provided that the status lists the node entries that go with them and no
	// other. Otherwise it is empty.
	Holders []string
	// Holder is empty unless there is exactly one.
	Holder string
}

// Serving reads a Service and its addresses.
func (c *Cluster) Serving(ctx context.Context, sim *simctl.Sim, key string) (Serving, error) {
	service, err := c.Service(ctx, key)
	if err != nil {
		return Serving{}, err
	}
	serving, agrees := Serving{Status: service.Status}, true
	find := func(kind simctl.AddressKind, ip string) error {
		address, err := sim.Addresses(kind).Get(ip)
		if simctl.IsNotFound(err) {
			agrees = false
			return nil
		}
		serving.Addresses = append(serving.Addresses, address)
		return err
	}
	for _, ip := range FloatingIPs(service) {
		if err := find(simctl.FloatingIPKind, ip); err != nil {
			return Serving{}, err
		}
	}
	serving.FloatingIPs = slices.Clone(serving.Addresses)
	// What remains of these after the node entries are routed addresses.
	direct := ingressIPs(service, corev1.LoadBalancerIPModeVIP)
	if service.Annotations[qualify("publish-node-ip")] != "false" {
		for _, address := range serving.FloatingIPs {
			agrees = agrees && slices.Contains(direct, address.HolderIP)
			direct = slices.DeleteFunc(direct, func(ip string) bool { return ip == address.HolderIP })
		}
	}
	for _, ip := range direct {
		if err := find(simctl.ExternalSubnetKind, ip); err != nil {
			return Serving{}, err
		}
	}
	var holders []string
	for _, address := range serving.Addresses {
		holders = append(holders, address.Holder)
	}
	if agrees && !slices.Contains(holders, "") {
		serving.Holders = slices.Compact(slices.Sorted(slices.Values(holders)))
	}
	if len(serving.Holders) == 1 {
		serving.Holder = serving.Holders[0]
	}
	return serving, nil
}

// AwaitServed polls until the rack and the Service's status agree that it is
// served by one of the named instances, or by any if none is named.
func (c *Cluster) AwaitServed(ctx context.Context, sim *simctl.Sim, key string, holders ...string) (Serving, error) {
	what := "Service " + key + " to be served"
	if len(holders) > 0 {
		what += " by " + strings.Join(holders, " or ")
	}
	return Poll(ctx, what,
		func(ctx context.Context) (Serving, error) { return c.Serving(ctx, sim, key) },
		func(serving Serving) bool {
			return serving.Holder != "" && (len(holders) == 0 || slices.Contains(holders, serving.Holder))
		})
}

// DumpRack describes the simulator's instances, addresses, networks and writes, for a failure report.
func DumpRack(sim *simctl.Sim) string {
	state, stateErr := sim.State()
	writes, writesErr := sim.Writes()
	if err := errors.Join(stateErr, writesErr); err != nil {
		return fmt.Sprintf("reading the simulator: %v\n", err)
	}
	var out strings.Builder
	for _, instance := range firstFew(&out, "Oxide instances", state.Instances) {
		fmt.Fprintf(&out, "%s/%s %s %s %+v\n", instance.Project, instance.Name, instance.ID, instance.State, instance.NICs)
	}
	for _, address := range firstFew(&out, "Oxide addresses", append(state.FloatingIPs, state.ExternalSubnets...)) {
		fmt.Fprintf(&out, "%s/%s %s holder=%q %q\n", address.Project, address.Name, address.IP, address.Holder, address.Description)
	}
	for _, vpc := range firstFew(&out, "Oxide VPCs", state.VPCs) {
		for _, rule := range vpc.FirewallRules {
			fmt.Fprintf(&out, "%s: rule %s %v %v\n", vpc.Name, rule.Name, rule.Targets, rule.Filters)
		}
		for _, router := range vpc.Routers {
			for _, route := range router.Routes {
				fmt.Fprintf(&out, "%s: route %s/%s %v %v\n", vpc.Name, router.Name, route.Name, route.Destination, route.Target)
			}
		}
	}
	fmt.Fprintf(&out, "--- Oxide writes (%d) ---\n", len(writes))
	for _, write := range writes[max(0, len(writes)-tailLines):] {
		fmt.Fprintf(&out, "%s %s: %d\n", write.Time.Format("15:04:05.000"), write, write.Status)
	}
	return out.String()
}
