package startup_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// monitoringClient has a certificate of the group that may read /metrics, signed by the CA in the returned file.
func monitoringClient(t *testing.T) (client *http.Client, caFile string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "prometheus", Organization: []string{"system:monitoring"}},
		NotAfter:    time.Now().Add(time.Hour),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	signed := fixture.Must(x509.CreateCertificate(rand.Reader, template, template, public, private))(t)
	return &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{
			Certificates: []tls.Certificate{{Certificate: [][]byte{signed}, PrivateKey: private}},
			// The framework makes its certificate in memory.
			InsecureSkipVerify: true,
		},
	}}, writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})))
}

func TestAProcessThatStartsWithoutTheAPIServerWaitsForIt(t *testing.T) {
	t.Parallel()
	for name, election := range map[string]fixture.ControllerOption{"with a lease": fixture.LeaderElect(), "without": fixture.Flags()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			monitoring, caFile := monitoringClient(t)
			cluster := fixture.NewCluster(t, testbed.ClusterOptions{APIServerFlags: []string{"--client-ca-file=" + caFile}})
			env := fixture.Attach(t, cluster, fixture.Must(cluster.InstallChart(t.Context(), fixture.Release))(t), simctl.Options{})
			env.AddInitialisedNode(simctl.InstanceSpec{Name: "w1"})
			env.AddInitialisedNode(simctl.InstanceSpec{Name: "w2"})
			controller := env.StartController(election, fixture.SecurePort())
			env.ServeOn("w1", fixture.App)
			statusOf := func(path string) func() (int, error) {
				return func() (int, error) {
					status, _, err := controller.Get(t.Context(), path, "")
					return status, err
				}
			}
			isOK := func(status int) bool { return status == http.StatusOK }

			cluster.APIServer.Kill()
			require.Zero(t, controller.Stop(), "a lease that cannot be given up is no failure")
			env.OK(controller.Restart())
			fixture.Await(env, "/healthz", statusOf("/healthz"), isOK)
			require.Zero(t, controller.Stop(), "a process that waits can be stopped")
			env.OK(controller.Restart())
			fixture.Await(env, "/healthz", statusOf("/healthz"), isOK)
			fixture.Hold(env, "it is healthy for longer than the framework would wait", 13*time.Second, statusOf("/healthz"), isOK)

			env.OK(cluster.RestartAPIServer(t.Context()))
			env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
			env.AwaitHolder(fixture.App, "w2")

			require.Equal(t, http.StatusForbidden, fixture.Must(statusOf("/metrics")())(t))
			fixture.Must(controller.Metrics(t.Context()))(t)
			// client-go backs off for up to a minute before it reads the client CA again.
			ctx, cancel := context.WithTimeout(env.Context(), 2*time.Minute)
			defer cancel()
			fixture.Must(testbed.Poll(ctx, "/metrics to take a client certificate", func(context.Context) (int, error) {
				response, err := monitoring.Get(controller.URL + "/metrics")
				if err != nil {
					return 0, err
				}
				return response.StatusCode, response.Body.Close()
			}, isOK))(t)
		})
	}
}
