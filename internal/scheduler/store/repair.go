package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

// unknownIDs is how many ids are skipped where nothing says which have been given out.
const unknownIDs = 1_000_000

// Repair replaces the queue.db of a scheduler that has stopped.
type Repair struct {
	Dir string
	// DryRun only reports.
	DryRun bool
	// KillWaiting has the next scheduler kill the jobs that wait, since they may have run.
	KillWaiting bool
}

// Outcome is what a repair has done, or would do.
type Outcome struct {
	// Damage is why the file could not be opened. If [Repair.Salvage] finds none, it does nothing.
	Damage error
	Loss   Loss
	// Jobs counts those that the queue has now, and Waiting those that are yet to start, points included.
	Jobs, Waiting int
	NextID        jobs.ID
	// Former is where the file that was replaced is kept, or "".
	Former string
}

// Salvage makes a new file of what is intact in a damaged one.
func (r Repair) Salvage() (Outcome, error) {
	path := filepath.Join(r.Dir, fileName)
	if _, err := os.Stat(path); err != nil {
		return Outcome{}, fmt.Errorf("%w: give the scheduler's --state-dir", err)
	}
	return r.run(func(data []byte, seen witness) (*queueFile, Outcome, error) {
		q, damage := decode(data)
		if damage == nil && q.version == version {
			damage = seen.check(q.header)
		}
		if damage == nil {
			return nil, outcomeOf(q), nil
		} else if !errors.As(damage, new(DamageError)) {
			return nil, Outcome{}, damage
		}
		q, loss, err := salvage(data)
		if err != nil {
			return nil, Outcome{}, err
		}
		if q.header.Generation > 0 && q.header.Generation < seen.Generation {
			loss.Writes = seen.Generation - q.header.Generation
		}
		q.skipUsedIDs(seen, q.header.Generation > 0 && !loss.Unknown && loss.Writes == 0)
		outcome := outcomeOf(q)
		outcome.Damage, outcome.Loss = damage, loss
		return q, outcome, nil
	})
}

// Restore puts a backup in place, after checking it. The folder may be new.
func (r Repair) Restore(backup string) (Outcome, error) {
	data, err := os.ReadFile(backup)
	if err != nil {
		return Outcome{}, err
	}
	q, err := decode(data)
	if err != nil {
		return Outcome{}, fmt.Errorf("read %s: %w", backup, err)
	}
	if _, err := os.Stat(r.Dir); r.DryRun && errors.Is(err, fs.ErrNotExist) {
		q.skipUsedIDs(witness{}, false)
		return outcomeOf(q), nil
	}
	if err := makeFolder(r.Dir); err != nil {
		return Outcome{}, err
	}
	return r.run(func(former []byte, seen witness) (*queueFile, Outcome, error) {
		if old, _, err := salvage(former); err == nil {
			q.header.LastID = max(q.header.LastID, old.header.LastID)
		}
		q.skipUsedIDs(seen, false)
		return q, outcomeOf(q), nil
	})
}

// CheckBackup returns how many jobs a copy of queue.db has, unless it is damaged.
func CheckBackup(file *os.File) (int, error) {
	q, err := read(file)
	if err != nil {
		return 0, err
	}
	return len(q.records), nil
}

// skipUsedIDs moves past every id that may have been given out. isLatest is true if the
// header is known to be the last that was written.
func (q *queueFile) skipUsedIDs(seen witness, isLatest bool) {
	for _, r := range q.records {
		q.header.LastID = max(q.header.LastID, r.LastID())
	}
	if seen.MaxID == 0 && !isLatest {
		q.header.LastID += unknownIDs
	}
	q.header.LastID = max(q.header.LastID, seen.MaxID)
}

func outcomeOf(q *queueFile) Outcome {
	outcome := Outcome{Jobs: len(q.records), NextID: q.header.LastID + 1}
	for _, r := range q.records {
		outcome.Waiting += waitingIn(r)
	}
	return outcome
}

// waitingIn counts the jobs that a record has yet to start: itself, or an array's points.
func waitingIn(r *Record) int {
	switch {
	case r.Kill != nil:
		return 0
	case r.Array != nil:
		return r.Progress.Waiting
	case r.State == jobs.Waiting:
		return 1
	default:
		return 0
	}
}

// run holds the lock while plan decides what the file is to have. With nil it stays as it is.
func (r Repair) run(plan func(data []byte, seen witness) (*queueFile, Outcome, error)) (Outcome, error) {
	path := filepath.Join(r.Dir, fileName)
	file, isNew, err := lock(r.Dir)
	if errors.Is(err, flock.ErrLocked) {
		return Outcome{}, fmt.Errorf("a scheduler is using %s: stop it first", path)
	} else if err != nil {
		return Outcome{}, err
	}
	defer flock.Release(file) //nolint:errcheck // nothing was written to it
	if isNew {
		defer removeIfEmpty(path)
	}
	data, readErr := io.ReadAll(file)
	seen, witnessErr := readWitness(r.Dir)
	if err := errors.Join(readErr, witnessErr); err != nil {
		return Outcome{}, err
	}
	q, outcome, err := plan(data, seen)
	if err != nil {
		return Outcome{}, fmt.Errorf("read %s: %w", path, err)
	} else if q == nil || r.DryRun {
		return outcome, nil
	}
	for _, record := range q.records {
		if r.KillWaiting && waitingIn(record) > 0 {
			record.Kill = &Kill{By: "the admin who repaired the queue", Unstarted: record.Array != nil}
		}
	}
	if !isNew {
		outcome.Former = path + time.Now().UTC().Format(".until-20060102T150405.000")
	}
	if err := r.replace(q, seen, outcome.Former); err != nil {
		return Outcome{}, fmt.Errorf("replace %s: %w", path, err)
	}
	return outcome, nil
}

func removeIfEmpty(path string) {
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		_ = os.Remove(path) // else the scheduler says what to do with it
	}
}

// replace writes a new file, and keeps the old under the name former, unless that is "".
func (r Repair) replace(q *queueFile, seen witness, former string) error {
	path := filepath.Join(r.Dir, fileName)
	_ = os.Remove(path + plainfile.DraftSuffix) // a repair that was cut short may have left it
	draft, err := os.OpenFile(path+plainfile.DraftSuffix, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	s, err := start(draft)
	if err != nil {
		return err
	}
	q.header.Generation = max(q.header.Generation, seen.Generation)
	if s.witness, err = openWitness(r.Dir, seen); err == nil {
		err = s.rewrite(q)
	}
	if err := errors.Join(err, s.Close(), giveToOwnerOf(r.Dir, draft.Name(), filepath.Join(r.Dir, witnessName))); err != nil {
		return err
	}
	if former != "" {
		if err := os.Link(path, former); err != nil {
			return err
		}
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	return plainfile.SyncDir(r.Dir)
}

// giveToOwnerOf lets root repair the folder of a scheduler that runs as another user.
func giveToOwnerOf(dir string, paths ...string) error {
	info, err := os.Stat(dir)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	for _, path := range paths {
		if err := os.Lchown(path, int(owner.Uid), int(owner.Gid)); err != nil {
			return err
		}
	}
	return nil
}
