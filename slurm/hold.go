package slurm

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// expiryMargin is how long before its placeholder's time limit a task is ended.
const expiryMargin = 10 * time.Second

// Hold is a task's part of a placeholder. It keeps Slurm off what the task has.
type Hold struct {
	table       *holdTable
	jobs        *placeholderJobs
	placeholder *placeholder
	cpus, mem   float64
}

// Job is the id of the placeholder, or "" if there is none.
func (h *Hold) Job() string {
	if h == nil || h.placeholder.ID == 0 {
		return ""
	}
	return fmt.Sprint(h.placeholder.ID)
}

// Lost ends when Slurm has ended the placeholder or is about to, with a sentence as
// its cause. The task must then end at once, since Slurm may give its devices away.
func (h *Hold) Lost() context.Context {
	if h == nil {
		return context.Background()
	}
	return h.placeholder.lost
}

// Release gives back what was held. Call it once, when the task's processes are
// gone and its claim released. If a device still awaits its release step, or Slurm
// cannot be told, the placeholder is cancelled later.
func (h *Hold) Release() {
	if h == nil {
		return
	}
	if last := h.table.remove(h); last && h.placeholder.ID != 0 {
		h.jobs.cancel(h.placeholder)
	}
}

// holdTable has the placeholders that are in use, with the holds on each.
type holdTable struct {
	// mu also guards the holds, ends and expiry of each placeholder in the table.
	mu           sync.Mutex
	placeholders []*placeholder
}

// add enters a placeholder with its first hold.
func (t *holdTable) add(p *placeholder, h *Hold) {
	t.mu.Lock()
	defer t.mu.Unlock()
	h.placeholder = p
	p.holds = []*Hold{h}
	p.expireAt(p.ends)
	t.placeholders = append(t.placeholders, p)
}

// join puts a hold on a shared core that has room for it, if there is one.
func (t *holdTable) join(h *Hold) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.placeholders {
		cpus, mem := sumHolds(p)
		if p.shared && p.lost.Err() == nil && p.young() && fits(cpus+h.cpus, float64(p.has.CPUs)) && fits(mem+h.mem, float64(p.has.Mem)) {
			h.placeholder = p
			p.holds = append(p.holds, h)
			return true
		}
	}
	return false
}

// remove takes out a hold, and its placeholder too if the hold was the last.
func (t *holdTable) remove(h *Hold) (last bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := h.placeholder
	if p.holds = slices.DeleteFunc(p.holds, func(other *Hold) bool { return other == h }); len(p.holds) > 0 {
		return false
	}
	t.placeholders = slices.DeleteFunc(t.placeholders, func(other *placeholder) bool { return other == p })
	p.expireAt(0)
	return true
}

// used is the sum of all holds.
func (t *holdTable) used() (cpus, mem float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return sumHolds(t.placeholders...)
}

func sumHolds(placeholders ...*placeholder) (cpus, mem float64) {
	for _, p := range placeholders {
		for _, h := range p.holds {
			cpus += h.cpus
			mem += h.mem
		}
	}
	return cpus, mem
}

func fits(amount, room float64) bool { return math.Round(amount*1000) <= math.Round(room*1000) }

// monitor checks each placeholder after each good poll, until ctx ends. A failed
// poll proves nothing, and so ends no task.
func (t *holdTable) monitor(ctx context.Context, client slurmcli.Client, poller *poller) {
	for {
		now := poller.current()
		t.mu.Lock()
		all := slices.Clone(t.placeholders)
		t.mu.Unlock()
		for _, p := range all {
			if p.ID == 0 || p.lost.Err() != nil || now.Failure != "" || now.began.Before(p.granted) {
				continue
			}
			if job, err := p.find(ctx, client, now); err == nil { // else the next poll tries again
				t.update(p, job)
			}
		}
		select {
		case <-now.outdated:
		case <-ctx.Done():
			return
		}
	}
}

// update marks the placeholder as lost if its job no longer runs, and else follows
// its time limit, which the operator may move.
func (t *holdTable) update(p *placeholder, job slurmcli.Job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case job.ID == 0 || job.State.Ended():
		p.lose(fmt.Errorf("Slurm has ended the task's placeholder, job %d", p.ID)) //nolint:staticcheck // a name
	case job.State != slurmcli.Running && job.State != "CONFIGURING":
		p.lose(fmt.Errorf("Slurm has taken back the task's placeholder, job %d, which is %s", p.ID, job.State)) //nolint:staticcheck // a name
	case len(p.holds) > 0:
		p.expireAt(job.Ends)
	}
}
