// Package store is a folder of JSON documents that the processes on a host share.
// The poll cache is one, under run_dir, and the job journals another, under state_dir.
//
//	NAME.json  a document, replaced by rename
//	NAME.lock  held by whoever is making the next one, and marked if that is its owner
package store

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

const version = 1

// Dir is the folder. One that is read-only needs no privileges.
type Dir struct {
	Path     string
	ReadOnly bool
}

type envelope[T any] struct {
	Version int `json:"version"`
	Content T   `json:"content"`
}

// Read fails for a document that is missing, damaged or from a later release.
func Read[T any](d Dir, name string) (T, error) {
	var e envelope[T]
	data, err := os.ReadFile(filepath.Join(d.Path, name+".json"))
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
func (d Dir) Write(name string, content any, durable bool) error {
	if d.ReadOnly {
		return nil
	}
	data, err := json.Marshal(envelope[any]{version, content})
	if err != nil {
		return err
	}
	path := filepath.Join(d.Path, name+".json")
	if !durable {
		return plainfile.Publish(path, data, 0o644)
	}
	if err := plainfile.PublishSynced(path, data, 0o644); err != nil {
		return err
	}
	return plainfile.SyncDir(d.Path)
}

// TryLock makes the folder if need be. It fails with [flock.ErrLocked] if another has the lock.
func (d Dir) TryLock(name string) (unlock func(), err error) { return d.lock(name, false) }

// Own is TryLock for the process whose document it is.
func (d Dir) Own(name string) (unlock func(), err error) { return d.lock(name, true) }

// Owned tells the owner's lock from that of a process that stands in for a dead one.
func (d Dir) Owned(name string) bool {
	file, err := os.Open(filepath.Join(d.Path, name+".lock"))
	if err != nil {
		return false
	}
	defer file.Close()
	probe := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &probe) != nil || probe.Type != unix.F_UNLCK
}

// lock's mark is a record lock, which Linux keeps apart from flock's.
func (d Dir) lock(name string, mark bool) (unlock func(), err error) {
	if d.ReadOnly {
		return func() {}, nil
	} else if err := os.MkdirAll(d.Path, 0o755); err != nil {
		return nil, err
	}
	file, err := flock.Open(filepath.Join(d.Path, name+".lock"))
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
func (d Dir) Names(prefix string) (names []string) {
	entries, _ := os.ReadDir(d.Path)
	for _, entry := range entries {
		if name, is := strings.CutSuffix(entry.Name(), ".json"); is && strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	return names
}

// Remove needs the document's lock.
func (d Dir) Remove(name string) {
	for _, suffix := range []string{".json" + plainfile.DraftSuffix, ".json", ".lock"} {
		_ = os.Remove(filepath.Join(d.Path, name+suffix)) // what is left does no harm
	}
}
