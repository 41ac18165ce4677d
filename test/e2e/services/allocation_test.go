package services_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestAServiceGetsAMarkedAddressOnTheFirstEligibleNodeByName(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w3"})
	holder := env.AddInitialisedNode(simctl.InstanceSpec{Name: "w2"})
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w4"})
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "a-unready"}, testbed.Ready(corev1.ConditionFalse))
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "a-excluded"}, testbed.Label(corev1.LabelNodeExcludeBalancers, "true"))
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "a-stopped", State: simctl.Stopped})
	env.StartController(fixture.Flags("--cluster-name=prod"))
	service := env.CreateService(app)

	address := awaitAddress(env, app)
	require.Equal(t, []string{"floating_ip_create prod-web-app", "floating_ip_attach prod-web-app w2"}, env.OxideWrites())
	require.Equal(t, simctl.DefaultPool, address.Pool)
	require.True(t, strings.HasPrefix(address.Description, upstreamDescription), address.Description)
	require.Contains(t, address.Description, string(service.UID))
	require.Equal(t, []corev1.LoadBalancerIngress{
		{IP: address.IP, IPMode: new(corev1.LoadBalancerIPModeProxy)},
		{IP: holder.PrimaryNIC().IPv4, IPMode: new(corev1.LoadBalancerIPModeVIP)},
	}, env.Service(app).Status.LoadBalancer.Ingress)
}

func TestAnnotationsChooseTheAddressHoweverTheyAreTyped(t *testing.T) {
	t.Parallel()
	env := newRack(t)
	pools := fixture.Must(env.Sim.State())(t).Pools
	var internalID string
	for _, pool := range pools {
		if pool.Name == "internal" {
			internalID = pool.ID
		}
	}
	cases := []struct {
		annotation, value string
		ipv6              bool
		pool, ip          string
	}{
		{annotation: "floating-ip-pool", value: "internal", pool: "internal"},
		{annotation: "floating-ip-pool", value: " internal\r\n", pool: "internal"},
		{annotation: "floating-ip-pool", value: internalID, pool: "internal"},
		{annotation: "floating-ip-pool", value: strings.ToUpper(internalID), pool: "internal"},
		{annotation: "floating-ip-pool", value: "", pool: "default"},
		{annotation: "floating-ip", value: "  ", pool: "default"},
		{annotation: "floating-ip", value: "192.0.2.77", pool: "internal", ip: "192.0.2.77"},
		{annotation: "floating-ip", value: " 203.0.113.77\n", pool: "default", ip: "203.0.113.77"},
		{annotation: "floating-ip", value: "2001:DB8::AB", ipv6: true, pool: "six", ip: "2001:db8::ab"},
		{annotation: "floating-ip", value: "2001:0db8:0000:0000:0000:0000:0000:00cd", ipv6: true, pool: "six", ip: "2001:db8::cd"},
		{annotation: "floating-ip-version", value: "v4", pool: "default"},
		{annotation: "floating-ip-version", value: "V4", pool: "default"},
		{annotation: "floating-ip-version", value: "IPv4 ", pool: "default"},
		{annotation: "floating-ip-version", value: "v6", ipv6: true, pool: "six"},
		{annotation: "floating-ip-version", value: "IPv6", ipv6: true, pool: "six"},
	}
	key := func(i int) string { return fmt.Sprintf("web/case-%d", i) }
	for i, c := range cases {
		options := []testbed.ServiceOption{onPort(int32(8000 + i)), testbed.Annotation(c.annotation, c.value)}
		if c.ipv6 {
			options = append(options, ipv6Only)
		}
		env.CreateService(key(i), options...)
	}
	env.StartController(fixture.Brisk())

	for i, c := range cases {
		address := awaitAddress(env, key(i))
		require.Equal(t, c.pool, address.Pool, "%+v", c)
		if c.ip != "" {
			require.Equal(t, []string{c.ip}, testbed.FloatingIPs(env.Service(key(i))), "%+v", c)
		}
	}
	env.RequireAtRest()
	require.Len(t, env.FloatingIPs(), len(cases))
	require.Empty(t, env.Events(testbed.EventFilter{Reason: "InvalidAnnotation"}))
}

func TestTidyingAnAnnotationChangesNothing(t *testing.T) {
	t.Parallel()
	env, address := servedRack(t, ipv6Only, testbed.Annotation("floating-ip", "2001:DB8:0::AB "))
	env.ResetCounts()
	env.EditService(app, testbed.Annotation("floating-ip", "2001:db8::ab"), inPool(""))

	env.LetResync()
	require.Empty(t, env.OxideWrites())
	requireUndisturbed(env, app, address)
}

func TestACapitalisedTrueIsTrue(t *testing.T) {
	t.Parallel()
	env, address := servedRack(t, testbed.Annotation("floating-ip-retain", " True\n"))
	deleteAndWait(env, app)

	require.Empty(t, reread(env, address).Holder)
}

func TestAmbiguousAnnotationsAreNamedWithWhatTheyAccept(t *testing.T) {
	t.Parallel()
	env := newRack(t)
	cases := map[string]struct {
		annotations map[string]string
		mentions    []string
	}{
		"web/version":  {map[string]string{"floating-ip-version": "both"}, []string{"floating-ip-version", "v4", "v6"}},
		"web/cidr":     {map[string]string{"floating-ip": "203.0.113.0/24"}, []string{"oxide.computer/floating-ip", "address"}},
		"web/octal":    {map[string]string{"floating-ip": "203.0.113.010"}, []string{"oxide.computer/floating-ip", "address"}},
		"web/pool":     {map[string]string{"floating-ip-pool": "my pool"}, []string{"floating-ip-pool", "name"}},
		"web/retain":   {map[string]string{"floating-ip-retain": "maybe"}, []string{"floating-ip-retain", "true", "false"}},
		"web/conflict": {map[string]string{"floating-ip-pool": "internal", "floating-ip-version": "v4"}, []string{"floating-ip-pool", "floating-ip-version"}},
	}
	for key, c := range cases {
		var options []testbed.ServiceOption
		for annotation, value := range c.annotations {
			options = append(options, testbed.Annotation(annotation, value))
		}
		env.CreateService(key, options...)
	}
	env.StartController(fixture.Brisk())

	for key, c := range cases {
		env.AwaitEvent(key, "InvalidAnnotation", c.mentions...)
	}
	env.LetResync()
	require.Empty(t, env.OxideWrites())
}

func TestTheDefaultPoolIsForNewAddressesOfServicesThatNameNone(t *testing.T) {
	t.Parallel()
	env, earlier := servedRack(t)
	env.Controller.Stop()
	env.StartController(fixture.Settings("loadBalancers: {defaultPool: internal, resyncPeriod: 1s}"))
	env.CreateService("web/plain", onPort(80))
	env.CreateService("web/named", onPort(81), inPool("default"))

	require.Equal(t, "internal", awaitAddress(env, "web/plain").Pool)
	require.Equal(t, "default", awaitAddress(env, "web/named").Pool)
	env.LetResync()
	requireUndisturbed(env, app, earlier)
}

func TestOnlyLoadBalancersWithoutAClassAreServed(t *testing.T) {
	t.Parallel()
	env := newRack(t)
	env.StartController(fixture.Brisk())
	untouched := []*corev1.Service{
		env.CreateService("web/classed", testbed.LoadBalancerClass("example.com/other"), inPool("internal")),
		env.CreateService("web/node-port", testbed.ServiceType(corev1.ServiceTypeNodePort), inPool("internal")),
	}
	env.CreateService(app)

	awaitOnlyAddress(env, appName, "default")
	env.LetResync()
	require.Len(t, env.FloatingIPs(), 1)
	for _, service := range untouched {
		key := "web/" + service.Name
		require.Equal(t, service.ResourceVersion, env.Service(key).ResourceVersion, key)
		require.Empty(t, env.Events(testbed.EventFilter{Object: key}))
	}
}

func TestAConvergedClusterWritesNothingEvenAcrossARestart(t *testing.T) {
	t.Parallel()
	env, _ := servedRack(t)
	env.CreateService("web/dual", onPort(80), testbed.Families(corev1.IPFamilyPolicyRequireDualStack))
	env.CreateService("web/broken", onPort(81), testbed.Annotation("floating-ip-version", "five"))
	env.AwaitServed("web/dual")
	env.AwaitWarning("web/broken")
	env.RequireAtRest()

	env.OK(env.Controller.Restart())
	env.LetResync()
	env.LetResync()
	require.Empty(t, env.OxideWrites())
	require.Empty(t, env.KubernetesWrites("nodes", "services"))
}
