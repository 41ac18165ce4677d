package services_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
)

func TestAnEditPublishesTheNewAddressBeforeTheOldOneIsTouched(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]testbed.ServiceOption{
		"pool":    inPool("internal"),
		"address": testbed.Annotation("floating-ip", "192.0.2.1"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env, old := servedRack(t)
			env.ResetCounts()
			env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.FloatingIPDetach, Hang: true}))
			env.EditService(app, edit)

			env.AwaitFaults(1)
			require.Equal(t, []string{"192.0.2.1"}, testbed.FloatingIPs(env.Service(app)))
			require.NotEmpty(t, env.Serving(app).Holder)
			require.Equal(t, old, reread(env, old))

			env.OK(env.Sim.ClearFaults())
			awaitOnlyAddress(env, appName, "internal")
			env.RequireAtRest()
		})
	}
}

func TestTheOldAddressServesUntilTheNewOneCanBeAttached(t *testing.T) {
	t.Parallel()
	env, old := servedRack(t)
	env.OK(env.Sim.Fail(simctl.FloatingIPAttach, http.StatusServiceUnavailable))
	env.EditService(app, inPool("internal"))

	env.AwaitFaults(1)
	env.LetResync()
	requireUndisturbed(env, app, old)

	// Taking the edit back must not leak the half-made replacement.
	env.EditService(app, inPool("default"))
	require.Equal(t, old.ID, awaitOnlyAddress(env, appName, "default").ID)
}

func TestAnEditThatTheAddressAlreadyMeetsKeepsIt(t *testing.T) {
	t.Parallel()
	env, address := servedRack(t)
	for _, edit := range [][]testbed.ServiceOption{
		{inPool("default"), onPort(8443)},
		{testbed.NoAnnotation("floating-ip-pool"), testbed.Annotation("floating-ip", address.IP)},
		{testbed.NoAnnotation("floating-ip")},
	} {
		env.EditService(app, edit...)
		env.LetResync()
		requireUndisturbed(env, app, address)
	}

	// Having been requested by address has not made it a borrowed one.
	deleteAndWait(env, app)
	require.Empty(t, env.FloatingIPs())
}

func TestAnEditThatCannotBeMetLeavesTheOldAddressServing(t *testing.T) {
	t.Parallel()
	env, address := servedRack(t)
	addPool(env, simctl.PoolSpec{Name: "tiny", Ranges: []string{"192.0.2.200"}})
	addAddress(env, simctl.FloatingIPSpec{Name: "squatter", Pool: "tiny"})

	for _, edit := range []struct{ annotation, value, cause string }{
		{"floating-ip", "198.51.100.7", "198.51.100.7"},
		{"floating-ip-pool", "missing", "missing"},
		{"floating-ip-pool", "tiny", "Insufficient capacity"},
	} {
		env.EditService(app, testbed.NoAnnotation("floating-ip"), testbed.Annotation(edit.annotation, edit.value))
		env.AwaitWarning(app, edit.cause)
		env.LetResync()
		requireUndisturbed(env, app, address)
	}

	env.OK(env.Sim.DeleteFloatingIP("squatter"))
	awaitOnlyAddress(env, appName, "tiny")
}

func TestAMisspeltAnnotationNeverCostsOrLeaksAnAddress(t *testing.T) {
	t.Parallel()
	env, live := servedRack(t)
	misspelt := testbed.Annotation("floating-ip-pol", "internal")
	env.ResetCounts()
	env.EditService(app, misspelt)
	env.CreateService("web/new", onPort(80), misspelt)

	for _, key := range []string{app, "web/new"} {
		env.AwaitWarning(key, "oxide.computer/floating-ip-pol", "oxide.computer/floating-ip-pool")
	}
	env.LetResync()
	require.Empty(t, env.OxideWrites())
	require.Empty(t, env.Service("web/new").Status.LoadBalancer.Ingress)
	requireUndisturbed(env, app, live)

	env.EditService("web/new", testbed.NoAnnotation("floating-ip-pol"), inPool("internal"))
	require.Equal(t, "internal", awaitAddress(env, "web/new").Pool)
}

func TestAChangeOfTypeReleasesTheAddressAndChangingBackGetsOne(t *testing.T) {
	t.Parallel()
	env, _ := servedRack(t)
	for _, kind := range []corev1.ServiceType{corev1.ServiceTypeNodePort, corev1.ServiceTypeClusterIP} {
		env.EditService(app, testbed.ServiceType(kind))
		awaitNoAddresses(env)
		env.AwaitService(app, "to lose its finalizer and its status", func(service *corev1.Service) bool {
			return len(service.Finalizers)+len(service.Status.LoadBalancer.Ingress)+len(service.Status.Conditions) == 0
		})

		env.EditService(app, testbed.ServiceType(corev1.ServiceTypeLoadBalancer))
		awaitOnlyAddress(env, appName, "default")
	}
}
