package batch

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
)

// The file has two buckets. In "meta", "version" is storeVersion and "state" a
// header. In "jobs", each key is an id in eight big-endian bytes, and each
// value a record. Values are JSON.
const (
	storeFile    = "queue.db"
	storeVersion = "1"
)

var (
	metaBucket, jobsBucket = []byte("meta"), []byte("jobs")
	versionKey, headerKey  = []byte("version"), []byte("state")
)

// state is all that outlives the scheduler.
type state struct {
	frameworkID mesos.ID
	lastID      jobs.ID
	usage       map[holder]usage
	jobs        map[jobs.ID]*record
}

type header struct {
	FrameworkID string        `json:"framework_id"`
	LastID      jobs.ID       `json:"last_id"`
	Usage       []holderUsage `json:"usage"`
}

type holderUsage struct {
	holder
	usage
}

type store struct{ db *bbolt.DB }

// openStore changes nothing in a file that it cannot read.
func openStore(dir string) (s *store, saved state, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, saved, fmt.Errorf("make the state folder: %w", err)
	}
	path := filepath.Join(dir, storeFile)
	s = new(store)
	if saved, err = s.load(path); err == nil {
		return s, saved, nil
	} else if s.db != nil {
		_ = s.close() // nothing was written
	}
	if errors.Is(err, bbolterrors.ErrTimeout) {
		return nil, saved, fmt.Errorf("another scheduler is using %s: give each its own --state-dir", dir)
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == path {
		err = failed.Err
	}
	if _, fromSystem := errors.AsType[syscall.Errno](err); !fromSystem {
		err = fmt.Errorf("%w; restore it, or move it away to start with no jobs", err)
	}
	return nil, saved, fmt.Errorf("open %s: %w", path, err)
}

func (s *store) load(path string) (saved state, err error) {
	// bbolt trusts its file, and maps it: one that is cut short is a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("it is damaged: %v", fault)
		}
	}()
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		return saved, errors.New("it is empty")
	}
	if s.db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second}); err != nil {
		return saved, err
	}
	saved = state{usage: map[holder]usage{}, jobs: map[jobs.ID]*record{}}
	var isNew bool
	if err := s.db.View(func(tx *bbolt.Tx) error {
		first, _ := tx.Cursor().First()
		if isNew = first == nil; isNew {
			return nil
		}
		return saved.read(tx)
	}); err != nil || !isNew {
		return saved, err
	}
	return saved, errors.Join(s.write(&saved, nil, nil), syncFolder(filepath.Dir(path)))
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

func (saved *state) read(tx *bbolt.Tx) error {
	meta := tx.Bucket(metaBucket)
	if meta == nil {
		return errors.New("it is not a Hotbay queue")
	} else if version := string(meta.Get(versionKey)); version != storeVersion {
		return fmt.Errorf("its format is version %.20s, and this release reads only %s", version, storeVersion)
	}
	var h header
	if err := json.Unmarshal(meta.Get(headerKey), &h); err != nil {
		return fmt.Errorf("its header is damaged: %w", err)
	}
	saved.frameworkID.Value, saved.lastID = h.FrameworkID, h.LastID
	for _, u := range h.Usage {
		saved.usage[u.holder] = u.usage
	}
	return tx.Bucket(jobsBucket).ForEach(func(key, value []byte) error {
		r := new(record)
		if err := json.Unmarshal(value, r); err != nil || r.check() != nil {
			return fmt.Errorf("job %d is damaged: %w", binary.BigEndian.Uint64(key), cmp.Or(err, r.check()))
		}
		saved.jobs[r.ID] = r
		return nil
	})
}

// write is one synced transaction.
func (s *store) write(now *state, changed, forgotten []*record) error {
	h := header{FrameworkID: now.frameworkID.Value, LastID: now.lastID}
	for who, u := range now.usage {
		h.Usage = append(h.Usage, holderUsage{who, u})
	}
	err := s.db.Update(func(tx *bbolt.Tx) error {
		meta, err := tx.CreateBucketIfNotExists(metaBucket)
		if err != nil {
			return err
		}
		all, err := tx.CreateBucketIfNotExists(jobsBucket)
		if err != nil {
			return err
		}
		err = errors.Join(meta.Put(versionKey, []byte(storeVersion)), put(meta, headerKey, h))
		for _, r := range changed {
			err = errors.Join(err, put(all, keyOf(r), r))
		}
		for _, r := range forgotten {
			err = errors.Join(err, all.Delete(keyOf(r)))
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", s.db.Path(), err)
	}
	return nil
}

func keyOf(r *record) []byte { return binary.BigEndian.AppendUint64(nil, uint64(r.ID)) }

func put[T header | *record](bucket *bbolt.Bucket, key []byte, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return bucket.Put(key, data)
}

func (s *store) close() error { return s.db.Close() }
