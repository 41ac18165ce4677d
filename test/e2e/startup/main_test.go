// Package startup_test covers how the controller is configured, reaches the rack and takes the lead.
package startup_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/testbed/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m) }

// requireWorking gives the running controller a Node and a Service, and waits until it has dealt with both.
func requireWorking(env *fixture.Env) {
	env.T.Helper()
	env.AddNode("w1")
	env.CreateService(fixture.App)
	env.AwaitInitialised("w1")
	env.AwaitServed(fixture.App, "w1")
}

// writeFile writes a file in a new folder, and returns its path.
func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
