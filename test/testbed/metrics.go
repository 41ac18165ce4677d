package testbed

import (
	"slices"
	"strconv"
	"strings"
)

// Metrics is a page in Prometheus's text format.
type Metrics string

// Sum adds up the samples of a metric that carry all the given labels, each
// written as on the page: `outcome="ok"`. found is false if there is none.
func (m Metrics) Sum(name string, labels ...string) (sum float64, found bool) {
	for line := range strings.Lines(string(m)) {
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") {
			continue
		}
		if slices.ContainsFunc(labels, func(label string) bool {
			return !strings.Contains(line, "{"+label) && !strings.Contains(line, ","+label)
		}) {
			continue
		}
		fields := strings.Fields(line)
		if value, err := strconv.ParseFloat(fields[len(fields)-1], 64); err == nil {
			sum, found = sum+value, true
		}
	}
	return sum, found
}
