package balancing_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const (
	ourFinalizer   = "oxide.computer/load-balancer-cleanup"
	stockFinalizer = "service.kubernetes.io/load-balancer-cleanup"
)

var (
	ourClass      = testbed.LoadBalancerClass("oxide.computer/load-balancer")
	onlyOurClass  = fixture.Balancing("serveUnclassed: false")
	clusterIP     = testbed.ServiceType(corev1.ServiceTypeClusterIP)
	loadBalancing = testbed.ServiceType(corev1.ServiceTypeLoadBalancer)
)

func TestOurClassIsServedUnderOurOwnFinalizer(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1")
	// Upstream's role is enough to add and remove it.
	env.StartController(fixture.As(env.Upstream))
	theirs := env.CreateService("web/theirs", testbed.LoadBalancerClass("example.com/other"))
	env.CreateService("web/typo", testbed.LoadBalancerClass("oxide.computer/loadbalancer"))
	env.ServeOn("w1", app, ourClass)
	require.Equal(t, []string{ourFinalizer}, env.Service(app).Finalizers)
	env.AwaitEvent("web/typo", "UnknownClass", "serves oxide.computer/load-balancer")

	t.Log("it is put back after kubectl replace, and goes with a change of type")
	env.EditService(app, func(s *corev1.Service) { s.Finalizers = nil })
	env.AwaitService(app, "to have the finalizer", func(s *corev1.Service) bool { return len(s.Finalizers) == 1 })
	env.EditService(app, clusterIP)
	awaitNoTrace(env, app)
	require.Empty(t, env.FloatingIPs())

	t.Log("a deletion waits for a controller")
	env.EditService(app, loadBalancing, ourClass)
	env.AwaitHolder(app, "w1")
	env.Controller.Stop()
	env.DeleteService(app)
	require.NotNil(t, env.Service(app).DeletionTimestamp)
	env.OK(env.Controller.Restart())
	env.AwaitServiceGone(app)
	require.Empty(t, env.FloatingIPs())
	require.Equal(t, theirs.ResourceVersion, env.Service("web/theirs").ResourceVersion)
	require.Empty(t, env.Events(testbed.EventFilter{Object: app, Type: corev1.EventTypeWarning}))
}

func TestUnclassedServicesAreLeftToAnotherLoadBalancer(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1")
	pending := env.CreateService("web/pending")
	// A second cloud controller, such as that of k3s, uses the stock finalizer too.
	theirs := env.CreateService("web/theirs", tcp(80), func(s *corev1.Service) { s.Finalizers = []string{stockFinalizer} })
	theirs.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: testbed.NodeAddresses(env.Node("w1"), corev1.NodeInternalIP)[0]}}
	theirs = fixture.Must(env.Cluster.Client.CoreV1().Services("web").UpdateStatus(t.Context(), theirs, metav1.UpdateOptions{}))(t)
	env.StartController(onlyOurClass)
	env.ServeOn("w1", app, ourClass)
	env.RemoveService(app)

	require.Empty(t, env.FloatingIPs())
	require.Equal(t, pending.ResourceVersion, env.Service("web/pending").ResourceVersion)
	require.Equal(t, theirs.ResourceVersion, env.Service("web/theirs").ResourceVersion)
	require.Empty(t, env.Events(testbed.EventFilter{Object: "web/pending"}))
	require.Empty(t, env.Events(testbed.EventFilter{Object: "web/theirs"}))
}

func TestSwitchingUnclassedServicesOffAndOnAbandonsNoAddress(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2")
	env.StartController()
	kept := env.ServeOn("w1", app)
	env.ServeOn("w1", "web/deleted", tcp(80))
	env.ServeOn("w1", "web/handed-over", tcp(81))
	env.Controller.Stop()

	env.StartController(onlyOurClass)
	env.AwaitEvent(app, "NoLongerSelected", "serveUnclassed", "still served", "ClusterIP")
	env.EditNode("w1", notReady)
	env.AwaitHolder(app, "w2")
	env.RemoveService("web/deleted")
	env.EditService("web/handed-over", clusterIP)
	awaitNoTrace(env, "web/handed-over")
	require.Len(t, env.FloatingIPs(), 1)
	require.ElementsMatch(t, []string{stockFinalizer, ourFinalizer}, env.Service(app).Finalizers)
	env.Controller.Stop()

	env.StartController()
	env.EditNode("w1", ready)
	env.EditNode("w2", notReady)
	require.Equal(t, kept.ID, env.AwaitHolder(app, "w1").Addresses[0].ID)
	env.RemoveService(app)
	require.Empty(t, env.FloatingIPs())
}

func awaitNoTrace(env *fixture.Env, key string) {
	env.T.Helper()
	env.AwaitService(key, "to have no finalizer and no status", func(s *corev1.Service) bool {
		return len(s.Finalizers)+len(s.Status.Conditions)+len(s.Status.LoadBalancer.Ingress) == 0
	})
}
