// Package monitoring tests the metrics, alerts and dashboard with a real Prometheus, and the detection of data planes.
package monitoring

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/netlab"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const routed = "web/routed"

func TestMain(m *testing.M) { fixture.Main(m) }

func requireProgram(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		netlab.Unavailable(t, "%s is not on PATH (on Debian, `.ci/run install` installs it)", name)
	}
	return path
}

func chartFile(t *testing.T, name string) string {
	t.Helper()
	return fixture.Must(testbed.RepoPath("charts", testbed.ChartName, "files", name))(t)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	return string(fixture.Must(os.ReadFile(path))(t))
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func is(wanted float64) func(float64) bool {
	return func(value float64) bool { return value == wanted }
}

func hasAddress(service *corev1.Service) bool { return len(service.Status.LoadBalancer.Ingress) > 0 }
