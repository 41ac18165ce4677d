// Package balancing_test checks health checks, several and shared addresses, classes, teams and moves by hand.
package balancing_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m) }

const app = fixture.App

var ready, notReady = testbed.Ready(corev1.ConditionTrue), testbed.Ready(corev1.ConditionFalse)

func count(addresses string) testbed.ServiceOption {
	return testbed.Annotation("address-count", addresses)
}

func tcp(port int32) testbed.ServiceOption { return testbed.Ports(testbed.TCP(port)) }
