package operations

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const (
	addressesMetric = "oxide_ccm_addresses"
	unservedMetric  = "oxide_ccm_unserved_services"
	orphansMetric   = "oxide_ccm_orphaned_addresses"
	retain          = "oxide.computer/floating-ip-retain"
)

// awaitAddresses expects zero for each state that is not given.
func awaitAddresses(env *fixture.Env, counts map[string]float64) {
	env.T.Helper()
	for _, state := range []string{"serving", "stranded", "unattached", "retained", "orphaned"} {
		env.AwaitMetric(addressesMetric, is(counts[state]), `state="`+state+`"`)
	}
}

func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// leaveBehind makes a retained address and an orphan, and leaves the controller stopped.
func leaveBehind(env *fixture.Env) (retained, orphan simctl.FloatingIP) {
	env.T.Helper()
	env.CreateService("old/kept", testbed.Ports(testbed.TCP(81)), testbed.Annotation(retain, "true"))
	env.CreateService("old/lost", testbed.Ports(testbed.TCP(82)))
	retained, orphan = env.AwaitServed("old/kept").FloatingIPs[0], env.AwaitServed("old/lost").FloatingIPs[0]
	env.DeleteService("old/kept")
	env.AwaitServiceGone("old/kept")
	env.Controller.Stop()
	env.OK(env.Cluster.ForceDeleteService(env.T.Context(), "old/lost"))
	return retained, orphan
}

func TestMetricsFollowWhatHappens(t *testing.T) {
	t.Parallel()
	env := withNodes(t, "w1", "w2")
	env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.FloatingIPCreate, Status: http.StatusServiceUnavailable, Times: 1}))
	env.OK(env.Sim.SetTokenExpiry(simctl.DefaultToken, time.Now().Add(time.Hour)))
	startWatchful(env)
	awaitAddresses(env, nil)
	serveEach(env, app)
	awaitAddresses(env, map[string]float64{"serving": 1})
	env.AwaitMetric(requestsMetric, is(1), `operation="floating_ip_create"`, `outcome="unavailable"`)
	env.AwaitMetric(requestsMetric, is(1), `operation="floating_ip_create"`, `outcome="ok"`)
	env.AwaitMetric("oxide_ccm_api_request_duration_seconds_count", is(2), `operation="floating_ip_create"`)
	env.AwaitMetric("oxide_ccm_api_request_duration_seconds_sum", positive, `operation="floating_ip_create"`)
	env.AwaitMetric(healthyMetric, is(1))
	env.AwaitMetric(unservedMetric, is(0))
	env.AwaitMetric(orphansMetric, is(0))

	env.EditNode("w1", testbed.Cordoned(true))
	env.AwaitServed(app, "w2")
	env.AwaitMetric("oxide_ccm_moves_total", is(1), `reason="NodeCordoned"`)
	env.EditNode("w2", testbed.Ready(corev1.ConditionFalse))
	env.AwaitServed(app, "w1")
	env.AwaitMetric("oxide_ccm_moves_total", is(1), `reason="NodeNotReady"`)
	env.AwaitMetric("oxide_ccm_move_duration_seconds_count", is(1), `reason="NodeCordoned"`)
	env.AwaitMetric("oxide_ccm_move_duration_seconds_sum", positive, `reason="NodeCordoned"`)

	env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
	awaitAddresses(env, map[string]float64{"stranded": 1})
	env.AwaitMetric(unservedMetric, is(1))
	env.OK(env.Sim.Fail(simctl.FloatingIPAttach, http.StatusServiceUnavailable))
	env.OK(env.Sim.ForceDetachFloatingIP(env.FloatingIPs()[0].ID))
	awaitAddresses(env, map[string]float64{"unattached": 1})
	env.OK(env.Sim.ClearFaults())
	env.EditNode("w1", testbed.Ready(corev1.ConditionTrue))
	env.AwaitMetric(unservedMetric, is(0))

	page := string(fixture.Must(env.Controller.Metrics(t.Context()))(t))
	reference := fixture.Must(os.ReadFile(fixture.Must(testbed.RepoPath("docs", "reference.md"))(t)))(t)
	require.ElementsMatch(t, captures("(?m)^\\| `(oxide_ccm_\\w+)`", string(reference)), captures(`# TYPE (oxide_ccm_\w+)`, page))
	ours := strings.Join(captures(`(?m)^(oxide_ccm_.*)`, page), "\n")
	for _, value := range captures(`(?:operation|outcome|state|reason)="([^"]*)"`, ours) {
		require.Regexp(t, `^[A-Za-z_]+$`, value, "a label value is not from a fixed set")
	}

	leaveBehind(env)
	env.OK(env.Controller.Restart())
	awaitAddresses(env, map[string]float64{"serving": 1, "retained": 1, "orphaned": 1})
	env.AwaitMetric(orphansMetric, is(1))
}

func TestAStandbyReportsItsCredentialsAndNoAddresses(t *testing.T) {
	t.Parallel()
	env := withNodes(t, "w1")
	startWatchful(env, fixture.LeaderElect())
	serveEach(env, app)
	startWatchful(env, fixture.LeaderElect())
	env.AwaitMetric(healthyMetric, is(1))

	page := fixture.Must(env.Controller.Metrics(t.Context()))(t)
	for _, name := range []string{addressesMetric, unservedMetric, orphansMetric} {
		_, found := page.Sum(name)
		require.False(t, found, name)
	}
	status, _, err := env.Controller.Get(t.Context(), "/metrics", "")
	env.OK(err)
	require.Equal(t, http.StatusForbidden, status)

	env.OK(env.Sim.Stop())
	env.AwaitMetric(healthyMetric, is(0))
	env.AwaitMetric(requestsMetric, positive, `outcome="unreachable"`)
	awaitHealthz(env)
}
