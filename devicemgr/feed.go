package devicemgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"sync"
	"time"
)

const (
	// staleAfter is how long a scan may take before its class is withheld.
	staleAfter = 5 * time.Second
	// rescanEvery is the backstop for events that never arrive.
	rescanEvery = 30 * time.Second
	firstRetry  = 250 * time.Millisecond
)

// feed keeps one class or step running. It never has two looks under way.
type feed struct {
	// name is "class NAME" or "plug-in NAME".
	name string
	// A feed has either a class and its source, or a step.
	class  string
	source Source
	step   Step
	// tracker stands in for the source.
	tracker Tracker
	// watcher may be nil.
	watcher Watcher
	// A look that takes longer than stale has failed, even if it goes on.
	interval, timeout, stale time.Duration
	created                  time.Time

	hints chan struct{}
	// asked is closed once there is a question, or if there need be none.
	asked chan struct{}
	stop  context.CancelFunc

	nextMu sync.Mutex
	// next is closed when the next look to begin has been published.
	next chan struct{}
	// awaited is true if someone waits for that.
	awaited bool

	// These belong to the registry, under its lock.
	tried             bool
	scanErr, watchErr error
	findings          Findings
	question          *question
	answer            answer
	// nodes are those of the answer, as they are now.
	nodes nodeWatch
	// interests are the classes of which the step has changed or removed a device.
	interests map[string]bool
	// arrivals says when each id and instance that it has yet to see came.
	arrivals map[[2]string]time.Time
}

func newFeed(name string) *feed {
	return &feed{
		name: name, interval: rescanEvery, stale: staleAfter, created: time.Now(), interests: map[string]bool{},
		hints: make(chan struct{}, 1), nodes: newNodeWatch(), asked: make(chan struct{}), next: make(chan struct{}),
	}
}

func classFeed(class string, source Source) *feed {
	f := newFeed("class " + class)
	f.class, f.source, f.tracker = class, source, forgetful{source}
	if trackable, ok := source.(Trackable); ok {
		f.tracker = trackable.Track()
	}
	f.watcher = f.tracker
	close(f.asked)
	return f
}

// forgetful is a Tracker that keeps nothing.
type forgetful struct{ Source }

func (f forgetful) Refresh(ctx context.Context) (Findings, error) { return f.Scan(ctx) }

func stepFeed(step Step) *feed {
	f := newFeed("plug-in " + step.Name)
	f.step, f.interval, f.timeout = step, cmp.Or(step.Interval, rescanEvery), cmp.Or(step.Timeout, 10*time.Second)
	f.stale = f.timeout + staleAfter
	if f.watcher, _ = step.Plugin.(Watcher); step.Independent {
		f.ask(new(composition).question(nil))
	}
	return f
}

func (f *feed) sameAs(other *feed) bool {
	a, b := f.step, other.step
	a.Plugin, b.Plugin = nil, nil
	return reflect.DeepEqual(f.source, other.source) && reflect.DeepEqual(a, b)
}

// inherit keeps a changed step's devices in the reports until it has run.
func (f *feed) inherit(old *feed) {
	f.answer, f.interests = old.answer, maps.Clone(old.interests)
	f.nodes.paths, f.nodes.sightings = old.nodes.paths, old.nodes.sightings
}

func (f *feed) fault() error { return cmp.Or(f.scanErr, f.watchErr) }

// doubt is why what it has found cannot be relied on, or "".
func (f *feed) doubt() string {
	if err := f.fault(); err != nil {
		return fmt.Sprintf("%s: %.200v", f.name, err)
	}
	return ""
}

func (f *feed) hint() { poke(f.hints) }

// nextScan is closed once a scan that has not begun yet is done.
func (f *feed) nextScan() <-chan struct{} {
	f.nextMu.Lock()
	defer f.nextMu.Unlock()
	f.awaited = true
	return f.next
}

// looker looks once, and returns a function that stores what it saw. Unless it
// is to be thorough, it may rely on events.
type looker func(ctx context.Context, thorough bool) (commit func(), err error)

// scan looks at each hint, the first of which says that the watch is on.
func (f *feed) scan(ctx context.Context, look looker, publish func(commit func(), err error)) {
	timer := time.NewTimer(staleAfter)
	defer timer.Stop()
	var due time.Time
	for retry := firstRetry; ; {
		select {
		case <-ctx.Done():
		case <-f.hints:
		case <-timer.C:
		}
		if ctx.Err() != nil {
			return
		}
		f.nextMu.Lock()
		done, thorough := f.next, f.awaited || f.tracker == nil || !time.Now().Before(due)
		f.next, f.awaited = make(chan struct{}), false
		f.nextMu.Unlock()

		commit, err := f.lookOnce(ctx, look, thorough, func() { publish(nil, fmt.Errorf("it has not answered for %s", f.stale)) })
		if ctx.Err() == nil {
			publish(commit, err)
		}
		close(done)

		if err == nil {
			if retry = firstRetry; thorough {
				due = time.Now().Add(f.interval)
			}
			timer.Reset(time.Until(due))
		} else {
			timer.Reset(retry)
			due, retry = time.Time{}, min(2*retry, rescanEvery)
		}
	}
}

// lookOnce abandons a look only when ctx ends, since sysfs can block for ever.
func (f *feed) lookOnce(ctx context.Context, look looker, thorough bool, stale func()) (func(), error) {
	var commit func()
	result := make(chan error, 1)
	go func() {
		var err error
		commit, err = look(ctx, thorough)
		result <- err
	}()
	for slow := time.After(f.stale); ; {
		select {
		case err := <-result:
			return commit, err
		case <-slow:
			stale()
		case <-ctx.Done():
			// A plug-in needs a moment to kill what it has started.
			select {
			case <-result:
			case <-time.After(100 * time.Millisecond):
			}
			return nil, ctx.Err()
		}
	}
}

// watch restarts the watch when it fails, and reports nil once it is
// on again.
func (f *feed) watch(ctx context.Context, report func(error)) {
	if f.watcher == nil {
		f.hint()
		return
	}
	for retry := firstRetry; ; retry = min(2*retry, rescanEvery) {
		recovered := sync.OnceFunc(func() { report(nil) })
		err := f.watcher.Watch(ctx, func() {
			recovered()
			f.hint()
		})
		if ctx.Err() != nil {
			return
		}
		report(fmt.Errorf("cannot watch for changes: %w", cmp.Or(err, errors.New("the watch ended"))))
		f.hint()
		if !sleep(ctx, retry) {
			return
		}
	}
}

// rescan waits for a fresh scan of each feed, or for patience to run out.
func rescan(ctx context.Context, patience time.Duration, feeds []*feed) {
	var scans []<-chan struct{}
	for _, f := range feeds {
		scans = append(scans, f.nextScan())
		f.hint()
	}
	await(ctx, patience, scans)
}

func await(ctx context.Context, patience time.Duration, all []<-chan struct{}) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, done := range all {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// poke signals a one-slot channel, merging with a signal that is still there.
func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
