package core

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// DataPlaneObject is a ConfigMap or a DaemonSet that shows which service proxy runs.
type DataPlaneObject struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Reading is what came of getting a DataPlaneObject.
type Reading struct {
	Object  DataPlaneObject `json:"object"`
	Outcome any             `json:"outcome"`
}

type container struct {
	Name    string   `json:"name"`
	Image   string   `json:"image"`
	Command []string `json:"command,omitempty"`
	Args    []string `json:"args,omitempty"`
}

type content struct {
	Data                   map[string]string `json:"data,omitempty"`
	Containers             []container       `json:"containers,omitempty"`
	ObservedGeneration     int64             `json:"observedGeneration,omitempty"`
	DesiredNumberScheduled int32             `json:"desiredNumberScheduled,omitempty"`
}

// Absent means that the object does not exist.
func (o DataPlaneObject) Absent() Reading { return Reading{o, "absent"} }

// Refused means that we may not get the object.
func (o DataPlaneObject) Refused() Reading { return Reading{o, "refused"} }

// Found copies what the core needs of a ConfigMap or a DaemonSet.
func (o DataPlaneObject) Found(object any) Reading {
	var found content
	switch object := object.(type) {
	case *corev1.ConfigMap:
		found.Data = object.Data
	case *appsv1.DaemonSet:
		found.ObservedGeneration, found.DesiredNumberScheduled = object.Status.ObservedGeneration, object.Status.DesiredNumberScheduled
		for _, c := range object.Spec.Template.Spec.Containers {
			found.Containers = append(found.Containers, container{c.Name, c.Image, c.Command, c.Args})
		}
	}
	return Reading{o, fields{"found": found}}
}

// DataPlaneObjects lists the objects to get for ObserveDataPlane.
func (c *Core) DataPlaneObjects(ctx context.Context) ([]DataPlaneObject, error) {
	return ask[[]DataPlaneObject](ctx, c, "dataPlaneObjects", fields{})
}

// ObserveDataPlane replaces what the core knows of the service proxy.
func (c *Core) ObserveDataPlane(ctx context.Context, readings []Reading) error {
	return tell(ctx, c, "observeDataPlane", readings)
}
