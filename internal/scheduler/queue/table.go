package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store"
	"github.com/hotbay/hotbay/mesos"
)

// table is the store's contents in memory. It files each job by what that waits for, so
// that no round has to look at them all. It knows which jobs have yet to be written, and
// tells those who wait when one has changed.
type table struct {
	store *store.Store
	store.State
	catalog
	history history

	// active are the jobs that every round looks at: those with a task, those that wait for
	// adoption, and those that are being killed.
	active map[jobs.ID]*job
	// waiting has those that wait only for their turn.
	waiting waiting
	// alarms are the others that have a time at which they are to be looked at.
	alarms sorted[*job]
	// dependents are by the job that they await.
	dependents map[jobs.ID]map[*job]bool
	// unsettled are the jobs of which a dependency or a point may have ended.
	unsettled map[*job]bool

	// unsaved are the jobs that this round has changed.
	unsaved map[jobs.ID]*job
	// changed is closed and replaced when any job changes.
	changed  chan struct{}
	revision int64
}

func openTable(dir string) (*table, error) {
	t := &table{
		catalog: newCatalog(), history: history{}, active: map[jobs.ID]*job{}, waiting: waiting{lines: map[owner]*line{}},
		dependents: map[jobs.ID]map[*job]bool{}, unsettled: map[*job]bool{}, unsaved: map[jobs.ID]*job{},
		changed: make(chan struct{}), revision: time.Now().UnixMicro(),
	}
	var stored []*job
	var err error
	t.store, t.State, err = store.Open(dir, func(record store.Record) { stored = append(stored, &job{Record: record}) })
	if err != nil {
		return nil, err
	}
	slices.SortFunc(stored, byID)
	for _, j := range stored {
		j.Revision = t.revision
		t.enter(j)
	}
	for _, j := range t.liveList {
		t.link(j)
	}
	for _, j := range t.liveList {
		t.file(j)
	}
	for _, j := range slices.SortedFunc(slices.Values(t.endedList), byEnd) {
		t.history.add(j)
	}
	return t, nil
}

// add gives a new job its id, and stores it at once.
func (t *table) add(j *job) error {
	j.ID = t.LastID + 1
	t.LastID = j.LastID() // a failed write may be on disk all the same, so its ids are spent
	if err := t.write(nil, j); err != nil {
		return err
	}
	t.insert(j)
	return nil
}

// insert takes in a job that has its id.
func (t *table) insert(j *job) {
	t.enter(j)
	t.link(j)
	t.file(j)
	t.notify(j)
}

// link ties a live job to its array, and to the jobs that it awaits.
func (t *table) link(j *job) {
	if array := t.arrayOf(j); array != nil {
		array.addPoint(j)
	}
	for _, dependency := range j.Awaits {
		if t.live[dependency.Job] == nil {
			t.unsettled[j] = true
			continue
		}
		if t.dependents[dependency.Job] == nil {
			t.dependents[dependency.Job] = map[*job]bool{}
		}
		t.dependents[dependency.Job][j] = true
	}
	if j.Array != nil && j.Progress.Waiting == 0 {
		t.unsettled[j] = true
	}
}

// file puts a job where it now belongs. It must follow each change that may move the job.
func (t *table) file(j *job) {
	now := time.Now()
	j.task = nil
	isActive := !j.State.Ended() && (j.hasTask() || j.Adoption != nil || j.Kill != nil)
	if isActive {
		t.active[j.ID] = j
	} else {
		delete(t.active, j.ID)
	}

	before := j.kind
	if !isActive && j.isReady(now) {
		t.waiting.put(j)
	} else {
		t.waiting.remove(j)
	}
	if j.kind != before {
		t.notify(j)
	}

	if !j.alarm.IsZero() {
		t.alarms.remove(j, byAlarm)
		j.alarm = time.Time{}
	}
	if !isActive && !j.State.Ended() {
		j.heard = cmp.Or(j.heard, now)
		j.alarm = j.nextAlarm(now)
	}
	if !j.alarm.IsZero() {
		t.alarms.insert(j, byAlarm)
	}
}

// rung returns the jobs whose alarms are due. Filing them sets the next.
func (t *table) rung() (due []*job) {
	now := time.Now()
	for _, j := range t.alarms {
		if j.alarm.After(now) {
			break
		}
		due = append(due, j)
	}
	return due
}

// retire moves a job that has ended to the history.
func (t *table) retire(j *job) {
	t.noteEnd(j)
	t.history.add(j)
	for _, dependency := range j.Awaits {
		delete(t.dependents[dependency.Job], j)
	}
	j.Awaits = nil
	maps.Copy(t.unsettled, t.dependents[j.ID])
	delete(t.dependents, j.ID)
	t.markChanged(j)
}

// markChanged has the job stored at the end of the round.
func (t *table) markChanged(j *job) {
	t.unsaved[j.ID] = j
	t.file(j)
	t.notify(j)
	if array := t.arrayOf(j); array != nil {
		t.notify(array)
	}
}

// notify wakes those who wait for a job to change.
func (t *table) notify(j *job) { j.Revision = t.nextRevision() }

func (t *table) nextRevision() int64 {
	t.revision++
	close(t.changed)
	t.changed = make(chan struct{})
	return t.revision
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
		t.forget(t.all[id])
	}
	changed := slices.SortedFunc(maps.Values(t.unsaved), byID)
	t.unsaved = map[jobs.ID]*job{} // a map that was large stays slow to walk
	return t.write(forgotten, changed...)
}

func (t *table) write(forgotten []jobs.ID, changed ...*job) error {
	records := make([]*store.Record, len(changed))
	for i, j := range changed {
		records[i] = &j.Record
	}
	return t.store.Write(t.State, records, forgotten)
}

// find returns a job of that user, or with anyUser of anyone.
func (t *table) find(id jobs.ID, user string, anyUser bool) (*job, error) {
	j := t.all[id]
	if j == nil {
		return nil, NotFoundError{cmp.Or(t.unstartedPoint(id), fmt.Errorf("there is no job %d", id))}
	} else if j.User != user && !anyUser {
		return nil, NotOwnerError{fmt.Errorf("job %d belongs to %s", id, j.User)}
	}
	return j, nil
}
