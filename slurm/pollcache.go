package slurm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/slurm/internal/load"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
	"github.com/hotbay/hotbay/slurm/internal/store"
)

const (
	pollPrefix = "poll-"
	// refreshFile has the time of the last [Refresh], in Unix nanoseconds.
	refreshFile = "refresh"
)

// pollResult is the host's latest poll.
type pollResult struct {
	Began time.Time `json:"began"`
	Ended time.Time `json:"ended"`
	Next  time.Time `json:"next"`
	// After a Failure, Snapshot is the last good one.
	Failure  string        `json:"failure,omitzero"`
	Failures int           `json:"failures,omitzero"`
	Snapshot load.Snapshot `json:"snapshot"`
	// QueueWanted is when a process last needed the whole queue.
	QueueWanted time.Time `json:"queue_wanted,omitzero"`
	// Quiet counts the polls in a row at which nothing was wanted.
	Quiet int `json:"quiet,omitzero"`
}

// unitList is the host's latest answer from slurmd -G.
type unitList struct {
	// For is the run of slurmd that it describes.
	For     string          `json:"for"`
	At      time.Time       `json:"at"`
	Units   []slurmcli.Unit `json:"units"`
	Failure string          `json:"failure,omitzero"`
}

func (l unitList) staleFor(run string) bool {
	return l.For != run || l.Failure != "" && time.Since(l.At).Abs() > unitsRetry
}

// pollCache is where the processes on a host share what Slurm has answered. If its
// folder is broken, each process asks for itself.
type pollCache struct {
	dir                 store.Dir
	pollName, unitsName string
}

// newPollCache puts a hash of the scope in the names, since configs may differ in
// it. Other releases must come to the same hash, or they would not share a poll.
func newPollCache(opts Options) pollCache {
	hash := fmt.Sprintf("%.4x", sha256.Sum256(fmt.Appendf(nil, "%#v %q", opts.scope(), opts.Conf)))
	return pollCache{store.Dir{Path: filepath.Join(opts.RunDir, "slurm"), ReadOnly: opts.Reap == nil}, pollPrefix + hash, "units-" + hash}
}

// newerPoll returns the cached poll if that began after own, and else own. It
// ignores one from the future, as after the clock was set back.
func (c pollCache) newerPoll(own pollResult) pollResult {
	cached, err := store.Read[pollResult](c.dir, c.pollName)
	now := time.Now()
	if err != nil || !cached.Began.After(own.Began) || !cached.Began.Before(now) {
		return own
	}
	for _, t := range []*time.Time{&cached.Began, &cached.Ended, &cached.Next} {
		*t = monotonic(*t, now)
	}
	return cached
}

// monotonic puts a time from a file on the monotonic clock, which cannot be set back.
func monotonic(t, now time.Time) time.Time { return now.Add(t.Sub(now)) }

func (c pollCache) newerUnits(own unitList) unitList {
	if cached, err := store.Read[unitList](c.dir, c.unitsName); err == nil && cached.At.After(own.At) {
		return cached
	}
	return own
}

// tryLock fails only if another process is making the next version of the document.
func (c pollCache) tryLock(name string) (unlock func(), ok bool) {
	unlock, err := c.dir.TryLock(name)
	if err != nil {
		return func() {}, !errors.Is(err, flock.ErrLocked)
	}
	return unlock, true
}

// write skips an answer that the end of ctx may have cut short.
func (c pollCache) write(ctx context.Context, name string, content any) {
	if ctx.Err() == nil {
		_ = c.dir.Write(name, content, false) // the others then ask for themselves
	}
}

// refreshRequested is long ago if nobody has called [Refresh].
func (c pollCache) refreshRequested() time.Time {
	data, _ := os.ReadFile(filepath.Join(c.dir.Path, refreshFile))
	nanoseconds, _ := strconv.ParseInt(string(data), 10, 64)
	return time.Unix(0, nanoseconds)
}

// Refresh has the sites on this host poll at once, and returns when they have or
// ctx ends. It returns at once if none is running.
func Refresh(ctx context.Context, runDir string) {
	dir := store.Dir{Path: filepath.Join(runDir, "slurm")}
	requested := time.Now()
	if os.WriteFile(filepath.Join(dir.Path, refreshFile), strconv.AppendInt(nil, requested.UnixNano(), 10), 0o644) != nil {
		return // nobody has ever polled here
	}
	for _, name := range dir.Names(pollPrefix) {
		for ; ctx.Err() == nil; wake.Sleep(ctx, minPollGap/5) {
			if p, err := store.Read[pollResult](dir, name); err != nil || !p.Began.Before(requested) || time.Since(p.Next) > time.Second {
				break
			}
		}
	}
}
