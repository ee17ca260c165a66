package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	// The disk is looked at less often while it has room and no task runs.
	sweepEvery, idleSweepEvery = 5 * time.Second, 30 * time.Second
	// rescanEvery finds folders that have moved, or whose times a step of the clock has reordered.
	rescanEvery = 10 * time.Minute
	// leastAge gives a job's user the time to read its output on a disk that is short.
	leastAge = time.Minute
	// queueLength is how many folders a scan notes. The disk is the only full list.
	queueLength = 1000
)

// endedFolder is the working folder of a task that has ended.
type endedFolder struct {
	id, path string
	ended    time.Time
}

// sweeper removes folders, the oldest first.
type sweeper struct {
	*Sandbox
	log *slog.Logger
	// queue has the oldest folders, in order.
	queue   []endedFolder
	scanned time.Time
}

// Sweep removes each folder when its time is up, and the oldest sooner while the disk
// is short, whatever has filled that. It returns when ctx ends.
func (s *Sandbox) Sweep(ctx context.Context, log *slog.Logger) {
	w := sweeper{Sandbox: s, log: log}
	for {
		w.sweep(ctx)
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-time.After(w.pause()):
		}
	}
}

// pause is cut short for a folder whose time is nearly up.
func (w *sweeper) pause() time.Duration {
	if w.hasTasks() {
		return sweepEvery
	}
	if bytes, inodes := w.free(); bytes.isShort() || inodes.isShort() {
		return sweepEvery
	}
	if len(w.queue) == 0 {
		return idleSweepEvery
	}
	return min(max(w.limits().Keep-time.Since(w.queue[0].ended), sweepEvery), idleSweepEvery)
}

func (w *sweeper) sweep(ctx context.Context) {
	for ctx.Err() == nil {
		if len(w.queue) == 0 || time.Since(w.scanned) > rescanEvery {
			w.queue, w.scanned = w.oldest(), time.Now()
		}
		if len(w.queue) == 0 {
			return
		}
		next, keep := w.queue[0], w.limits().Keep
		age := time.Since(next.ended)
		if age < keep && !w.needsRoom(age) {
			return
		}
		w.queue = w.queue[1:]
		if age < keep {
			w.log.Warn("removing a task's folder early, because the disk is short", "task", next.id)
		}
		if err := w.remove(ctx, next); err != nil {
			w.log.Warn("could not remove a task's folder", "task", next.id, "error", err)
			_ = os.Chtimes(next.path, time.Time{}, time.Now()) // so that the others come first
			return
		}
	}
}

// needsRoom reports whether the disk calls for the removal of a folder of that age.
func (w *sweeper) needsRoom(age time.Duration) bool {
	bytes, inodes := w.free()
	if bytes.spare() < 0 || inodes.spare() < 0 {
		return true
	}
	return age >= leastAge && (bytes.isShort() || inodes.isShort())
}

// remove passes over a folder whose id has been used again since the scan.
func (w *sweeper) remove(ctx context.Context, f endedFolder) error {
	if filepath.Dir(f.path) != filepath.Join(w.dir, tasksFolder) {
		err := removeTree(ctx, f.path)
		w.shelving.Lock()
		defer w.shelving.Unlock()
		_ = os.Remove(filepath.Dir(f.path)) // unless it has more
		return err
	}
	if w.tryLock(f.id) != nil {
		return nil
	}
	defer w.unlock(f.id)
	if info, err := os.Lstat(f.path); err == nil && !info.ModTime().Equal(f.ended) {
		return nil
	}
	return errors.Join(os.RemoveAll(filepath.Join(w.dir, OutputFolder, f.id)), removeTree(ctx, f.path))
}

func (w *sweeper) oldest() (found []endedFolder) {
	trim := func() {
		slices.SortFunc(found, func(a, b endedFolder) int { return a.ended.Compare(b.ended) })
		found = found[:min(len(found), queueLength)]
	}
	note := func(id, path string) {
		if info, err := os.Lstat(path); err == nil {
			found = append(found, endedFolder{id, path, info.ModTime()})
		}
		if len(found) == 2*queueLength {
			trim()
		}
	}
	for id, path := range entries(filepath.Join(w.dir, tasksFolder)) {
		if !w.isLocked(id) {
			note(id, path)
		}
	}
	for id, dir := range entries(filepath.Join(w.dir, earlierFolder)) {
		for _, path := range entries(dir) {
			note(id, path)
		}
	}
	trim()
	return found
}

// entries yields the name and path of each entry that can be read.
func entries(dir string) iter.Seq2[string, string] {
	return func(yield func(name, path string) bool) {
		folder, err := os.Open(dir)
		if err != nil {
			return
		}
		defer folder.Close()
		for entry := range readDir(folder) {
			if !yield(entry.Name(), filepath.Join(dir, entry.Name())) {
				return
			}
		}
	}
}

// readDir reads a folder of any size in bounded memory, up to the first error.
func readDir(folder *os.File) iter.Seq[fs.DirEntry] {
	return func(yield func(fs.DirEntry) bool) {
		for more := true; more; {
			batch, err := folder.ReadDir(256)
			for _, entry := range batch {
				if !yield(entry) {
					return
				}
			}
			more = err == nil
		}
	}
}

// Collect removes the whole sandboxes of executors that have ended: each when it has been
// kept for long enough, and the oldest sooner while the disk is short. A sandbox's time is
// that of its end. None goes before a scheduler has had the time to read its results.
func Collect(ctx context.Context, dirs []string, keep time.Duration, log *slog.Logger) {
	var ended []endedFolder
	for _, dir := range dirs {
		if info, err := os.Lstat(dir); err == nil {
			ended = append(ended, endedFolder{path: dir, ended: info.ModTime()})
		}
	}
	slices.SortFunc(ended, func(a, b endedFolder) int { return a.ended.Compare(b.ended) })
	for _, f := range ended {
		w := sweeper{Sandbox: New(f.path, nil)}
		if age := time.Since(f.ended); age < keep && (age < leastAge || !w.needsRoom(age)) {
			return
		} else if age < keep {
			log.Warn("removing a sandbox early, because the disk is short", "sandbox", f.path)
		}
		if err := removeTree(ctx, f.path); err != nil && ctx.Err() == nil {
			log.Warn("could not remove a sandbox", "sandbox", f.path, "error", err)
		}
	}
}
