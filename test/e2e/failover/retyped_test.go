package failover_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestAnAddressIsAnOrphanOnceItsServiceHasAnotherTypeAndNoFinalizer(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1")
	env.StartController()
	address := env.ServeOn("w1", fixture.App)
	env.Controller.Kill()
	env.EditService(fixture.App, testbed.ServiceType(corev1.ServiceTypeNodePort), func(service *corev1.Service) { service.Finalizers = nil })
	// With our conditions on it, the Service would have its address released at once.
	fixture.Must(env.Cluster.Kubectl(env.Context(), "-n", "web", "patch", "service", "app", "--subresource=status",
		"--type=merge", "-p", `{"status": {"conditions": null}}`))(t)

	env.ResetCounts()
	env.StartController(fixture.Balancing("resyncPeriod: 1s", "orphans: release"))
	env.AwaitEvent("kube-system", "FloatingIPReleased", address.IP, fixture.App)
	env.HoldOxideWrites("floating_ip_detach "+address.Name+" w1", "floating_ip_delete "+address.Name)
}
