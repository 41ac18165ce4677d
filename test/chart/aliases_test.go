package chart

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFlatValuesEqualOurs(t *testing.T) {
	const affinity = "{podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: []}}"
	standard := render(t, chartName, "")
	for flat, ours := range map[string]string{
		"replicaCount: 2": "deployment: {replicas: 2}",
		"replicaCount: 0": "deployment: {replicas: 0}",
		"image: {repository: example.com/ccm, tag: 20260101, pullPolicy: Always}": "deployment: {image: {name: example.com/ccm, tag: '20260101'}, imagePullPolicy: Always}",
		// Our request would be above this limit.
		"resources: {limits: {memory: 100Mi}}":        "deployment: {resources: {requests: null, limits: {memory: 100Mi}}}",
		"nodeSelector: {pool: system}":                "deployment: {nodeSelector: {pool: system}}",
		"affinity: " + affinity:                       "deployment: {affinity: " + affinity + "}",
		"tolerations: [{key: gpu, operator: Exists}]": "deployment: {tolerations: [{key: gpu, operator: Exists}]}",
		"extraArgs: [--v=2]":                          "deployment: {extraArgs: [--v=2]}",
		"credentialsSecret: rack":                     "existingSecret: rack",
	} {
		rendered := render(t, chartName, flat)
		assert.Equal(t, render(t, chartName, ours), rendered, flat)
		assert.NotEqual(t, standard, rendered, flat)
	}
}

func TestEmptyFlatValuesChangeNothing(t *testing.T) {
	assert.Equal(t, render(t, chartName, ""), render(t, chartName,
		`{image: {tag: ""}, resources: {}, nodeSelector: {}, affinity: {}, tolerations: [], extraArgs: [], credentialsSecret: ""}`))
}

func TestOurValuesWinOverFlatOnes(t *testing.T) {
	assert.Equal(t, render(t, chartName, `
deployment:
  replicas: 2
  image: {name: example.com/ccm, tag: "1"}
  nodeSelector: {pool: system, zone: a}
  extraArgs: [--v=4, --v=2]
`), render(t, chartName, `
replicaCount: 3
image: {repository: example.com/oxidecomputer/ccm, tag: 0.9.0}
nodeSelector: {pool: any, zone: a}
extraArgs: [--v=4]
deployment:
  replicas: 2
  image: {name: example.com/ccm, tag: "1"}
  nodeSelector: {pool: system}
  extraArgs: [--v=2]
`))
}

func TestTheChartKnowsItsDefaults(t *testing.T) {
	assert.Equal(t, readFile(t, chartDir+"/values.yaml"), readFile(t, chartDir+"/files/defaults.yaml"), "run: make generate")
}

func TestOxidesImageInTheFlatValuesIsIgnored(t *testing.T) {
	const oxides = "image: {repository: ghcr.io/oxidecomputer/x, tag: 0.9.0, pullPolicy: Always}\n"
	// Like --reuse-values from upstream, this leaves out our defaults.
	const reused = oxides + "admissionPolicy: null\n"
	const named = "deployment: {image: {name: localhost/" + chartName + "}}"
	standard := render(t, chartName, "")
	for _, values := range []string{oxides, oxides + named, reused + named} {
		assert.Equal(t, standard, render(t, chartName, values), values)
	}
	_, err := template(t, chartName, reused+"deployment: {image: null}")
	assert.ErrorContains(t, err, "kept Oxide's own image")
}
