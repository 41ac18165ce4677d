package testbed

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Endpoint is one pod behind a Service. The zero conditions mean ready.
type Endpoint struct {
	Node string
	// IP matters only where packets flow. One is made up if it is empty.
	IP string
	// NotReady is a pod that fails its readiness probe. A Terminating pod is
	// never ready, but still serves unless it is NotReady too.
	NotReady, Terminating bool
}

// SetEndpoints replaces the endpoints of a Service, with one EndpointSlice for
// each of its families, as kube-controller-manager would.
func (c *Cluster) SetEndpoints(ctx context.Context, key string, endpoints ...Endpoint) error {
	service, err := c.Service(ctx, key)
	if err != nil {
		return err
	}
	client := c.Client.DiscoveryV1().EndpointSlices(service.Namespace)
	for _, family := range service.Spec.IPFamilies {
		slice := NewEndpointSlice(service, family, endpoints...)
		if _, err = client.Create(ctx, slice, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			_, err = client.Update(ctx, slice, metav1.UpdateOptions{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// NewEndpointSlice returns a slice with those of the endpoints that fit the family.
func NewEndpointSlice(service *corev1.Service, family corev1.IPFamily, endpoints ...Endpoint) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace,
			Name:      service.Name + "-" + strings.ToLower(string(family)),
			Labels:    map[string]string{discoveryv1.LabelServiceName: service.Name},
		},
		AddressType: discoveryv1.AddressType(family),
	}
	for _, port := range service.Spec.Ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{
			Name: &port.Name, Protocol: &port.Protocol, Port: new(cmp.Or(port.TargetPort.IntVal, port.Port)),
		})
	}
	v6 := family == corev1.IPv6Protocol
	for i, endpoint := range endpoints {
		madeUp := fmt.Sprintf("10.244.%d.%d", i/250, i%250+1)
		if v6 {
			madeUp = fmt.Sprintf("fd00:244::%x", i+1)
		}
		ip := cmp.Or(endpoint.IP, madeUp)
		if strings.Contains(ip, ":") != v6 {
			continue
		}
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{ip},
			NodeName:  &endpoint.Node,
			Conditions: discoveryv1.EndpointConditions{
				Ready:       new(!endpoint.NotReady && !endpoint.Terminating),
				Serving:     new(!endpoint.NotReady),
				Terminating: &endpoint.Terminating,
			},
		})
	}
	return slice
}
