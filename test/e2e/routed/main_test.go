// Package routed_test checks Services on external subnets, and the choice between the address modes.
package routed_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m) }

const app = fixture.App

var (
	routed   = testbed.Routed()
	nat      = testbed.Annotation("address-mode", "nat")
	notReady = testbed.Ready(corev1.ConditionFalse)

	quickResync = fixture.Balancing("resyncPeriod: 1s")
)

func subnets(env *fixture.Env) []simctl.Address {
	env.T.Helper()
	return fixture.Must(env.Sim.ExternalSubnets().List())(env.T)
}

func addSubnet(env *fixture.Env, spec simctl.AddressSpec) simctl.Address {
	env.T.Helper()
	return fixture.Must(env.Sim.ExternalSubnets().Add(spec))(env.T)
}

func addSubnetPool(env *fixture.Env, spec simctl.PoolSpec) {
	env.T.Helper()
	fixture.Must(env.Sim.ExternalSubnets().AddPool(spec))(env.T)
}

// awaitOnly waits until the holder serves the Service on one address of this kind.
func awaitOnly(env *fixture.Env, key, holder string, kind simctl.AddressKind) simctl.Address {
	env.T.Helper()
	return fixture.Await(env, fmt.Sprintf("%s to serve %s on one %s", holder, key, kind),
		func() (testbed.Serving, error) { return env.Serving(key), nil },
		func(s testbed.Serving) bool {
			return s.Holder == holder && len(s.Addresses) == 1 && s.Addresses[0].Kind == kind
		}).Addresses[0]
}

// requireIngress requires that the status is these addresses alone, for kube-proxy to program.
func requireIngress(env *fixture.Env, key string, ips ...string) {
	env.T.Helper()
	var ingress []corev1.LoadBalancerIngress
	for _, ip := range ips {
		ingress = append(ingress, corev1.LoadBalancerIngress{IP: ip, IPMode: new(corev1.LoadBalancerIPModeVIP)})
	}
	require.Equal(env.T, ingress, env.Service(key).Status.LoadBalancer.Ingress)
}
