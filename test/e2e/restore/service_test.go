package restore_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestAServiceRestoredWithANewUIDKeepsItsAddress(t *testing.T) {
	t.Parallel()
	for name, withStatus := range map[string]bool{"from its manifest": false, "with its saved status": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProduction(t)
			for _, key := range []string{shop, app} {
				saved := p.Service(key)
				p.OK(p.Cluster.ForceDeleteService(t.Context(), key))
				p.CreateService(key)
				if withStatus {
					p.EditService(key, func(service *corev1.Service) { service.Finalizers = saved.Finalizers })
					setStatus(p.Env, key, saved.Status)
				}
			}
			startAs(p.Env, "prod")

			p.requireTakenOverInPlace("prod")
			remove(p.Env, app, shop)
			require.Empty(t, p.FloatingIPs())
			awaitRulesOf(p.Env, "prod")
		})
	}
}

func TestAServiceThatKubectlReplacedGetsItsFinalizerBack(t *testing.T) {
	t.Parallel()
	const manifest = `
apiVersion: v1
kind: Service
metadata: {namespace: web, name: app}
spec:
  type: LoadBalancer
  ports: [{name: tcp-443, port: 443}]
`
	env := fixture.WithWorkers(t, "w1")
	env.StartController(fixture.Brisk())
	env.ServeOn("w1", app)
	// The framework is done with the Service, and sees no reason to look again.
	env.AwaitEvent(app, "EnsuredLoadBalancer")
	env.ResetCounts()

	replaced := fixture.Must(env.Cluster.RunTool(t.Context(), manifest, "kubectl",
		"replace", "--filename=-", "--validate=false", "--output=jsonpath={.metadata.finalizers}"))(t)
	require.Empty(t, replaced.Stdout)
	env.AwaitService(app, "to have its finalizer", func(service *corev1.Service) bool { return len(service.Finalizers) == 1 })
	env.AwaitHolder(app, "w1")
	require.Empty(t, env.OxideWrites())

	remove(env, app)
	require.Empty(t, env.FloatingIPs())
}

func TestAServiceHandedToAnotherClassUnseenIsReleased(t *testing.T) {
	t.Parallel()
	p := newProduction(t)
	p.EditService(app, testbed.ServiceType(corev1.ServiceTypeClusterIP))
	status := p.EditService(app, testbed.ServiceType(corev1.ServiceTypeLoadBalancer), testbed.LoadBalancerClass("example.com/other")).Status
	require.NotEmpty(t, status.Conditions, "ours outlive the change of type")
	theirs := corev1.ServiceStatus{
		LoadBalancer: corev1.LoadBalancerStatus{Ingress: []corev1.LoadBalancerIngress{
			{IP: "192.0.2.50", IPMode: new(corev1.LoadBalancerIPModeProxy)},
			{Hostname: "app.lb.example.com"},
		}},
		Conditions: []metav1.Condition{
			{Type: "example.com/Ready", Status: metav1.ConditionTrue, Reason: "Ready", LastTransitionTime: metav1.Unix(1e9, 0)},
		},
	}
	setStatus(p.Env, app, corev1.ServiceStatus{LoadBalancer: theirs.LoadBalancer, Conditions: append(status.Conditions, theirs.Conditions...)})
	startAs(p.Env, "prod")

	p.AwaitService(app, "to lose our conditions", func(service *corev1.Service) bool { return len(service.Status.Conditions) <= 1 })
	awaitRulesOf(p.Env, "prod", shop)
	p.RequireAtRest()
	require.Equal(t, theirs, p.Service(app).Status)
	require.Len(t, p.FloatingIPs(), 1)
	requireUntouched(p.Env, p.addresses[shop])

	// Our finalizer must not outstay the Service.
	remove(p.Env, app)
}

func TestAServiceDeletedAndCreatedAgainAtOnceDoesNotWaitForItsPredecessor(t *testing.T) {
	t.Parallel()
	// The framework's only worker would wait 20 s for a verdict on the deleted Service.
	const patience = 15 * time.Second
	env := fixture.WithWorkers(t, "w1")
	env.StartController(fixture.Brisk(), fixture.Flags("--concurrent-service-syncs=1"))
	env.ServeOn("w1", app)
	services := env.Cluster.Client.CoreV1().Services("web")

	// The deletion has to overtake the framework, which it does in about one round of three.
	const rounds = 20
	for round := range int32(rounds) {
		key := fmt.Sprintf("web/brief-%d", round)
		manifest := testbed.NewService(key, testbed.Ports(testbed.TCP(8000+round)))
		create := func(ctx context.Context) error {
			_, err := services.Create(ctx, manifest, metav1.CreateOptions{})
			return err
		}
		ctx, cancel := context.WithTimeout(env.Context(), patience)
		t.Cleanup(cancel)
		env.OK(create(ctx))
		env.DeleteService(key)
		env.OK(testbed.Retry(ctx, key+" to be created again", create))
		fixture.Must(env.Cluster.AwaitServed(ctx, env.Sim, key))(t)
	}
	require.Len(t, env.FloatingIPs(), 1+rounds)
}
