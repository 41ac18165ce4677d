package provider

import (
	"context"

	cloudprovider "k8s.io/cloud-provider"

	"oxide-ccm/go-shim/internal/core"
)

type routes struct{ core *core.Core }

func (r routes) ListRoutes(ctx context.Context, _ string) ([]*cloudprovider.Route, error) {
	ours, err := r.core.ListRoutes(ctx)
	var listed []*cloudprovider.Route
	for _, route := range ours {
		listed = append(listed, &cloudprovider.Route{
			Name: route.Name, TargetNode: route.Node, DestinationCIDR: route.Destination, Blackhole: route.Blackhole,
		})
	}
	return listed, err
}

func (r routes) CreateRoute(ctx context.Context, _, _ string, route *cloudprovider.Route) error {
	return r.core.CreateRoute(ctx, route.TargetNode, route.DestinationCIDR)
}

func (r routes) DeleteRoute(ctx context.Context, _ string, route *cloudprovider.Route) error {
	return r.core.DeleteRoute(ctx, route.Name)
}
