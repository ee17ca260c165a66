package slurm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/ask"
	"github.com/hotbay/hotbay/slurm/internal/load"
)

// Need is what a task or a task group takes on a compute node.
type Need struct {
	// Task is its id, for people who look at Slurm's queue.
	Task string
	// Mem is in MiB.
	CPUs, Mem float64
	Requests  []api.Request
	// Choose returns, for each request, the devices that Claim would give it now.
	// If granted is nil, that is from those that the latest poll calls free.
	Choose func(granted api.StateFunc) ([][]api.Device, error)
	// Claim claims devices for the requests, from those that granted calls free. It
	// may be called again after an error that wraps [api.ErrUnavailable].
	Claim func(granted api.StateFunc) error
}

// Hold keeps Slurm off what a task has.
type Hold struct {
	site        *Site
	placeholder *placeholder
	cpus, mem   float64
}

// Hold has Slurm set aside what a task needs, and then claims the very devices
// that Slurm gave. It returns a nil hold, whose methods do nothing, if the host
// is not a compute node. With an error, nothing has been claimed.
func (s *Site) Hold(ctx context.Context, need Need) (*Hold, error) {
	if s == nil || s.opts.Node == "" {
		return nil, need.Claim(nil)
	}
	done, err := s.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	// Where Slurm itself does not judge all of it, the last poll is too old.
	now, _ := s.current()
	fresh := now.Failure == notYet || now.NoUnits == notYet || now.Failure == "" && (s.opts.Policy == Watch || s.opts.Policy == HoldBack)
	for pause := shortestGap; ; pause *= 2 {
		if fresh {
			if now, err = s.refresh(ctx); err != nil {
				return nil, err
			}
		}
		h, err := s.tryHold(ctx, now, need)
		// Slurm starts nothing while a job is completing, such as the last placeholder.
		brief := now.Snapshot.Node.Completing() || err != nil && strings.Contains(err.Error(), "are busy")
		if !errors.Is(err, ErrBusy) && !errors.Is(err, api.ErrUnavailable) || now.Failure != "" || fresh && (!brief || pause > time.Second) {
			return h, err
		} else if fresh {
			sleep(ctx, pause)
		}
		fresh = true
	}
}

func (s *Site) tryHold(ctx context.Context, now state, need Need) (*Hold, error) {
	node := now.Snapshot.Node
	if why := now.Load.Node.Closed; why != "" {
		return nil, busy("%s", why)
	} else if need.CPUs > float64(node.CPUs) || need.Mem > float64(node.Mem) {
		return nil, refused("it has only %d cpus and %d MiB on this node", node.CPUs, node.Mem)
	}
	h := &Hold{site: s, cpus: need.CPUs, mem: need.Mem}
	if s.opts.Policy == Watch {
		return s.watchOnly(now, h, need)
	}
	units := load.Locate(now.Units.All)
	wanted, err := chooseUnits(units, need)
	if err != nil {
		return nil, err
	}
	r := request{task: need.Task, cpus: max(int64(math.Ceil(need.CPUs)), 1), mem: int64(math.Ceil(need.Mem)), gres: map[string]int{}}
	for _, unit := range wanted {
		r.gres[kindOf(unit)]++
	}
	shared := len(wanted) == 0 && need.CPUs < 1
	if shared && s.join(h) {
		if err := need.Claim(func(d api.Device) (api.State, string) {
			if units.Has(d) {
				return api.Slurm, "Slurm has not granted it"
			}
			return now.Verdict(d)
		}); err != nil {
			h.Release()
			return nil, err
		}
		return h, nil
	}
	if r.cpus > now.Free.CPUs || r.mem > now.Free.Mem {
		return nil, busy("it has %d cpus and %d MiB free on this node", now.Free.CPUs, now.Free.Mem)
	} else if shared {
		r.mem = max(r.mem, min(node.Mem/node.CPUs, now.Free.Mem/now.Free.CPUs)) // a core's share, for those who join
	}

	p, err := s.grant(ctx, now, r, wanted, need)
	if err != nil {
		return nil, err
	}
	p.shared = shared
	p.expireAt(p.ends)
	s.settle(h, p)
	return h, nil
}

// chooseUnits returns those of the devices that Slurm manages.
func chooseUnits(units load.Units, need Need) (wanted []ask.Unit, err error) {
	if len(need.Requests) == 0 {
		return nil, nil
	}
	picks, err := need.Choose(nil)
	for i, devices := range picks {
		for _, d := range devices {
			whole, _ := units.Of(d)
			if len(whole) > 0 && len(need.Requests[i].IDs) > 0 && units.Count(whole[0].Name, whole[0].Type) > 1 {
				return nil, refused("it picks which %s a job gets, so %s cannot be asked for by id unless it has a Type of its own in gres.conf", whole[0].Name, d.ID)
			} else if len(whole) > 0 && need.Requests[i].ReplugWait > 0 {
				return nil, refused("%s is one of its %s, and could come back as another job's, so it takes no replug_wait", d.ID, whole[0].Name)
			}
			wanted = append(wanted, whole...)
		}
	}
	return wanted, err
}

func kindOf(unit ask.Unit) string { return strings.TrimSuffix(unit.Name+":"+unit.Type, ":") }

// watchOnly has no job behind its hold. It knows of this site's tasks alone.
func (s *Site) watchOnly(now state, h *Hold, need Need) (*Hold, error) {
	cpus, mem := float64(now.Free.CPUs), float64(now.Free.Mem)
	s.mu.Lock()
	for _, p := range s.placeholders {
		cpus, mem = cpus-p.holds[0].cpus, mem-p.holds[0].mem
	}
	s.mu.Unlock()
	if !fits(need.CPUs, cpus) || !fits(need.Mem, mem) {
		return nil, busy("it leaves %.4g cpus and %.0f MiB free on this node", max(cpus, 0), max(mem, 0))
	} else if err := need.Claim(nil); err != nil {
		return nil, err
	}
	s.settle(h, &placeholder{lost: context.Background()})
	return h, nil
}

func fits(amount, room float64) bool { return math.Round(amount*1000) <= math.Round(room*1000) }

func (s *Site) settle(h *Hold, p *placeholder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h.placeholder, p.holds, s.placeholders = p, []*Hold{h}, append(s.placeholders, p)
}

// join puts a hold on a shared core that has room for it, if there is one.
func (s *Site) join(h *Hold) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.placeholders {
		cpus, mem := h.cpus, h.mem
		for _, other := range p.holds {
			cpus, mem = cpus+other.cpus, mem+other.mem
		}
		if p.shared && p.lost.Err() == nil && p.young() && fits(cpus, float64(p.has.CPUs)) && fits(mem, float64(p.has.Mem)) {
			h.placeholder, p.holds = p, append(p.holds, h)
			return true
		}
	}
	return false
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
	s, p := h.site, h.placeholder
	s.mu.Lock()
	p.holds = slices.DeleteFunc(p.holds, func(other *Hold) bool { return other == h })
	last := len(p.holds) == 0
	if last {
		s.placeholders = slices.DeleteFunc(s.placeholders, func(other *placeholder) bool { return other == p })
		p.expireAt(0)
	}
	s.mu.Unlock()
	if last && p.ID != 0 {
		s.release(p)
	}
}
