package testbed_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/testbed"
)

func start(t *testing.T, command testbed.Command) *testbed.Process {
	t.Helper()
	process, err := command.Start(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	return process
}

func TestCommandHidesTheCallersEnvironment(t *testing.T) {
	t.Setenv("OXIDE_TOKEN", "the developer's own")
	result, err := testbed.Command{
		Argv: []string{"sh", "-c", `echo "$OXIDE_TOKEN|$GIVEN"; exit 3`},
		Env:  map[string]string{"GIVEN": "yes"},
	}.Run(t.Context(), "")
	require.Error(t, err)
	require.Equal(t, testbed.Result{Stdout: "|yes\n", ExitCode: 3}, result)
}

func TestACrashEndsAWaitWithTheLog(t *testing.T) {
	process := start(t, testbed.Command{Argv: []string{"sh", "-c", "echo last words >&2; exit 2"}})
	ctx, cancel := process.Watch(t.Context())
	defer cancel()

	err := testbed.Retry(ctx, "nothing", func(context.Context) error { return os.ErrNotExist })
	require.ErrorContains(t, err, "exit status 2")
	require.ErrorContains(t, err, "last words")
	process.Kill()
	require.True(t, process.Crashed())
}

func TestAStopIsNoCrash(t *testing.T) {
	process := start(t, testbed.Command{Argv: []string{"sleep", "600"}})
	process.Stop()
	require.False(t, process.Running())
	require.False(t, process.Crashed())
}

func TestChildrenDieWithAKilledParent(t *testing.T) {
	const childLog = "TESTBED_CHILD_LOG"
	if log := os.Getenv(childLog); log != "" {
		child, err := testbed.Command{Argv: []string{"sleep", "600"}}.Start(log)
		require.NoError(t, err)
		fmt.Println(child.PID())
		_, _ = child.Wait(t.Context())
		return
	}

	parent := start(t, testbed.Command{
		Argv: []string{os.Args[0], "-test.run=^" + t.Name() + "$"},
		Env:  map[string]string{childLog: filepath.Join(t.TempDir(), "child")},
	})
	pid, err := testbed.Poll(t.Context(), "the child's PID",
		func(context.Context) (int, error) { return strconv.Atoi(strings.TrimSpace(parent.Output())) },
		func(int) bool { return true })
	require.NoError(t, err)
	parent.Kill()

	_, err = testbed.Poll(t.Context(), "the child to die", func(context.Context) (string, error) {
		// This is missing once the process is reaped, and empty until then.
		commandLine, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return string(commandLine), nil
	}, func(commandLine string) bool { return commandLine == "" })
	require.NoError(t, err)
}

func TestPollAndHoldShowWhatTheySaw(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	observe := func(context.Context) (map[string]string, error) { return map[string]string{"holder": "w1"}, nil }
	onW2 := func(seen map[string]string) bool { return seen["holder"] == "w2" }

	_, err := testbed.Poll(ctx, "a move", observe, onW2)
	require.ErrorContains(t, err, "waiting for a move")
	require.ErrorContains(t, err, "holder: w1")
	require.ErrorContains(t, testbed.Hold(t.Context(), "w2 holds", time.Hour, observe, onW2), "holder: w1")
}

func TestMetricsSumMatchesWholeNamesAndLabels(t *testing.T) {
	page := testbed.Metrics(`# TYPE calls counter
calls{operation="list",outcome="ok"} 2
calls{operation="view",outcome="ok"} 3
calls{last_outcome="ok",outcome="unreachable"} 7
calls_bucket{outcome="ok"} 100
`)
	sum, found := page.Sum("calls", `outcome="ok"`)
	require.True(t, found)
	require.EqualValues(t, 5, sum)
	_, found = page.Sum("calls", `outcome="denied"`)
	require.False(t, found)
}
