package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/accounting"
)

// Write is one synced transaction. It also charges the attempts that it is the first to store as ended.
func (s *Store) Write(state State, changed []*Record, forgotten []jobs.ID) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	var ledger accounting.Ledger
	generation, err := s.update(state.LastID, func(t *transaction) error {
		if err := t.readHeader(); err != nil {
			return err
		}
		t.header.setState(state)
		t.putRecords(changed)
		for _, id := range forgotten {
			t.remove(jobSlot(id))
		}
		ledger = t.charge(&s.meter, s.meter.ledger, changed)
		return nil
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", s.reserve.file.Name(), err)
	}
	s.witness.saw(generation)
	s.meter.stored(ledger, changed, forgotten)
	s.measure()
	return nil
}

// rewrite replaces all that the file has. It leaves the witness's generation alone: the file
// may be a repair's draft, and queue.db must still open if that never takes its place.
func (s *Store) rewrite(q *queueFile) error {
	ledger := accounting.NewLedger(q.usage, q.header.UsageKeptFrom)
	_, err := s.update(q.header.LastID, func(t *transaction) error {
		if err := t.clear(); err != nil {
			return err
		}
		t.header = q.header
		t.header.Tally = tally{}
		t.header.Generation++
		t.putRecords(q.records)
		t.putUsage(q.usage)
		if q.version == version1 {
			ledger = t.charge(&s.meter, ledger, q.records)
		}
		return nil
	})
	if err == nil {
		s.meter.stored(ledger, q.records, nil)
	}
	return err
}

// update stores what change does, and then the header.
func (s *Store) update(lastID jobs.ID, change func(*transaction) error) (generation uint64, _ error) {
	if s.closed {
		return 0, bbolterrors.ErrDatabaseNotOpen
	} else if err := s.witness.allow(lastID); err != nil {
		return 0, err
	}
	var t transaction
	err := guarded(func() error {
		return s.db.Update(func(tx *bbolt.Tx) error {
			t.tx = tx
			if err := change(&t); err != nil {
				return err
			}
			put(&t, headerSlot, &t.header)
			return t.err
		})
	})
	return t.header.Generation, err
}

// transaction keeps the header's tally in step with the buckets.
type transaction struct {
	tx      *bbolt.Tx
	buckets map[bucket]*bbolt.Bucket
	header  header
	// err is the first failure of a change.
	err error
}

func (t *transaction) openBuckets() (err error) {
	t.buckets = map[bucket]*bbolt.Bucket{}
	for name, b := range bucketsByName {
		if t.buckets[b], err = t.tx.CreateBucketIfNotExists([]byte(name)); err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) clear() error {
	for name := range bucketsByName {
		if err := t.tx.DeleteBucket([]byte(name)); err != nil && !errors.Is(err, bbolterrors.ErrBucketNotFound) {
			return err
		}
	}
	if err := t.openBuckets(); err != nil {
		return err
	}
	return t.buckets[metaBucket].Put([]byte(versionSlot.key), []byte(version))
}

// readHeader starts the next generation. It goes by the file, since a write that has failed
// may be there all the same.
func (t *transaction) readHeader() error {
	if err := t.openBuckets(); err != nil {
		return err
	}
	f := frameAt(t.buckets[metaBucket].Get([]byte(headerSlot.key)))
	if f == nil {
		return DamageError{errors.New("its header is damaged")}
	}
	var kept struct {
		Tally tally `json:"tally"`
	}
	err := json.Unmarshal(f.json(), &kept)
	t.header = header{Generation: f.generation() + 1, Tally: kept.Tally}
	return err
}

func put[T header | Record | usageRow](t *transaction, at slot, value *T) {
	f, err := newFrame(at, t.header.Generation, value)
	if err == nil {
		t.uncount(at)
		t.header.Tally.add(at.bucket, f, 1)
		err = t.buckets[at.bucket].Put([]byte(at.key), f)
	}
	t.err = cmp.Or(t.err, err)
}

func (t *transaction) remove(at slot) {
	t.uncount(at)
	t.err = cmp.Or(t.err, t.buckets[at.bucket].Delete([]byte(at.key)))
}

func (t *transaction) uncount(at slot) {
	if old := t.buckets[at.bucket].Get([]byte(at.key)); old != nil {
		t.header.Tally.add(at.bucket, old, -1)
	}
}

func (t *transaction) putRecords(records []*Record) {
	for _, r := range records {
		put(t, jobSlot(r.ID), r)
	}
}

func (t *transaction) putUsage(rows map[accounting.Key]accounting.Amount) {
	// bbolt is slow to take many keys out of order.
	slots := make(map[string]usageRow, len(rows))
	for key, amount := range rows {
		slots[usageSlot(key).key] = usageRow{key, amount}
	}
	for _, key := range slices.Sorted(maps.Keys(slots)) {
		put(t, slot{usageBucket, key}, new(slots[key]))
	}
}

// charge stores and returns the ledger with the attempts of those records that have just ended.
func (t *transaction) charge(m *meter, ledger accounting.Ledger, records []*Record) accounting.Ledger {
	var runs []accounting.Run
	met := map[jobs.ID]bool{}
	for _, r := range records {
		if !met[r.ID] {
			runs = append(runs, m.uncharged(r)...)
		}
		met[r.ID] = true
	}
	ledger, changed := ledger.Charge(runs)
	t.putUsage(changed)
	ledger, forgotten := ledger.Trim(m.maxRows)
	for _, key := range forgotten {
		t.remove(usageSlot(key))
	}
	t.header.UsageKeptFrom = ledger.KeptFrom()
	return ledger
}
