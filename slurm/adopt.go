package slurm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/slurm/internal/load"
	"github.com/hotbay/hotbay/slurm/internal/store"
)

const (
	// keysLock is held from the search for a key until the key is in a journal.
	keysLock  = "keys"
	lockRetry = 20 * time.Millisecond
	// mountTimeout is how long an adoption waits for the job's spool, unless half of
	// adopt_within is less. It is well within the scheduler's default lost_after.
	mountTimeout = 5 * time.Minute
)

// orphan is a job that a dead process has left for adoption.
type orphan struct {
	journalEntry
	record batchRecord
	// spoolMissing is true if its spool has not turned up in time.
	spoolMissing bool
}

// claimKey moves the job with that key into this process's journal. If there is no
// such job, it records the intent to submit one, whose entry has nothing but a name.
// It does not ask Slurm, so it works while the controller is away.
func (s *submitter) claimKey(ctx context.Context, job Job, record batchRecord) (found orphan, err error) {
	if record.Key != "" {
		ctx, cancel := context.WithTimeoutCause(ctx, s.config.Timeout, busy("another process is looking for jobs to adopt"))
		defer cancel()
		unlock, err := s.awaitLock(ctx, keysLock)
		if err != nil {
			return found, err
		}
		defer unlock()
		if found, err = s.adopt(ctx, job.Task, record.Key); err != nil || found.ID != 0 {
			return found, err
		}
	}
	if job.AdoptOnly {
		return found, ErrNoJob
	}
	found.Name, err = s.journal.intendBatch(load.BatchPrefix, job.Task, record)
	return found, err
}

// adopt returns the zero orphan if no journal has a job with that key.
func (s *submitter) adopt(ctx context.Context, task string, key adoptionKey) (found orphan, _ error) {
	dir := s.journal.dir
	errFollowed := busy("another task still follows the job with that key")
	if s.journal.read().nameWithKey(key) != "" {
		return found, errFollowed
	}
	// Two journals have the job if a process has died in the middle of adopting it.
	files := map[string]journalFile{}
	for _, id := range dir.Names("") {
		if id == s.journal.id {
			continue
		} else if file, _ := store.Read[journalFile](dir, id); file.nameWithKey(key) == "" {
			continue
		} else if dir.Owned(id) {
			return found, errFollowed
		}
		unlock, err := s.awaitLock(ctx, id)
		if err != nil {
			return found, err
		}
		defer unlock()
		file, err := store.Read[journalFile](dir, id) // a sweep may have changed it
		if err != nil {
			return found, fmt.Errorf("read the journal of a dead executor: %w", err)
		}
		if name := file.nameWithKey(key); file.Jobs[name].ID != 0 {
			files[id], found = file, orphan{journalEntry: file.Jobs[name], record: file.Batches[name]}
		}
	}
	if len(files) == 0 {
		return found, nil
	}
	if found.spoolMissing = !hasSpool(found.record, s.config.Timeout/2); found.spoolMissing {
		if err := s.deferAdoption(found, files); err != nil {
			return orphan{}, err
		}
	}
	found.record.Orphaned = orphanedAt{}
	return found, s.journal.takeOver(found.journalEntry, task, found.record, func() (err error) {
		for id, file := range files {
			delete(file.Jobs, found.Name)
			file.Batches[found.Name] = batchRecord{Adopted: true}
			file.Changed = time.Now()
			err = errors.Join(err, dir.Write(id, file, true))
		}
		return err
	})
}

// deferAdoption fails as busy while the file system of a job's spool may yet be mounted.
// files are the locked journals that have the job.
func (s *submitter) deferAdoption(found orphan, files map[string]journalFile) error {
	record := found.record
	record.Orphaned = record.Orphaned.orNow(s.sweeper.orphans.boot)
	if time.Since(record.Orphaned.Time) >= min(mountTimeout, s.config.AdoptWithin/2) {
		return nil
	}
	if record.Orphaned != found.record.Orphaned { // no sweep has started the time
		for id, file := range files {
			file.Batches[found.Name] = record
			if err := s.journal.dir.Write(id, file, true); err != nil {
				return err
			}
		}
	}
	return busy("the output of Slurm job %d is not in %s, which may not be mounted yet", found.ID, record.Dir)
}

// nameWithKey returns the name of the job that has the key, or "".
func (f journalFile) nameWithKey(key adoptionKey) string {
	for name, record := range f.Batches {
		if record.Key == key {
			return name
		}
	}
	return ""
}

// awaitLock takes a lock in the journals' folder.
func (s *submitter) awaitLock(ctx context.Context, name string) (unlock func(), err error) {
	for ctx.Err() == nil {
		if unlock, err = s.journal.dir.TryLock(name); !errors.Is(err, flock.ErrLocked) {
			return unlock, err
		}
		wake.Sleep(ctx, lockRetry)
	}
	return nil, context.Cause(ctx)
}
