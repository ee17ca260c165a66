package executor

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
)

// The simulation runs real registries, executors and fleets on a fake clock. What is
// around them is in the other sim_ files: the hardware and processes of two hosts,
// Mesos, and two schedulers. Each of those checks the rules that it can see broken.
//
// A seed fixes the odds of each step. It does not fix the order of goroutines or of
// maps, so a failure may take a few runs of its seed to come back.

var (
	simSteps = flag.Int("sim.steps", 20_000, "the least number of steps, in all")
	simSeed  = flag.Uint64("sim.seed", 1, "its first seed")
)

const (
	stepsPerSeed = 2000
	// faultlessEvery says which seeds have one framework, and nothing that goes wrong.
	faultlessEvery = 4
)

// simEvents must each happen in a run, or it would show nothing about them.
var simEvents = []string{
	"started", "exited", "killed", "device-removed", "preempted", "prepare-failed", "unkillable",
	"executor crash", "agent crash", "scheduler crash", "Slurm job", "started with no fault",
}

func TestSimulation(t *testing.T) {
	const extraSteps = 100 * stepsPerSeed
	counts := map[string]int{}
	for seed := *simSeed; ; seed++ {
		if !t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) { simulate(t, seed, counts) }) {
			return
		}
		missing := slices.IndexFunc(simEvents, func(what string) bool { return counts[what] == 0 })
		if counts["steps"] >= *simSteps && missing < 0 {
			t.Log(counts)
			return
		} else if counts["steps"] >= *simSteps+extraSteps {
			t.Fatalf("the simulation never came to %q", simEvents[missing])
		}
	}
}

// world is guarded by its lock, which the steps hold too.
type world struct {
	sync.Mutex
	*rand.Rand
	t          *testing.T
	dir        string
	hosts      []*simHost
	schedulers []*simScheduler
	tasks      map[string]*simTask
	offers     []*simOffer
	// calm is true once the faults have stopped.
	calm bool
	// faultless is true if there never were any. A task must then get its cards at the first try.
	faultless bool
	step      int
	counts    map[string]int
	journal   []string
	running   sync.WaitGroup
}

func (w *world) note(format string, args ...any) {
	w.journal = append(w.journal, fmt.Sprintf("%d %s ", w.step, time.Now().Format("04:05.000"))+fmt.Sprintf(format, args...))
}

// broken reports only the first rule, since the others follow from it.
func (w *world) broken(format string, args ...any) {
	if !w.t.Failed() {
		w.t.Errorf("%s\nafter:\n%s", fmt.Sprintf(format, args...), strings.Join(w.journal[max(0, len(w.journal)-150):], "\n"))
	}
}

func (w *world) oneIn(n int) bool { return !w.calm && w.IntN(n) == 0 }

func oneOf[T any](w *world, items []T) (item T, ok bool) {
	if len(items) == 0 {
		return item, false
	}
	return items[w.IntN(len(items))], true
}

// A step returns what is to be done once the lock is free, or nil.
type simStep struct {
	odds int
	take func(*simHost, *simScheduler) func()
}

func (w *world) steps() []simStep {
	onHost := func(odds int, f func(*simHost)) simStep {
		return simStep{odds, func(h *simHost, _ *simScheduler) func() { f(h); return nil }}
	}
	onScheduler := func(odds int, f func(*simScheduler)) simStep {
		return simStep{odds, func(_ *simHost, s *simScheduler) func() { f(s); return nil }}
	}
	pause := func(*simHost, *simScheduler) func() {
		d := time.Duration(w.ExpFloat64() * float64(150*time.Millisecond))
		return func() { time.Sleep(d) }
	}
	if w.faultless {
		return []simStep{
			{50, pause},
			onScheduler(100, (*simScheduler).round), onScheduler(100, w.hear), onScheduler(60, w.allocate), onHost(200, (*simHost).deliver),
			onScheduler(100, (*simScheduler).submit), onScheduler(5, (*simScheduler).kill), onHost(100, (*simHost).exit),
		}
	}
	return []simStep{
		{150, pause},
		onScheduler(200, (*simScheduler).round), onScheduler(150, w.hear), onScheduler(60, w.allocate), onHost(200, (*simHost).deliver),
		onScheduler(40, (*simScheduler).submit), onScheduler(12, (*simScheduler).kill), onHost(25, (*simHost).exit),
		onHost(20, (*simHost).plug), onHost(8, (*simHost).pull), onHost(5, (*simHost).replug), onHost(40, (*simHost).hint),
		onHost(8, (*simHost).spoilOrMend), onHost(2, (*simHost).crashExecutor), onHost(10, (*simHost).crashOrRestart), onScheduler(2, (*simScheduler).crash),
		{8, func(h *simHost, _ *simScheduler) func() { return h.slurmJob() }},
		{2, func(h *simHost, _ *simScheduler) func() { return h.evict() }},
	}
}

func simulate(t *testing.T, seed uint64, counts map[string]int) {
	cryptotest.SetGlobalRandom(t, seed)
	dir, err := os.MkdirTemp("/dev/shm", "hotbay-sim-") // a disk would take most of the time
	if err != nil {
		dir = t.TempDir()
	}
	defer os.RemoveAll(dir)
	bubble.Test(t, func(t *testing.T) {
		w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, dir: dir, tasks: map[string]*simTask{}, counts: counts}
		w.hosts = []*simHost{newSimHost(w, "slurms"), newSimHost(w, "lent")}
		w.schedulers = []*simScheduler{newSimScheduler(w, "lab"), newSimScheduler(w, "guests")}
		if seed%faultlessEvery == 0 {
			w.calm, w.faultless, w.schedulers = true, true, w.schedulers[:1]
			for _, h := range w.hosts {
				h.mend()
			}
		}
		defer w.end()
		var wheel []simStep
		for _, step := range w.steps() {
			for range step.odds {
				wheel = append(wheel, step)
			}
		}
		for w.step < stepsPerSeed && !t.Failed() {
			w.do(func() func() {
				w.step++
				return wheel[w.IntN(len(wheel))].take(w.hosts[w.IntN(2)], w.schedulers[w.IntN(len(w.schedulers))])
			})
		}
		counts["steps"] += w.step
		w.heal()
	})
}

// do returns when all that follows from a step, with no time passing, has happened.
func (w *world) do(step func() func()) {
	w.Lock()
	rest := step()
	if w.Unlock(); rest != nil {
		rest()
	}
	synctest.Wait()
	w.Lock()
	defer w.Unlock()
	for _, h := range w.hosts {
		h.check()
	}
}

// heal stops the faults, and gives no hint of what has been missed. Every job must then
// end, every view come right, and the executors fall silent.
func (w *world) heal() {
	turn := func() (unsettled string) {
		for _, h := range w.hosts {
			w.do(func() func() { w.calm = true; return h.mend() })
		}
		for _, s := range w.schedulers {
			w.do(func() func() {
				w.allocate(s)
				s.round()
				for len(s.calls) > 0 {
					w.hear(s)
				}
				unsettled += s.unsettled()
				return nil
			})
		}
		time.Sleep(250 * time.Millisecond)
		return unsettled
	}
	// The longest pause in the product is that between two tries at a release.
	var unsettled string
	for giveUp, quiet := time.Now().Add(10*time.Minute), 0; quiet < 8 && !w.t.Failed(); quiet++ {
		if unsettled = turn(); time.Now().After(giveUp) {
			w.do(func() func() { w.broken("it does not heal: %s", unsettled); return nil })
		} else if unsettled != "" {
			quiet = 0
		}
	}
	time.Sleep(time.Minute)
	var before int
	w.do(func() func() { before = w.counts["updates"]; return nil })
	time.Sleep(time.Minute)
	w.do(func() func() {
		if sent := w.counts["updates"] - before; sent > 0 {
			w.broken("rule 7: an unchanged state has sent %d updates", sent)
		}
		return nil
	})
}

func (w *world) end() {
	w.Lock()
	for _, h := range w.hosts {
		for len(h.executors) > 0 {
			h.executors[0].die()
		}
	}
	w.Unlock()
	w.running.Wait()
}
