package startup_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// closedDoor holds a loopback port that refuses connections until open is called, and then leads to the simulator.
func closedDoor(t *testing.T, sim *simctl.Sim) (host string, open func()) {
	socket := fixture.Must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))(t)
	file := os.NewFile(uintptr(socket), "door")
	t.Cleanup(func() { file.Close() })
	require.NoError(t, unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound := fixture.Must(unix.Getsockname(socket))(t).(*unix.SockaddrInet4)

	return fmt.Sprintf("http://127.0.0.1:%d", bound.Port), func() {
		require.NoError(t, unix.Listen(socket, unix.SOMAXCONN))
		server := &httptest.Server{
			Listener: fixture.Must(net.FileListener(file))(t),
			Config:   &http.Server{Handler: httputil.NewSingleHostReverseProxy(fixture.Must(url.Parse(sim.URL))(t))},
		}
		server.Start()
		t.Cleanup(server.Close)
	}
}

func TestAnUnreachableRackIsNoReasonToExit(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	host, open := closedDoor(t, env.Sim)
	env.AddNode("w1")
	env.CreateService(fixture.App)
	env.StartController(fixture.Brisk(), fixture.SecurePort(), fixture.Setenv("OXIDE_HOST", host))

	env.AwaitWarning("w1", "OXIDE_HOST")
	env.AwaitWarning(fixture.App, "OXIDE_HOST")
	status, _, err := env.Controller.Get(t.Context(), "/healthz", "")
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, status)

	open()
	env.AwaitServed(fixture.App, "w1")
}

func TestADeadProxyIsNamed(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1")
	proxy, _ := closedDoor(t, env.Sim)
	withPassword := strings.Replace(proxy, "//", "//me:hunter2@", 1)
	secure := strings.Replace(env.Sim.URL, "http", "https", 1)

	for variable, host := range map[string]string{"HTTPS_PROXY": secure, "HTTP_PROXY": env.Sim.URL, "all_proxy": secure} {
		result := env.Run("check", fixture.Setenv(variable, withPassword), fixture.Setenv("OXIDE_HOST", host))
		require.Regexp(t, `(?m)^FAIL +proxy .*`+proxy+`.*NO_PROXY`, result.Stdout, variable)
		require.NotRegexp(t, "hunter2|OXIDE_HOST", result.Stdout+result.Stderr, variable)
	}
	result := env.Run("check", fixture.Setenv("HTTP_PROXY", proxy), fixture.Setenv("NO_PROXY", "example.com, 127.0.0.0/8"))
	require.Zero(t, result.ExitCode, result.Stdout)
}

func TestARackThatIsTooOldIsNamedAsSuch(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	env.OK(env.Sim.SetAPIVersion(simctl.Release19))
	env.AddNode("w1")
	env.StartController(fixture.Brisk())

	env.AwaitLog("too old")
	env.AwaitWarning("w1", "too old", "release 20")

	env.OK(env.Sim.SetAPIVersion(simctl.Release20))
	env.AwaitInitialised("w1")
}

func TestTLSWithAPrivateCA(t *testing.T) {
	t.Parallel()
	// A chain is the server's certificate and then that of its own, new CA.
	issue := func() (chain, key, ca string) {
		chainPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
		require.NoError(t, err)
		caPEM := fixture.Must(cert.EncodeCertificates(fixture.Must(cert.ParseCertsPEM(chainPEM))(t)[1]))(t)
		// The simulator reads only PKCS #8.
		pkcs8 := fixture.Must(x509.MarshalPKCS8PrivateKey(fixture.Must(keyutil.ParsePrivateKeyPEM(keyPEM))(t)))(t)
		return string(chainPEM), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: pkcs8})), string(caPEM)
	}
	chain, key, ca := issue()
	_, _, otherCA := issue()
	shared := fixture.New(t)
	env := fixture.Attach(t, shared.Cluster, shared.Account, simctl.Options{TLSCert: writeFile(t, chain), TLSKey: writeFile(t, key)})
	withoutScheme, isTLS := strings.CutPrefix(env.Sim.URL, "https://")
	require.True(t, isTLS, env.Sim.URL)

	for _, untrusting := range []string{"", writeFile(t, otherCA)} {
		env.StartController(fixture.Setenv("OXIDE_CA_FILE", untrusting))
		env.AwaitLog("OXIDE_CA_FILE")
		env.Controller.Stop()
	}
	require.Zero(t, fixture.Must(env.Sim.Calls())(t), "the token went to an unverified server")

	bundle := writeFile(t, strings.ReplaceAll(otherCA+ca, "\n", "\r\n"))
	env.StartController(fixture.Setenv("OXIDE_CA_FILE", bundle), fixture.Setenv("OXIDE_HOST", withoutScheme))
	requireWorking(env)
}

func TestEveryPageIsRead(t *testing.T) {
	t.Parallel()
	const nodes, services = 25, 7
	env := fixture.New(t)
	env.OK(env.Sim.SetPageLimit(2))
	instances := map[string]simctl.Instance{}
	for i := range nodes {
		name := fmt.Sprintf("w%02d", i)
		instances[name] = env.AddNode(name)
		if i < services {
			env.CreateService("web/"+name, testbed.Ports(testbed.TCP(int32(8000+i))))
		}
	}
	env.StartController(fixture.Settings("loadBalancers: {resyncPeriod: 1s}"))

	for name, instance := range instances {
		node := env.AwaitInitialised(name)
		require.Equal(t, instance.ProviderID(), node.Spec.ProviderID)
		require.Equal(t, []string{instance.PrimaryNIC().IPv4}, testbed.NodeAddresses(node, corev1.NodeInternalIP))
	}
	for i := range services {
		env.AwaitServed(fmt.Sprintf("web/w%02d", i))
	}

	// A new process that missed a page would make those addresses again.
	env.Controller.Stop()
	env.ResetCounts()
	env.OK(env.Controller.Restart())
	env.AwaitMoreCalls(12, simctl.FloatingIPList)
	require.Empty(t, env.OxideWrites())
}

func TestBriefFaultsAreRetriedWithoutTroublingAnyone(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	faults := []simctl.Fault{
		{Operation: simctl.InstanceList, Status: http.StatusServiceUnavailable},
		{Operation: simctl.InstanceExternalIPList, DropConnection: true},
		{Operation: simctl.FloatingIPList, HTML: true},
		{Operation: simctl.FloatingIPCreate, Status: http.StatusTooManyRequests},
		{Operation: simctl.FloatingIPAttach, Status: http.StatusServiceUnavailable},
	}
	for _, fault := range faults {
		fault.Times = 2
		env.OK(env.Sim.Inject(fault))
	}
	env.AddNode("w1")
	env.StartController()
	env.AwaitInitialised("w1")
	env.CreateService(fixture.App)

	env.AwaitServed(fixture.App, "w1")
	env.AwaitEvent(fixture.App, "EnsuredLoadBalancer")
	require.Equal(t, 2*len(faults), fixture.Must(env.Sim.Counters())(t).Faults)
	require.Empty(t, env.Events(testbed.EventFilter{Type: corev1.EventTypeWarning}))
}

func TestALastingErrorIsShownWithItsRequestID(t *testing.T) {
	t.Parallel()
	env := fixture.Standard(t, fixture.Brisk())
	env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.FloatingIPCreate, Status: http.StatusInternalServerError, Message: "the database is sad"}))
	env.CreateService(fixture.App)

	require.Regexp(t, `request [0-9a-f-]{36}`, env.AwaitWarning(fixture.App, "the database is sad").Message)

	env.OK(env.Sim.ClearFaults())
	env.AwaitServed(fixture.App)
}

func TestRequestsInFlightStayWithinTheLimit(t *testing.T) {
	t.Parallel()
	const limit, nodes = 4, 20
	env := fixture.New(t)
	env.OK(env.Sim.SetLatency(100 * time.Millisecond))
	for i := range nodes {
		env.AddNode(fmt.Sprintf("w%d", i))
	}
	env.StartController(fixture.Settings(fmt.Sprintf("oxide: {maxConcurrentRequests: %d}", limit)))

	for i := range nodes {
		env.AwaitInitialised(fmt.Sprintf("w%d", i))
	}
	peak := fixture.Must(env.Sim.Counters())(t).PeakInFlight
	require.LessOrEqual(t, peak, limit)
	require.Greater(t, peak, 1)
}

func TestARackThatComesUpLateStillGetsTimeToBeRead(t *testing.T) {
	t.Parallel()
	// Longer than a controller waits for a node to be read.
	const outage = 17 * time.Second
	env := fixture.Served(t)
	env.Controller.Kill()
	down := fixture.Must(env.Sim.AddFault(simctl.Fault{Operation: simctl.InstanceList, Status: http.StatusServiceUnavailable}))(t)
	env.OK(env.Controller.Restart())
	env.AwaitEvent(fixture.App, "OxideUnavailable")
	env.HoldServed(fixture.App, "w1", outage)

	env.OK(env.Sim.Inject(simctl.Fault{Operation: simctl.InstanceNICList, Delay: time.Second}))
	env.OK(env.Sim.RemoveFault(down))
	giveWork(env, 3)
	env.AwaitEvent("web/app-3", "FloatingIPAttached")
	require.Empty(t, env.Events(testbed.EventFilter{Mentions: []string{"NICs of holder"}}))
}
