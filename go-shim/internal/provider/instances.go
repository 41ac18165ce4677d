package provider

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"oxide-ccm/go-shim/internal/core"
)

type instances struct{ core *core.Core }

func (i instances) InstanceExists(ctx context.Context, node *corev1.Node) (bool, error) {
	return i.core.InstanceExists(ctx, node)
}

func (i instances) InstanceShutdown(ctx context.Context, node *corev1.Node) (bool, error) {
	return i.core.InstanceShutdown(ctx, node)
}

// InstanceMetadata never returns nil without an error: the framework would dereference it.
func (i instances) InstanceMetadata(ctx context.Context, node *corev1.Node) (*cloudprovider.InstanceMetadata, error) {
	metadata, err := i.core.InstanceMetadata(ctx, node)
	if err != nil {
		return nil, err
	}
	return &cloudprovider.InstanceMetadata{
		ProviderID:    metadata.ProviderID,
		InstanceType:  metadata.InstanceType,
		NodeAddresses: metadata.Addresses,
		Zone:          metadata.Zone,
		Region:        metadata.Region,
	}, nil
}
