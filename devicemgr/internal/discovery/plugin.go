package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
)

// Step is devicemgr.Step, which explains the fields.
type Step struct {
	Name, Settings string
	Plugin         interface {
		Discover(context.Context, api.Inventory) (api.Inventory, error)
	}
	Classes                        []string
	Independent                    bool
	Interval, Timeout, StepTimeout time.Duration
}

func (s Step) sameAs(other Step) bool {
	s.Plugin, other.Plugin = nil, nil
	return reflect.DeepEqual(s, other)
}

func (s *Step) discoverTimeout() time.Duration { return cmp.Or(s.Timeout, 10*time.Second) }

// Call runs the plug-in's prepare or release step, if the step is not nil.
func (s *Step) Call(ctx context.Context, call func(ctx context.Context, plugin any) error) error {
	if s == nil {
		return errors.New("it is not in this executor's config")
	}
	return guard(ctx, cmp.Or(s.StepTimeout, 5*time.Minute), func(ctx context.Context) error { return call(ctx, s.Plugin) })
}

// guard gives a call to a plug-in its deadline, and keeps a panic from ending every task.
func guard(ctx context.Context, timeout time.Duration, call func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it took longer than %s", timeout))
	defer cancel()
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("it panicked: %v", p)
		}
	}()
	return call(ctx)
}

// plugin is a Step that is running. The lock guards all but its step.
type plugin struct {
	*runner
	step Step
	// input is nil until the earlier steps have run. output may be for an earlier input.
	input  *input
	output output
	// nodes are those of the output, as they are now.
	nodes *device.Watch
	// interests are the classes of which it has changed or removed a device.
	interests map[string]bool
	// arrivals says when each id and instance that it has yet to see came.
	arrivals map[[2]string]time.Time
}

// startPlugin takes over the output of the plug-in that it replaces, if any, so that
// its devices stay in the reports until it has run.
func startPlugin(m *monitor.Monitor, step Step, replaced *plugin) *plugin {
	p := &plugin{runner: newRunner(device.Origin{Name: "plug-in " + step.Name}), step: step, nodes: device.NewWatch(), interests: map[string]bool{}}
	p.interval = cmp.Or(step.Interval, rescanEvery)
	p.stale = step.discoverTimeout() + staleAfter
	p.appendCards = p.appendAdded
	if watcher, ok := step.Plugin.(interface {
		Watch(context.Context, func()) error
	}); ok {
		p.watcher = watcher.Watch
	}
	if step.Independent {
		p.setInput(new(Inventory).input(nil))
	}
	if replaced != nil {
		p.output, p.problems = replaced.output, replaced.problems
		p.nodes.Paths, p.nodes.Stats = replaced.nodes.Paths, replaced.nodes.Stats
		maps.Copy(p.interests, replaced.interests)
	}
	ctx := p.start(m, func(ctx context.Context, _ bool) (func(), error) { return p.discover(ctx, m) })
	m.Go(func() { p.nodes.Run(ctx, m, p.hint) })
	return p
}

// setInput has the plug-in run if the input is new. One that fails is left to its back-off.
func (p *plugin) setInput(in *input) {
	switch {
	case p.input == nil:
		close(p.ready)
	case reflect.DeepEqual(p.input, in):
		return
	case !p.tried || p.scanErr == nil:
		p.hint()
	}
	p.input = in
}

// isBehind reports whether a run on the latest input is still to come.
func (p *plugin) isBehind() bool {
	return p.scanErr == nil && p.input != nil && !reflect.DeepEqual(*p.input, p.output.input)
}

// discover runs the plug-in once, without the lock.
func (p *plugin) discover(ctx context.Context, lock *monitor.Monitor) (commit func(), err error) {
	lock.Lock()
	in, knownPaths := *p.input, p.nodes.Paths
	lock.Unlock()
	before := device.StatAll(knownPaths)

	var result api.Inventory
	err = guard(ctx, p.step.discoverTimeout(), func(ctx context.Context) (err error) {
		if result, err = p.step.Plugin.Discover(ctx, in.inventory.Clone()); err != nil {
			return err
		}
		return result.Check()
	})
	if err != nil {
		return nil, err
	}
	out := newOutput(in, result.Clone())
	paths := out.paths()
	after := device.StatAll(paths)
	// Of a node that changed during the run, the plug-in may have seen either.
	out.stats = maps.Clone(after)
	for path := range after {
		if stat, ok := before[path]; ok {
			out.stats[path] = stat
		}
	}
	return func() {
		p.output, p.problems = out, out.result.Problems
		p.nodes.Follow(paths)
		p.nodes.Stats = after
		for id, item := range out.before {
			p.interests[item.Class] = p.interests[item.Class] || out.touches(id)
		}
		if p.isBehind() || !maps.Equal(after, out.stats) {
			p.hint()
		}
	}, nil
}
