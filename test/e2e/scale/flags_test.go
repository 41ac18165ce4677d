package scale_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"oxide-ccm/test/testbed/fixture"
)

// tuning is the part of /configz that the controller gives higher defaults.
type tuning struct {
	Generic                 struct{ ClientConnection struct{ QPS, Burst int } }
	NodeController          struct{ ConcurrentNodeSyncs int }
	NodeLifecycleController struct{ ConcurrentNodeLifecycleSyncs int }
	ServiceController       struct{ ConcurrentServiceSyncs int }
}

func effectiveFlags(env *fixture.Env, flags ...string) map[string]int {
	env.T.Helper()
	controller := env.StartController(fixture.SecurePort(), fixture.Flags(flags...))
	defer controller.Kill()
	got := fixture.Await(env, "/configz", func() (tuning, error) {
		status, body, err := controller.Get(env.T.Context(), "/configz", env.Cluster.AdminToken)
		if err != nil {
			return tuning{}, err
		}
		if status != http.StatusOK {
			return tuning{}, fmt.Errorf("status %d: %s", status, body)
		}
		var page struct {
			Config tuning `json:"cloudcontrollermanager.config.k8s.io"`
		}
		err = json.Unmarshal([]byte(body), &page)
		return page.Config, err
	}, func(got tuning) bool { return got != tuning{} })
	return map[string]int{
		"concurrent-node-syncs":           got.NodeController.ConcurrentNodeSyncs,
		"concurrent-node-lifecycle-syncs": got.NodeLifecycleController.ConcurrentNodeLifecycleSyncs,
		"concurrent-service-syncs":        got.ServiceController.ConcurrentServiceSyncs,
		"kube-api-qps":                    got.Generic.ClientConnection.QPS,
		"kube-api-burst":                  got.Generic.ClientConnection.Burst,
	}
}

func TestAnExplicitFlagWinsOverTheRaisedDefaults(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	// The framework's own defaults are the values most easily mistaken for "not set".
	stock := map[string]int{
		"concurrent-node-syncs": 1, "concurrent-node-lifecycle-syncs": 1, "concurrent-service-syncs": 1, "kube-api-qps": 20, "kube-api-burst": 30,
	}

	raised := effectiveFlags(env)
	var flags []string
	for name, value := range stock {
		assert.Greater(t, raised[name], value, "the default of --%s", name)
		flags = append(flags, fmt.Sprintf("--%s=%d", name, value))
	}
	assert.Equal(t, stock, effectiveFlags(env, flags...))

	raised["kube-api-qps"] = 7
	assert.Equal(t, raised, effectiveFlags(env, "--kube-api-qps=7"), "one flag leaves the other defaults raised")
}

func TestGOGCWinsOverTheLoweredDefault(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	for variable, percent := range map[string]float64{"": 33, "100": 100} {
		controller := env.StartController(fixture.SecurePort(), fixture.Setenv("GOGC", variable))
		env.AwaitMetric("go_gc_gogc_percent", func(got float64) bool { return got == percent })
		controller.Kill()
	}
}
