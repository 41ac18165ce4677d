package monitoring

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

const ruleTests = "testdata/alerts_test.yaml"

func TestAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	promtool := requireProgram(t, "promtool")
	for _, argv := range [][]string{
		{promtool, "check", "rules", "--lint-fatal", chartFile(t, "alerts.yaml")},
		{promtool, "test", "rules", ruleTests},
	} {
		result, err := testbed.Command{Argv: argv}.Run(t.Context(), "")
		require.NoError(t, err, result.Stdout)
	}
}

func TestEveryAlertIsTestedAndLinksToItsRemedy(t *testing.T) {
	t.Parallel()
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert       string
				Annotations map[string]string
			}
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(readFile(t, chartFile(t, "alerts.yaml"))), &file))
	require.Len(t, file.Groups, 1)
	page, tests := readFile(t, fixture.Must(testbed.RepoPath("docs", "monitoring.md"))(t)), readFile(t, ruleTests)
	for _, rule := range file.Groups[0].Rules {
		assert.Equal(t, "docs/monitoring.md#"+strings.ToLower(rule.Alert), rule.Annotations["runbook_url"])
		assert.Contains(t, page, "\n### "+rule.Alert+"\n")
		assert.Contains(t, tests, rule.Annotations["runbook_url"])
	}
}
