package slurm

import (
	"context"
	"crypto/sha256"
	"fmt"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// batchRecord is what it takes to adopt a batch job, and to remove its spool.
type batchRecord struct {
	// Key is set for as long as the job may be adopted.
	Key  adoptionKey `json:"key,omitzero"`
	User User        `json:"user,omitzero"`
	// Spool has the names of two files in Dir. It is set only once they have been
	// made, since anyone may read a journal.
	Dir   string    `json:"dir,omitzero"`
	Spool [2]string `json:"spool,omitzero"`
	// Inode is Dir's, to tell it from a mount point that has nothing mounted.
	Inode uint64 `json:"inode,omitzero"`
	// Ignored are the options in the job's script that have no effect.
	Ignored []string `json:"ignored,omitempty"`
	// Released is true once the job has been seen without its first hold.
	Released bool `json:"released,omitzero"`

	// The rest is written by others, after the death of the journal's process.
	Orphaned orphanedAt `json:"orphaned,omitzero"`
	// End is kept because the controller soon forgets it.
	End *jobEnd `json:"end,omitzero"`
	// Adopted is all that is left of a job that another journal has now.
	Adopted bool `json:"adopted,omitzero"`
}

// adoptionKey is a hash of a job's framework, user and key.
type adoptionKey string

// adoptionKey is "" for a job that is not to be adopted.
func (j Job) adoptionKey() adoptionKey {
	if j.Key == "" {
		return ""
	}
	return adoptionKey(fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %d %q", j.Framework, j.User.UID, j.Key))))
}

// orphanedAt is when a job was first found with no process, since that boot of the host.
type orphanedAt struct {
	Boot string    `json:"boot"`
	Time time.Time `json:"time"`
}

// orNow starts the time anew unless it has been started since that boot.
func (o orphanedAt) orNow(boot string) orphanedAt {
	if o.Time.IsZero() || o.Boot != boot {
		return orphanedAt{Boot: boot, Time: time.Now()}
	}
	return o
}

// jobEnd is how a job has ended. It is zero if Slurm had forgotten that.
type jobEnd struct {
	State    slurmcli.JobState  `json:"state,omitzero"`
	Reason   string             `json:"reason,omitzero"`
	NodeList string             `json:"node_list,omitzero"`
	Exit     syscall.WaitStatus `json:"exit,omitzero"`
}

// intendBatch is intend for a batch job, whose record goes in the same write.
func (j *journal) intendBatch(prefix, task string, record batchRecord) (string, error) {
	return j.intendWith(prefix, task, func(name string) { j.file.Batches[name] = record })
}

// amendBatch changes a record. The next write stores that.
func (j *journal) amendBatch(name string, change func(*batchRecord)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if record, has := j.file.Batches[name]; has {
		change(&record)
		j.file.Batches[name] = record
	}
}

// forgetBatch drops the record of a job whose spool is gone. The next write stores that.
func (j *journal) forgetBatch(name string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.file.Batches, name)
}

// saveSoon does not wait long, and is for a change that is not worth a job's failure.
func (j *journal) saveSoon() {
	ctx, cancel := context.WithTimeout(context.Background(), abandonTimeout)
	defer cancel()
	_ = j.save(ctx) // the next write tries again
}

// takeOver records a job of another journal as this one's. release then has to take
// it out of the other. If either fails, this journal is as it was.
func (j *journal) takeOver(entry journalEntry, task string, record batchRecord, release func() error) error {
	j.mu.Lock()
	j.file.Intents[entry.Name], j.file.Batches[entry.Name] = task, record
	j.file.Changed = time.Now()
	j.mu.Unlock()
	err := j.record(entry)
	if err == nil {
		err = release()
	}
	if err != nil {
		j.forget(entry.Name)
		j.forgetBatch(entry.Name)
		j.abandon(entry.Name)
	}
	return err
}
