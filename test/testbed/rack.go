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

// Serving sets a Service's status beside what the rack says of the floating IPs in it.
type Serving struct {
	Status      corev1.ServiceStatus
	FloatingIPs []simctl.FloatingIP
	// Holder is the instance that has all of those addresses, provided that the
	// status lists its internal addresses too. Otherwise it is empty.
	Holder string
}

// Serving reads a Service and its floating IPs.
func (c *Cluster) Serving(ctx context.Context, sim *simctl.Sim, key string) (Serving, error) {
	service, err := c.Service(ctx, key)
	if err != nil {
		return Serving{}, err
	}
	serving := Serving{Status: service.Status}
	published := FloatingIPs(service)
	for _, ip := range published {
		address, err := sim.FloatingIP(ip)
		if err == nil {
			serving.FloatingIPs = append(serving.FloatingIPs, address)
		} else if !simctl.IsNotFound(err) {
			return Serving{}, err
		}
	}
	holderIPs := HolderIPs(service)
	astray := func(address simctl.FloatingIP) bool {
		return address.HolderID != serving.FloatingIPs[0].HolderID || !slices.Contains(holderIPs, address.HolderIP)
	}
	complete := len(published) > 0 && len(serving.FloatingIPs) == len(published) && len(holderIPs) == len(published)
	if complete && !slices.ContainsFunc(serving.FloatingIPs, astray) {
		serving.Holder = serving.FloatingIPs[0].Holder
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

// DumpRack describes the simulator's instances, floating IPs, networks and writes, for a failure report.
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
	for _, address := range firstFew(&out, "Oxide floating IPs", state.FloatingIPs) {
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
