package startup_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

type openedAt struct{}

// inFront serves the simulator through a handler, and returns the option that sends a controller there.
// A request's context holds the time that its connection was opened.
func inFront(env *fixture.Env, handle func(w http.ResponseWriter, r *http.Request, sim http.Handler)) fixture.ControllerOption {
	sim := httputil.NewSingleHostReverseProxy(fixture.Must(url.Parse(env.Sim.URL))(env.T))
	sim.ErrorLog = log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, sim) }))
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, openedAt{}, time.Now())
	}
	server.Start()
	env.T.Cleanup(func() {
		// Close alone would wait for a request that hangs.
		server.CloseClientConnections()
		server.Close()
	})
	return fixture.Setenv("OXIDE_HOST", server.URL)
}

// replacing passes on the simulator's reply with each old text replaced by the new one after it.
func replacing(oldNew ...string) func(http.ResponseWriter, *http.Request, http.Handler) {
	replacer := strings.NewReplacer(oldNew...)
	return func(w http.ResponseWriter, r *http.Request, sim http.Handler) {
		reply := httptest.NewRecorder()
		sim.ServeHTTP(reply, r)
		w.WriteHeader(reply.Code)
		_, _ = replacer.WriteString(w, reply.Body.String())
	}
}

func TestDeadConnectionsDoNotHoldUpAFailover(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2")
	var diedAt, lost atomic.Int64
	front := inFront(env, func(w http.ResponseWriter, r *http.Request, sim http.Handler) {
		if r.Context().Value(openedAt{}).(time.Time).UnixNano() > diedAt.Load() {
			sim.ServeHTTP(w, r)
			return
		}
		lost.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	env.StartController(front, fixture.Flags("-v=4"))
	env.ServeOn("w1", fixture.App)

	died := time.Now()
	diedAt.Store(died.UnixNano())
	env.OK(env.Sim.SetState("w1", simctl.Stopped))
	env.AwaitServed(fixture.App, "w2")
	t.Logf("moved after %s, with %d requests lost", time.Since(died), lost.Load())
	require.Positive(t, lost.Load())
	require.NotContains(t, env.Controller.Output(), "no_reply", "a request waited for its timeout")
}

func TestEndlessRepliesAreCutOff(t *testing.T) {
	t.Parallel()
	var pages atomic.Int64
	for limit, reply := range map[string]func(io.Writer){
		"limit of 16 MiB": func(w io.Writer) {
			for err := error(nil); err == nil; {
				_, err = w.Write(bytes.Repeat([]byte(" "), 1<<16))
			}
		},
		"limit of 1000 pages": func(w io.Writer) { _, _ = fmt.Fprintf(w, `{"items": [], "next_page": "%d"}`, pages.Add(1)) },
	} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			env := fixture.WithWorkers(t, "w1")
			result := env.Run("check", inFront(env, func(w http.ResponseWriter, r *http.Request, sim http.Handler) {
				if r.URL.Path == "/v1/instances" {
					reply(w)
				} else {
					sim.ServeHTTP(w, r)
				}
			}))
			require.Equal(t, 1, result.ExitCode)
			require.Regexp(t, "instance_list.*"+limit, result.Stdout)
		})
	}
}

func TestOddObjectsOfOthersHideNothing(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	fixture.Must(env.Sim.AddInstance("theirs"))(t)
	env.OK(env.Sim.SetState("theirs", simctl.Stopped))
	theirs := fixture.Must(env.Sim.AddFloatingIP(simctl.FloatingIPSpec{Name: "spare"}))(t)
	env.StartController(inFront(env, replacing(`"stopped"`, `"hibernating"`, `"spare"`, `"Not a name"`, `"`+theirs.IP+`"`, `"pending"`)))
	requireWorking(env)
}

func TestAnInstanceInAnUnknownStateKeepsItsNodeAndAddress(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1", "w2")
	env.StartController(fixture.Brisk(), inFront(env, replacing(`"stopped"`, `"hibernating"`)))
	env.ServeOn("w1", fixture.App)
	env.ResetCounts()

	env.OK(env.Sim.SetState("w1", simctl.Stopped))
	env.AwaitMoreCalls(4, simctl.InstanceView, simctl.InstanceList)
	env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
	env.AwaitWarning(fixture.App, "w1 is repairing")
	env.LetResync()
	require.Empty(t, env.OxideWrites())
	for _, taint := range env.Node("w1").Spec.Taints {
		require.NotContains(t, taint.Key, "shutdown")
	}
}

var firewallOn = fixture.Settings("firewall: {enabled: true}")

func TestAFirewallRuleKeepsFieldsThatWeDoNotKnow(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1")
	newer := replacing(`"name":"allow-ssh"`, `"name":"allow-ssh","log":true`, `"ports":["22"]`, `"ports":["22"],"hours":"9-17"`)
	var writes atomic.Int64
	env.StartController(firewallOn, inFront(env, func(w http.ResponseWriter, r *http.Request, sim http.Handler) {
		if r.Method == http.MethodPut && r.URL.Path == "/v1/vpc-firewall-rules" {
			body, _ := io.ReadAll(r.Body)
			assert.Contains(t, string(body), `"log":true`)
			assert.Contains(t, string(body), `"hours":"9-17"`)
			r.Body = io.NopCloser(bytes.NewReader(body))
			writes.Add(1)
		}
		newer(w, r, sim)
	}))
	env.ServeOn("w1", fixture.App)
	fixture.Await(env, "a firewall write", func() (int64, error) { return writes.Load(), nil }, func(n int64) bool { return n > 0 })
}

func TestAFirewallRuleWithAnUnknownValueStopsWritesAndIsNamed(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1")
	env.StartController(firewallOn, inFront(env, replacing(`"type":"icmp"`, `"type":"gre"`)))
	env.ServeOn("w1", fixture.App)

	env.AwaitEvent(fixture.App, "FirewallFailed", "allow-icmp", "gre")
	require.Zero(t, fixture.Must(env.Sim.Calls(simctl.FirewallRulesUpdate))(t))
}
