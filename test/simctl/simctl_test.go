package simctl_test

import (
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
)

// rack is a simulator with the instance w1 and the floating IP web.
type rack struct {
	*simctl.Sim
	t      *testing.T
	client *http.Client
}

func start(t *testing.T, options simctl.Options) *rack {
	t.Helper()
	options.Binary = must(testbed.SimulatorBinary())
	sim, err := simctl.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, sim.Stop()) })
	must(sim.AddInstance("w1"))
	must(sim.AddFloatingIP(simctl.FloatingIPSpec{Name: "web"}))
	return &rack{Sim: sim, t: t, client: &http.Client{}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rack) ok(errs ...error) {
	r.t.Helper()
	for _, err := range errs {
		require.NoError(r.t, err)
	}
}

// call returns the status of an Oxide API call, or 0 when there was no reply.
func (r *rack) call(token, method, path, body string) int {
	request := must(http.NewRequestWithContext(r.t.Context(), method, r.URL+"/v1/"+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("api-version", simctl.Release20)
	response, err := r.client.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func (r *rack) get(path string) int { return r.call(simctl.DefaultToken, http.MethodGet, path, "") }

func TestServesTLSUnderACommandPrefix(t *testing.T) {
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	r := start(t, simctl.Options{
		Prefix:  []string{"env"},
		TLSCert: write("CERTIFICATE", donor.Certificate().Raw),
		TLSKey:  write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey))),
	})
	r.client = donor.Client()
	require.True(t, strings.HasPrefix(r.URL, "https://"), r.URL)
	require.Equal(t, http.StatusOK, r.get("projects/"+simctl.DefaultProject))
}

func TestStartReportsASimulatorThatExits(t *testing.T) {
	options := simctl.Options{Binary: must(testbed.SimulatorBinary()), Listen: "nonsense", Stderr: io.Discard}
	_, err := simctl.Start(t.Context(), options)
	require.ErrorContains(t, err, "exit status 2")
}

func TestInstances(t *testing.T) {
	r := start(t, simctl.Options{})
	must(r.AddSubnet(simctl.SubnetSpec{Name: "storage", IPv4Block: "10.1.0.0/24"}))
	created := must(r.CreateInstance(simctl.InstanceSpec{
		Name: "w2", Hostname: "W2.example", CPUs: 2, MemoryBytes: 1 << 30, State: simctl.Stopped, NoAutoRestart: true,
		NICs:         []simctl.NICSpec{{}, {Subnet: "storage", Primary: true, TransitIPs: []string{"10.244.0.0/16"}}},
		EphemeralIPs: []string{"192.0.2.9"},
	}))
	require.Equal(t, created, must(r.Instance(created.ID)))
	require.Equal(t, []any{"W2.example", 2, false}, []any{created.Hostname, created.CPUs, created.AutoRestart})
	require.Equal(t, "10.1.0.5", created.PrimaryNIC().IPv4)
	require.Equal(t, []string{"10.244.0.0/16"}, created.PrimaryNIC().TransitIPs)
	require.Equal(t, []string{"192.0.2.9"}, created.EphemeralIPs)

	require.Len(t, must(r.SetNICs("w2", simctl.DualStack()...)).SNATIPs, 1)
	require.Empty(t, must(r.SetNICs("w2")).NICs)
	r.ok(r.SetCrashing("w1"))
	require.Equal(t, simctl.Stopping, must(r.Instance("demo/w1")).State)
	must(r.AddInstances("w3", "w4"))
	r.ok(r.DeleteInstance("w1"))
	require.True(t, simctl.IsNotFound(r.DeleteInstance("w1")))
	require.Len(t, must(r.Instances()), 3)
}

func TestFloatingIPsAndPools(t *testing.T) {
	r := start(t, simctl.Options{})
	r.ok(r.AttachFloatingIP("web", "w1"), r.RenameFloatingIP("web", "app"), r.DescribeFloatingIP("app", "mine"))
	app := must(r.FloatingIP("203.0.113.1"))
	require.Equal(t, []string{"app", "mine", "w1", "172.30.0.5"}, []string{app.Name, app.Description, app.Holder, app.HolderIP})

	r.ok(r.SetState("w1", simctl.Failed))
	require.ErrorContains(t, r.DetachFloatingIP("app"), "failed state")
	r.ok(r.ForceDetachFloatingIP("app"), r.ForceAttachFloatingIP("app", "w1"))
	require.ErrorContains(t, r.DeleteFloatingIP("app"), "while attached")
	r.ok(r.ForceDeleteFloatingIP("app"))
	require.Empty(t, must(r.FloatingIPs()))

	must(r.AddPool(simctl.PoolSpec{Name: "small", Ranges: []string{"192.0.2.0/30"}}))
	r.ok(r.SetPoolDefault("small", true), r.SetPoolRanges("small", "192.0.2.8"))
	require.Equal(t, "192.0.2.8", must(r.AddFloatingIP(simctl.FloatingIPSpec{Name: "next", Holder: "w1"})).IP)
	r.ok(r.RemovePool(simctl.DefaultPool))
	require.Len(t, must(r.State()).Pools, 1)
}

func TestAccess(t *testing.T) {
	r := start(t, simctl.Options{})
	r.ok(r.AddSilo("other"))
	require.Equal(t, must(r.AddProject("other/demo")), must(r.Project("other/demo")))
	stranger := must(r.AddToken(simctl.TokenSpec{Silo: "other", SiloRole: simctl.Viewer}))
	require.Equal(t, http.StatusNotFound, r.call(stranger, http.MethodGet, "instances/w1?project=demo", ""))
	viewer := must(r.AddTokenWithRole(simctl.Viewer))
	require.Equal(t, http.StatusForbidden, r.call(viewer, http.MethodDelete, "floating-ips/web?project=demo", ""))

	r.ok(r.RevokeToken(simctl.DefaultToken))
	require.Equal(t, http.StatusUnauthorized, r.get("projects/demo"))
	r.ok(r.RestoreToken(simctl.DefaultToken), r.SetRole(simctl.DefaultToken, "", simctl.NoRole))
	require.Equal(t, http.StatusNotFound, r.get("projects/demo"))
	r.ok(r.SetSiloRole(simctl.DefaultToken, simctl.Viewer))
	require.Equal(t, http.StatusOK, r.get("projects/demo"))
	r.ok(r.SetAPIVersion(simctl.Release19))
	require.Equal(t, http.StatusBadRequest, r.get("ping"))
}

func TestRulesAndRoutes(t *testing.T) {
	r := start(t, simctl.Options{})
	defaults := must(r.FirewallRules(""))
	rule := simctl.FirewallRule{
		Name: "web", Status: "enabled", Direction: "inbound", Action: "allow",
		Targets: []simctl.Target{{Type: "instance", Value: "w1"}},
		Filters: simctl.FirewallFilters{Ports: []string{"443"}, Protocols: []simctl.Protocol{{Type: "tcp"}}},
	}
	r.ok(r.SetFirewallRules("", rule), r.AddFirewallRules("", defaults...))
	require.Equal(t, append(defaults, rule), must(r.FirewallRules("")))

	must(r.AddVPC("second"))
	drop := simctl.Route{Name: "hole", Destination: simctl.Target{Type: "ip", Value: "10.0.0.1"}, Target: simctl.Target{Type: "drop"}}
	r.ok(r.AddRouter("second", "k8s", simctl.DefaultSubnet), r.AddRoute("second", "k8s", drop))
	require.Equal(t, "k8s", must(r.VPC("second")).Subnets[0].CustomRouter)
	require.Equal(t, drop.Target, must(r.Routes("second", "k8s"))[0].Target)
	r.ok(r.DeleteRoute("second", "k8s", "hole"))
	require.Empty(t, must(r.Routes("second", "k8s")))
}

func TestFaultsCountersAndWrites(t *testing.T) {
	r := start(t, simctl.Options{})
	must(r.AddInstance("w2"))
	r.ok(r.SetLatency(time.Millisecond), r.SetPageLimit(1), r.LoseReply(simctl.FloatingIPAttach))
	id := must(r.AddFault(simctl.Fault{Operation: simctl.AllWrites, FloatingIP: "web", Delay: time.Millisecond, Status: 503}))
	post := func(action string) int {
		return r.call(simctl.DefaultToken, http.MethodPost, "floating-ips/web/"+action+"?project=demo", `{"kind":"instance","parent":"w1"}`)
	}
	require.Zero(t, post("attach"))
	require.Equal(t, http.StatusServiceUnavailable, post("detach"))
	r.ok(r.RemoveFault(id))
	require.Equal(t, http.StatusAccepted, post("detach"))
	r.ok(r.Fail(simctl.AllOperations, http.StatusTooManyRequests))
	require.Equal(t, http.StatusTooManyRequests, r.get("instances?project=demo"))
	r.ok(r.ClearFaults())
	require.Equal(t, http.StatusOK, r.get("instances?project=demo"))

	var log []string
	for _, write := range must(r.Writes()) {
		log = append(log, write.String())
	}
	require.Equal(t, []string{"floating_ip_attach web w1", "floating_ip_detach web w1 (refused)", "floating_ip_detach web w1"}, log)
	require.Equal(t, simctl.Tally{Calls: 5, Writes: 3, ItemsListed: 1, Faults: 3}, must(r.Counters()).Tally)
	require.Equal(t, 2, must(r.Calls(simctl.InstanceList)))
	r.ok(r.ResetCounters())
	require.Zero(t, must(r.Calls()))
}

func TestTokenExpiry(t *testing.T) {
	r := start(t, simctl.Options{})
	must(r.AddTokenOfSameUser(simctl.DefaultToken))
	r.ok(r.SetTokenExpiry(simctl.DefaultToken, time.Now().Add(-time.Hour)))
	require.Equal(t, http.StatusUnauthorized, r.get("me/access-tokens"))
	r.ok(r.SetTokenExpiry(simctl.DefaultToken, time.Time{}))
	require.Equal(t, http.StatusOK, r.get("me/access-tokens"))
	require.Equal(t, 2, must(r.Counters()).ByOperation[simctl.AccessTokenList].ItemsListed)
}
