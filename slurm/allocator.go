package slurm

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/slurm/internal/load"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// Need is what a task or a task group takes on a compute node.
type Need struct {
	// Task is its id, for people who look at Slurm's queue.
	Task string
	// Mem is in MiB.
	CPUs, Mem float64
	Requests  []api.Request
	// Time is its time limit, or 0 for none. Grace is what it takes to stop.
	Time, Grace time.Duration
	// User is needed only with [Placeholder.AsUser].
	User User
	// Choose returns, for each request, the devices that Claim would give it now.
	// If granted is nil, that is from those that the latest poll calls free.
	Choose func(granted api.StateFunc) ([][]api.Device, error)
	// Claim claims devices for the requests, from those that granted calls free. It
	// may be called again after an error that wraps [api.ErrUnavailable].
	Claim func(granted api.StateFunc) error
}

// allocator turns a Need into a Hold. It serves one request at a time.
type allocator struct {
	config  Config
	poller  *poller
	journal *journal
	jobs    *placeholderJobs
	holds   holdTable
}

// allocate tries with the latest poll. If there is no room, it tries again with a new one.
func (a *allocator) allocate(ctx context.Context, need Need) (_ *Hold, err error) {
	now := a.poller.current()
	refresh := !now.settled() || now.Failure == "" && a.needsNewPoll(now)
	for pause := minPollGap; ; pause *= 2 {
		if refresh {
			if now, err = a.poller.refresh(ctx); err != nil {
				return nil, err
			}
		}
		h, err := a.try(ctx, now, refresh, need)
		if noRoom := errors.Is(err, ErrBusy) || errors.Is(err, api.ErrUnavailable); !noRoom || now.Failure != "" {
			return h, err
		}
		if refresh {
			// Slurm starts nothing while a job is completing, such as the last placeholder.
			if brief := now.Snapshot.Node.Completing() || strings.Contains(err.Error(), "are busy"); !brief || pause > time.Second {
				return nil, err
			}
			wake.Sleep(ctx, pause)
		}
		refresh = true
	}
}

// needsNewPoll reports whether the policy rests on more than Slurm will judge, or than the latest poll has.
func (a *allocator) needsNewPoll(now state) bool {
	policy := a.config.Policy
	return policy == Watch || policy == HoldBack || policy == Yield && !now.Snapshot.HasQueue() || now.Snapshot.IsPartial()
}

// try makes one attempt. fresh is true if the poll was made for it. A task of less than
// one CPU and no GRES shares a core with others like it.
func (a *allocator) try(ctx context.Context, now state, fresh bool, need Need) (*Hold, error) {
	if why := now.Load.Node.Closed; why != "" {
		return nil, busy("%s", why)
	} else if need.CPUs > float64(now.Room.CPUs) || need.Mem > float64(now.Room.Mem) {
		return nil, refused("it has only %d cpus and %d MiB on this node", now.Room.CPUs, now.Room.Mem)
	}
	r := a.newRequest(need, now, fresh)
	h := &Hold{table: &a.holds, jobs: a.jobs, cpus: need.CPUs, mem: need.Mem, time: need.Time, grace: need.Grace, user: r.uid(), notice: newNotice()}
	if a.config.Policy == Watch {
		return a.tryWithoutJob(now, h, need)
	}
	units := load.Locate(now.Units.All)
	wanted, err := chooseUnits(units, need)
	if err != nil {
		return nil, err
	}
	shared := len(wanted) == 0 && need.CPUs < 1
	if shared && a.holds.join(h) {
		if err := need.Claim(func(d api.Device) (api.State, string) {
			if units.Has(d) {
				return api.Slurm, "Slurm has not granted it"
			}
			return now.State(d)
		}); err != nil {
			h.Release()
			return nil, err
		}
		return h, nil
	}

	if r.times, err = timesFor(need, now.Snapshot, a.config.Placeholder.Time); err != nil {
		return nil, err
	}
	for _, unit := range wanted {
		r.gres[unit.Kind()]++
	}
	if r.cpus > now.Free.CPUs || r.mem > now.Free.Mem {
		return nil, busy("it has %d cpus and %d MiB free on this node", now.Free.CPUs, now.Free.Mem)
	} else if shared {
		r.mem = max(r.mem, min(now.Room.Mem/now.Room.CPUs, now.Free.Mem/now.Free.CPUs)) // a core's share, for those who join
	}
	p, err := a.acquire(ctx, now, r, wanted, need)
	if err != nil {
		return nil, err
	}
	p.shared = shared
	p.cutShort = !r.openEnded && r.times[0] < need.fullTime()
	a.holds.add(p, h)
	return h, nil
}

// newRequest leaves the GRES and the times to the caller.
func (a *allocator) newRequest(need Need, now state, fresh bool) request {
	r := request{
		task: need.Task, cpus: max(int64(math.Ceil(need.CPUs)), 1), mem: int64(math.Ceil(need.Mem)), gres: map[string]int{}, openEnded: need.Time <= 0,
		// Slurm makes a placeholder yield to every pending job. Only a fresh poll shows that none of them could use this node.
		ahead: a.config.Policy != Yield || fresh,
	}
	if a.config.Placeholder.AsUser && need.User.UID != 0 {
		r.user = &need.User
	}
	if most := now.Snapshot.Fence.MaxTime; most > 0 && need.Time > most {
		r.beyond = most
	}
	return r
}

// tryWithoutJob is for [Watch]. It counts the tasks of this process alone.
func (a *allocator) tryWithoutJob(now state, h *Hold, need Need) (*Hold, error) {
	usedCPUs, usedMem := a.holds.used()
	cpus, mem := float64(now.Free.CPUs)-usedCPUs, float64(now.Free.Mem)-usedMem
	if !fits(need.CPUs, cpus) || !fits(need.Mem, mem) {
		return nil, busy("it leaves %.4g cpus and %.0f MiB free on this node", max(cpus, 0), max(mem, 0))
	} else if err := need.Claim(nil); err != nil {
		return nil, err
	}
	a.holds.add(&placeholder{lost: context.Background()}, h)
	return h, nil
}

// chooseUnits picks devices for the requests, and returns those that Slurm manages.
func chooseUnits(units load.Units, need Need) (wanted []slurmcli.Unit, err error) {
	if len(need.Requests) == 0 {
		return nil, nil
	}
	picks, err := need.Choose(nil)
	for i, devices := range picks {
		for _, d := range devices {
			whole, _ := units.Of(d)
			if len(whole) > 0 && len(need.Requests[i].IDs) > 0 && units.Interchangeable(d) {
				return nil, refused("it picks which %s a job gets, so %s cannot be asked for by id unless it has a Type of its own in gres.conf", whole[0].Name, d.ID)
			} else if len(whole) > 0 && need.Requests[i].ReplugWait > 0 {
				return nil, refused("%s is one of its %s, and could come back as another job's, so it takes no replug_wait", d.ID, whole[0].Name)
			}
			wanted = append(wanted, whole...)
		}
	}
	return wanted, err
}

// acquire returns a placeholder whose devices have been claimed.
//
// Slurm knows nothing of constraints, cordons or unplugged cards, and would grant
// the same unsuitable devices each time. So decoy placeholders keep those until
// the task has its own.
func (a *allocator) acquire(ctx context.Context, now state, r request, wanted []slurmcli.Unit, need Need) (*placeholder, error) {
	node := now.Snapshot.Node
	var decoys []*placeholder
	defer func() { a.jobs.cancel(decoys...) }()
	// An unsuitable grant stays as a decoy while there is room for another, since
	// cancelling it starts an Epilog, during which Slurm grants nothing.
	for room := now.Free; ; {
		p, err := a.jobs.create(ctx, node, r)
		if err != nil {
			return nil, err
		} else if err = a.claim(ctx, now, p, need); err == nil {
			return p, nil
		}
		decoys = append(decoys, p)
		if !errors.Is(err, api.ErrUnavailable) || len(wanted) == 0 {
			return nil, err
		}
		room.CPUs -= p.has.CPUs
		room.Mem -= p.has.Mem
		if slices.ContainsFunc(wanted, p.covers) || room.CPUs < r.cpus || room.Mem < r.mem {
			break
		}
	}

	// Else take the devices one by one, and then cancel those that are wanted.
	err := a.jobs.cancelAndWait(ctx, decoys)
	decoys = nil
	if err != nil {
		return nil, err
	}
	var found []*placeholder
	for missing := slices.Clone(wanted); len(missing) > 0; {
		one := r
		one.cpus, one.mem, one.gres = 1, 0, map[string]int{missing[0].Kind(): 1}
		p, err := a.jobs.create(ctx, node, one)
		if err != nil {
			break
		}
		if slices.ContainsFunc(missing, p.covers) {
			found = append(found, p)
			missing = slices.DeleteFunc(missing, p.covers)
		} else {
			decoys = append(decoys, p)
		}
	}
	if err := a.jobs.cancelAndWait(ctx, found); err != nil {
		return nil, err
	}
	p, err := a.jobs.create(ctx, node, r)
	if err != nil {
		return nil, err
	} else if err = a.claim(ctx, now, p, need); err != nil {
		a.jobs.cancel(p)
		return nil, err
	}
	return p, nil
}

// claim claims those of Slurm's devices that the placeholder has, and any others.
// It records them first, so that the placeholder can outlast their release.
func (a *allocator) claim(ctx context.Context, now state, p *placeholder, need Need) (err error) {
	const notGranted = "Slurm has granted another"
	if mayBeOutdated(now, p) {
		if now, err = a.poller.refresh(ctx); err != nil {
			return err
		}
	}
	units := load.Locate(now.Units.All)
	granted := func(d api.Device) (api.State, string) {
		switch whole, fractions := units.Of(d); {
		case len(whole)+len(fractions) == 0:
			return now.State(d)
		case len(whole) == 1 && p.covers(whole[0]):
			return now.GrantedState(d)
		default:
			return api.Slurm, notGranted
		}
	}
	var ids []string
	if len(p.has.GRES) > 0 {
		picks, err := need.Choose(granted)
		if err != nil {
			return err
		}
		for _, d := range slices.Concat(picks...) {
			if units.Has(d) {
				ids = append(ids, d.ID)
			}
		}
	}
	if err := a.journal.record(journalEntry{identity: p.identity, Devices: ids}); err != nil {
		return err
	}
	err = need.Claim(func(d api.Device) (api.State, string) {
		if units.Has(d) && !slices.Contains(ids, d.ID) {
			return api.Slurm, notGranted
		}
		return granted(d)
	})
	if err == nil {
		p.devices = ids
	}
	return err
}

// mayBeOutdated reports whether a poll from before a grant could misjudge it. A
// job that the poll shows there may have ended, and one with a shard may have begun.
func mayBeOutdated(now state, p *placeholder) bool {
	fractions := slices.ContainsFunc(now.Snapshot.Node.GRES, func(g slurmcli.GRES) bool { return slurmcli.IsFraction(g.Name) })
	return slices.ContainsFunc(now.Units.All, func(unit slurmcli.Unit) bool {
		polled, _ := now.GrantedState(api.Device{Nodes: unit.Files})
		return p.covers(unit) && (fractions || polled != api.Free)
	})
}
