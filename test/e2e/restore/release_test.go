package restore_test

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// stored is a cluster and its project as a release left them. The file explains its placeholders.
type stored struct {
	Settings    string                  `json:"settings"`
	Flags       []string                `json:"flags"`
	Pools       []simctl.PoolSpec       `json:"pools"`
	Instances   []simctl.InstanceSpec   `json:"instances"`
	FloatingIPs []simctl.FloatingIPSpec `json:"floatingIPs"`
	Rules       []simctl.FirewallRule   `json:"firewallRules"`
	Routes      []simctl.Route          `json:"routes"`
	Nodes       []corev1.Node           `json:"nodes"`
	Services    []corev1.Service        `json:"services"`
	// Pods gives, by Service, the node of its one ready endpoint.
	Pods map[string]string `json:"pods"`
}

const podRouter = "pods"

func keyOf(service corev1.Service) string { return service.Namespace + "/" + service.Name }

// load sets up what the file describes: first the objects that are given an ID, and then all that mentions one.
func load(env *fixture.Env, path string) stored {
	t := env.T
	t.Helper()
	text := string(fixture.Must(os.ReadFile(path))(t))
	var outline, state stored
	env.OK(yaml.UnmarshalStrict([]byte(text), &outline))
	ids := createIdentified(env, outline)
	env.OK(yaml.UnmarshalStrict([]byte(os.Expand(text, func(placeholder string) string {
		require.Contains(t, ids, placeholder)
		return ids[placeholder]
	})), &state))

	for _, address := range state.FloatingIPs {
		env.OK(env.Sim.DescribeFloatingIP(address.Name, address.Description))
	}
	env.OK(env.Sim.AddFirewallRules(simctl.DefaultVPC, state.Rules...))
	env.OK(env.Sim.AddRouter(simctl.DefaultVPC, podRouter, simctl.DefaultSubnet))
	for _, route := range state.Routes {
		env.OK(env.Sim.AddRoute(simctl.DefaultVPC, podRouter, route))
	}
	for _, saved := range state.Nodes {
		env.CreateNode(saved.Name, func(node *corev1.Node) { *node = saved })
	}
	for _, service := range state.Services {
		setStatus(env, keyOf(service), service.Status)
	}
	for key, node := range state.Pods {
		env.SetEndpoints(key, testbed.Endpoint{Node: node})
	}
	return state
}

// createIdentified returns the value of each placeholder.
func createIdentified(env *fixture.Env, state stored) map[string]string {
	t := env.T
	t.Helper()
	ids := map[string]string{}
	for _, pool := range state.Pools {
		fixture.Must(env.Sim.AddPool(pool))(t)
	}
	for _, instance := range fixture.Must(env.Sim.CreateInstances(state.Instances))(t) {
		ids["instance:"+instance.Name] = instance.ID
	}
	for _, address := range state.FloatingIPs {
		ids["address:"+address.Name] = fixture.Must(env.Sim.AddFloatingIP(address))(t).ID
	}
	for _, saved := range state.Services {
		key := keyOf(saved)
		uid := env.CreateService(key, func(service *corev1.Service) { service.ObjectMeta, service.Spec = saved.ObjectMeta, saved.Spec }).UID
		digest := sha256.Sum256([]byte(uid))
		ids["uid:"+key], ids["digest:"+key] = string(uid), hex.EncodeToString(digest[:5])
		var owned []string
		for _, address := range state.FloatingIPs {
			if strings.Contains(address.Description, "${uid:"+key+"}") {
				owned = append(owned, ids["address:"+address.Name])
			}
		}
		slices.Sort(owned)
		ids["owned:"+key] = strings.Join(owned, ",")
	}
	return ids
}

func TestWhatAReleaseStoredNeedsNoWriteAndStillWorks(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	state := load(env, "testdata/v0.1.0.yaml")
	env.ResetCounts()
	env.StartController(fixture.Brisk(), fixture.Settings(state.Settings), fixture.Flags(state.Flags...))

	for _, service := range state.Services {
		env.AwaitEvent(keyOf(service), "EnsuringLoadBalancer")
	}
	env.AwaitMoreCalls(3, simctl.FirewallRulesView)
	env.AwaitMoreCalls(2, simctl.RouteList)
	for _, service := range state.Services {
		require.Equal(t, service.Status, env.Service(keyOf(service)).Status, keyOf(service))
	}
	require.Empty(t, env.OxideWrites())
	require.Empty(t, env.KubernetesWrites("nodes", "services"))
	require.Empty(t, env.Events(testbed.EventFilter{Reason: "FloatingIPOrphaned"}))

	env.EditNode("w1", testbed.Ready(corev1.ConditionFalse))
	var keys []string
	for _, service := range state.Services {
		keys = append(keys, keyOf(service))
		if testbed.IsServed(&service) {
			env.AwaitServed(keyOf(service), "w2", "w3")
			require.Equal(t, testbed.FloatingIPs(&service), testbed.FloatingIPs(env.Service(keyOf(service))))
		}
	}
	env.CreateService("web/departed", testbed.Ports(testbed.TCP(8004)))
	require.Equal(t, "203.0.113.5", env.AwaitServed("web/departed").FloatingIPs[0].IP, "it was retained")
	require.NotContains(t, strings.Join(env.OxideWrites(), "\n"), simctl.FloatingIPCreate)

	remove(env, append(keys, "web/departed")...)
	left := map[string]string{}
	for _, address := range env.FloatingIPs() {
		left[address.Name] = address.Holder
	}
	require.Equal(t, map[string]string{"terraform": "", "kubernetes-web-retained": ""}, left)
	awaitRulesOf(env, "prod")
}
