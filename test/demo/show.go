package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
)

const nodeColumns = `NAME:.metadata.name` +
	`,TYPE:.metadata.labels.node\.kubernetes\.io/instance-type` +
	`,INTERNAL-IP:.status.addresses[?(@.type=="InternalIP")].address` +
	`,PROVIDER-ID:.spec.providerID` +
	`,TAINTS:.spec.taints[*].key`

func heading(text string) { fmt.Printf("\n== %s\n", text) }

// kubectl prints a command and what it answers.
func (d *demo) kubectl(ctx context.Context, args ...string) error {
	return d.kubectlShownAs(ctx, strings.Join(args, " "), args...)
}

func (d *demo) kubectlShownAs(ctx context.Context, shown string, args ...string) error {
	fmt.Printf("\n$ kubectl %s\n", shown)
	result, err := d.cluster.Kubectl(ctx, args...)
	fmt.Print(result.Stdout)
	return err
}

func (d *demo) showNodes(ctx context.Context) error {
	return d.kubectlShownAs(ctx, "get nodes -o custom-columns=...", "get", "nodes", "-o", "custom-columns="+nodeColumns)
}

// showServed waits until one of the holders, or any node, serves the Service, and shows both sides of that.
func (d *demo) showServed(ctx context.Context, holders ...string) (testbed.Serving, error) {
	serving, err := d.cluster.AwaitServed(ctx, d.sim, serviceKey, holders...)
	if err != nil {
		return serving, err
	}
	if err := d.kubectl(ctx, "get", "service", serviceName); err != nil {
		return serving, err
	}
	_, err = d.showFloatingIPs()
	return serving, err
}

func (d *demo) showFloatingIPs() ([]simctl.FloatingIP, error) {
	addresses, err := d.sim.FloatingIPs()
	if err != nil {
		return nil, err
	}
	if len(addresses) == 0 {
		fmt.Println("\nThe rack has no floating IPs.")
		return nil, nil
	}
	return addresses, showAddresses("Floating IPs", addresses)
}

func showAddresses(kind string, addresses []simctl.Address) error {
	fmt.Printf("\n%s on the rack:\n", kind)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAME\tADDRESS\tINSTANCE")
	for _, address := range addresses {
		fmt.Fprintf(table, "%s\t%s\t%s\n", address.Name, address.IP, address.Holder)
	}
	return table.Flush()
}
