// Package ledger is the folder through which the executors on a host share
// their claims.
//
//	lock         held briefly by whoever takes something
//	NAME.alive   locked for one executor's life; says where its tasks run
//	NAME.json    that executor's claims
//	twins.json   which of several cards with one serial keeps the plain id
//	keepers      which card each id belongs to, of those that look alike
//	kept         which devices Mesos has allocated or reserved
//	steps/ID     held while a plug-in prepares or releases that device
//	power/ID     held while that device is switched
//	*.bad        files that could not be read, set aside
//
// Files are replaced by rename, so reading needs no lock. An executor's tasks
// are named apart from its claims so that they can be found and ended even when
// the claims are unreadable. Only the owner can open the files that are locked,
// so no other user can stall the ledger or pose as a live executor.
package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

const (
	aliveSuffix  = ".alive"
	claimsSuffix = ".json"
	draftSuffix  = plainfile.DraftSuffix
	badSuffix    = ".bad"
	twinsFile    = "twins.json"
	keptFile     = "kept"
	// Any other NAME.json would be an executor to an earlier release.
	keepersFile = "keepers"

	lockTimeout = 3 * time.Second
)

// ErrBusy means that another process has kept the lock for too long.
var ErrBusy = errors.New("another executor is keeping the ledger locked")

// ErrRemoved means that someone has removed this process's files.
var ErrRemoved = errors.New("this executor's entry in the ledger was removed")

// Ledger is one process's access to the ledger. Lock and Watch may be called at
// any time; calls to Read and to the Write methods must not overlap.
type Ledger struct {
	dir string
	// turn queues this process's own goroutines for the lock.
	turn chan struct{}
	// failed tells Watch of a write that has failed, and so has caused no event.
	failed chan struct{}

	// An observer has no name and no alive file, and keeps twins in memory.
	name, ref string
	alive     *os.File
	twins     Twins

	keepers keepersCache
	// buffer is reused by each Write.
	buffer []byte
}

// Observe returns a ledger that touches no file.
func Observe(runDir string) *Ledger {
	return &Ledger{dir: filepath.Join(runDir, "ledger"), turn: make(chan struct{}, 1), failed: make(chan struct{}, 1)}
}

// IsObserver reports whether the ledger is from Observe.
func (l *Ledger) IsObserver() bool { return l.name == "" }

// Join enters this process in the ledger, with ref for whoever reaps it.
func Join(runDir, ref string) (*Ledger, error) {
	l := Observe(runDir)
	l.name = fmt.Sprintf("%d-%s", os.Getpid(), strings.ToLower(rand.Text()[:10]))
	l.ref = ref
	unlock, err := l.Lock(context.Background())
	if err == nil {
		defer unlock()
		err = l.Enrol()
	}
	if err != nil {
		return nil, fmt.Errorf("join the ledger: %w", err)
	}
	return l, nil
}

// Enrol writes this process's alive file: at first, and after [ErrRemoved]. The
// caller holds the lock.
func (l *Ledger) Enrol() error {
	// The file gets its name only once it is whole and locked. Otherwise a
	// peer could take this process for dead.
	draft := l.path(aliveSuffix + draftSuffix)
	defer os.Remove(draft)
	if err := os.WriteFile(draft, []byte(l.ref), 0o600); err != nil {
		return err
	}
	// A file that is open for writing would keep its disk from being made read-only.
	alive, err := os.Open(draft)
	if err != nil {
		return err
	}
	if err = errors.Join(alive.Sync(), flock.Try(alive, flock.Exclusive)); err == nil {
		err = os.Rename(draft, l.path(l.name+aliveSuffix))
	}
	if err != nil {
		return errors.Join(err, alive.Close())
	}
	_ = l.alive.Close() // it is nil, or has been removed
	l.alive = alive
	return nil
}

// Close leaves the ledger. Unless it is told that this process holds nothing,
// it leaves its files for a peer to reap.
func (l *Ledger) Close(holdsNothing bool) error {
	if l.alive == nil {
		return nil
	}
	var err error
	if holdsNothing {
		err = l.Remove(Peer{Name: l.name})
	}
	return errors.Join(err, flock.Release(l.alive))
}

// Lock keeps every other process from taking anything until unlock is called.
func (l *Ledger) Lock(ctx context.Context) (unlock func(), err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, lockTimeout, ErrBusy)
	defer cancel()
	select {
	case l.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if l.IsObserver() {
		return func() { <-l.turn }, nil
	}
	lock, err := lockFile(ctx, l.path("lock"))
	if err != nil {
		<-l.turn
		return nil, err
	}
	return func() {
		_ = flock.Release(lock) // closing unlocks too, at worst later
		<-l.turn
	}, nil
}

// LockSteps keeps every other prepare or release step off a device until the file is
// released, or the last process that has it is gone. It may wait as long as such a step takes.
func (l *Ledger) LockSteps(ctx context.Context, id string) (*os.File, error) {
	return lockFile(ctx, filepath.Join(l.dir, "steps", id))
}

// LockPower is LockSteps for switching a device, which a step may do too.
func (l *Ledger) LockPower(ctx context.Context, id string) (*os.File, error) {
	return lockFile(ctx, filepath.Join(l.dir, "power", id))
}

func lockFile(ctx context.Context, path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := flock.Open(path)
	if err != nil {
		return nil, fmt.Errorf("lock the ledger: %w", err)
	}
	if err := flock.Wait(ctx, file, flock.Exclusive); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Remove drops a peer whose tasks are gone. Its claims are set aside if they
// could not be read.
func (l *Ledger) Remove(peer Peer) error {
	claims := l.path(peer.Name + claimsSuffix)
	if peer.Err != nil {
		if err := os.Rename(claims, claims+badSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// The alive file goes last, since claims without one cannot be reaped.
	for _, path := range []string{claims + draftSuffix, claims, l.path(peer.Name + aliveSuffix)} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (l *Ledger) path(file string) string { return filepath.Join(l.dir, file) }
