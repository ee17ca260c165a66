package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
)

// checked gives a task a brisk health check that forgives nothing after its
// first success.
func checked(info mesos.TaskInfo, check mesos.HealthCheck) mesos.TaskInfo {
	check.DelaySeconds, check.IntervalSeconds, check.ConsecutiveFailures = new(0.0), new(0.05), new(uint32(2))
	if check.GracePeriodSeconds == nil {
		check.GracePeriodSeconds = new(patience.Seconds())
	}
	info.HealthCheck = &check
	return info
}

func commandCheck(script string) mesos.HealthCheck {
	return mesos.HealthCheck{Type: mesos.HealthCheckCommand, Command: &mesos.CommandInfo{Value: script}}
}

func (s *scheduler) isHealthy(id string) {
	s.t.Helper()
	s.until(id+" is healthy", func(h *testbed.Heard) bool { return h.Last(id).Healthy != nil && *h.Last(id).Healthy })
}

func (s *scheduler) diesUnhealthy(id, mention string) {
	s.t.Helper()
	if status := s.ends(id, mesos.TaskKilled, api.CauseUnhealthy, mention); status.Healthy == nil || *status.Healthy {
		s.t.Errorf("%s: its last status is not marked unhealthy", id)
	}
}

func TestCommandHealthCheck(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		a := h.start()
		a.run(checked(task("job", forever), commandCheck("test ! -e sick || exit 7")))
		a.isHealthy("job")
		must(t, os.WriteFile(a.file("job", "sick"), nil, 0o644))
		a.diesUnhealthy("job", "status 7")
		a.wentThrough("job", mesos.TaskRunning, mesos.TaskRunning, mesos.TaskRunning, mesos.TaskKilling, mesos.TaskKilled)

		hanging := commandCheck(forever)
		hanging.TimeoutSeconds, hanging.GracePeriodSeconds = new(0.1), new(0.0)
		a.launch(checked(task("hung", forever), hanging))
		a.diesUnhealthy("hung", "no result within 100ms")
	})
}

func TestAHealthCheckRunsInItsTasksConfinement(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		mine, other := h.plug(1), h.plug(2)
		must(t, os.Chmod(other.Node, 0o666))
		a := h.start()
		script := fmt.Sprintf(`{ id -un; echo $WORD; (exec 3<%s); } >draft 2>&1; mv draft seen; exec 3<"$HOTBAY_DEVICE_NODES"`, other.Node)
		spec := api.Spec{Command: []string{"sleep", "600"}, User: "nobody", Env: map[string]string{"WORD": "hello"}, Devices: []api.Request{the(mine)}}
		a.run(checked(specTask("job", spec), commandCheck(script)))
		a.isHealthy("job")
		wantIn(t, readFile(a.file("job", "seen")), "nobody\nhello\n", "Operation not permitted")
	})
}

func TestHTTPAndTCPHealthChecks(t *testing.T) {
	a := inBest(t).start()
	var sick atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sick.Load() || r.URL.Path != "/health" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	address, _ := server.Listener.Addr().(*net.TCPAddr)
	port := uint32(address.Port)

	a.run(checked(task("web", forever), mesos.HealthCheck{Type: mesos.HealthCheckHTTP, HTTP: &mesos.HTTPCheckInfo{Port: port, Path: "/health"}}))
	a.run(checked(task("port", forever), mesos.HealthCheck{Type: mesos.HealthCheckTCP, TCP: &mesos.TCPCheckInfo{Port: port}}))
	a.isHealthy("web")
	a.isHealthy("port")
	sick.Store(true)
	a.diesUnhealthy("web", "status 503")
	a.wentThrough("port", mesos.TaskRunning, mesos.TaskRunning)
	server.Close()
	a.diesUnhealthy("port", "connection refused")
}
