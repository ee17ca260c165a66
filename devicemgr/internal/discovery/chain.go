// Package discovery finds a host's cards. A [Chain] keeps a runner going for each
// source and each plug-in, and composes their latest results into an [Inventory].
package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/devicemgr/internal/naming"
	"github.com/hotbay/hotbay/internal/leaf/spelling"
)

// ErrUnknownClass is devicemgr.ErrUnknownClass.
var ErrUnknownClass = errors.New("unknown device class")

// Source finds the cards of one class.
type Source struct {
	Class string
	// Config is deeply equal for two sources that find the same.
	Config any
	Watch  watchFunc
	// Scan appends the cards that are present to an empty slice.
	Scan func(ctx context.Context, full bool, empty []device.Card) (cards []device.Card, problems []string, err error)
	// Unchanged may be nil. It is devicemgr.Quiescent's.
	Unchanged func() bool
	// Confirms may be nil. It is devicemgr.Confirmer's.
	Confirms func(instance string) bool
}

// source is a Source that is running.
type source struct {
	*runner
	config   any
	confirms func(instance string) bool
	// cards are those of the latest scan. The next one reuses the memory of spare.
	cards, spare []device.Card
}

// Chain is the sources, and then the plug-ins in order. Its callers hold the lock,
// unless a method says otherwise.
type Chain struct {
	monitor *monitor.Monitor
	namer   *naming.Namer
	// listed returns the devices of the latest report.
	listed   func() []api.Device
	defaults map[string]api.Amount

	sources []*source
	plugins []*plugin
	// retired are no longer configured, but still watch a claimed device.
	retired []*runner
	// shares has each class that is configured or has been seen.
	shares map[string]int
	labels map[string]device.Label
	last   *Inventory
}

// New returns an empty chain.
func New(m *monitor.Monitor, namer *naming.Namer, listed func() []api.Device) *Chain {
	return &Chain{monitor: m, namer: namer, listed: listed, defaults: hostResources(), shares: map[string]int{}}
}

// Set is devicemgr.Registry.SetChain. It takes the lock, and calls atSwitch under it as the
// new chain takes over.
func (c *Chain) Set(ctx context.Context, sources []Source, steps []Step, shares map[string]int, labels map[string]device.Label, atSwitch func()) {
	var newSources []*source
	var newPlugins []*plugin
	var firstScans []<-chan struct{}
	c.monitor.Lock()
	for _, s := range sources {
		i := slices.IndexFunc(c.sources, func(old *source) bool { return old.Class == s.Class })
		if i >= 0 && reflect.DeepEqual(c.sources[i].config, s.Config) {
			newSources = append(newSources, c.sources[i])
			continue
		}
		started, firstScan := c.startSource(s)
		newSources = append(newSources, started)
		firstScans = append(firstScans, firstScan)
	}
	for _, step := range steps {
		p := c.plugin(step.Name)
		if p == nil || !p.step.sameAs(step) {
			p = startPlugin(c.monitor, step, p)
		}
		newPlugins = append(newPlugins, p)
	}
	c.monitor.Unlock()
	// A changed class is scanned first, so that its devices do not flicker.
	monitor.WaitAll(ctx, staleAfter, firstScans...)

	c.monitor.Update(func() {
		atSwitch()
		before := c.runners()
		c.sources, c.plugins, c.shares, c.labels = newSources, newPlugins, shares, labels
		after := c.runners()
		c.retired = append(c.retired, slices.DeleteFunc(before, func(r *runner) bool { return slices.Contains(after, r) })...)
	})
	ctx, cancel := context.WithTimeout(ctx, firstWait)
	defer cancel()
	c.Settle(ctx)
}

func (c *Chain) startSource(config Source) (s *source, firstScan <-chan struct{}) {
	s = &source{runner: newRunner(device.Origin{Name: "class " + config.Class, Class: config.Class}), config: config.Config}
	s.watcher, s.unchanged = config.Watch, config.Unchanged
	s.confirms = config.Confirms
	s.appendCards = func(cards []device.Card) []device.Card { return append(cards, s.cards...) }
	close(s.ready)
	firstScan = s.requestFullScan()
	s.start(c.monitor, func(ctx context.Context, full bool) (func(), error) {
		cards, problems, err := config.Scan(ctx, full, s.spare[:0])
		if err != nil {
			return nil, err
		}
		for i := range cards {
			cards[i].Origin = &s.Origin
		}
		c.namer.RecordTwins(ctx, cards)
		return func() {
			s.cards, s.spare = cards, s.cards
			s.problems = problems
		}, nil
	})
	return s, firstScan
}

// runners leaves out those that are retired.
func (c *Chain) runners() (all []*runner) {
	for _, s := range c.sources {
		all = append(all, s.runner)
	}
	for _, p := range c.plugins {
		all = append(all, p.runner)
	}
	return all
}

func (c *Chain) plugin(name string) *plugin {
	if i := slices.IndexFunc(c.plugins, func(p *plugin) bool { return p.step.Name == name }); i >= 0 {
		return c.plugins[i]
	}
	return nil
}

// Step returns nil if the chain has none of that name.
func (c *Chain) Step(name string) *Step {
	if p := c.plugin(name); p != nil {
		return &p.step
	}
	return nil
}

// Figures is devicemgr.Registry.Figures, for any id that a plug-in has named.
func (c *Chain) Figures() map[string]api.Figures {
	all := map[string]api.Figures{}
	for _, p := range c.plugins {
		if p.scanErr != nil {
			continue
		}
		for id, figures := range p.output.result.Figures {
			all[id] = rebaseTable(all[id], nil, figures)
		}
	}
	return all
}

// Settle is devicemgr.Registry.Settle. It takes the lock.
func (c *Chain) Settle(ctx context.Context) {
	c.monitor.WaitUntil(ctx, func() bool {
		return !slices.ContainsFunc(c.runners(), func(r *runner) bool { return !r.tried }) &&
			!slices.ContainsFunc(c.plugins, (*plugin).isBehind)
	})
}

// Unanswered names a plug-in that may have devices for the requests, and whose first
// run has not ended. It is "" if there is none.
func (c *Chain) Unanswered(requests []api.Request) string {
	for _, p := range c.plugins {
		mayHave := func(r api.Request) bool {
			if len(p.step.Classes) > 0 {
				return slices.Contains(p.step.Classes, r.Class)
			}
			return !slices.ContainsFunc(c.listed(), func(d api.Device) bool { return d.Class == r.Class })
		}
		if !p.tried && p.output.before == nil && slices.ContainsFunc(requests, mayHave) {
			return p.Name
		}
	}
	return ""
}

// Rescan waits for a full scan by each runner that matches, or for the timeout. It takes
// the lock, and calls match under it.
func (c *Chain) Rescan(ctx context.Context, timeout time.Duration, match func(o *device.Origin, retired bool) bool) {
	var scans []<-chan struct{}
	c.monitor.Lock()
	for _, r := range append(c.runners(), c.retired...) {
		if match(&r.Origin, slices.Contains(c.retired, r)) {
			scans = append(scans, r.rescan())
		}
	}
	c.monitor.Unlock()
	monitor.WaitAll(ctx, timeout, scans...)
}

// Confirms reports whether the card's source has found it unchanged, before ctx ends and
// without a scan. It takes the lock.
func (c *Chain) Confirms(ctx context.Context, card device.Card) bool {
	var confirms func(string) bool
	c.monitor.Lock()
	if i := slices.IndexFunc(c.sources, func(s *source) bool { return &s.Origin == card.Origin }); i >= 0 {
		confirms = c.sources[i].confirms
	}
	c.monitor.Unlock()
	if confirms == nil {
		return false
	}
	answer := make(chan bool, 1)
	go func() { answer <- confirms(card.Instance) }() // sysfs can block for ever
	select {
	case confirmed := <-answer:
		return confirmed
	case <-ctx.Done():
		return false
	}
}

// StopRetired stops the retired runners whose cards nobody holds any longer.
func (c *Chain) StopRetired(held func(*device.Origin) bool) {
	c.retired = slices.DeleteFunc(c.retired, func(r *runner) bool {
		unused := !held(&r.Origin)
		if unused {
			r.stop()
			c.last = nil
		}
		return unused
	})
}

// HasUnrecordedTwins reports whether the ledger lacks some twins of the latest scans.
func (c *Chain) HasUnrecordedTwins() bool {
	return slices.ContainsFunc(c.sources, func(s *source) bool { return c.namer.HasUnrecordedTwins(s.cards) })
}

// RescanForTwins has a source scan again if the ledger lacks some of its twins, and
// every source if the ledger's twins have changed. It does not wait.
func (c *Chain) RescanForTwins(changed bool) {
	for _, s := range c.sources {
		if changed || c.namer.HasUnrecordedTwins(s.cards) {
			s.hint()
		}
	}
}

// CheckClasses fails if a request names a class that the host does not know. It takes the lock.
func (c *Chain) CheckClasses(requests []api.Request) error {
	c.monitor.Lock()
	defer c.monitor.Unlock()
	for _, request := range requests {
		if _, known := c.shares[request.Class]; known {
			continue
		}
		for _, p := range c.plugins {
			if p.output.before == nil && len(p.step.Classes) == 0 {
				return fmt.Errorf("%w: there is no class %q, but %s has never answered", api.ErrUnavailable, request.Class, p.Name)
			}
		}
		known := slices.Sorted(maps.Keys(c.shares))
		return fmt.Errorf("%w %q: %sthis host has %s", ErrUnknownClass, request.Class, spelling.Suggest(request.Class, known), cmp.Or(strings.Join(known, ", "), "none"))
	}
	return nil
}
