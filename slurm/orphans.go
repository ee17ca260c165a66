package slurm

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// spoolRetention is how long a spool whose folder is missing or failing is tried again.
const spoolRetention = 7 * 24 * time.Hour

// orphans looks after the batch jobs of dead processes. It keeps those that may yet
// be adopted from being cancelled, and removes the spools of the others.
type orphans struct {
	client slurmcli.Client
	config Config
	// boot differs after each boot of the host.
	boot string
	// expireAll is true while no job is to wait for adoption.
	expireAll atomic.Bool
	// removing is true while a file server has yet to answer.
	removing atomic.Bool
}

func newOrphans(client slurmcli.Client, config Config) *orphans {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, a reboot gives no more time
	return &orphans{client: client, config: config, boot: strings.TrimSpace(string(boot))}
}

// tend brings the records of a dead process's journal up to date. It returns the jobs
// that must not be cancelled, in the form of the journal's intents.
func (o *orphans) tend(ctx context.Context, now state, file journalFile) (spared map[string]string, changed bool) {
	spared = map[string]string{}
	for name, before := range file.Batches {
		entry, recorded := file.Jobs[name]
		record := before
		if record.Key != "" {
			record = o.await(ctx, now, entry, record)
			changed = changed || record.Key == "" || record.Orphaned != before.Orphaned || record.End != before.End
			file.Batches[name] = record
		}
		if record.Key != "" || record.Adopted {
			spared[name] = ""
			continue
		}
		// Until the job has ended, it may start and make the files again.
		ended := !recorded && !slices.ContainsFunc(now.Snapshot.HotbayJobs, func(job slurmcli.Job) bool { return job.Name == name })
		if err := o.removeSpool(name, record); ended && (err == nil || time.Since(file.Changed) > spoolRetention) {
			delete(file.Batches, name)
			changed = true
		}
	}
	return spared, changed
}

// await returns the record of a job that waits for adoption, with no key once that is over.
// The time counts from when a process has found the job, so a host that is down uses up none.
func (o *orphans) await(ctx context.Context, now state, entry journalEntry, record batchRecord) batchRecord {
	record.Orphaned = record.Orphaned.orNow(o.boot)
	// A job with no entry has never been released.
	if entry.ID == 0 || o.expireAll.Load() || time.Since(record.Orphaned.Time) >= o.config.AdoptWithin {
		record.Key = ""
	} else if record.End == nil {
		if job, err := entry.find(ctx, o.client, now); err == nil && (job.ID == 0 || job.State.Ended()) {
			record.End = &jobEnd{State: job.State, Reason: job.Reason, NodeList: job.NodeList, Exit: job.Exit}
		}
	}
	return record
}

// removeSpool leaves at most one thread waiting for a file server that hangs.
func (o *orphans) removeSpool(name string, record batchRecord) error {
	errHung := errors.New("a file server does not answer")
	if !o.removing.CompareAndSwap(false, true) {
		return errHung
	}
	done := make(chan error, 1)
	go func() {
		err := removeSpool(record.User, record.Dir, record.Inode, name, record.Spool)
		o.removing.Store(false)
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-time.After(o.config.Timeout):
		return errHung
	}
}

// hasSpools reports whether a journal still knows of files that have to be removed.
func (f journalFile) hasSpools() bool {
	for _, record := range f.Batches {
		if !record.Adopted {
			return true
		}
	}
	return false
}
