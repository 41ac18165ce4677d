package simctl_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
)

func (r *rack) post(path string) int {
	return r.call(simctl.DefaultToken, http.MethodPost, path+"?project=demo", `{"kind":"instance","parent":"w1"}`)
}

func (r *rack) web() simctl.FloatingIP { return must(r.FloatingIP("web")) }

func TestSagas(t *testing.T) {
	r := start(t, simctl.Options{})
	r.ok(r.Inject(simctl.Fault{Times: 1, NexusDies: true}))
	require.Zero(t, r.post("floating-ips/web/attach"))
	require.Equal(t, []any{simctl.Attaching, "w1", ""}, []any{r.web().Attachment, r.web().Holder, r.web().AttachedTo()})
	r.ok(r.AttachFloatingIP("web", "w1"))
	require.Equal(t, "w1", r.web().AttachedTo())

	r.ok(r.SetSagaTime(time.Hour))
	status := make(chan int, 1)
	go func() { status <- r.post("floating-ips/web/detach") }()
	require.Eventually(t, func() bool { return r.web().Attachment == simctl.Detaching }, 30*time.Second, 5*time.Millisecond)
	require.Equal(t, simctl.Outstanding{Now: 1, Peak: 1}, must(r.Counters()).Detaches["w1"])
	r.ok(r.SetSagaTime(0))
	require.Equal(t, http.StatusAccepted, <-status)
	require.Equal(t, simctl.Detached, r.web().Attachment)
	r.ok(r.LeaveAttaching("web", "w1"))
	require.Equal(t, simctl.Attaching, r.web().Attachment)
}

func TestSleds(t *testing.T) {
	r := start(t, simctl.Options{})
	w1 := func() simctl.Instance { return must(r.Instance("w1")) }
	must(r.CreateInstance(simctl.InstanceSpec{Name: "w2", Sled: "shared"}))
	require.True(t, simctl.IsNotFound(r.KillSled("w2")))
	r.ok(r.AttachFloatingIP("web", "w1"), r.SetSled("w1", "shared"), r.KillSled("shared"), r.SetHangTime(0))
	require.Equal(t, []any{simctl.Running, "shared", true}, []any{w1().State, w1().Sled, w1().SledDead})
	require.Equal(t, http.StatusServiceUnavailable, r.post("floating-ips/web/detach"))
	r.ok(r.ReturnSled("shared", simctl.Unharmed))
	require.ErrorContains(t, r.ReturnSled("shared", simctl.Rebooted), "not dead")

	r.ok(r.SetRestartDelay(time.Hour), r.LeaveDetaching("web"), r.KillSled("shared"), r.ReturnSled("shared", simctl.Rebooted))
	require.Equal(t, simctl.VMLost, w1().Failure)
	r.ok(r.SetRestartDelay(0))
	require.Equal(t, simctl.StartUnwound, w1().Failure)
	r.ok(r.DetachFloatingIP("web"), r.SetRestartCooldown(0))
	require.Equal(t, simctl.Running, w1().State)

	r.ok(r.SetRestartCooldown(time.Hour), r.SetStartUnwound("w1"))
	require.Equal(t, http.StatusBadRequest, r.post("instances/w1/stop"))
	require.True(t, w1().StopIntended)
}

func TestAppliedRules(t *testing.T) {
	r := start(t, simctl.Options{})
	defaults := must(r.FirewallRules(""))
	r.ok(r.SetSledRefusesRules("w1", true), r.SetFirewallRules(""))
	require.Equal(t, defaults, must(r.AppliedRules("w1")))
	r.ok(r.SetSledRefusesRules("w1", false), r.SetFirewallRules(""))
	require.Empty(t, must(r.AppliedRules("w1")))
}
