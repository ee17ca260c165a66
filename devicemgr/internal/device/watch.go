package device

import (
	"context"
	"maps"
	"slices"

	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/internal/leaf/pathwatch"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// StatResult is the outcome of [Stat], in a form that can be compared.
type StatResult struct {
	Info
	Problem string
}

// StatAll returns the results by path.
func StatAll(paths []string) map[string]StatResult {
	results := map[string]StatResult{}
	for _, path := range paths {
		info, err := Stat(path)
		results[path] = StatResult{Info: info}
		if err != nil {
			results[path] = StatResult{Problem: err.Error()}
		}
	}
	return results
}

// Watch follows nodes that plug-ins have named, so that the grant on a pulled card
// is revoked at once, however slow or broken the plug-in is. The lock guards it.
type Watch struct {
	// Paths are sorted. Stats is nil until they have been checked.
	Paths    []string
	Stats    map[string]StatResult
	newPaths chan struct{}
}

// NewWatch returns a watch of no paths.
func NewWatch() *Watch { return &Watch{newPaths: make(chan struct{}, 1)} }

// Follow replaces the paths.
func (w *Watch) Follow(paths []string) {
	if !slices.Equal(paths, w.Paths) {
		w.Paths = paths
		w.Stats = nil
		wake.Signal(w.newPaths)
	}
}

// Intact reports whether a pin's node is still the same, or has yet to be checked.
func (w *Watch) Intact(p Pin) bool {
	stat, checked := w.Stats[p.Path]
	return p.Shared || !checked || stat == StatResult{Info: p.Info}
}

// Run keeps Stats up to date until ctx ends, and calls changed under the lock.
func (w *Watch) Run(ctx context.Context, m *monitor.Monitor, changed func()) {
	for ctx.Err() == nil {
		m.Lock()
		paths := w.Paths
		m.Unlock()
		check := func() {
			stats := StatAll(paths)
			m.Update(func() {
				if slices.Equal(paths, w.Paths) && !maps.Equal(stats, w.Stats) {
					w.Stats = stats
					changed()
				}
			})
		}
		watching, stop := context.WithCancel(ctx)
		m.Go(func() { watchOrPoll(watching, paths, check) })
		select {
		case <-w.newPaths:
		case <-ctx.Done():
		}
		stop()
	}
}

func watchOrPoll(ctx context.Context, paths []string, check func()) {
	patterns := make([]string, len(paths))
	for i, path := range paths {
		patterns[i] = pathwatch.Literal(path)
	}
	for len(paths) > 0 && ctx.Err() == nil {
		_ = pathwatch.Watch(ctx, patterns, pathwatch.Presence, check) // it ends early only if it cannot be had
		if ctx.Err() == nil {
			check()
			wake.Sleep(ctx, monitor.FirstRetry)
		}
	}
}
