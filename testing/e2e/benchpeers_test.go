//go:build bench

package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

const (
	// A system has room for jobsAtOnce jobs, and is given shortJobCount at a time.
	jobsAtOnce, shortJobCount = 4, 100
	// settleAfterJob lets a system clear up after one job before the next is timed.
	settleAfterJob = 200 * time.Millisecond
)

// batchSystem is Hotbay or a peer, with one node. Its jobs run /bin/true.
type batchSystem interface {
	// run returns when a job has ended.
	run() error
	// enqueue returns when a job is in the queue, and drain when all of those have ended.
	enqueue()
	drain()
}

// batchFigures are those of one system. It has none if it is not installed.
type batchFigures struct {
	// one is from submit to exit, in ms. queued and attended are in jobs a second.
	one, queued, attended samples
}

// measureBatch times single jobs, and then that many rounds of short ones.
func measureBatch(t *testing.T, name string, singles, rounds int, start func(*testing.T) batchSystem) (figures batchFigures) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		system := start(t)
		must(t, system.run())
		for range singles {
			time.Sleep(settleAfterJob)
			began := time.Now()
			must(t, system.run())
			figures.one.addTime(time.Since(began))
		}
		for range rounds {
			time.Sleep(settleAfterJob)
			began := time.Now()
			for range shortJobCount {
				system.enqueue()
			}
			system.drain()
			figures.queued = append(figures.queued, shortJobCount/time.Since(began).Seconds())
		}
		if _, hasNoClient := system.(*nomad); !hasNoClient {
			figures.attended = samples{attendedRate(t, system)}
		}
	})
	return figures
}

// attendedRate has as many clients as there is room for, each of which waits for its job.
func attendedRate(t *testing.T, system batchSystem) float64 {
	t.Helper()
	time.Sleep(settleAfterJob)
	began := time.Now()
	var clients sync.WaitGroup
	for range jobsAtOnce {
		clients.Go(func() {
			for range shortJobCount / jobsAtOnce {
				if err := system.run(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	clients.Wait()
	return shortJobCount / time.Since(began).Seconds()
}

func succeeds(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, out)
	}
	return nil
}

// hotbayBatch gives each job a card.
type hotbayBatch struct {
	*service
	queued []jobs.Job
}

func newHotbayBatch(l *lab) batchSystem {
	confinedModes(l.t)
	n := l.addNode("only", map[string]float64{"*": 2 * jobsAtOnce})
	makeRunDir(l.t, n.path("run"))
	l.t.Cleanup(l.close) // before that folder goes
	for serial := range byte(jobsAtOnce) {
		n.plug(1 + serial)
	}
	s := l.schedule("lab")
	s.ready(1, jobsAtOnce)
	return &hotbayBatch{service: s}
}

func (h *hotbayBatch) run() error {
	return succeeds(h.hotbay("run", "--device", "card", "--", "/bin/true"))
}

func (h *hotbayBatch) enqueue() {
	h.queued = append(h.queued, h.detach(h.hotbay("run", "--detach", "--json", "--device", "card", "--", "/bin/true")))
}

func (h *hotbayBatch) drain() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, job := range h.queued {
		for !job.State.Ended() {
			var err error
			job, err = h.Next(ctx, job, time.Second)
			must(h.t, err)
		}
		wantEqual(h.t, "the job", job.State, jobs.Finished)
	}
	h.queued = nil
}

// slurmBatch gives each job a GRES. It has Slurm's own scheduling, and confines nothing.
type slurmBatch struct{ *slurmLab }

func newSlurmBatch(t *testing.T) batchSystem {
	t.Helper()
	needSlurm(t)
	return slurmBatch{startSlurm(newHost(t, allModes(t)[0]), "node: node1", slurmSetup{conf: []string{"SchedulerParameters=", "#"}})}
}

func (s slurmBatch) run() error { return succeeds(s.command("srun", "--gres=gpu:1", "/bin/true")) }

func (s slurmBatch) enqueue() { s.sbatch("--gres=gpu:1", "/bin/true") }

func (s slurmBatch) drain() {
	for giveUp := time.Now().Add(5 * patience); s.slurmLab.run("squeue", "-h") != ""; time.Sleep(settleAfterJob) {
		if time.Now().After(giveUp) {
			s.t.Fatal("Slurm's queue has not emptied")
		}
	}
	wantEqual(s.t, "the jobs that have failed", s.slurmLab.run("squeue", "-h", "-t", "F,NF,CA"), "")
}

func benchPeers(t *testing.T, table *results) {
	up := measureBatch(t, "up", 40, 3, func(t *testing.T) batchSystem {
		l := newLab(t)
		l.embedded = true
		return newHotbayBatch(l)
	})
	onMesos := measureBatch(t, "mesos", 40, 3, func(t *testing.T) batchSystem {
		return newHotbayBatch(realLab(t, "--allocation_interval=1secs")) // Mesos' default
	})
	slurm := measureBatch(t, "slurm", 40, 1, newSlurmBatch)
	nomad := measureBatch(t, "nomad", 10, 1, startNomad)

	better, other := row{baseline: "`sbatch`", theirs: slurm.queued}, row{baseline: "Nomad", theirs: nomad.queued}
	if other.theirs != nil && (better.theirs == nil || other.theirs.median() > better.theirs.median()) {
		better, other = other, better
	}
	for _, mode := range []struct {
		name string
		batchFigures
		ofSrun, ofBetter float64
	}{{"under `hotbay up`", up, 2.0 / 3, 15}, {"on Mesos", onMesos, 1, 5}} {
		if mode.one == nil || mode.queued == nil {
			continue
		}
		table.add(row{what: "One confined job " + mode.name + ", submit to exit", unit: "ms", ours: mode.one, baseline: "`srun`", theirs: slurm.one, ratio: mode.ofSrun})
		table.add(row{what: "The same", unit: "ms", ours: mode.one, baseline: "Nomad", theirs: nomad.one})
		rate := samples{mode.queued.median()}
		if other.theirs == nil {
			mode.ofBetter = 0 // the peer that is missing may be the better one
		}
		table.add(row{what: "100 short jobs " + mode.name + ", four at a time", unit: "/s", ours: rate, baseline: better.baseline, theirs: better.theirs, leastRatio: mode.ofBetter})
		table.add(row{what: "The same", unit: "/s", ours: rate, baseline: other.baseline, theirs: other.theirs})
		table.add(row{what: "The same, from four clients that wait", unit: "/s", ours: mode.attended, baseline: "`srun`", theirs: slurm.attended})
	}
}
