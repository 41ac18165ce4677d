package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// testbedFlags are those that the testbed sets, since no pod runs and replicas share a network.
var testbedFlags = []string{"--cloud-provider", "--cloud-config", "--secure-port"}

// chartOutput is how the chart would run the controller.
type chartOutput struct {
	flags    []string
	settings string
}

func renderChart(ctx context.Context, cluster *testbed.Cluster, f fault) (chartOutput, error) {
	chart, err := testbed.RepoPath("charts", testbed.ChartName)
	if err != nil {
		return chartOutput{}, err
	}
	args := []string{"template", fixture.Release, chart}
	if f.twoReplicas {
		args = append(args, "--values="+chart+"/values-two-replicas.yaml")
	}
	if f.settleTime != 0 {
		args = append(args, "--set=settings.loadBalancers.settleTime="+f.settleTime.String())
	}
	render := func(template string, into any) error {
		result, err := cluster.Helm(ctx, append(args, "--show-only=templates/"+template)...)
		if err != nil {
			return err
		}
		return yaml.Unmarshal([]byte(result.Stdout), into)
	}
	var deployment appsv1.Deployment
	var files corev1.ConfigMap
	if err := errors.Join(render("deployment.yaml", &deployment), render("configmap.yaml", &files)); err != nil {
		return chartOutput{}, err
	}
	flags := slices.DeleteFunc(deployment.Spec.Template.Spec.Containers[0].Args, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains(testbedFlags, name)
	})
	return chartOutput{flags: flags, settings: files.Data["settings.yaml"]}, nil
}
