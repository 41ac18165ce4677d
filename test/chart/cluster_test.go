// Package chart tests what an operator installs: the Helm chart, the plain
// manifest and the image archive.
package chart

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oxide-ccm/test/testbed"
)

const (
	entrypoint = "/usr/bin/" + chartName
	deadline   = testbed.DefaultTimeout
	tick       = 50 * time.Millisecond
)

// cluster is an API server of one test's own, since a release has
// cluster-wide objects.
type cluster struct{ *testbed.Cluster }

func startCluster(t *testing.T) *cluster {
	t.Helper()
	started, err := testbed.StartCluster(t.Context(), testbed.ClusterOptions{})
	require.NoError(t, err)
	t.Cleanup(started.Stop)
	return &cluster{started}
}

func (c *cluster) tool(t *testing.T, name string, args []string) string {
	t.Helper()
	result, err := c.RunTool(t.Context(), "", name, args...)
	require.NoError(t, err)
	return result.Stdout
}

func (c *cluster) helm(t *testing.T, args ...string) string {
	t.Helper()
	return c.tool(t, "helm", args)
}

func (c *cluster) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return c.tool(t, "kubectl", args)
}

func (c *cluster) deployment(t *testing.T, namespace, name string) *appsv1.Deployment {
	t.Helper()
	deployment, err := c.Client.AppsV1().Deployments(namespace).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return deployment
}

func (c *cluster) version(t *testing.T) string {
	t.Helper()
	info, err := c.Client.Discovery().ServerVersion()
	require.NoError(t, err)
	return info.GitVersion
}

func (c *cluster) installMonitoringCRDs(t *testing.T) {
	t.Helper()
	const crds = "testdata/monitoring-crds.yaml"
	c.kubectl(t, "apply", "-f", crds)
	c.kubectl(t, "wait", "--for=condition=Established", "-f", crds)
}

// tryRun runs a program that needs no cluster, with the pinned helm on PATH.
func tryRun(t *testing.T, program string, args ...string) (string, error) {
	t.Helper()
	helm, err := testbed.Tool("helm")
	require.NoError(t, err)
	if program == "helm" {
		program = helm
	}
	result, err := testbed.Command{
		Argv: append([]string{program}, args...),
		Env: map[string]string{
			"HOME": t.TempDir(),
			"PATH": filepath.Dir(helm) + string(os.PathListSeparator) + os.Getenv("PATH"),
		},
	}.Run(t.Context(), "")
	return result.Stdout, err
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := tryRun(t, program, args...)
	require.NoError(t, err)
	return output
}
