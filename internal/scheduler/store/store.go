// Package store reads and writes queue.db, which has all that outlives a scheduler.
//
// The file has two buckets. In "meta", "version" is the format's, and "state" a [State].
// In "jobs", each key is an id in eight big-endian bytes, and each value a [Record].
// Values are JSON.
package store

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
	"github.com/hotbay/hotbay/internal/scheduler/fairshare"
	"github.com/hotbay/hotbay/mesos"
)

const version = "1"

var (
	metaBucket, jobsBucket = []byte("meta"), []byte("jobs")
	versionKey, stateKey   = []byte("version"), []byte("state")
)

// State is what is stored beside the jobs.
type State struct {
	FrameworkID mesos.ID
	LastID      jobs.ID
	Usage       fairshare.Usage
}

// header is a State in the file.
type header struct {
	FrameworkID string            `json:"framework_id"`
	LastID      jobs.ID           `json:"last_id"`
	Usage       []fairshare.Entry `json:"usage"`
}

// Store is an open file, which no other scheduler can open meanwhile.
type Store struct{ db *bbolt.DB }

// Open reads or makes the file in dir, and calls each with every job. It changes
// nothing in a file that it cannot read. The caller must close the store.
func Open(dir string, each func(Record)) (*Store, State, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, State{}, fmt.Errorf("make the state folder: %w", err)
	}
	path := filepath.Join(dir, "queue.db")
	s := new(Store)
	state, err := s.load(path, each)
	if err == nil {
		return s, state, nil
	} else if s.db != nil {
		_ = s.Close() // nothing was written
	}
	if errors.Is(err, bbolterrors.ErrTimeout) {
		return nil, State{}, fmt.Errorf("another scheduler is using %s: give each its own --state-dir", dir)
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == path {
		err = failed.Err
	}
	if _, fromSystem := errors.AsType[syscall.Errno](err); !fromSystem {
		err = fmt.Errorf("%w; restore it, or move it away to start with no jobs", err)
	}
	return nil, State{}, fmt.Errorf("open %s: %w", path, err)
}

func (s *Store) load(path string, each func(Record)) (state State, err error) {
	// bbolt trusts its file, and maps it: one that is cut short is a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("it is damaged: %v", fault)
		}
	}()
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		return state, errors.New("it is empty")
	}
	if s.db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second}); err != nil {
		return state, err
	}
	state.Usage = fairshare.Usage{}
	isNew := true
	err = s.db.View(func(tx *bbolt.Tx) error {
		if first, _ := tx.Cursor().First(); first == nil {
			return nil
		}
		isNew = false
		return read(tx, &state, each)
	})
	if err != nil || !isNew {
		return state, err
	}
	return state, errors.Join(s.Write(state, nil, nil), plainfile.SyncDir(filepath.Dir(path)))
}

func read(tx *bbolt.Tx, state *State, each func(Record)) error {
	meta := tx.Bucket(metaBucket)
	if meta == nil {
		return errors.New("it is not a Hotbay queue")
	} else if found := string(meta.Get(versionKey)); found != version {
		return fmt.Errorf("its format is version %.20s, and this release reads only %s", found, version)
	}
	var h header
	if err := json.Unmarshal(meta.Get(stateKey), &h); err != nil {
		return fmt.Errorf("its header is damaged: %w", err)
	}
	state.FrameworkID.Value, state.LastID = h.FrameworkID, h.LastID
	for _, entry := range h.Usage {
		state.Usage[entry.Account] = entry
	}
	return tx.Bucket(jobsBucket).ForEach(func(key, value []byte) error {
		var r Record
		if err := json.Unmarshal(value, &r); err != nil || r.check() != nil {
			return fmt.Errorf("job %d is damaged: %w", binary.BigEndian.Uint64(key), cmp.Or(err, r.check()))
		}
		each(r)
		return nil
	})
}

// Write is one synced transaction.
func (s *Store) Write(state State, changed []*Record, forgotten []jobs.ID) error {
	h := header{state.FrameworkID.Value, state.LastID, slices.Collect(maps.Values(state.Usage))}
	err := s.db.Update(func(tx *bbolt.Tx) error {
		meta, metaErr := tx.CreateBucketIfNotExists(metaBucket)
		all, jobsErr := tx.CreateBucketIfNotExists(jobsBucket)
		if err := cmp.Or(metaErr, jobsErr); err != nil {
			return err
		}
		err := errors.Join(meta.Put(versionKey, []byte(version)), put(meta, stateKey, h))
		for _, r := range changed {
			err = errors.Join(err, put(all, keyOf(r.ID), r))
		}
		for _, id := range forgotten {
			err = errors.Join(err, all.Delete(keyOf(id)))
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", s.db.Path(), err)
	}
	return nil
}

func keyOf(id jobs.ID) []byte { return binary.BigEndian.AppendUint64(nil, uint64(id)) }

func put[T header | *Record](bucket *bbolt.Bucket, key []byte, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return bucket.Put(key, data)
}

// Close may be called more than once.
func (s *Store) Close() error { return s.db.Close() }
