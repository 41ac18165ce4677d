package main

import (
	"context"
	"fmt"
	"slices"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
)

const (
	serviceName = "nginx"
	serviceKey  = "default/" + serviceName
	movedReason = "FloatingIPMoved"
)

var nodeNames = []string{"node-1", "node-2", "node-3", "node-4"}

type demo struct {
	cluster *testbed.Cluster
	sim     *simctl.Sim
}

func (d *demo) joinNodes(ctx context.Context) error {
	heading("Four Oxide instances join as Nodes, tainted until a cloud controller has seen them")
	if _, err := d.sim.AddInstances(nodeNames...); err != nil {
		return err
	}
	for _, name := range nodeNames {
		if _, err := d.cluster.CreateNode(ctx, name); err != nil {
			return err
		}
	}
	return d.showNodes(ctx)
}

func (d *demo) initialiseNodes(ctx context.Context) error {
	for _, name := range nodeNames {
		if _, err := d.cluster.AwaitNode(ctx, name, "to be initialised", testbed.IsInitialised); err != nil {
			return err
		}
	}
	return d.showNodes(ctx)
}

func (d *demo) serve(ctx context.Context) error {
	heading("A LoadBalancer Service gets a floating IP")
	if _, err := d.createService(ctx); err != nil {
		return err
	}
	fmt.Println("\nEXTERNAL-IP has the floating IP, and the node address that Oxide translates it to.")
	return nil
}

func (d *demo) release(ctx context.Context) error {
	heading("Deleting the Service releases the address")
	// kubectl waits for the finalizer, which has to outlive the address.
	if err := d.kubectl(ctx, "delete", "service", serviceName, "--timeout="+testbed.DefaultTimeout.String()); err != nil {
		return err
	}
	addresses, err := d.showFloatingIPs()
	if err == nil && len(addresses) > 0 {
		return fmt.Errorf("the Service is gone, but %s was not released", addresses[0].IP)
	}
	return err
}

func (d *demo) failOver(ctx context.Context) error {
	heading("The Service is created again, to show a failover")
	before, err := d.createService(ctx)
	if err != nil {
		return err
	}

	heading("Instance " + before.Holder + " stops. Its Node still says Ready, but the address moves")
	if err := d.sim.SetState(before.Holder, simctl.Stopped); err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(nodeNames), func(name string) bool { return name == before.Holder })
	after, err := d.showServed(ctx, others...)
	if err != nil {
		return err
	}
	if was, is := before.FloatingIPs[0].IP, after.FloatingIPs[0].IP; was != is {
		return fmt.Errorf("the address changed from %s to %s", was, is)
	}
	if _, err := d.cluster.AwaitEvent(ctx, testbed.EventFilter{Object: serviceKey, Reason: movedReason}); err != nil {
		return err
	}
	return d.kubectl(ctx, "get", "events", "--field-selector=reason="+movedReason)
}

func (d *demo) createService(ctx context.Context) (testbed.Serving, error) {
	if err := d.kubectl(ctx, "create", "service", "loadbalancer", serviceName, "--tcp=80:80"); err != nil {
		return testbed.Serving{}, err
	}
	return d.showServed(ctx)
}
