package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hotbay/hotbay/slurm/internal/ask"
	"github.com/hotbay/hotbay/slurm/internal/load"
)

// deferredWait is for a site that schedules nothing at submission.
const deferredWait = 30 * time.Second

// placeholder is a Slurm job that runs no process.
type placeholder struct {
	identity
	granted time.Time
	has     ask.Allocation
	// devices are the ids of those that its task has claimed.
	devices []string
	// shared is true of a core that fractional tasks may join.
	shared bool
	// lost ends, with the reason as its cause, when Slurm has ended the job.
	lost context.Context
	lose context.CancelCauseFunc

	// These are guarded by the site's lock.
	holds []*Hold
	// ends is its time limit in Unix seconds, or 0.
	ends   int64
	expiry *time.Timer
}

// request is what a placeholder asks for.
type request struct {
	task      string
	cpus, mem int64
	// gres counts by "name" or "name:type".
	gres map[string]int
}

func (r request) args(s *Site, node ask.Node, name string) []string {
	config := s.opts.Placeholder
	args := []string{
		"salloc", "--no-shell", "--nodelist=" + node.Name, "--nodes=1", "--ntasks=1", "--job-name=" + name, "--comment=" + r.task,
		fmt.Sprint("--cpus-per-task=", r.cpus), fmt.Sprintf("--mem=%dM", max(r.mem, 1)), // 0 would be all of it
	}
	var gres []string
	for kind, count := range r.gres {
		gres = append(gres, fmt.Sprint(kind, ":", count))
	}
	slices.Sort(gres)
	if s.opts.Policy != Yield {
		args = append(args, "--priority=TOP")
	}
	return options(args,
		"partition", cmp.Or(append([]string{config.Partition}, node.Partitions...)...),
		"gres", strings.Join(gres, ","), "account", config.Account, "qos", config.QOS, "time", minutes(config.Time))
}

// options adds --NAME=VALUE for each pair that has a value.
func options(args []string, pairs ...string) []string {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" && pair[1] != "0" {
			args = append(args, "--"+pair[0]+"="+pair[1])
		}
	}
	return args
}

func minutes(d time.Duration) string { return strconv.Itoa(int(math.Ceil(d.Minutes()))) }

// allocate asks once. Whatever it is not sure of is abandoned, and so swept up.
func (s *Site) allocate(ctx context.Context, node ask.Node, r request) (_ *placeholder, err error) {
	p := new(placeholder)
	p.lost, p.lose = context.WithCancelCause(context.Background())
	if p.Name, err = s.book.intend(load.PlaceholderPrefix, r.task); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil && p.ID != 0 {
			s.release(p)
		} else if err != nil {
			s.book.abandon(p.Name)
		}
	}()
	args := r.args(s, node, p.Name)
	// With PrologFlags=Alloc it waits for the prolog too.
	_, said, err := s.slurm(ctx, ask.Command{Args: append(slices.Clip(args), "--immediate"), Timeout: s.opts.Timeout + deferredWait})
	if err != nil && strings.Contains(said, "deferred") {
		wait := fmt.Sprint("--immediate=", deferredWait.Seconds())
		_, said, err = s.slurm(ctx, ask.Command{Args: append(args, wait), Timeout: s.opts.Timeout + deferredWait})
	}
	if p.ID = ask.GrantedJob(said); p.ID == 0 && err == nil {
		return nil, fmt.Errorf("cannot understand salloc: it names no job, in %.300q", said)
	}
	if p.granted = time.Now(); err == nil {
		err = s.describe(ctx, p, node.Name)
	}
	if errors.Is(err, ask.ErrNoAnswer) || ask.IsPartitionShut(err) || ask.IsPassing(err) {
		return nil, busy("%v", err)
	} else if err != nil {
		return nil, err
	}
	s.askRefresh()
	return p, nil
}

// describe asks what has been granted.
func (s *Site) describe(ctx context.Context, p *placeholder, node string) error {
	job, err := s.slurm.Job(ctx, p.ID)
	if err != nil {
		return err
	} else if job.Name != p.Name || job.State.Ended() {
		return busy("it has ended job %d at once", p.ID)
	}
	p.UID, p.Submitted, p.ends = job.UID, job.Submitted, job.Ends
	p.has, err = s.slurm.Allocation(ctx, job, node)
	return err
}

// release leaves to the sweep what cannot be done now: that is if the controller
// is known to be away, or a device has yet to be released.
func (s *Site) release(placeholders ...*placeholder) {
	for _, p := range placeholders {
		s.book.abandon(p.Name)
		if now, _ := s.current(); now.Failure != "" {
			continue
		}
		err := s.released(s.ctx, p.devices)
		if err == nil {
			err = s.cancel(s.ctx, p.Name)
		}
		if err != nil {
			s.opts.Log.Warn("a placeholder will be cancelled later", "job", p.ID, "error", err)
		}
		s.askRefresh()
	}
}

func (p *placeholder) covers(unit ask.Unit) bool {
	return slices.ContainsFunc(p.has.GRES, func(g ask.GRES) bool { return g.Name == unit.Name && slices.Contains(g.Indexes, unit.Index) })
}
