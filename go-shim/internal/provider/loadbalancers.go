package provider

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/go-shim/internal/core"
)

type loadBalancers struct{ core *core.Core }

func (l loadBalancers) GetLoadBalancer(ctx context.Context, _ string, service *corev1.Service) (*corev1.LoadBalancerStatus, bool, error) {
	exists, err := l.core.LoadBalancerExists(ctx, service.UID)
	return &service.Status.LoadBalancer, exists, err
}

// GetLoadBalancerName has no caller in the stock controller. Addresses are found by their mark, not by a name.
func (l loadBalancers) GetLoadBalancerName(_ context.Context, _ string, service *corev1.Service) string {
	return service.Namespace + "/" + service.Name
}

// EnsureLoadBalancer returns the status it was handed. The core has published the real one,
// and an unchanged status makes the framework skip its own patch, which has no preconditions.
func (l loadBalancers) EnsureLoadBalancer(ctx context.Context, _ string, service *corev1.Service, _ []*corev1.Node) (*corev1.LoadBalancerStatus, error) {
	return &service.Status.LoadBalancer, l.core.EnsureLoadBalancer(ctx, service)
}

// UpdateLoadBalancer has nothing to do, since the floating-IP loop follows Nodes by itself.
func (loadBalancers) UpdateLoadBalancer(context.Context, string, *corev1.Service, []*corev1.Node) error {
	return nil
}

func (l loadBalancers) EnsureLoadBalancerDeleted(ctx context.Context, _ string, service *corev1.Service) error {
	return l.core.ReleaseLoadBalancer(ctx, service)
}
