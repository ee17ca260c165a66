package devicemgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
)

// SetChain replaces the chain, and waits a short while for it to settle. A
// source that is deeply equal to the running one is left alone, and so is a
// step with the same fields. No task loses its device because the class or step
// that found it was changed or dropped. Calls must not overlap.
func (r *Registry) SetChain(ctx context.Context, chain Chain) {
	r.mu.Lock()
	old := r.chain
	r.mu.Unlock()

	var feeds []*feed
	var firstScans []<-chan struct{}
	adopt := func(f *feed) {
		i := slices.IndexFunc(old, func(running *feed) bool { return running.name == f.name })
		if i >= 0 && old[i].sameAs(f) {
			feeds = append(feeds, old[i])
			return
		}
		if i >= 0 && f.source == nil {
			r.update(func() { f.inherit(old[i]) })
		}
		if feeds = append(feeds, f); f.source != nil {
			firstScans = append(firstScans, f.nextScan())
		}
		r.run(f)
	}
	classes := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(chain.Classes)) {
		if classes[name] = chain.Classes[name].Shares; chain.Classes[name].Source != nil {
			adopt(classFeed(name, chain.Classes[name].Source))
		}
	}
	for _, step := range chain.Steps {
		adopt(stepFeed(step))
		for _, name := range step.Classes {
			classes[name] = chain.Classes[name].Shares
		}
	}
	// A changed class is scanned first, so that its devices do not flicker.
	await(ctx, staleAfter, firstScans)

	r.update(func() {
		for _, f := range old {
			if !slices.Contains(feeds, f) {
				r.retired = append(r.retired, f)
			}
		}
		r.chain, r.classes = feeds, classes
	})
	ctx, cancel := context.WithTimeout(ctx, firstWait)
	defer cancel()
	r.Settle(ctx)
}

// Settle waits until each step has failed or has answered for what the steps
// before it found, or until ctx ends.
func (r *Registry) Settle(ctx context.Context) {
	for ctx.Err() == nil {
		r.mu.Lock()
		updated, busy := r.updated, slices.ContainsFunc(r.chain, func(f *feed) bool {
			return !f.tried || f.scanErr == nil && f.question != nil && !reflect.DeepEqual(*f.question, f.answer.question)
		})
		r.mu.Unlock()
		if !busy {
			return
		}
		select {
		case <-updated:
		case <-ctx.Done():
		}
	}
}

// stepNamed returns nil if the chain has none. The caller holds the lock.
func (r *Registry) stepNamed(name string) *Step {
	if i := slices.IndexFunc(r.chain, func(f *feed) bool { return f.source == nil && f.step.Name == name }); i >= 0 {
		return &r.chain[i].step
	}
	return nil
}

func (r *Registry) run(f *feed) {
	ctx, stop := context.WithCancel(r.ctx)
	f.stop, f.scanErr = stop, errors.New("the first run has not finished")
	r.workers.Go(func() {
		f.watch(ctx, func(err error) { r.update(func() { f.watchErr = err }) })
	})
	look := func(ctx context.Context, thorough bool) (func(), error) { return r.scanClass(ctx, f, thorough) }
	if f.source == nil {
		look = func(ctx context.Context, _ bool) (func(), error) { return r.discover(ctx, f) }
		r.workers.Go(func() { r.watchNodes(ctx, &f.nodes, f.hint) })
	}
	r.workers.Go(func() {
		select {
		case <-f.asked:
		case <-ctx.Done():
		}
		f.scan(ctx, look, func(commit func(), err error) {
			r.update(func() {
				if f.tried, f.scanErr = true, err; err == nil {
					commit()
				}
			})
		})
	})
}

func (r *Registry) scanClass(ctx context.Context, f *feed, thorough bool) (commit func(), err error) {
	scan := f.tracker.Refresh
	if thorough {
		scan = f.tracker.Scan
	}
	findings, err := scan(ctx)
	if err == nil {
		r.recordTwins(ctx, f, findings.Devices)
	}
	return func() { f.findings = findings }, err
}

func (r *Registry) discover(ctx context.Context, f *feed) (commit func(), err error) {
	r.mu.Lock()
	q, known := *f.question, f.nodes.paths
	r.mu.Unlock()
	earlier := sightAll(known)

	var result api.Inventory
	err = callPlugin(ctx, f.timeout, func(ctx context.Context) (err error) {
		if result, err = f.step.Plugin.Discover(ctx, q.inventory.Clone()); err == nil {
			err = result.Check()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	a := newAnswer(q, result.Clone())
	paths := a.paths()
	now := sightAll(paths)
	// Of a node that changed during the run, the plug-in may have seen either.
	a.sightings = maps.Clone(now)
	for path := range now {
		if s, ok := earlier[path]; ok {
			a.sightings[path] = s
		}
	}
	return func() {
		f.nodes.follow(paths)
		f.answer, f.nodes.sightings = a, now
		for id, item := range a.before {
			f.interests[item.Class] = f.interests[item.Class] || a.touches(id)
		}
		if !reflect.DeepEqual(*f.question, q) || !maps.Equal(now, a.sightings) {
			f.hint() // the answer is out of date already
		}
	}, nil
}

// callPlugin gives a call its deadline, and keeps a panic from ending every task.
func callPlugin(ctx context.Context, timeout time.Duration, call func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it took longer than %s", timeout))
	defer cancel()
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("it panicked: %v", p)
		}
	}()
	return call(ctx)
}

func (s *Step) call(ctx context.Context, call func(context.Context) error) error {
	return callPlugin(ctx, cmp.Or(s.StepTimeout, 5*time.Minute), call)
}
