package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

const prefix = "hotbay_"

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, labels, nil)
}

// adder adds to the series that has those label values.
type adder func(metric *prometheus.Desc, amount float64, labels ...string)

// gauges is a collector whose values are worked out afresh at each scrape.
type gauges func(adder)

// Describe sends nothing, since which series there are depends on the moment.
func (g gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	type series struct {
		metric *prometheus.Desc
		labels [2]string
		count  int
	}
	sums := map[series]float64{}
	g(func(metric *prometheus.Desc, amount float64, labels ...string) {
		s := series{metric: metric, count: len(labels)}
		for i, label := range labels {
			s.labels[i] = strings.ToValidUTF8(label, "?")
		}
		sums[s] += amount
	})
	for s, sum := range sums {
		out <- prometheus.MustNewConstMetric(s.metric, prometheus.GaugeValue, sum, s.labels[:s.count]...)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
