package pathwatch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// fsnotify reports every write in a folder, and on most kernels that includes
// each write to /dev/null. Past noiseLimit such events in a second, polling is
// far cheaper, so Watch does that for a while.
const (
	noiseLimit   = 1000
	pollInterval = 200 * time.Millisecond
	pollRounds   = 25
)

var errNoisy = errors.New("too many unrelated events")

// The kinds of change that a watch can be for.
const (
	// Presence is a file's coming or going.
	Presence = fsnotify.Create | fsnotify.Remove | fsnotify.Rename
	// Content is also a change to its data, owner or mode.
	Content = Presence | fsnotify.Write | fsnotify.Chmod
)

// Watch calls hint once it is watching the absolute patterns, and again at each
// change of that kind, until ctx ends.
func Watch(ctx context.Context, patterns []string, kind fsnotify.Op, hint func()) error {
	return watch(ctx, patterns, nil, kind, hint)
}

// WatchNames is Watch for folders that others may write. It neither lists what the
// last part of a pattern matches, nor follows a link there.
func WatchNames(ctx context.Context, patterns []string, hint func()) error {
	return watch(ctx, patterns, []string{nameOnly}, Presence, hint)
}

// nameOnly follows a part of which only the name matters. No real part has a slash.
const nameOnly = "/"

// watch adds the parts in tail to each pattern.
func watch(ctx context.Context, patterns, tail []string, kind fsnotify.Op, hint func()) error {
	for {
		if err := notify(ctx, patterns, tail, kind, hint); !errors.Is(err, errNoisy) {
			return err
		}
		for range pollRounds {
			hint()
			if !wake.Sleep(ctx, pollInterval) {
				return ctx.Err()
			}
		}
	}
}

func notify(ctx context.Context, patterns, tail []string, kind fsnotify.Op, hint func()) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("%w (is fs.inotify.max_user_instances too low?)", err)
	}
	defer watcher.Close()
	for {
		t := trail{watcher, map[string][]string{}}
		for _, pattern := range patterns {
			if err := t.follow("/", append(Split(pattern), tail...), 0); err != nil {
				return err
			}
		}
		for _, dir := range watcher.WatchList() {
			if t.names[dir] == nil {
				_ = watcher.Remove(dir) // it may be gone already
			}
		}
		hint()
		if err := t.wait(ctx, kind); err != nil {
			return err
		}
	}
}

// trail is every folder that the patterns lead through, links included, with
// the names in each that matter.
type trail struct {
	watcher *fsnotify.Watcher
	names   map[string][]string
}

const maxLinks = 40 // as in the kernel

// follow watches each folder before it looks inside, so that nothing can appear
// unseen in between.
func (t trail) follow(dir string, parts []string, links int) error {
	if len(parts) == 0 || links > maxLinks {
		return nil
	}
	if t.names[dir] == nil {
		if err := t.watcher.Add(dir); err != nil && !Absent(err) && !errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("watch %s: %w", dir, err)
		}
	}
	if !slices.Contains(t.names[dir], parts[0]) {
		t.names[dir] = append(t.names[dir], parts[0])
	}
	if len(parts) == 2 && parts[1] == nameOnly {
		return nil
	}
	paths, _ := Expand(dir, parts[0]) // the scan reports what cannot be read
	var err error
	for _, path := range paths {
		if target, notLink := os.Readlink(path); notLink == nil {
			from := dir
			if filepath.IsAbs(target) {
				from = "/"
			}
			err = errors.Join(err, t.follow(from, append(Split(Literal(target)), parts[1:]...), links+1))
		} else if info, missing := os.Stat(path); missing == nil && info.IsDir() {
			err = errors.Join(err, t.follow(path, parts[1:], links))
		}
	}
	return err
}

// wait returns nil when something on the trail may have changed.
func (t trail) wait(ctx context.Context, kind fsnotify.Op) error {
	for noise, since := 0, time.Now(); ; noise++ {
		if noise == noiseLimit {
			if time.Since(since) < time.Second {
				return errNoisy
			}
			noise, since = 0, time.Now()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-t.watcher.Errors: // an overflow, which a scan heals
			return nil
		case event := <-t.watcher.Events:
			path := filepath.Clean(event.Name)
			if event.Has(kind) &&
				slices.ContainsFunc(t.names[filepath.Dir(path)], func(part string) bool { return matches(part, filepath.Base(path)) }) {
				return nil
			}
		}
	}
}
