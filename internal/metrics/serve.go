// Package metrics serves a host's state, or a scheduler's, to Prometheus. The
// executor does not import it: what executors do is counted from the history.
package metrics

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/scheduler/admission"
	"github.com/hotbay/hotbay/internal/version"
)

// These leave the process its descriptors, which a scheduler needs for its users.
// The second is for one address.
const maxConnections, maxOwnConnections = 128, 32

var buildInfo = describe("build_info", "Always 1, with the release as a label.", "version")

// serve answers at /metrics until ctx ends, and closes the listener.
func serve(ctx context.Context, listener net.Listener, log *slog.Logger, collectors ...prometheus.Collector) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors...)
	registry.MustRegister(gauges(func(add adder) { add(buildInfo, 1, version.String()) }))
	errorLog := slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorLog: errorLog, MaxRequestsInFlight: 8}))
	server := &http.Server{Handler: mux, ErrorLog: errorLog, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute}
	gate := admission.Gate{Limits: admission.Limits{Connections: maxConnections, OwnConnections: maxOwnConnections}}
	gate.Guard(server, admission.ByAddress, log)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	log.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// addDevices gives every state of a class a value, so that an alert on zero can fire.
func addDevices(add adder, metric *prometheus.Desc, classes []string, devices []api.Device) {
	for _, d := range devices {
		classes = append(classes, d.Class)
		add(metric, 1, d.Class, string(d.State))
	}
	for _, class := range classes {
		for _, state := range []api.State{api.Free, api.Claimed, api.Slurm, api.Mesos, api.InUse, api.Reserved, api.Unhealthy, api.Cordoned, api.Unknown} {
			add(metric, 0, class, string(state))
		}
	}
}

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
		labels [4]string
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
