package slurm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/lane"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
	"github.com/hotbay/hotbay/slurm/internal/store"
)

const (
	// writeTimeout is how long a job that has yet to start waits for the state folder.
	writeTimeout = 30 * time.Second
	// abandonTimeout is how long a job that has ended waits for it.
	abandonTimeout = time.Second
)

// identity tells one of Hotbay's jobs from all others. Its name will not do, since
// that can be changed. Nor will its id, which a controller that has lost its
// state uses again.
type identity struct {
	Name string `json:"name"`
	ID   int64  `json:"id"`
	UID  int64  `json:"uid"`
	// Submitted is 0 until Slurm has shown the job.
	Submitted int64 `json:"submitted"`
}

func (id identity) matches(job slurmcli.Job) bool {
	return job.ID == id.ID && job.UID == id.UID && (job.Name == id.Name || job.Submitted == id.Submitted)
}

// find returns the job, or the zero job if Slurm no longer has it. It asks Slurm
// if the poll lacks the job, which may be newer, or have another name or partition.
func (id identity) find(ctx context.Context, client slurmcli.Client, now state) (slurmcli.Job, error) {
	if i := slices.IndexFunc(now.Snapshot.HotbayJobs, id.matches); i >= 0 {
		return now.Snapshot.HotbayJobs[i], nil
	}
	job, err := client.Job(ctx, id.ID)
	if err != nil || !id.matches(job) {
		return slurmcli.Job{}, err
	}
	return job, nil
}

// journalEntry is what it takes to clean up after a job.
type journalEntry struct {
	identity
	// Devices are the ids of those that a placeholder keeps Slurm off.
	Devices []string `json:"devices,omitempty"`
}

// journalFile is what a journal stores.
type journalFile struct {
	Ref string `json:"ref"`
	// Intents has the name of each job that is wanted, with its task.
	Intents map[string]string `json:"intents"`
	// Jobs are those that Slurm has shown, by name, until it has shown their end.
	Jobs map[string]journalEntry `json:"jobs,omitempty"`
	// Batches are the batch jobs, by name, until their spools have been removed.
	Batches map[string]batchRecord `json:"batches,omitempty"`
	// Changed is when a job was last requested or cancelled.
	Changed time.Time `json:"changed"`
}

// journal records one process's jobs in the state folder. Its file is locked for
// as long as the process lives.
type journal struct {
	dir    store.Dir
	id     string
	unlock func()
	// writes keeps a stalled state folder from blocking whoever needs mu.
	writes *lane.Lane

	mu     sync.Mutex
	file   journalFile
	serial int
}

func openJournal(stateDir, ref string) (j *journal, err error) {
	j = &journal{
		dir: store.Dir{Path: filepath.Join(stateDir, "slurm")}, id: strings.ToLower(rand.Text()[:10]),
		writes: lane.New(writeTimeout, func() {}),
		file:   journalFile{Ref: ref, Intents: map[string]string{}, Jobs: map[string]journalEntry{}, Batches: map[string]batchRecord{}},
	}
	if j.unlock, err = j.dir.Own(j.id); err == nil {
		// A sweep finds a dead process, and removes its lock, only by its file. If
		// the disk is full, the first job will say so.
		_ = j.save(context.Background())
	}
	return j, err
}

// save writes the journal as it is once the earlier writes are done.
func (j *journal) save(ctx context.Context) error {
	err := j.writes.Do(ctx, func() error { return j.dir.Write(j.id, j.read(), true) })
	if errors.Is(err, lane.ErrStalled) {
		return fmt.Errorf("%s is stalled: %w", j.dir.Path, err)
	}
	return err
}

// intend returns the name for a new job, once it is on disk that Slurm may have it.
func (j *journal) intend(prefix, task string) (string, error) {
	return j.intendWith(prefix, task, func(string) {})
}

// intendWith calls add, with mu held, for what has to be in the same write.
func (j *journal) intendWith(prefix, task string, add func(name string)) (string, error) {
	j.mu.Lock()
	j.serial++
	name := fmt.Sprintf("%s%s-%d", prefix, j.id, j.serial)
	j.file.Intents[name] = task
	add(name)
	j.file.Changed = time.Now()
	j.mu.Unlock()
	if err := j.save(context.Background()); err != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		delete(j.file.Intents, name)
		delete(j.file.Batches, name)
		return "", fmt.Errorf("record a Slurm job before asking for it: %w", err)
	}
	return name, nil
}

// record must succeed before the job runs anything, or has a task behind it.
func (j *journal) record(e journalEntry) error {
	j.mu.Lock()
	j.file.Jobs[e.Name] = e
	j.mu.Unlock()
	if err := j.save(context.Background()); err != nil {
		return fmt.Errorf("record Slurm job %d: %w", e.ID, err)
	}
	return nil
}

// forget drops the entry of a job that has ended. The next write stores that.
func (j *journal) forget(name string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.file.Jobs, name)
}

// abandon drops the intent, so that a sweep cancels the job whenever it shows up.
func (j *journal) abandon(name string) {
	j.mu.Lock()
	delete(j.file.Intents, name)
	j.file.Changed = time.Now()
	j.mu.Unlock()
	j.saveSoon() // others ignore a dead process's intents anyway
}

func (j *journal) read() journalFile {
	j.mu.Lock()
	defer j.mu.Unlock()
	file := j.file
	file.Intents, file.Jobs = maps.Clone(file.Intents), maps.Clone(file.Jobs)
	file.Batches = maps.Clone(file.Batches)
	return file
}

// close keeps the file if a job was ever requested, since that may yet show up.
// It comes after the writes under way. If they are stalled, the lock ends with the process.
func (j *journal) close() {
	_ = j.writes.Do(context.Background(), func() error {
		if j.read().Changed.IsZero() {
			j.dir.Remove(j.id)
		}
		j.unlock()
		return nil
	})
}
