package queue

import (
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store"
	"github.com/hotbay/hotbay/mesos"
)

// table is the store's contents in memory. It knows which jobs have yet to be
// written, and tells those who wait when one has changed.
type table struct {
	store *store.Store
	store.State
	// Each job of all is in live until it ends, and then in history.
	all, live map[jobs.ID]*job
	history   history
	// unsaved are the jobs that this round has changed.
	unsaved map[jobs.ID]*job
	// changed is closed and replaced when any job changes.
	changed  chan struct{}
	revision int64
}

func openTable(dir string) (*table, error) {
	t := &table{
		all: map[jobs.ID]*job{}, live: map[jobs.ID]*job{}, unsaved: map[jobs.ID]*job{}, history: history{},
		changed: make(chan struct{}), revision: time.Now().UnixMicro(),
	}
	var err error
	t.store, t.State, err = store.Open(dir, func(record store.Record) { t.all[record.ID] = &job{Record: record} })
	if err != nil {
		return nil, err
	}
	for _, j := range slices.SortedFunc(maps.Values(t.all), byEnd) {
		j.Revision = t.revision
		if j.State.Ended() {
			t.history.add(j)
		} else {
			t.live[j.ID] = j
		}
	}
	return t, nil
}

// add gives a new job its id, and stores it at once.
func (t *table) add(j *job) error {
	t.LastID++ // a failed write may be on disk all the same, so its id is spent
	j.ID = t.LastID
	if err := t.write(nil, j); err != nil {
		return err
	}
	t.all[j.ID], t.live[j.ID] = j, j
	t.notify(j)
	return nil
}

// retire moves a job that has ended to the history.
func (t *table) retire(j *job) {
	delete(t.live, j.ID)
	t.history.add(j)
	t.markChanged(j)
}

// markChanged has the job stored at the end of the round.
func (t *table) markChanged(j *job) {
	t.unsaved[j.ID] = j
	t.notify(j)
}

// notify wakes those who wait for a job to change.
func (t *table) notify(j *job) {
	t.revision++
	j.Revision = t.revision
	close(t.changed)
	t.changed = make(chan struct{})
}

// commit stores what a round has changed, if anything. After an error, memory is
// ahead of the disk, and the scheduler must stop.
func (t *table) commit(frameworkID mesos.ID) error {
	if frameworkID == t.FrameworkID && len(t.unsaved) == 0 {
		return nil
	}
	t.FrameworkID = frameworkID
	forgotten := t.history.trim()
	for _, id := range forgotten {
		delete(t.all, id)
	}
	defer clear(t.unsaved)
	return t.write(forgotten, slices.SortedFunc(maps.Values(t.unsaved), byID)...)
}

func (t *table) write(forgotten []jobs.ID, changed ...*job) error {
	records := make([]*store.Record, len(changed))
	for i, j := range changed {
		records[i] = &j.Record
	}
	return t.store.Write(t.State, records, forgotten)
}
