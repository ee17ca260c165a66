package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// controller is a scripted Slurm, with one node and one partition.
type controller struct {
	t   *testing.T
	dir string

	mu   sync.Mutex
	jobs []slurmcli.Job
	// failures has the words with which commands that start so fail.
	failures map[string]string
	// limit is the time limit of placeholders, and hidden hides all jobs from polls.
	limit  time.Duration
	hidden bool
	// accounted is what sacct prints.
	accounted string
}

func newController(t *testing.T) *controller {
	return &controller{t: t, dir: t.TempDir(), failures: map[string]string{}}
}

// change also lets a few polls pass.
func (c *controller) change(f func()) {
	c.mu.Lock()
	f()
	c.mu.Unlock()
	time.Sleep(3 * time.Second)
}

// has checks the jobs' states.
func (c *controller) has(want ...slurmcli.JobState) {
	c.t.Helper()
	c.change(func() {})
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.EqualFunc(c.jobs, want, func(job slurmcli.Job, state slurmcli.JobState) bool { return job.State == state }) {
		c.t.Errorf("got %+v, want %s", c.jobs, want)
	}
}

func (c *controller) run(_ context.Context, command slurmcli.Command) (stdout, stderr string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	line, last := strings.Join(command.Args, " "), command.Args[len(command.Args)-1]
	for start, words := range c.failures {
		if strings.HasPrefix(line, start) {
			return "", words, slurmcli.Failure(command.Args[0], words, errors.New("exit status 1"))
		}
	}
	_, name, _ := strings.Cut(line, "name=")
	name, _, _ = strings.Cut(name, " ")
	job := slurmcli.Job{ID: int64(len(c.jobs) + 1), Name: name, UID: int64(os.Getuid()), Submitted: time.Now().Unix(), State: slurmcli.Running}
	switch {
	case strings.Contains(line, "show node"):
		return "NodeName=n State=IDLE Partitions=main CPUTot=8 CPUAlloc=0 RealMemory=8192 AllocMem=0 Gres=(null)", "", nil
	case strings.Contains(line, "show partition"):
		return "PartitionName=main MaxTime=UNLIMITED State=UP", "", nil
	case strings.Contains(line, "show job"):
		return "JobId=" + last + " \n Nodes=n CPU_IDs=0 Mem=1024 GRES=\n MinCPUsNode=1", "", nil
	case command.Args[0] == "sinfo":
		return "main|up|n|idle|0/8/0/8|8192|0|(null)|(null)|\n", "", nil
	case command.Args[0] == "sacct":
		return c.accounted, "", nil
	case last == "--test-only":
		return "", "", nil
	case command.Args[0] == "sbatch":
		job.State, job.Reason = slurmcli.Pending, "JobHeldUser"
		c.jobs = append(c.jobs, job)
		return fmt.Sprint(job.ID), "", nil
	case command.Args[0] == "salloc":
		if c.limit > 0 {
			job.Ends = time.Now().Add(c.limit).Unix()
		}
		c.jobs = append(c.jobs, job)
		return "", fmt.Sprint("Granted job allocation ", job.ID), nil
	}
	for i := range c.jobs {
		j := &c.jobs[i]
		switch byID := last == fmt.Sprint(j.ID); {
		case command.Args[0] == "squeue" && (byID || !strings.Contains(line, "-j") && !c.hidden && !j.State.Ended()):
			mark := command.Env[0][strings.LastIndex(command.Env[0], ":")+1:]
			row := fmt.Sprintf("%d|0|%s|%s|%d|u|main||1|1||||||0|%s|%[1]d|%[6]d|%d||||||\n", j.ID, j.State, cmp.Or(j.Reason, "None"), j.UID, j.Name, j.Submitted, j.Ends)
			stdout += strings.ReplaceAll(row, "|", mark)
		case command.Args[0] == "scancel" && (name == "" || name == j.Name) && (byID || strings.HasPrefix(last, "--")):
			j.State = slurmcli.Cancelled
		case strings.HasPrefix(line, "scontrol release") && byID:
			j.Reason = "Resources"
		}
	}
	return stdout, "", nil
}

// open returns a site that polls by itself, since no bubble can wait for inotify.
func (c *controller) open(registry Registry) (s *Site, stop func()) {
	c.t.Helper()
	config, err := Config{Node: "n", Partitions: []string{"main"}, WorkDir: c.dir}.withDefaults()
	must(c.t, err)
	s, err = newSite(Options{
		Config: config, Registry: registry, RunDir: filepath.Join(c.dir, "run"), StateDir: c.dir,
		Log: slog.New(slog.DiscardHandler), Reap: func(context.Context, string) error { return nil },
	}, c.run)
	must(c.t, err)
	p := s.poller
	p.publish(p.poll(pollResult{}), unitList{})
	s.workers.Go(func() {
		for wake.Sleep(p.ctx, time.Second); p.ctx.Err() == nil; wake.Sleep(p.ctx, time.Second) {
			p.publish(p.poll(pollResult{}), unitList{})
		}
	})
	stop = sync.OnceFunc(s.Close)
	c.t.Cleanup(stop)
	return s, stop
}

func aJob() Job {
	user := User{UID: os.Getuid(), GID: os.Getgid()}
	return Job{SlurmJob: api.SlurmJob{Partition: "main"}, User: user, Command: []string{"true"}, Stdout: io.Discard, Stderr: io.Discard}
}

// follow submits a job, and follows it for a few polls.
func (c *controller) follow(s *Site) *Batch {
	c.t.Helper()
	b, err := s.Submit(c.t.Context(), aJob())
	must(c.t, err)
	c.t.Cleanup(b.spool.finish)
	wait(b)
	return b
}

// wait returns the last status of a few polls.
func wait(b *Batch) (last Status) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if end, err := b.Wait(ctx, func(status Status) { last = status }); err == nil {
		return end
	}
	return last
}

func aNeed(cpus float64) Need {
	return Need{CPUs: cpus, Claim: func(api.StateFunc) error { return nil }}
}
