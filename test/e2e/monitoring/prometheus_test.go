package monitoring

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

type prometheus struct {
	env *fixture.Env
	url string
}

type sample struct {
	Metric map[string]string
	Value  [2]any
}

// The target has a namespace label, as under the Prometheus Operator.
const prometheusConfig = `
global: {scrape_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: ccm
    scheme: https
    tls_config: {insecure_skip_verify: true}
    authorization: {credentials: %q}
    static_configs: [{targets: [%s], labels: {namespace: kube-system}}]
`

// startPrometheus scrapes the controllers on loopback, and evaluates the chart's alerts more often than they ask.
func startPrometheus(t *testing.T, env *fixture.Env, controllers ...*testbed.Controller) prometheus {
	t.Helper()
	var targets []string
	for _, controller := range controllers {
		targets = append(targets, strings.TrimPrefix(controller.URL, "https://"))
	}
	rules := writeFile(t, "alerts.yaml", strings.Replace(readFile(t, chartFile(t, "alerts.yaml")), "interval: 15s", "interval: 500ms", 1))
	config := writeFile(t, "prometheus.yaml", fmt.Sprintf(prometheusConfig, rules, env.Cluster.AdminToken, strings.Join(targets, ", ")))
	address, dir := fmt.Sprintf("127.0.0.1:%d", fixture.Must(testbed.FreePort())(t)), t.TempDir()
	process := fixture.Must(testbed.Command{Argv: []string{
		requireProgram(t, "prometheus"), "--config.file=" + config, "--web.listen-address=" + address, "--storage.tsdb.path=" + dir,
	}}.Start(filepath.Join(dir, "prometheus.log")))(t)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Log(process.Tail(20))
		}
	})
	return prometheus{env, "http://" + address}
}

func (p prometheus) query(expression string) ([]sample, error) {
	address := p.url + "/api/v1/query?" + url.Values{"query": {expression}}.Encode()
	request, err := http.NewRequestWithContext(p.env.T.Context(), http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var reply struct {
		Error string
		Data  struct{ Result []sample }
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", response.Status, reply.Error)
	}
	return reply.Data.Result, err
}

// await waits until the expression gives this many series.
func (p prometheus) await(count int, expression string) {
	p.env.T.Helper()
	fixture.Await(p.env, fmt.Sprintf("%d series from %s", count, expression),
		func() ([]sample, error) { return p.query(expression) },
		func(samples []sample) bool { return len(samples) == count })
}
