package startup_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/testbed/fixture"
)

// Messages of the Rust core.
const (
	alwaysLogged = "Loaded Oxide credentials"
	loggedAtV4   = "Called Oxide"
)

func TestTheCoresLogObeysVerbosity(t *testing.T) {
	t.Parallel()
	for flag, verbose := range map[string]bool{"-v=0": false, "-v=3": false, "-v=4": true} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			env := fixture.New(t)
			env.StartController(fixture.Flags(flag))
			requireWorking(env)
			env.Controller.Stop()

			log := env.Controller.Output()
			require.Regexp(t, `(?m)^I\d{4} .*\] "`+alwaysLogged, log, "klog's format")
			require.Equal(t, verbose, strings.Contains(log, loggedAtV4))
		})
	}
}

func TestEveryLineOfAJSONLogIsJSON(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	env.StartController(fixture.Flags("--logging-format=json", "-v=4"))
	requireWorking(env)
	env.Controller.Stop()

	records := map[any]map[string]any{}
	for line := range strings.Lines(env.Controller.Output()) {
		var record map[string]any
		require.NoError(t, json.Unmarshal([]byte(line), &record), line)
		records[record["msg"]] = record
	}
	require.Subset(t, records[alwaysLogged], map[string]any{"v": 0.0, "project": "demo"})
	require.Subset(t, records[loggedAtV4], map[string]any{"v": 4.0})
}
