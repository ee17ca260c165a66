package slurm

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// pacer runs a compute node's polls as they fall due, and counts their calls.
type pacer struct {
	*poller
	slurm *controller
	last  pollResult
	calls []string
}

func newPacer(t *testing.T, opts Options) *pacer {
	t.Helper()
	c := newController(t)
	p := &pacer{slurm: c}
	opts.Node, opts.RunDir, opts.Log, opts.Reap = "n", c.dir, slog.New(slog.DiscardHandler), func(context.Context, string) error { return nil }
	var err error
	opts.Config, err = opts.withDefaults()
	must(t, err)
	p.poller = newPoller(t.Context(), opts, func(ctx context.Context, command slurmcli.Command) (string, string, error) {
		p.calls = append(p.calls, strings.Join(command.Args, " "))
		return c.run(ctx, command)
	}, newPollCache(opts))
	p.during(time.Minute)
	return p
}

// during returns how many calls there were in that time, and how many read any job.
func (p *pacer) during(span time.Duration) (calls, queues int) {
	p.calls = nil
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(minPollGap) {
		if !p.due(p.last).After(time.Now()) {
			p.last = p.poll(p.last)
		}
	}
	return len(p.calls), len(slices.DeleteFunc(p.calls, func(call string) bool { return !strings.HasPrefix(call, "squeue") }))
}

func TestAnIdleNodeAsksForLittleAndSeldom(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		steady, steadyQueues := newPacer(t, Options{Config: Config{Interval: 2 * time.Second}}).during(10 * time.Minute)
		p := newPacer(t, Options{})
		if calls, queues := p.during(10 * time.Minute); calls > steady/10 || calls < 40 || queues > 0 || steadyQueues < 300 {
			t.Errorf("got %d calls, %d for jobs; with an interval, %d and %d", calls, queues, steady, steadyQueues)
		}

		p.requestPoll()
		if _, queues := p.during(time.Second); queues != 1 {
			t.Errorf("a request made %d calls for jobs", queues)
		}
		p.queueRequested = time.Now()
		if _, queues := p.during(queueWantedFor); queues < 14 {
			t.Errorf("after a launch, the queue was read %d times", queues)
		}
		p.during(5 * time.Second)
		if _, queues := p.during(time.Minute); queues > 0 {
			t.Errorf("it was read %d more times", queues)
		}
	})
}

func TestANodeThatLendsIsBriskWhileItHasBorrowers(t *testing.T) {
	for _, borrowers := range []bool{true, false} {
		bubble.Test(t, func(t *testing.T) {
			p := newPacer(t, Options{Config: Config{Lend: true}, HasBorrowers: func() bool { return borrowers }})
			if _, queues := p.during(time.Minute); queues >= 29 != borrowers {
				t.Errorf("borrowers: %t, and the jobs were read %d times", borrowers, queues)
			}
		})
	}
}

func TestANodeThatHasTurnedALaunchAwayWatchesTheQueueForAWhile(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p := newPacer(t, Options{})
		p.slurm.jobs = []slurmcli.Job{{ID: 1, State: slurmcli.Pending, Reason: "Resources"}}
		p.queueRequested = time.Now()
		p.during(closedWatchedFor - 2*time.Minute)
		if _, queues := p.during(time.Minute); queues < 4 || queues > 5 || len(p.last.Snapshot.Waiting) != 1 {
			t.Errorf("the queue was read %d times, and has %+v", queues, p.last.Snapshot.Waiting)
		}
		p.during(2 * time.Minute)
		if _, queues := p.during(time.Minute); queues > 0 || len(p.last.Snapshot.Waiting) > 0 {
			t.Errorf("it was read %d more times", queues)
		}
	})
}
