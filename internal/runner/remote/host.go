package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/streamproto"
)

const (
	// sampleTime is over how long a task's use of CPUs is measured. It is several
	// periods of a cgroup's quota.
	sampleTime = 500 * time.Millisecond
	// adminTimeout ends a stream whose request never comes, or whose answer is never read.
	adminTimeout = time.Minute
)

// openHost serves the kinds of stream that lead to the host. isHost is false for any other.
func (s *Server) openHost(ctx context.Context, request api.StreamRequest) (_ service, isHost bool, _ error) {
	var serve func(*streamproto.Channel)
	limit := s.hostRequests
	switch {
	case request.Kind == api.StreamPower && request.Power != nil:
		limit = s.helpers
		// The answer is a line, as on a task's own power socket.
		serve = func(stream *streamproto.Channel) { streamproto.WriteOutcome(stream, s.opts.Power(ctx, *request.Power)) }
	case request.Kind == api.StreamAdmin && s.opts.Administer != nil:
		serve = func(stream *streamproto.Channel) {
			defer time.AfterFunc(adminTimeout, func() { _ = stream.Close() }).Stop()
			s.opts.Administer(ctx, stream)
		}
	case request.Kind == api.StreamUsage:
		serve = func(stream *streamproto.Channel) {
			_ = json.NewEncoder(stream).Encode(s.measure(ctx)) // the framework may have hung up
		}
	default:
		return service{}, false, nil
	}
	release, err := limit.take(0)
	if err != nil {
		return service{}, true, err
	}
	return service{serve: serve}.closing(release), true, nil
}

// sample is a task's CPU time at one moment.
type sample struct {
	cpu time.Duration
	at  time.Time
}

// measure leaves out a task that ends meanwhile.
func (s *Server) measure(ctx context.Context) api.HostUsage {
	before := map[*task]sample{}
	for _, t := range s.runningTasks() {
		before[t] = sample{t.execution.Group.Usage().CPU, time.Now()}
	}
	if len(before) > 0 {
		wake.Sleep(ctx, sampleTime)
	}
	usage := api.HostUsage{Tasks: []api.TaskUsage{}, Figures: s.opts.Figures()}
	for _, t := range s.runningTasks() {
		if first, sampled := before[t]; sampled {
			usage.Tasks = append(usage.Tasks, usageOf(t.execution, first, usage.Figures))
		}
	}
	slices.SortFunc(usage.Tasks, func(a, b api.TaskUsage) int { return cmp.Compare(a.Task, b.Task) })
	return usage
}

func (s *Server) runningTasks() []*task {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.tasks))
}

func usageOf(e *runner.Execution, first sample, figures map[string]api.Figures) api.TaskUsage {
	now := e.Group.Usage()
	busy := float64(now.CPU-first.cpu) / float64(time.Since(first.at))
	usage := api.TaskUsage{
		Task: e.ID, User: e.Account.Name, Usage: runner.Totals(now),
		CPUs: math.Round(busy*100) / 100, Mem: runner.MiB(now.Memory), GivenCPUs: e.Want.CPUs, GivenMem: e.Want.Mem,
	}
	for _, grant := range e.Grants {
		usage.Devices = append(usage.Devices, api.DeviceUsage{ID: grant.ID, Name: grant.Name, Figures: figures[grant.ID]})
	}
	return usage
}
