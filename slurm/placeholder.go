package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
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
	name    string
	id      int64
	granted time.Time
	has     ask.Allocation
	// shared is true of a core that fractional tasks may join.
	shared bool
	// lost ends, with the reason as its cause, when Slurm has ended the job.
	lost context.Context
	lose context.CancelCauseFunc

	// holds is guarded by the site's lock.
	holds []*Hold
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

var (
	grantedLine = regexp.MustCompile(`Granted job allocation (\d+)`)
	// passing are the refusals of salloc that time will mend.
	passing = regexp.MustCompile(`(?i)are busy|immediate|not available \(down|temporarily|time limit for|timed out|revoked|MaxSubmit|for other job`)
)

// allocate asks once. Whatever it is not sure of is abandoned, and so swept up.
func (s *Site) allocate(ctx context.Context, node ask.Node, r request) (_ *placeholder, err error) {
	p := new(placeholder)
	if p.name, err = s.book.intend(load.PlaceholderPrefix, r.task); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil && p.id != 0 {
			s.release(p)
		} else if err != nil {
			s.book.abandon(p.name)
		}
	}()
	args := r.args(s, node, p.name)
	// With PrologFlags=Alloc it waits for the prolog too.
	_, said, err := s.slurm(ctx, ask.Command{Args: append(slices.Clip(args), "--immediate"), Timeout: s.opts.Timeout + deferredWait})
	if err != nil && strings.Contains(said, "deferred") {
		wait := fmt.Sprint("--immediate=", deferredWait.Seconds())
		_, said, err = s.slurm(ctx, ask.Command{Args: append(args, wait), Timeout: s.opts.Timeout + deferredWait})
	}
	if parts := grantedLine.FindStringSubmatch(said); parts != nil {
		p.id, _ = strconv.ParseInt(parts[1], 10, 64)
	} else if err == nil {
		return nil, fmt.Errorf("cannot understand salloc: it names no job, in %.300q", said)
	}
	if p.granted = time.Now(); err == nil {
		job := ask.Job{ID: p.id, Name: p.name, State: ask.Running, Nodes: 1, CPUs: r.cpus, Mem: r.mem}
		p.has, err = s.slurm.Allocation(ctx, job, node.Name)
	}
	if errors.Is(err, ask.ErrNoAnswer) || ask.IsPartitionShut(err) || err != nil && passing.MatchString(err.Error()) {
		return nil, busy("%v", err)
	} else if err != nil {
		return nil, err
	}
	p.lost, p.lose = context.WithCancelCause(context.Background())
	s.askRefresh()
	return p, nil
}

// release does not wait for a controller that is known to be away.
func (s *Site) release(p *placeholder) {
	s.book.abandon(p.name)
	if now, _ := s.current(); now.Failure != "" {
		return
	}
	if err := s.cancel(s.ctx, p.name); err != nil {
		s.opts.Log.Warn("a placeholder will be cancelled later", "job", p.id, "error", err)
	}
	s.askRefresh()
}

func (p *placeholder) slots() (slots []load.Slot) {
	for _, g := range p.has.GRES {
		for _, index := range g.Indexes {
			slots = append(slots, load.Slot{Name: g.Name, Index: index})
		}
	}
	return slots
}

// checkPlaceholders takes only a good poll for proof that one has ended. The
// caller holds the lock.
func (s *Site) checkPlaceholders() {
	for _, p := range s.placeholders {
		if p.id == 0 || s.now.Failure != "" || s.now.began.Before(p.granted) {
			continue
		}
		if i := slices.IndexFunc(s.now.Snapshot.Named, func(job ask.Job) bool { return job.Name == p.name && job.ID == p.id }); i < 0 {
			p.lose(fmt.Errorf("Slurm has ended the task's placeholder, job %d", p.id)) //nolint:staticcheck // a name
		} else if state := s.now.Snapshot.Named[i].State; state != ask.Running && state != "CONFIGURING" {
			p.lose(fmt.Errorf("Slurm has taken back the task's placeholder, job %d, which is %s", p.id, state)) //nolint:staticcheck // a name
		}
	}
}
