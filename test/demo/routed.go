package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
)

const routedManifest = `apiVersion: v1
kind: Service
metadata: {name: %s, annotations: {oxide.computer/address-mode: routed}}
spec: {type: LoadBalancer, ports: [{port: 443}]}
`

var routedNames = []string{"blog", "shop"}

func (d *demo) route(ctx context.Context) error {
	heading("Two routed Services share port 443 on one node")
	for _, name := range routedNames {
		if err := d.apply(ctx, fmt.Sprintf(routedManifest, name)); err != nil {
			return err
		}
	}
	var subnets []simctl.Address
	for _, name := range routedNames {
		subnet, err := d.awaitRouted(ctx, name)
		if err != nil {
			return err
		}
		subnets = append(subnets, subnet)
	}
	if err := d.kubectl(ctx, slices.Concat([]string{"get", "service"}, routedNames)...); err != nil {
		return err
	}
	if err := showAddresses("External subnets", subnets); err != nil {
		return err
	}
	holder := subnets[0].Holder
	if holder == "" || subnets[1].Holder != holder {
		return fmt.Errorf("the addresses are on %q and %q, not on one node", holder, subnets[1].Holder)
	}
	fmt.Printf("\nOxide does not translate these, so %s can tell them apart, and EXTERNAL-IP has no node address.\n", holder)
	return nil
}

// awaitRouted waits until a Service is served, and returns the external subnet that its status lists.
func (d *demo) awaitRouted(ctx context.Context, name string) (simctl.Address, error) {
	service, err := d.cluster.AwaitService(ctx, "default/"+name, "to be served on one address", func(service *corev1.Service) bool {
		return len(service.Status.LoadBalancer.Ingress) == 1 &&
			meta.IsStatusConditionTrue(service.Status.Conditions, testbed.AnnotationPrefix+"Served")
	})
	if err != nil {
		return simctl.Address{}, err
	}
	return d.sim.ExternalSubnets().Get(service.Status.LoadBalancer.Ingress[0].IP)
}

func (d *demo) apply(ctx context.Context, manifest string) error {
	path := filepath.Join(d.cluster.Dir, "manifest.yaml")
	if err := os.WriteFile(path, []byte(manifest), 0o600); err != nil {
		return err
	}
	return d.kubectlShownAs(ctx, "apply -f - <<EOF\n"+manifest+"EOF", "apply", "-f", path)
}
