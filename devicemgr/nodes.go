package devicemgr

import (
	"context"
	"maps"
	"slices"

	"github.com/hotbay/hotbay/devicemgr/internal/node"
	"github.com/hotbay/hotbay/internal/leaf/pathwatch"
)

// sighting is the outcome of looking at a path that a plug-in gave.
type sighting struct {
	node.Info
	problem string
}

func sightAll(paths []string) map[string]sighting {
	sightings := map[string]sighting{}
	for _, path := range paths {
		info, err := node.Stat(path)
		if sightings[path] = (sighting{Info: info}); err != nil {
			sightings[path] = sighting{problem: err.Error()}
		}
	}
	return sightings
}

// sighting vouches for a node only while it is the one that the plug-in saw.
// Another card may have taken the path since.
func (f *feed) sighting(path string) sighting {
	now := f.nodes.sightings[path]
	if now.problem == "" && now != f.answer.sightings[path] {
		return sighting{problem: path + " has changed since " + f.name + " last ran"}
	}
	return now
}

// pin is a node that a task keeps for as long as the host does, whatever becomes
// of the step that gave it.
type pin struct {
	Node
	info node.Info
}

// nodeWatch follows nodes that plug-ins have named, so that the grant on a pulled
// card is revoked at once, however slow or broken the plug-in is. It is guarded
// by the registry's lock.
type nodeWatch struct {
	// paths are sorted.
	paths     []string
	sightings map[string]sighting
	newPaths  chan struct{}
}

func newNodeWatch() nodeWatch { return nodeWatch{newPaths: make(chan struct{}, 1)} }

func (w *nodeWatch) follow(paths []string) {
	if !slices.Equal(paths, w.paths) {
		w.paths, w.sightings = paths, nil
		poke(w.newPaths)
	}
}

// holds is true also of a pin that has not been looked at yet.
func (w *nodeWatch) holds(p pin) bool {
	s, looked := w.sightings[p.Path]
	return p.Shared || !looked || s == sighting{Info: p.info}
}

func (r *Registry) watchNodes(ctx context.Context, w *nodeWatch, changed func()) {
	for ctx.Err() == nil {
		r.mu.Lock()
		paths := w.paths
		r.mu.Unlock()
		patterns := make([]string, len(paths))
		for i, path := range paths {
			patterns[i] = pathwatch.Literal(path)
		}
		look := func() {
			sightings := sightAll(paths)
			r.update(func() {
				if slices.Equal(paths, w.paths) && !maps.Equal(sightings, w.sightings) {
					w.sightings = sightings
					changed()
				}
			})
		}

		watching, stop := context.WithCancel(ctx)
		r.workers.Go(func() {
			// The watch ends early only if it cannot be had. Then this polls.
			for len(paths) > 0 && watching.Err() == nil {
				if _ = pathwatch.Watch(watching, patterns, pathwatch.Presence, look); watching.Err() == nil {
					look()
					sleep(watching, firstRetry)
				}
			}
		})
		select {
		case <-w.newPaths:
		case <-ctx.Done():
		}
		stop()
	}
}

// pinnedPaths are those of every claim's pins. The caller holds the lock.
func (r *Registry) pinnedPaths() []string {
	var paths []string
	for _, c := range r.claims {
		for _, h := range c.held {
			for _, p := range slices.Concat(h.card.pins, h.extra) {
				if !p.Shared {
					paths = append(paths, p.Path)
				}
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
