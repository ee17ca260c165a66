// Package board is a folder of documents that the processes on a host share. One
// under run_dir has their poll of Slurm, and one under state_dir their jobs.
//
//	NAME.json  a document, replaced by rename
//	NAME.lock  held by whoever is making the next one, and marked if that is its owner
//	refresh    when someone last asked for a poll at once
package board

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

const (
	version     = 1
	refreshFile = "refresh"
)

// Board is the folder. One that is read-only needs no privileges.
type Board struct {
	Dir      string
	ReadOnly bool
}

type envelope[T any] struct {
	Version int `json:"version"`
	Content T   `json:"content"`
}

// Read fails for a document that is missing, damaged or from a later release.
func Read[T any](b Board, name string) (T, error) {
	var e envelope[T]
	data, err := os.ReadFile(filepath.Join(b.Dir, name+".json"))
	if err == nil {
		err = json.Unmarshal(data, &e)
	}
	if err == nil && e.Version != version {
		err = errors.New("it is from a later release")
	}
	if err != nil {
		return *new(T), err
	}
	return e.Content, nil
}

// Write needs the document's lock. durable has it outlive a power cut.
func Write[T any](b Board, name string, content T, durable bool) error {
	if b.ReadOnly {
		return nil
	}
	data, err := json.Marshal(envelope[T]{version, content})
	if err != nil {
		return err
	}
	path := filepath.Join(b.Dir, name+".json")
	if durable {
		return plainfile.Replace(path, data)
	}
	return plainfile.Publish(path, data, 0o644)
}

// TryLock makes the folder if need be. It fails with [flock.ErrLocked] if another has the lock.
func (b Board) TryLock(name string) (unlock func(), err error) { return b.lock(name, false) }

// Own is TryLock for the process whose document it is.
func (b Board) Own(name string) (unlock func(), err error) { return b.lock(name, true) }

// Owned tells the owner's lock from that of a process that stands in for a dead one.
func (b Board) Owned(name string) bool {
	file, err := os.Open(filepath.Join(b.Dir, name+".lock"))
	if err != nil {
		return false
	}
	defer file.Close()
	probe := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &probe) != nil || probe.Type != unix.F_UNLCK
}

// lock's mark is a record lock, which Linux keeps apart from flock's.
func (b Board) lock(name string, mark bool) (unlock func(), err error) {
	if b.ReadOnly {
		return func() {}, nil
	} else if err := os.MkdirAll(b.Dir, 0o755); err != nil {
		return nil, err
	}
	file, err := flock.Open(filepath.Join(b.Dir, name+".lock"))
	if err != nil {
		return nil, err
	}
	if err := flock.Try(file, flock.Exclusive); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if mark {
		// Without it, others only look again more often.
		_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK})
	}
	return func() {
		_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
		_ = flock.Release(file)
	}, nil
}

// Names lists the documents whose name starts so.
func (b Board) Names(prefix string) (names []string) {
	entries, _ := os.ReadDir(b.Dir)
	for _, entry := range entries {
		if name, is := strings.CutSuffix(entry.Name(), ".json"); is && strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	return names
}

// Remove needs the document's lock.
func (b Board) Remove(name string) {
	for _, suffix := range []string{".json.draft", ".json", ".lock"} {
		_ = os.Remove(filepath.Join(b.Dir, name+suffix)) // what is left does no harm
	}
}

// AskRefresh fails if nobody has ever polled here.
func (b Board) AskRefresh(at time.Time) error {
	if b.ReadOnly {
		return nil
	}
	return os.WriteFile(filepath.Join(b.Dir, refreshFile), strconv.AppendInt(nil, at.UnixNano(), 10), 0o644)
}

// RefreshAsked is long ago if nobody has.
func (b Board) RefreshAsked() time.Time {
	data, _ := os.ReadFile(filepath.Join(b.Dir, refreshFile))
	nanoseconds, _ := strconv.ParseInt(string(data), 10, 64)
	return time.Unix(0, nanoseconds)
}
