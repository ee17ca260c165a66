package devicemgr

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotbay/hotbay/devicemgr/internal/deeds"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/names"
	"github.com/hotbay/hotbay/internal/leaf/lane"
	"github.com/hotbay/hotbay/internal/leaf/pathwatch"
)

// slowWrite is how long a write to the state folder may keep the ledger locked.
const slowWrite = time.Second

// stateView is the state folder at one moment. It is never modified.
type stateView struct {
	cordons cordons
	deeds   deeds.View
	// keepers are as they were at the first read that went well.
	keepers ledger.Keepers
	// twins are by id. problems are those of the files of keepers and twins.
	twins    map[string]names.Twin
	problems []string
}

// stateFolder is a registry's access to the state folder, which may be on a disk
// or a mount that hangs. So it is never touched under the registry's lock: decisions
// are made from the latest view, and nothing is granted while a read is overdue.
type stateFolder struct {
	// dir is "" if there is none.
	dir string
	// A frozen disk can still be read, so writes have a lane of their own.
	reads, writes *lane.Lane
	// later has the writes that nobody waits for.
	later *lane.Queue
	// hints ask for a read that nobody waits for.
	hints chan struct{}
	// publish passes a new view to the registry.
	publish func(stateView)
	// failing is true if the latest read has met an error, whose end causes no event.
	failing atomic.Bool
	// last belongs to the lane of reads.
	last *stateView
}

// newStateFolder calls changed when reads stall, and when they recover.
func newStateFolder(dir string, publish func(stateView), changed func()) *stateFolder {
	return &stateFolder{
		dir: dir, publish: publish, hints: make(chan struct{}, 1),
		reads: lane.New(staleAfter, changed), writes: lane.New(staleAfter, func() {}), later: lane.NewQueue(lane.New(staleAfter, func() {})),
	}
}

// read returns once the registry has a view that is newer than the call.
func (f *stateFolder) read(ctx context.Context) error {
	if f.dir == "" {
		return nil
	}
	return f.explain(f.reads.Do(ctx, func() error {
		view := f.load()
		f.failing.Store(view.cordons.err != nil)
		if view.cordons.err != nil {
			poke(f.hints)
		}
		if !reflect.DeepEqual(f.last, &view) {
			f.last = &view
			f.publish(view)
		}
		return nil
	}))
}

func (f *stateFolder) load() stateView {
	view := stateView{cordons: readCordons(f.dir), deeds: deeds.In(f.dir).Read()}
	view.twins, view.problems = names.Folder(f.dir).Twins()
	if f.last != nil && f.last.cordons.err == nil {
		view.keepers = f.last.keepers
	} else {
		view.keepers = names.Folder(f.dir).Keepers()
	}
	return view
}

// write returns once the registry has seen the change.
func (f *stateFolder) write(ctx context.Context, change deedsChange) error {
	err := f.writes.Do(ctx, func() error { return change(deeds.In(f.dir)) })
	_ = f.read(ctx) // reports show a stall
	return f.explain(err)
}

// stall is why the latest view may be out of date, or nil.
func (f *stateFolder) stall() error {
	if f.reads.Stalled() {
		return f.explain(lane.ErrStalled)
	}
	return nil
}

func (f *stateFolder) explain(err error) error {
	if errors.Is(err, lane.ErrStalled) {
		return fmt.Errorf("the state folder %s is stalled: %w", f.dir, err)
	}
	return err
}

// follow reads the folder at each hint, and then until that succeeds.
func (f *stateFolder) follow(ctx context.Context) {
	retryAtHints(ctx, f.hints, func() error {
		err := f.read(ctx)
		if err == nil && f.failing.Load() {
			return errors.New("the cordons cannot be read")
		}
		return err
	})
}

// watch keeps reports and evictions prompt. Each claim reads the folder itself, and
// so does each poll of the ledger.
func (f *stateFolder) watch(ctx context.Context) {
	dir, err := filepath.Abs(f.dir)
	if err != nil || f.dir == "" {
		return
	}
	// An id may start with a dot, which * skips.
	cordons, folder := pathwatch.Literal(cordonDir(dir)), pathwatch.Literal(string(deeds.In(dir)))
	twins := pathwatch.Literal(names.Folder(dir).TwinsDir())
	patterns := []string{cordons + "/*", cordons + "/.*" + cordonSuffix, folder + "/*.*", folder + "/.*", twins + "/*", twins + "/.*.json"}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = pathwatch.WatchNames(ctx, patterns, func() { poke(f.hints) }) // the polls remain
	}()
	// A watch cannot be ended while it is setting itself up on a stalled folder.
	<-ctx.Done()
	await(context.Background(), time.Second, []<-chan struct{}{ended})
}

// writeLater runs the writes that nobody waits for, and tells report how that went.
func (f *stateFolder) writeLater(ctx context.Context, report func(error)) {
	retryAtHints(ctx, f.later.Added, func() error {
		err := f.explain(f.later.Run())
		_ = f.read(ctx) // reports show a stall
		report(err)
		return err
	})
}

// close gives what is under way, or has yet to be written, a last chance.
func (f *stateFolder) close() {
	_ = f.later.Run() // the next registry comes to the same writes
	f.writes.Wait()
	f.reads.Wait()
}

// retryAtHints calls try at each hint, and after a failure again with back-off.
func retryAtHints(ctx context.Context, hints <-chan struct{}, try func() error) {
	for {
		select {
		case <-hints:
		case <-ctx.Done():
			return
		}
		for retry := firstRetry; try() != nil; retry = min(2*retry, staleAfter) {
			if !sleep(ctx, retry) {
				return
			}
		}
	}
}

// deedsChange is a write to the reservations and reclaims, or nil for none.
type deedsChange func(deeds.Folder) error

// transactOnState is transact for a decision that depends on the state folder as
// it is now. It then makes the change that decide returns, before another registry
// decides anything, unless the disk is slow.
func (r *Registry) transactOnState(ctx context.Context, decide func() (deedsChange, error)) error {
	// The first read finds a stall without keeping the ledger locked.
	if err := r.state.read(ctx); err != nil {
		return err
	}
	unlock, err := r.ledger.Lock(ctx)
	if err != nil {
		return err
	}
	unlock = sync.OnceFunc(unlock)
	defer unlock()
	if err := r.state.read(ctx); err != nil {
		return err
	}
	var change deedsChange
	r.update(func() {
		r.rejoin()
		change, err = decide()
	})
	if err != nil || change == nil {
		return err
	}
	defer time.AfterFunc(slowWrite, unlock).Stop()
	return r.state.write(ctx, change)
}
