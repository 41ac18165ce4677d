// Package nodes_test follows Nodes from registration to deletion.
package nodes_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m) }

// holdPeriod spans many passes of a Brisk controller.
const holdPeriod = 2 * time.Second

var notReady = testbed.Ready(corev1.ConditionFalse)

func addInstance(env *fixture.Env, spec simctl.InstanceSpec) simctl.Instance {
	env.T.Helper()
	return fixture.Must(env.Sim.CreateInstance(spec))(env.T)
}

// holdNodes fails if a Node is deleted, or is not as wanted, during holdPeriod.
func holdNodes(env *fixture.Env, what string, wanted func(*corev1.Node) bool, names ...string) {
	env.T.Helper()
	fixture.Hold(env, "no Node fails to "+what, holdPeriod, func() (unwanted *corev1.Node, err error) {
		for _, name := range names {
			if node, err := env.Cluster.Node(env.T.Context(), name); err != nil || !wanted(node) {
				return node, err
			}
		}
		return nil, nil
	}, func(unwanted *corev1.Node) bool { return unwanted == nil })
}

func isShutDown(node *corev1.Node) bool { return testbed.HasTaint(node, testbed.TaintShutdown) }

func isUp(node *corev1.Node) bool { return !isShutDown(node) }

func isWaiting(node *corev1.Node) bool { return testbed.HasTaint(node, testbed.TaintUninitialized) }

func internalIPs(node *corev1.Node) []string {
	return testbed.NodeAddresses(node, corev1.NodeInternalIP)
}

func externalIPs(node *corev1.Node) []string {
	return testbed.NodeAddresses(node, corev1.NodeExternalIP)
}
