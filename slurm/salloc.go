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
	"sync"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// deferredWait is for a placeholder that must wait for the next pass of Slurm's scheduler.
const deferredWait = 30 * time.Second

// request is what a placeholder asks for.
type request struct {
	task string
	// user is nil for a placeholder of root's.
	user      *User
	cpus, mem int64
	// gres counts by "name" or "name:type".
	gres map[string]int
	// times are the time limits to try. openEnded is true if the task has none of its
	// own, and beyond is the partition's MaxTime if the task's is longer.
	times     []time.Duration
	openEnded bool
	beyond    time.Duration
	// ahead puts it before the pending jobs.
	ahead bool
}

func (r request) uid() int64 {
	if r.user == nil {
		return 0
	}
	return int64(r.user.UID)
}

// isMetBy reports whether a user's placeholder is still what was asked for. Its user can
// change it while it is pending.
func (r request) isMetBy(job slurmcli.Job, has slurmcli.Allocation, node slurmcli.Node) bool {
	var extra int64
	for _, g := range slices.Concat(job.NodeGRES, job.OtherGRES) {
		extra += g.Count
	}
	for _, count := range r.gres {
		extra -= int64(count)
	}
	return job.NodeList == node.Name && extra <= 0 && has.CPUs >= r.cpus && (has.Mem >= r.mem || !node.CountsMemory())
}

// explain sorts a failure into [ErrBusy], [ErrRefused] and the host's own.
func (r request) explain(err error) error {
	switch {
	case err == nil || errors.Is(err, ErrBusy) || errors.Is(err, ErrRefused):
		return err
	case r.beyond > 0 && (slurmcli.MayBeTooLong(err) || strings.Contains(err.Error(), "revoked")): // 26.05 grants it first
		return refused("its partition allows no time limit over %s", r.beyond)
	case errors.Is(err, slurmcli.ErrNoAnswer) || slurmcli.IsPartitionClosed(err) || slurmcli.IsTransient(err):
		return busy("%v", err)
	case slurmcli.IsBeyondJobLimit(err) || slurmcli.MayBeTooLong(err) || r.user != nil && slurmcli.IsNotAllowed(err):
		return refused("%v", err)
	default:
		return err
	}
}

// salloc is one request for one placeholder.
type salloc struct {
	request
	client slurmcli.Client
	config Config
	node   slurmcli.Node
	name   string
	limit  time.Duration
	// promoting is called before a user's job is put first, which an error prevents.
	promoting func(slurmcli.Job) error
}

// run returns the job that was granted. There may be one in spite of an error.
func (s salloc) run(ctx context.Context) (id int64, err error) {
	_, stderr, err := s.client(ctx, s.command("--immediate"))
	promote := s.ahead && s.user != nil
	if err != nil && (strings.Contains(stderr, "deferred") || promote && strings.Contains(stderr, "insufficient priority")) {
		waiting, done := context.WithCancel(ctx)
		var promoting sync.WaitGroup
		if promote {
			promoting.Go(func() { s.promote(waiting) })
		}
		_, stderr, err = s.client(ctx, s.command(fmt.Sprint("--immediate=", deferredWait.Seconds())))
		done()
		promoting.Wait()
	}
	if id = slurmcli.GrantedJob(stderr); id == 0 && err == nil {
		return 0, fmt.Errorf("cannot understand salloc: it names no job, in %.300q", stderr)
	}
	return id, err
}

// promote puts a user's placeholder first once it is pending, which only root may do.
// The user can make another job look like it. So that job is put on record, and is
// cancelled unless it is the one that salloc is granted.
func (s salloc) promote(ctx context.Context) {
	for pause := minPollGap; ctx.Err() == nil; pause = min(2*pause, time.Second) {
		wake.Sleep(ctx, pause)
		jobs, _ := s.client.JobsOf(ctx, s.uid(), s.name) // the next round tries again
		if len(jobs) == 1 && jobs[0].Nodes == 1 && jobs[0].Where.Required == s.node.Name && s.promoting(jobs[0]) == nil {
			_ = s.client.PutFirst(ctx, jobs[0].ID) // it then waits its turn
			return
		}
	}
}

func (s salloc) command(immediate string) slurmcli.Command {
	c := slurmcli.Command{
		Args: []string{
			"salloc", "--no-shell", "--nodelist=" + s.node.Name, "--nodes=1", "--ntasks=1", "--job-name=" + s.name, "--comment=" + s.task,
			fmt.Sprint("--cpus-per-task=", s.cpus), immediate,
		},
		Timeout: s.config.Timeout + deferredWait, // with PrologFlags=Alloc, salloc waits for the Prolog too
	}
	if s.node.CountsMemory() {
		c.Args = append(c.Args, fmt.Sprintf("--mem=%dM", max(s.mem, 1))) // 0 would be all of it
	}
	if s.user != nil {
		c.Args = append(c.Args, "--chdir=/")
		c.As = s.user.credential()
	} else if s.ahead {
		c.Args = append(c.Args, "--priority=TOP")
	}
	var gres []string
	for kind, count := range s.gres {
		gres = append(gres, fmt.Sprint(kind, ":", count))
	}
	slices.Sort(gres)
	given := s.config.Placeholder
	c.Args = appendOptions(c.Args,
		"partition", cmp.Or(given.Partition, cmp.Or(s.node.Partitions...)),
		"gres", strings.Join(gres, ","), "account", given.Account, "qos", given.QOS, "time", timeOption(s.limit))
	return c
}

// appendOptions adds --NAME=VALUE for each pair that has a value.
func appendOptions(args []string, pairs ...string) []string {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" && pair[1] != "0" {
			args = append(args, "--"+pair[0]+"="+pair[1])
		}
	}
	return args
}

func minutes(d time.Duration) string { return strconv.Itoa(int(math.Ceil(d.Minutes()))) }
