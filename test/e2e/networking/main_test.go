// Package networking tests managed firewall rules and pod routes, end to end.
package networking

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed/fixture"
)

const (
	app = fixture.App
	// mark starts the description of each rule and route of the controller's.
	mark        = "Managed by oxide-cloud-controller-manager. v=1 "
	quickResync = "loadBalancers: {resyncPeriod: 1s}\n"
)

func TestMain(m *testing.M) { fixture.Main(m) }

// awaitList waits until observe returns exactly the wanted lines, in any order.
func awaitList(env *fixture.Env, what string, observe func() []string, wanted []string) {
	env.T.Helper()
	wanted = slices.Sorted(slices.Values(wanted))
	fixture.Await(env, fmt.Sprintf("%s %q", what, wanted),
		func() ([]string, error) { return slices.Sorted(slices.Values(observe())), nil },
		func(lines []string) bool { return slices.Equal(lines, wanted) })
}

// hang holds the calls that a fault matches until the returned function is called.
func hang(env *fixture.Env, fault simctl.Fault) (release func()) {
	fault.Hang = true
	id := fixture.Must(env.Sim.AddFault(fault))(env.T)
	return func() { env.OK(env.Sim.RemoveFault(id)) }
}

func setRole(env *fixture.Env, role simctl.Role) {
	env.OK(env.Sim.SetRole(simctl.DefaultToken, simctl.DefaultProject, role))
}

func runJSON[T any](env *fixture.Env, subcommand string, options []fixture.ControllerOption) (answer T, exitCode int) {
	env.T.Helper()
	result := env.Run(subcommand, append(slices.Clone(options), fixture.Flags("-o", "json"))...)
	require.NoError(env.T, json.Unmarshal([]byte(result.Stdout), &answer), result.Stderr)
	return answer, result.ExitCode
}

// plan returns each change and warning as "action object detail".
func plan(env *fixture.Env, options ...fixture.ControllerOption) []string {
	env.T.Helper()
	type row struct{ Action, Object, Detail string }
	answer, exitCode := runJSON[struct{ Changes, Warnings []row }](env, "plan", options)
	require.Zero(env.T, exitCode)
	var rows []string
	for _, r := range append(answer.Changes, answer.Warnings...) {
		rows = append(rows, strings.Join([]string{r.Action, r.Object, r.Detail}, " "))
	}
	return rows
}

// failedChecks returns each failure as "check subject: detail".
func failedChecks(env *fixture.Env, options ...fixture.ControllerOption) []string {
	env.T.Helper()
	type line struct{ Check, Subject, Status, Detail string }
	answer, exitCode := runJSON[struct{ Checks []line }](env, "check", options)
	var failures []string
	for _, l := range answer.Checks {
		if l.Status == "fail" {
			failures = append(failures, fmt.Sprintf("%s %s: %s", l.Check, l.Subject, l.Detail))
		}
	}
	require.Equal(env.T, len(failures) > 0, exitCode != 0, "exit code %d with failures %q", exitCode, failures)
	return failures
}

// requireLine requires a line that has all the mentions.
func requireLine(t testing.TB, lines []string, mentions ...string) {
	t.Helper()
	hasAll := func(line string) bool {
		return !slices.ContainsFunc(mentions, func(mention string) bool { return !strings.Contains(line, mention) })
	}
	require.True(t, slices.ContainsFunc(lines, hasAll), "no line with %q in %q", mentions, lines)
}
