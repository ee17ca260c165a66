package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/leaf/pathwatch"
	"github.com/hotbay/hotbay/internal/leaf/size"
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/slurm/internal/load"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

const (
	notPolled = "Slurm has yet to be asked"

	// cacheInterval is the longest time between two reads of the poll cache.
	cacheInterval = 500 * time.Millisecond
	// unitsRetry is the pause after slurmd -G has failed.
	unitsRetry = 30 * time.Second
)

// state is the latest poll, and what it means.
type state struct {
	*load.View
	// began, like every time that it is compared with, is on the monotonic clock.
	began time.Time
	// outdated is closed when there is a later state.
	outdated chan struct{}
}

// settled reports whether the controller and slurmd have each answered or failed.
func (s state) settled() bool { return s.Failure != notPolled && s.UnitsFailure != notPolled }

// poller keeps Slurm's state up to date, for the registry and for the rest of a Site.
type poller struct {
	// ctx ends when the Site is closed.
	ctx    context.Context
	opts   Options
	client slurmcli.Client
	cache  pollCache
	wake   chan struct{}

	mu     sync.Mutex
	latest state
	// requested is when this process last wanted a poll at once, and queueRequested when
	// it last wanted one of the whole queue.
	requested, queueRequested time.Time
}

func newPoller(ctx context.Context, opts Options, client slurmcli.Client, cache pollCache) *poller {
	p := &poller{ctx: ctx, opts: opts, client: client, cache: cache, wake: make(chan struct{}, 1)}
	if opts.Reap == nil {
		p.queueRequested = time.Now() // somebody has come to look
	}
	p.publish(pollResult{Failure: notPolled}, unitList{})
	return p
}

// run publishes each new poll, be it this process's or another's, until the Site is closed.
func (p *poller) run() {
	folder := pathwatch.NewFolder(p.cache.dir.Path, nil)
	defer folder.Close()
	folder.Watch()
	var lister sync.WaitGroup
	defer lister.Wait()
	listed := make(chan unitList, 1)
	result := pollResult{Failure: notPolled}
	var units unitList
	for listing := false; p.ctx.Err() == nil; {
		result = p.pollIfDue(result)
		units = p.cache.newerUnits(units)
		if run := slurmdRun(result.Snapshot.Node); run != "" && !listing && units.staleFor(run) {
			listing = true
			node := result.Snapshot.Node
			lister.Go(func() { listed <- p.listUnits(node, run) })
		}
		if p.ctx.Err() != nil {
			return // a poll that Close has cut short says nothing of Slurm
		}
		p.publish(result, units)

		select {
		case <-p.ctx.Done():
		case <-p.wake:
		case <-folder.Changed():
		case <-time.After(min(max(time.Until(p.due(result)), minPollGap), cacheInterval)):
		case list := <-listed:
			listing = false
			if list.For != "" {
				units = list
			}
		}
	}
}

// pollIfDue returns the host's latest poll. It makes a new one if that is due, and
// no other process is doing so.
func (p *poller) pollIfDue(last pollResult) pollResult {
	if last = p.cache.newerPoll(last); time.Until(p.due(last)) > 0 {
		return last
	}
	unlock, ok := p.cache.tryLock(p.cache.pollName)
	if !ok {
		return last
	}
	defer unlock()
	if last = p.cache.newerPoll(last); time.Until(p.due(last)) > 0 {
		return last
	}
	result := p.poll(last)
	p.cache.write(p.ctx, p.cache.pollName, result)
	return result
}

// poll asks Slurm once.
func (p *poller) poll(last pollResult) pollResult {
	result := pollResult{Began: time.Now(), QueueWanted: p.queueWanted(last)}
	reader := load.Reader{Client: p.client, Scope: p.opts.scope(), OnRecord: placeholdersOnRecord(p.opts.StateDir)}
	var err error
	if result.Snapshot, err = reader.Poll(p.ctx, p.depth(last), last.Snapshot); err != nil {
		result.Snapshot, result.Failure, result.Failures = last.Snapshot, err.Error(), last.Failures+1
	} else if p.quiet(result) {
		result.Quiet = last.Quiet + 1
	}
	result.Ended = time.Now()
	result.Next = result.Ended.Add(p.pause(result))
	return result
}

// slurmdRun changes whenever the node's GRES have to be listed again. It is "" for
// a node that has none, or that is not known yet.
func slurmdRun(n slurmcli.Node) string {
	if len(n.GRES) == 0 {
		return ""
	}
	return fmt.Sprint(n.Started, n.GRES)
}

// listUnits runs slurmd -G. It returns a zero list if another process is doing so.
func (p *poller) listUnits(node slurmcli.Node, run string) unitList {
	unlock, ok := p.cache.tryLock(p.cache.unitsName)
	if !ok {
		wake.Sleep(p.ctx, cacheInterval)
		return unitList{}
	}
	defer unlock()
	client := p.client
	if p.opts.Conf == "" {
		client = client.PreferConf(slurmcli.CachedConf)
	}
	units, err := client.Units(p.ctx, node)
	list := unitList{For: run, At: time.Now().Round(0), Units: units}
	if err != nil {
		list.Failure = err.Error()
	}
	p.cache.write(p.ctx, p.cache.unitsName, list)
	return list
}

// publish makes a poll the current state. It tells the registry first, so that
// whoever waits for the state finds it there.
func (p *poller) publish(result pollResult, units unitList) {
	in := viewInput(p.opts.Config, result, units)
	before := p.current()
	if before.View != nil && before.began.Equal(result.Began) && reflect.DeepEqual(before.Input, in) {
		return
	}
	now := state{load.NewView(in), result.Began, make(chan struct{})}
	var problem error
	if text := now.Problem(); text != "" && text != notPolled {
		problem = errors.New(text)
		if before.View == nil || text != before.Problem() {
			p.opts.Log.Warn("there is a problem with Slurm", "problem", text)
		}
	}
	if registry := p.opts.Registry; registry != nil {
		registry.SetSlurm(now.Load, now.State, now.BorrowedState)
		registry.SetProblem("slurm", problem)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest = now
	if before.outdated != nil {
		close(before.outdated)
	}
}

func viewInput(c Config, result pollResult, units unitList) load.Input {
	in := load.Input{
		Scope: c.scope(), Snapshot: result.Snapshot, Failure: result.Failure, HostMem: hostMem(),
		Rules: load.Rules{Yield: c.Policy == Yield, HoldBack: c.Policy == HoldBack, MaxPending: c.MaxPending, Lend: c.Lend, MaxWait: c.MaxWait},
	}
	if result.Failure == "" && time.Since(result.Next) > 2*c.Timeout {
		in.Failure = "the executor that is polling Slurm has not finished"
	}
	switch run := slurmdRun(result.Snapshot.Node); {
	case c.Node != "" && result.Snapshot.Node.Name == "":
		in.UnitsFailure = in.Failure
	case run != "" && units.For != run:
		in.UnitsFailure = notPolled
	case run != "":
		in.Units, in.UnitsFailure = units.Units, units.Failure
	}
	return in
}

// hostMem is in MiB.
func hostMem() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // it fails only for a bad pointer
	return int64(float64(info.Totalram) * float64(info.Unit) / size.MiB)
}

func (p *poller) current() state {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.latest
}

// await returns the first state that is ready. If ctx ends first, or the Site is
// closed, it returns the latest and false.
func (p *poller) await(ctx context.Context, ready func(state) bool) (state, bool) {
	for {
		now := p.current()
		if ready(now) {
			return now, true
		}
		select {
		case <-now.outdated:
		case <-ctx.Done():
			return now, false
		case <-p.ctx.Done():
			return now, false
		}
	}
}

// requestPoll has a poll begin soon, and returns the time of the request.
func (p *poller) requestPoll() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requested = time.Now()
	wake.Signal(p.wake)
	return p.requested
}

// refresh returns the state of a good poll of the whole queue that began after the call, or an error.
func (p *poller) refresh(ctx context.Context) (state, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*p.opts.Timeout)
	defer cancel()
	p.mu.Lock()
	p.queueRequested = time.Now()
	p.mu.Unlock()
	requested := p.requestPoll()
	now, fresh := p.await(ctx, func(now state) bool {
		return !now.began.Before(requested) && now.UnitsFailure != notPolled && (now.Failure != "" || now.Snapshot.HasQueue())
	})
	if !fresh || now.Failure != "" {
		return now, busy("%s", cmp.Or(now.Failure, "it has not answered yet"))
	}
	return now, nil
}
