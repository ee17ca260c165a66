package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// ErrTimeUp is a cause of [Hold.Ending], for a task whose time limit is as long as its partition's.
var ErrTimeUp = errors.New("the task has reached its time limit")

// Hold is a task's part of a placeholder. It keeps Slurm off what the task has.
type Hold struct {
	table       *holdTable
	jobs        *placeholderJobs
	placeholder *placeholder
	cpus, mem   float64
	time, grace time.Duration
	// user is the one whose placeholder it must be, or 0 for root.
	user   int64
	notice *notice
}

// notice tells a task that its placeholder will end.
type notice struct {
	given context.Context
	give  context.CancelCauseFunc
}

func newNotice() *notice {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &notice{given: ctx, give: cancel}
}

// Job is the id of the placeholder, or "" if there is none.
func (h *Hold) Job() string {
	if h == nil || h.placeholder.ID == 0 {
		return ""
	}
	return fmt.Sprint(h.placeholder.ID)
}

// Deadline is when the task will be killed, or zero if the placeholder has no time limit.
func (h *Hold) Deadline() time.Time {
	if h == nil {
		return time.Time{}
	}
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	return h.placeholder.kill
}

// Ending ends when the task should be asked to stop, with a sentence as its cause. That
// is its grace period before the time limit, or as soon as Slurm preempts the placeholder.
func (h *Hold) Ending() context.Context {
	if h == nil {
		return context.Background()
	}
	return h.notice.given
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
	// mu also guards the holds and the expiry of each placeholder in the table.
	mu           sync.Mutex
	placeholders []*placeholder
}

// add enters a placeholder with its first hold.
func (t *holdTable) add(p *placeholder, h *Hold) {
	t.mu.Lock()
	defer t.mu.Unlock()
	h.placeholder = p
	p.holds = []*Hold{h}
	p.setTimers()
	t.placeholders = append(t.placeholders, p)
}

// join puts a hold on a shared core that has room for it, if there is one.
func (t *holdTable) join(h *Hold) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.placeholders {
		cpus, mem := sumHolds(p)
		if p.shared && p.user == h.user && p.lost.Err() == nil && p.hasTimeFor(h) && fits(cpus+h.cpus, float64(p.has.CPUs)) && fits(mem+h.mem, float64(p.has.Mem)) {
			h.placeholder = p
			p.holds = append(p.holds, h)
			p.setTimers()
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
	p.holds = slices.DeleteFunc(p.holds, func(other *Hold) bool { return other == h })
	p.setTimers()
	if len(p.holds) > 0 {
		return false
	}
	t.placeholders = slices.DeleteFunc(t.placeholders, func(other *placeholder) bool { return other == p })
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
				if job.Preempted != 0 && job.Ends == 0 {
					// Slurm shows no end of a job that has no limit, and does not tell a QOS's GraceTime.
					job.Ends = job.Preempted + int64(cmp.Or(now.Snapshot.Fence.GraceTime, expiryMargin).Seconds())
				}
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
// its time limit.
func (t *holdTable) update(p *placeholder, job slurmcli.Job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case job.ID == 0 || job.State.Ended():
		p.lose(fmt.Errorf("Slurm has ended the task's placeholder, job %d", p.ID)) //nolint:staticcheck // a name
	case !job.State.Runs():
		p.lose(fmt.Errorf("Slurm has taken back the task's placeholder, job %d, which is %s", p.ID, job.State)) //nolint:staticcheck // a name
	default:
		p.follow(job.Ends, job.Preempted != 0)
	}
}
