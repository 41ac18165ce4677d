package startup_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// requireRefusal starts a controller and expects one message with a line for each problem.
// A problem is given as a regular expression.
func requireRefusal(env *fixture.Env, problems []string, options ...fixture.ControllerOption) {
	env.T.Helper()
	env.StartController(options...)
	code := env.AwaitExit()
	output := env.Controller.Output()

	require.Equal(env.T, 1, code, output)
	require.Equal(env.T, 1, strings.Count(output, "Error:"), output)
	require.Equal(env.T, len(problems), strings.Count(output, "\n  - "), output)
	for _, problem := range problems {
		require.Regexp(env.T, `(?m)^  - .*`+problem, output)
	}
	require.NotRegexp(env.T, `goroutine \d|panic|backtrace|Usage:`, output)
}

func TestBadConfigurationGivesOneMessageWithEveryProblem(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	missing := filepath.Join(t.TempDir(), "missing")

	requireRefusal(env, []string{"OXIDE_HOST", "OXIDE_TOKEN", "OXIDE_PROJECT"}, fixture.Oxide(testbed.Credentials{}))
	requireRefusal(env,
		[]string{
			`"loadBalancer".*loadBalancers`, `loadBalancers.placement.*first.*spread`, `loadBalancers.settleTime.*30s`,
			`firewall.enabled.*true`, `--cluster-cidr`, `OXIDE_HOST.*https://`, `OXIDE_PROJECT`, `OXIDE_CA_FILE.*PEM`,
			`no-such-controller`,
		},
		fixture.Settings(`
loadBalancer: {}
loadBalancers: {placement: random, settleTime: 15}
firewall: {enabled: maybe}
routes: {enabled: true}`),
		fixture.Setenv("OXIDE_HOST", strings.Replace(env.Sim.URL, "http", "ftp", 1)),
		fixture.Setenv("OXIDE_PROJECT", "my project"),
		fixture.Setenv("OXIDE_CA_FILE", writeFile(t, "not a certificate")),
		fixture.Flags("--controllers=no-such-controller"))
	requireRefusal(env, []string{"--cloud-provider.*oxide", "missing"}, fixture.Flags("--cloud-provider=other", "--cloud-config="+missing))
	requireRefusal(env, []string{"--kubeconfig", "YAML.*line"}, fixture.Flags("--kubeconfig="+missing), fixture.Settings("nodes:\n\tzone: a"))
	requireRefusal(env, []string{"OXIDE_TOKEN and OXIDE_TOKEN_FILE"}, fixture.Setenv("OXIDE_TOKEN_FILE", writeFile(t, simctl.DefaultToken)))
	// The fixture fails any test whose controller logs the token.
	requireRefusal(env, []string{"OXIDE_PROJECT.*token"}, fixture.Setenv("OXIDE_PROJECT", simctl.DefaultToken))

	require.Zero(t, fixture.Must(env.Sim.Calls())(t))
}

func TestAnOversizedSettingsFileIsRefused(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	requireRefusal(env, []string{"limit of 1 MiB"}, fixture.Settings(strings.Repeat("# padding\n", 110_000)))
	requireRefusal(env, []string{"16 levels"}, fixture.Settings(strings.Repeat("[", 200_000)))
	requireRefusal(env, []string{"10000 values"},
		fixture.Settings("a: &a ["+strings.Repeat("1,", 4000)+"]\nb: ["+strings.Repeat("*a,", 4000)+"]"))
}

func TestCredentialsWorkHoweverTheyAreTyped(t *testing.T) {
	t.Parallel()
	for name, credentials := range map[string]func(*testing.T, *simctl.Sim) map[string]string{
		"spaces, newlines and a trailing slash": func(_ *testing.T, sim *simctl.Sim) map[string]string {
			return map[string]string{
				"OXIDE_HOST": " " + sim.URL + "/\n", "OXIDE_TOKEN": simctl.DefaultToken + "\r\n", "OXIDE_PROJECT": "  demo \n",
			}
		},
		"files from Windows, and the project's ID": func(t *testing.T, sim *simctl.Sim) map[string]string {
			project := fixture.Must(sim.Project(simctl.DefaultProject))(t)
			return map[string]string{
				"OXIDE_HOST_FILE":    writeFile(t, sim.URL+"\r\n"),
				"OXIDE_TOKEN_FILE":   writeFile(t, "\ufeff"+simctl.DefaultToken+"\r\n"),
				"OXIDE_PROJECT_FILE": writeFile(t, strings.ToUpper(project.ID)+"\r\n"),
				"OXIDE_TOKEN":        "",
				"OXIDE_PROFILE":      "",
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := fixture.New(t)
			variables := credentials(t, env.Sim)
			env.StartController(fixture.Oxide(testbed.Credentials{}), func(o *testbed.ControllerOptions) { o.Env = variables })
			requireWorking(env)
		})
	}
}

func TestSettingsWorkHoweverTheyAreTyped(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	for node, c := range map[string]struct{ settings, zone string }{
		"bom":           {"\ufeffnodes:\n  zone: a\n", "a"},
		"crlf":          {"# Ours\r\nnodes:\r\n  zone: b\r\nloadBalancers:\r\n  moveOnCordon: True\r\n", "b"},
		"spaces":        {"nodes: {zone: ' c '}\nfirewall: {enabled: 'FALSE'}", "c"},
		"only-comments": {"# nodes:\n#   zone: d\n", ""},
		"blank":         {"\n", ""},
	} {
		env.AddNode(node)
		controller := env.StartController(fixture.Settings(c.settings))
		require.Equal(t, c.zone, env.AwaitInitialised(node).Labels[corev1.LabelTopologyZone], node)
		require.Zero(t, controller.Stop(), "the exit code after SIGTERM")
	}
}

func TestAProfileSuppliesTheHostAndToken(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	home := t.TempDir()
	folder := filepath.Join(home, ".config", "oxide")
	profile := func(name, token string) string {
		return "[profile." + name + "]\nhost = \"" + env.Sim.URL + "\"\ntoken = \"" + token + "\"\nuser = \"me\"\n"
	}
	require.NoError(t, os.MkdirAll(folder, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "credentials.toml"),
		[]byte(profile("default", "oxide-token-expired")+profile("lab", simctl.DefaultToken)), 0o600))
	using := func(name string) []fixture.ControllerOption {
		return []fixture.ControllerOption{
			fixture.Oxide(testbed.Credentials{Project: simctl.DefaultProject}), fixture.Setenv("HOME", home), fixture.Setenv("OXIDE_PROFILE", name),
		}
	}

	requireRefusal(env, []string{"OXIDE_HOST", "OXIDE_TOKEN.*OXIDE_PROFILE.*default, lab"}, using("")...)
	requireRefusal(env, []string{"OXIDE_PROFILE.*prod"}, using("prod")...)
	env.StartController(using("lab")...)
	requireWorking(env)
}

func TestWithoutTheServiceControllerServicesAreLeftAlone(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	env.AddInitialisedNode(simctl.InstanceSpec{Name: "w1"})
	// Both would be worked on at once: one has no address, and the other's is detached.
	env.CreateService("web/new", testbed.Ports(testbed.TCP(80)))
	env.CreateService(fixture.App)
	left := fixture.Must(env.Sim.AddFloatingIP(simctl.FloatingIPSpec{Name: "kubernetes-web-app", Description: fixture.UpstreamDescription}))(t)
	fixture.Must(env.Cluster.PublishService(t.Context(), fixture.App, left.IP, "172.30.0.5"))(t)
	env.StartController(fixture.Brisk(), fixture.Flags("--controllers=*,-service-lb-controller"))

	env.AddNode("w2")
	env.AwaitInitialised("w2")
	env.AwaitMoreCalls(10, simctl.InstanceExternalIPList)
	require.Empty(t, env.OxideWrites())
	require.Empty(t, env.KubernetesWrites("services"))
}

func TestVersionNeedsNoConfiguration(t *testing.T) {
	t.Parallel()
	binary := fixture.Must(testbed.ControllerBinary())(t)
	result := fixture.Must(testbed.Command{Argv: []string{binary, "--version"}}.Run(t.Context(), ""))(t)

	manifest := fixture.Must(os.ReadFile(fixture.Must(testbed.RepoPath("charts", testbed.ChartName, "Chart.yaml"))(t)))(t)
	var chart struct{ AppVersion string }
	require.NoError(t, yaml.Unmarshal(manifest, &chart))
	require.NotEmpty(t, chart.AppVersion)
	require.Regexp(t, `^oxide-cloud-controller-manager v`+regexp.QuoteMeta(strings.TrimPrefix(chart.AppVersion, "v"))+`\S* \(Kubernetes libraries v1\.[0-9.]+\)\n$`, result.Stdout)
}
