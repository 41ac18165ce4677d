package telemetry

import (
	"context"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"google.golang.org/protobuf/proto"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"oxide-ccm/go-shim/internal/core"
)

// RegisterMetrics adds the core's metrics to the framework's /metrics.
func RegisterMetrics(c *core.Core) error {
	return legacyregistry.Registerer().Register(collector{c})
}

type collector struct{ core *core.Core }

// Describe says nothing, which tells the registry that the metrics are only known when collected.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	families, err := c.gather()
	if err != nil {
		klog.ErrorS(err, "Cannot read the core's metrics")
	}
	for name, family := range families {
		desc := prometheus.NewDesc(name, family.GetHelp(), nil, nil)
		for _, metric := range family.GetMetric() {
			out <- sample{desc, metric}
		}
	}
}

func (c collector) gather() (map[string]*dto.MetricFamily, error) {
	text, err := c.core.Metrics(context.Background())
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	return parser.TextToMetricFamilies(strings.NewReader(text))
}

type sample struct {
	desc   *prometheus.Desc
	metric *dto.Metric
}

func (s sample) Desc() *prometheus.Desc { return s.desc }

func (s sample) Write(out *dto.Metric) error {
	proto.Merge(out, s.metric)
	return nil
}
