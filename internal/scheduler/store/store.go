// Package store reads and writes queue.db, which has all that outlives a scheduler.
//
// It is a bbolt file with three buckets. In "meta", "version" is the format's, and "state" the
// header. In "jobs", each key is an id in eight big-endian bytes, and each value a [Record].
// "usage" has the rows of an [accounting.Ledger]. Each value but the version is JSON in a frame.
//
// Damage shows in one of four ways, all checked before bbolt sees the file:
//
//	frame.go    a value has the wrong checksum
//	format.go   the values do not add up to the header's tally, so one is lost or stale
//	boltfile    a page is out of place
//	witness.go  the file is older than queue.seen says
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"go.etcd.io/bbolt"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
	"github.com/hotbay/hotbay/internal/scheduler/accounting"
)

const (
	fileName = "queue.db"
	// version1Name is the copy that the migration leaves.
	version1Name = fileName + ".v1"
	lockTimeout  = time.Second
)

// Store is an open file, which no other scheduler can open meanwhile. It is safe for concurrent use.
type Store struct {
	db    *bbolt.DB
	meter meter

	// writing guards the rest.
	writing sync.Mutex
	witness *witnessFile
	reserve reserve
	// inUse is the bytes of the pages that are not free.
	inUse  int64
	closed bool
}

// Open reads or makes the file in dir, and calls each with every job, by id. It changes
// nothing in a file that it cannot read. The caller must close the store.
func Open(dir string, each func(Record)) (*Store, State, error) {
	if err := makeFolder(dir); err != nil {
		return nil, State{}, err
	}
	s, q, err := open(dir)
	if err != nil {
		return nil, State{}, explain(dir, err)
	}
	for i, r := range q.records {
		each(*r)
		q.records[i] = nil
	}
	return s, q.header.state(), nil
}

// makeFolder makes only dir itself private. Its parent is by default the host's state_dir, which every user reads.
func makeFolder(dir string) error {
	err := os.MkdirAll(filepath.Dir(filepath.Clean(dir)), 0o755)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return fmt.Errorf("make the state folder: %w", err)
	}
	return nil
}

// explain says what to do about a file that cannot be opened.
func explain(dir string, err error) error {
	path := filepath.Join(dir, fileName)
	if errors.Is(err, flock.ErrLocked) {
		return fmt.Errorf("another scheduler is using %s, perhaps hotbay up: stop it to take over its queue, or give each its own --state-dir", dir)
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == path {
		err = failed.Err
	}
	if errors.As(err, new(DamageError)) {
		err = fmt.Errorf("%w; restore it with hotbay restore, keep what is intact with hotbay salvage, or move it away to start with no jobs", err)
	}
	return fmt.Errorf("open %s: %w", path, err)
}

func open(dir string) (*Store, *queueFile, error) {
	if err := create(dir); err != nil {
		return nil, nil, err
	}
	file, isNew, err := lock(dir)
	if err != nil {
		return nil, nil, err
	}
	q, seen, err := prepare(dir, file, isNew)
	if err != nil {
		return nil, nil, errors.Join(err, flock.Release(file))
	}
	s, err := start(file)
	if err != nil {
		return nil, nil, err
	}
	if s.witness, err = openWitness(dir, seen); err == nil {
		err = s.resume(q)
	}
	if err != nil {
		return nil, nil, errors.Join(err, s.Close())
	}
	return s, q, nil
}

// create makes a queue.db with no buckets, if there is none. The file gets its name once it is
// whole, since an empty one, as a crash or a full disk would leave it, is refused as damaged.
func create(dir string) error {
	path := filepath.Join(dir, fileName)
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	draft, err := os.CreateTemp(dir, fileName+".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	s, err := start(draft)
	if err != nil {
		return err
	} else if err := s.Close(); err != nil {
		return err
	}
	_ = os.Link(draft.Name(), path) // another scheduler may have been first; with no hard links, lock makes the file
	return nil
}

// lock opens or makes queue.db, with the lock that bbolt takes in every release.
func lock(dir string) (file *os.File, isNew bool, err error) {
	path := filepath.Join(dir, fileName)
	_, err = os.Stat(path)
	isNew = errors.Is(err, fs.ErrNotExist)
	ctx, cancel := context.WithTimeoutCause(context.Background(), lockTimeout, flock.ErrLocked)
	defer cancel()
	if file, err = flock.Acquire(ctx, path); err != nil {
		return nil, false, err
	}
	locked, lockedErr := file.Stat()
	named, namedErr := os.Stat(path)
	if lockedErr != nil || namedErr != nil || !os.SameFile(locked, named) { // a repair has replaced it
		return nil, false, errors.Join(flock.ErrLocked, file.Close())
	}
	return file, isNew && locked.Size() == 0, nil
}

// prepare reads and checks the file, and keeps a copy of one that is about to be migrated.
func prepare(dir string, file *os.File, isNew bool) (q *queueFile, seen witness, err error) {
	if seen, err = readWitness(dir); err != nil {
		return nil, seen, err
	}
	q = newQueueFile("")
	if !isNew {
		if q, err = read(file); err != nil {
			return nil, seen, err
		}
	}
	if q.version == version {
		return q, seen, seen.check(q.header)
	}
	q.header.LastID = max(q.header.LastID, seen.MaxID)
	q.header.Generation = seen.Generation
	if q.version == version1 {
		if err := copyFile(file, filepath.Join(dir, version1Name)); err != nil {
			return nil, seen, fmt.Errorf("keep a copy of its version 1: %w", err)
		}
	}
	return q, seen, nil
}

func copyFile(from io.Reader, path string) error {
	draft, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer draft.Cleanup() //nolint:errcheck // a draft that is left does no harm
	if _, err := io.Copy(draft, from); err != nil {
		return err
	} else if err := draft.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return plainfile.SyncDir(filepath.Dir(path))
}

// start hands a file over to bbolt, which closes it.
func start(file *os.File) (*Store, error) {
	db, err := bbolt.Open(file.Name(), 0o600, &bbolt.Options{
		Timeout:  lockTimeout,
		OpenFile: func(string, int, os.FileMode) (*os.File, error) { return file, nil },
	})
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, reserve: reserve{file: file}}
	s.meter.maxRows = maxUsageRows
	s.meter.lastEnded = map[jobs.ID]string{}
	s.meter.running = map[jobs.ID]accounting.Run{}
	return s, nil
}

// resume goes on from what was read. A new file, or one in version 1, becomes version 2 in
// one transaction. That charges the attempts which it still has.
func (s *Store) resume(q *queueFile) error {
	if q.version != version {
		if err := s.rewrite(q); err != nil {
			return err
		}
	} else {
		s.meter.stored(accounting.NewLedger(q.usage, q.header.UsageKeptFrom), q.records, nil)
		if err := s.witness.allow(q.header.LastID); err != nil {
			return err
		}
	}
	s.measure()
	_ = s.reserve.topUp(s.inUse) // on a full disk, jobs must still be listed and killed
	return nil
}

// measure notes how much of the file is in use.
func (s *Store) measure() {
	stats := s.db.Stats()
	_ = s.db.View(func(tx *bbolt.Tx) error { // it is open
		s.inUse = tx.Size() - int64(stats.FreePageN+stats.PendingPageN)*int64(s.db.Info().PageSize)
		return nil
	})
}

// Backup returns a checked copy of the file as it is now. It is made in memory, since an open
// transaction would hold up writes for as long as a reader takes, and the disk may be full.
func (s *Store) Backup() ([]byte, error) {
	var backup bytes.Buffer
	err := s.db.View(func(tx *bbolt.Tx) error {
		backup.Grow(int(tx.Size()) + bytes.MinRead)
		_, err := tx.WriteTo(&backup)
		return err
	})
	if err == nil {
		_, err = verify(backup.Bytes())
	}
	if errors.As(err, new(DamageError)) {
		err = fmt.Errorf("%w; stop the scheduler and run hotbay salvage", err)
	}
	if err != nil {
		return nil, fmt.Errorf("back up %s: %w", fileName, err)
	}
	return backup.Bytes(), nil
}

// Close may be called more than once.
func (s *Store) Close() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	err := s.db.Close()
	if s.witness != nil {
		err = errors.Join(err, s.witness.file.Close())
	}
	return err
}
