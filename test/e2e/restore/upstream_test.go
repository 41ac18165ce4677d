package restore_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// servedByUpstream has app as upstream left it, with an address of the plain
// name on w2 or on "bastion", which is no Node.
func servedByUpstream(t *testing.T, description, holder string) (*fixture.Env, simctl.FloatingIP) {
	t.Helper()
	env := fixture.WithWorkers(t, "w1", "w2")
	fixture.Must(env.Sim.AddInstance("bastion"))(t)
	address := fixture.Must(env.Sim.AddFloatingIP(simctl.FloatingIPSpec{Name: "kubernetes-web-app", Description: description, Holder: holder}))(t)
	env.CreateService(app)
	fixture.Must(env.Cluster.PublishService(t.Context(), app, address.IP, address.HolderIP))(t)
	return env, address
}

func plan(env *fixture.Env) string {
	env.T.Helper()
	result := env.Run("plan")
	require.Zero(env.T, result.ExitCode, result.Stderr)
	return result.Stdout
}

func TestAUsersOwnAddressThatUpstreamServedIsBorrowedWhereItIs(t *testing.T) {
	t.Parallel()
	env, address := servedByUpstream(t, "Made by Terraform", "w2")
	require.NotRegexp(t, `(?m)^(create|attach|move|release) `, plan(env))

	env.StartController(fixture.Brisk())
	env.AwaitHolder(app, "w2")
	env.LetResync()
	require.Equal(t, []simctl.FloatingIP{address}, env.Serving(app).FloatingIPs)
	require.Empty(t, env.OxideWrites())
	require.Empty(t, env.Events(testbed.EventFilter{Object: app, Type: corev1.EventTypeWarning}))

	// No annotation asks for it, so only the claim can carry it over a restart.
	env.OK(env.Controller.Restart())
	env.EditNode("w2", testbed.Ready(corev1.ConditionFalse))
	env.AwaitHolder(app, "w1")
	remove(env, app)
	require.Equal(t, append(fixture.MoveWrites(address, "w2", "w1"), "floating_ip_detach "+address.Name+" w1"), env.OxideWrites())
}

func TestPlanAndCheckNameAnAddressThatStartingWouldGiveUp(t *testing.T) {
	t.Parallel()
	env, address := servedByUpstream(t, sentence, "bastion")
	why := app + `.*` + regexp.QuoteMeta(address.IP) + `\b.*(outside|bastion)`
	planned := plan(env)
	require.Regexp(t, `(?m)^create +`+app, planned)
	require.Regexp(t, why, planned)
	require.Regexp(t, `(?m)^(WARN|FAIL) .*`+why, env.Run("check").Stdout)

	env.StartController(fixture.Brisk())
	env.AwaitWarning(app, address.IP)
	require.NotEqual(t, address.IP, env.AwaitHolder(app, "w1").FloatingIPs[0].IP)
	requireUntouched(env, address)
}
