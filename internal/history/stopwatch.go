//go:build linux

package history

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotbay/hotbay/devicemgr"
)

// longestLatency is how long a stopwatch keeps a time that nobody asks for.
const longestLatency = time.Minute

// Stopwatch knows when the event came that led to each device being found or
// missed. The zero value is ready, and it is safe for concurrent use.
type Stopwatch struct {
	mu     sync.Mutex
	hinted map[string]time.Time
}

// Time returns the chain with the stopwatch on each of its classes.
func (s *Stopwatch) Time(chain devicemgr.Chain) devicemgr.Chain {
	chain.Classes = maps.Clone(chain.Classes)
	for name, class := range chain.Classes {
		if class.Source != nil {
			class.Source = timedSource{class.Source, s}
			chain.Classes[name] = class
		}
	}
	return chain
}

// take returns the time since a device's event and forgets it, or else zero. s may be nil.
func (s *Stopwatch) take(id string) time.Duration {
	if s == nil {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	hinted, ok := s.hinted[id]
	delete(s.hinted, id)
	if !ok || time.Since(hinted) > longestLatency {
		return 0
	}
	return time.Since(hinted)
}

// note takes nil for a change that was found with no event.
func (s *Stopwatch) note(id string, hinted *time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.hinted, func(other string, at time.Time) bool { return other == id || time.Since(at) > longestLatency })
	if s.hinted == nil {
		s.hinted = map[string]time.Time{}
	}
	if hinted != nil {
		s.hinted[id] = *hinted
	}
}

// timedSource has no state, so the registry finds it equal across edits of the config.
type timedSource struct {
	devicemgr.Source
	stopwatch *Stopwatch
}

func (s timedSource) Track() devicemgr.Tracker {
	t := &timedTracker{source: s.Source, refresh: s.Scan, stopwatch: s.stopwatch}
	if trackable, ok := s.Source.(devicemgr.Trackable); ok {
		tracker := trackable.Track()
		t.source, t.refresh = tracker, tracker.Refresh
	}
	return t
}

type scanFunc func(context.Context) (devicemgr.Findings, error)

type timedTracker struct {
	source    devicemgr.Source
	refresh   scanFunc
	stopwatch *Stopwatch
	// hinted is the time of the first event since the latest scan began, or nil.
	hinted atomic.Pointer[time.Time]
	// present has the ids of the last scan, sorted. It is nil before the first.
	present []string
}

func (t *timedTracker) Watch(ctx context.Context, hint func()) error {
	return t.source.Watch(ctx, func() {
		t.hinted.CompareAndSwap(nil, new(time.Now()))
		hint()
	})
}

func (t *timedTracker) Scan(ctx context.Context) (devicemgr.Findings, error) {
	return t.time(ctx, t.source.Scan)
}

func (t *timedTracker) Refresh(ctx context.Context) (devicemgr.Findings, error) {
	return t.time(ctx, t.refresh)
}

// Unchanged implements [devicemgr.Quiescent] for a source that does.
func (t *timedTracker) Unchanged() bool {
	quiescent, ok := t.source.(devicemgr.Quiescent)
	return ok && quiescent.Unchanged()
}

// Confirms implements [devicemgr.Confirmer] for a source that does.
func (t *timedTracker) Confirms(instance string) bool {
	confirmer, ok := t.source.(devicemgr.Confirmer)
	return ok && confirmer.Confirms(instance)
}

func (t *timedTracker) time(ctx context.Context, scan scanFunc) (devicemgr.Findings, error) {
	hinted := t.hinted.Swap(nil)
	findings, err := scan(ctx)
	if err != nil {
		return findings, err
	} else if hinted == nil {
		hinted = t.hinted.Load() // a scan may see what an event is about to tell
	}
	present := make([]string, len(findings.Devices))
	for i := range findings.Devices {
		present[i] = findings.Devices[i].ID
	}
	slices.Sort(present) // which is quick for what a source has sorted
	present = slices.Compact(present)
	if t.present != nil {
		for _, id := range inOnlyOne(t.present, present) {
			t.stopwatch.note(id, hinted)
		}
	}
	t.present = present
	return findings, nil
}

// inOnlyOne returns the ids that one of two sorted lists has and the other lacks.
func inOnlyOne(a, b []string) (ids []string) {
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0] == b[0]:
			a, b = a[1:], b[1:]
		case a[0] < b[0]:
			ids = append(ids, a[0])
			a = a[1:]
		default:
			ids = append(ids, b[0])
			b = b[1:]
		}
	}
	return slices.Concat(ids, a, b)
}
