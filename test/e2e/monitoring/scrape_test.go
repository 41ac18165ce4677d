package monitoring

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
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
	app          = `service_namespace="web",service_name="app"`
	expiryMetric = "oxide_ccm_token_expiry_timestamp_seconds"
)

func TestPrometheusFollowsServicesAndTheLeader(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2")
	env.OK(env.Sim.SetTokenExpiry(simctl.DefaultToken, time.Now().Add(48*time.Hour)))
	// The lease outlasts the test, so the standby never leads.
	replica := []fixture.ControllerOption{
		fixture.SecurePort(), fixture.LeaderElect(), fixture.Brisk(), fixture.Flags("--leader-elect-lease-duration=1h"),
	}
	leader := env.StartController(replica...)
	env.AwaitMetric("oxide_ccm_leader", is(1))
	p := startPrometheus(t, env, leader, env.StartController(replica...))

	env.CreateService(fixture.App)
	env.CreateService("web/typo", testbed.Annotation("floating-ip-pool", "missing"))
	env.CreateService("web/foreign", testbed.LoadBalancerClass("example.com/other"))
	address := env.AwaitServed(fixture.App, "w1").FloatingIPs[0].IP
	holder := func(node string) string {
		return fmt.Sprintf(`oxide_ccm_service_holder{%s,address=%q,mode="nat",node=%q}`, app, address, node)
	}
	version := strings.Fields(env.Run("--version").Stdout)[1]
	p.await(2, fmt.Sprintf(`oxide_ccm_build_info{version=%q} == 1`, version))
	p.await(1, `oxide_ccm_leader == 1`)
	p.await(1, `oxide_ccm_service_served{`+app+`} == 1`)
	p.await(1, holder("w1")+" == 1")
	p.await(1, `ALERTS{alertname="OxideCCMServiceUnserved",severity="warning",service_name="typo"}`)
	p.await(1, `ALERTS{alertname="OxideCCMTokenExpiring",alertstate="firing"}`)
	p.await(2, `oxide_ccm_service_served`)

	env.CreateService(routed, testbed.Annotation("address-mode", "routed"), testbed.Annotation("address-count", "2"))
	const routedHolders = `oxide_ccm_service_holder{service_name="routed",mode="routed"}`
	p.await(2, `count by (node) (`+routedHolders+` == 1)`)
	p.await(1, `max(oxide_ccm_addresses{state="serving"}) == 3`)

	env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
	p.await(1, holder("w2")+" == 1")
	p.await(1, `oxide_ccm_service_holder{`+app+`}`)
	// One of its two addresses has nowhere to go, and the other serves.
	p.await(1, `ALERTS{alertname="OxideCCMAddressStranded",service_name="routed",node="w1"}`)
	p.await(1, routedHolders+" == 1")
	p.await(1, `oxide_ccm_service_served{service_name="routed"} == 1`)
	awaitDashboard(t, p)

	env.EditNode("w2", testbed.Ready(corev1.ConditionFalse))
	p.await(1, `ALERTS{alertname="OxideCCMServiceUnserved",severity="critical",`+app+`}`)
	p.await(1, `ALERTS{alertname="OxideCCMAddressStranded",node="w2",`+app+`}`)

	env.DeleteService(fixture.App)
	p.await(0, `{__name__=~"oxide_ccm_.*",`+app+`}`)

	p.await(0, `ALERTS{alertname="OxideCCMNoLeader"}`)
	leader.Kill()
	p.await(1, `ALERTS{alertname="OxideCCMNoLeader"}`)
	p.await(0, `oxide_ccm_service_served`)
}

// awaitDashboard waits until each of the dashboard's queries gives a number.
func awaitDashboard(t *testing.T, p prometheus) {
	t.Helper()
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(readFile(t, chartFile(t, "dashboard.json"))), &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets, panel.Title)
		for _, target := range panel.Targets {
			fixture.Await(p.env, "data in the panel "+panel.Title,
				func() ([]sample, error) { return p.query(strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")) },
				func(samples []sample) bool {
					return slices.ContainsFunc(samples, func(s sample) bool { return s.Value[1] != "NaN" })
				})
		}
	}
}

func TestTheTokensExpiryFollowsTheCredentials(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	soon := time.Now().Add(time.Hour)
	env.OK(env.Sim.SetTokenExpiry(simctl.DefaultToken, soon.Add(time.Hour)))
	env.OK(env.Sim.SetTokenExpiry(fixture.Must(env.Sim.AddTokenOfSameUser(simctl.DefaultToken))(t), soon))
	fixture.Must(env.Sim.AddTokenOfSameUser(simctl.DefaultToken))(t)
	file, credentials := writeFile(t, "token", simctl.DefaultToken), testbed.SimulatorCredentials(env.Sim)
	credentials.Token = ""
	env.StartController(fixture.SecurePort(), fixture.Oxide(credentials), fixture.Setenv("OXIDE_TOKEN_FILE", file))
	env.AwaitMetric(expiryMetric, is(float64(soon.Unix())))

	env.OK(env.Sim.Fail(simctl.AccessTokenList, http.StatusForbidden))
	env.OK(os.Rename(writeFile(t, "token", fixture.Must(env.Sim.AddTokenWithRole(simctl.Collaborator))(t)), file))
	env.AwaitMetric("oxide_ccm_api_requests_total", is(1), `outcome="forbidden"`)
	env.AwaitMetric("oxide_ccm_credentials_healthy", is(1))
	_, found := fixture.Must(env.Controller.Metrics(t.Context()))(t).Sum(expiryMetric)
	require.False(t, found)
	require.NotContains(t, env.Controller.Output(), simctl.AccessTokenList)
}
