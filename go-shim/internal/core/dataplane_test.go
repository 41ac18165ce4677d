package core

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// The core refuses a field that it does not know, so each one is set here.
func TestTheCoreUnderstandsEveryReading(t *testing.T) {
	c, _ := openOnRack(t)
	objects, err := c.DataPlaneObjects(t.Context())
	must(t, err)

	pods := &appsv1.DaemonSet{Status: appsv1.DaemonSetStatus{ObservedGeneration: 1, DesiredNumberScheduled: 3}}
	pods.Spec.Template.Spec.Containers = []corev1.Container{{Name: "proxy", Image: "proxy:1", Command: []string{"proxy"}, Args: []string{"-v"}}}
	must(t, c.ObserveDataPlane(t.Context(), []Reading{
		objects[0].Found(&corev1.ConfigMap{Data: map[string]string{"config.conf": "mode: ipvs"}}),
		objects[1].Found(pods),
		objects[2].Absent(),
		objects[3].Refused(),
	}))
}
