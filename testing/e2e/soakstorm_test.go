//go:build soak

package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// TestSoakStorm has three executors compete for cards that come and go, while they,
// their agents and their tasks are killed at random. It shares $HOTBAY_SOAK_TIME among
// the host's versions of cgroups and a run beside Slurm. It takes no seed, because the
// order of events is the kernel's.
func TestSoakStorm(t *testing.T) {
	modes := confinedModes(t)
	span := knob(t, "HOTBAY_SOAK_TIME", "2m", time.ParseDuration) / time.Duration(len(modes)+1)
	for _, m := range modes {
		t.Run(string(m), func(t *testing.T) { newStorm(newHost(t, m), nil).rage(span) })
	}
	t.Run("slurm", func(t *testing.T) {
		needSlurm(t)
		lab := startSlurm(newHost(t, modes[0]), "node: node1, policy: jump", slurmSetup{})
		newStorm(lab.host, lab).rage(span)
	})
}

const (
	stormExecutors = 3
	// tasksEach is how many tasks an executor is given at once.
	tasksEach = 3
	// The cards that come and go have serial numbers from firstSerial on.
	stormCards, firstSerial = 16, 20
)

// storm is one run.
type storm struct {
	*host
	// slurm may be nil.
	slurm  *slurmLab
	agents []*agent
	// ids are those of the cards that come and go, and plugged has those that are in, by bay.
	ids     []string
	plugged map[int]testbed.Card
	// steady are never pulled.
	steady []testbed.Card
	// foreign is the node of a card that is in no class.
	foreign string

	mu sync.Mutex
	// tally counts what was done, and how tasks ended.
	tally map[string]int
	// killed are the pids of each agent's executors that were.
	killed [stormExecutors][]int
}

func newStorm(h *host, slurm *slurmLab) *storm {
	s := &storm{host: h, slurm: slurm, plugged: map[int]testbed.Card{}, tally: map[string]int{}}
	must(h.t, os.Mkdir(h.path("locks"), 0o755))
	for serial := byte(firstSerial); serial < firstSerial+stormCards; serial++ {
		s.plugged[int(serial)] = h.plug(serial)
		s.ids = append(s.ids, s.plugged[int(serial)].ID)
	}
	if s.steady = []testbed.Card{h.plug(10), h.plug(11)}; slurm != nil {
		s.steady = slices.Concat(s.steady, slurm.cards, []testbed.Card{slurm.private})
	}
	s.foreign = newHost(h.t, h.mode).plug(1).Node
	for i := range stormExecutors {
		s.agents = append(s.agents, h.startBare(func(o *fakeagent.Options) { o.ExecutorID = fmt.Sprint("executor", i) }))
	}
	return s
}

func (s *storm) count(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally[what]++
}

func (s *storm) rage(span time.Duration) {
	t := s.t
	var keepers []func()
	for _, a := range s.agents {
		keepers = append(keepers, a.keepCapacity())
		a.seesOnly(s.cards())
		a.finish(task("first", "true", anyCard))
	}
	resting := s.agents[0].restingDescriptors()

	ctx, cancel := context.WithTimeout(t.Context(), span)
	defer cancel()
	var actors sync.WaitGroup
	every := func(mean time.Duration, act func() error) {
		actors.Go(func() {
			for time.Sleep(rand.N(2 * mean)); ctx.Err() == nil; time.Sleep(rand.N(2 * mean)) {
				if err := act(); err != nil {
					t.Error(err)
					cancel()
				}
			}
		})
	}
	halfway := time.Now().Add(span / 2)
	every(20*time.Millisecond, s.plugOrPull)
	every(time.Second, func() error { return s.killExecutor(time.Now().After(halfway)) })
	every(5*time.Second, s.restartAgent)
	for i, a := range s.agents {
		for j := range tasksEach {
			n := 0
			every(20*time.Millisecond, func() error { n++; return s.runTask(a, fmt.Sprintf("task-%d-%d-%d", i, j, n)) })
		}
	}
	if s.slurm != nil {
		every(500*time.Millisecond, s.submitJob)
	}
	if actors.Wait(); !t.Failed() {
		s.checkCalm(resting)
	}
	for i, a := range s.agents {
		keepers[i]()
		s.checkStatuses(i)
		must(t, a.Close())
	}
	s.checkUses()
	for _, what := range slices.Sorted(maps.Keys(s.tally)) {
		t.Logf("%6d %s", s.tally[what], what)
	}
	if !t.Failed() {
		settles(t, "left behind by the last executors", func() []string { return s.debris() })
	}
}

// cards are all that are plugged in. The storm must not be on.
func (s *storm) cards() []testbed.Card {
	return slices.AppendSeq(slices.Clone(s.steady), maps.Values(s.plugged))
}

// plugOrPull keeps most cards in. One comes back in any bay, and under any number.
func (s *storm) plugOrPull() error {
	i := rand.N(stormCards)
	for bay, card := range s.plugged {
		if card.ID != s.ids[i] {
			continue
		} else if rand.N(3) > 0 {
			return nil
		}
		delete(s.plugged, bay)
		s.count("pulls")
		return s.rack.Pull(card)
	}
	for {
		if bay := firstSerial + rand.N(2*stormCards); s.plugged[bay].ID == "" {
			card, err := s.rack.Plug(bay, byte(firstSerial+i))
			s.plugged[bay] = card
			s.count("plugs")
			return err
		}
	}
}

// killExecutor can spare the first, so that one lives long enough to show a leak.
func (s *storm) killExecutor(spareFirst bool) error {
	i := rand.N(stormExecutors)
	if process := s.agents[i].Process(); process != nil && (i > 0 || !spareFirst) && !slices.Contains(s.killed[i], process.Pid) {
		s.killed[i] = append(s.killed[i], process.Pid)
		s.count("executors killed")
		return process.Kill()
	}
	return nil
}

func (s *storm) restartAgent() error {
	a := s.agents[rand.N(stormExecutors)]
	a.Crash()
	time.Sleep(rand.N(300 * time.Millisecond))
	a.Restart()
	s.count("agents restarted")
	return nil
}

// use starts a script that has the kernel judge whether it is alone on its cards. Each
// lock lasts as long as the last process of the task or job does.
func (s *storm) use(who, ids string) string {
	return fmt.Sprintf(`fd=3; for id in %s; do
		eval "exec $fd>>%s/$id"; flock -n $fd || echo "CLASH $id %[3]s" >>%[4]s; fd=$((fd+1)); echo used >>%[4]s
	done; `, ids, s.path("locks"), who, s.path("uses"))
}

// conducts are what a task does once it has its cards.
var conducts = []string{
	"true",
	"sleep 0.2",
	"sleep 1",
	"setsid sleep 600 & sleep 0.3",
	"trap '' TERM; setsid sleep 600 & sleep 1",
	"setsid sleep 600 & sleep 0.1; kill -9 $$",
}

// runTask launches a task, may kill it, and waits for its end.
func (s *storm) runTask(a *agent, id string) error {
	requests := []api.Request{anyCard, {Class: "card", Count: new(2)}, {Class: "card", IDs: []string{s.ids[rand.N(stormCards)]}}}
	requests = append(requests, waiting(requests[2], time.Second))
	script := s.use(id, `$(echo "$HOTBAY_DEVICES" | tr , ' ')`) +
		fmt.Sprintf(`(exec 9<%s) 2>/dev/null && echo "TRESPASS %s" >>%s; `, s.foreign, id, s.path("uses")) +
		`command exec 9<"${HOTBAY_DEVICE_NODES%%,*}"; ` + conducts[rand.N(len(conducts))]
	info := withResources(task(id, script, requests[rand.N(len(requests))]), 0.5, 64)
	info.KillPolicy = grace(100 * time.Millisecond)
	if err := a.Launch(info); err != nil {
		return err
	}
	s.count("tasks")
	if rand.N(4) == 0 {
		time.Sleep(rand.N(200 * time.Millisecond))
		_ = a.Kill(id, nil) // it may have ended
	}
	status, err := a.outcome(id)
	if err != nil {
		return err
	}
	why := status.Labels.Get(api.CauseLabel)
	switch api.Cause(why) {
	case api.CauseExited:
		if exit := status.Labels.Get(api.ExitLabel); exit != "0" && exit != "137" {
			return fmt.Errorf("the script of %s is at fault: %s", id, status.Message)
		}
	case api.CauseDeviceRemoved:
		if !slices.ContainsFunc(s.ids, func(card string) bool { return strings.Contains(status.Message, card) }) {
			return fmt.Errorf("%s was disturbed, though its cards are never pulled: %s", id, status.Message)
		}
	case api.CauseKilled, api.CauseDeviceUnavailable, api.CauseSlurmBusy:
	default:
		if why = string(status.Reason); status.Source != mesos.SourceAgent {
			return fmt.Errorf("%s has ended in %s: %s", id, status.State, status.Message)
		}
	}
	s.count("tasks ended by " + why)
	return nil
}

// submitJob has a job of Slurm's own use whichever card it is given.
func (s *storm) submitJob() error {
	if len(strings.Fields(s.slurm.run("squeue", "-h", "-n", "stranger", "-o", "%i"))) > 2 {
		return nil
	}
	script := "set --"
	for _, card := range s.slurm.cards {
		script += " " + card.ID
	}
	script += "; shift $SLURM_JOB_GPUS; " + s.use("job $SLURM_JOB_ID", "$1") + "echo job >>" + s.path("uses") + "; sleep 0.2"
	id := s.slurm.run("sbatch", "--parsable", "--output=/dev/null", "--job-name=stranger", "--gres=gpu:1", "--wrap", script)
	if _, err := strconv.Atoi(id); err != nil {
		return fmt.Errorf("sbatch: %s", id)
	}
	return nil
}

// checkCalm waits until nothing shows that there has been a storm.
func (s *storm) checkCalm(resting int) {
	t := s.t
	if s.slurm != nil {
		settles(t, "left in Slurm", func() []string { return strings.Fields(s.slurm.run("squeue", "-h", "-o", "%j:%T")) })
	}
	var executors []int
	for i, a := range s.agents {
		a.until("its last death is known", func(h *testbed.Heard) bool { return len(h.Failures) >= len(s.killed[i]) })
		a.seesOnly(s.cards())
		// Its report could be a dead executor's, but not its task.
		settles(t, "the last task has not run", func() []string {
			id := fmt.Sprint("last", rand.Int())
			a.launch(task(id, "true", api.Request{Class: "card", Count: new(2)}))
			if status, err := a.outcome(id); err != nil || status.State != mesos.TaskFinished {
				return []string{fmt.Sprint(status.Message, err)}
			}
			return nil
		})
		executors = append(executors, a.Process().Pid)
	}
	for i, a := range s.agents {
		a.seesOnly(s.cards())
		hasAtMostDescriptors(t, executors[i], resting)
	}
	settles(t, "left behind", func() []string { return s.debris(executors...) })
	if s.slurm != nil {
		s.slurm.hasNoneOfOurs()
		// A dead executor's page is kept for a while, and takes its lock along when it goes.
		settles(t, "locks with no page", func() []string {
			return slices.DeleteFunc(glob(s.path("state/slurm/*.lock")), func(lock string) bool {
				return exists(strings.TrimSuffix(lock, filepath.Ext(lock)) + ".json")
			})
		})
	}
}

// checkStatuses wants one terminal status for each task, at its end, and no death
// of an executor but those that the storm has caused.
func (s *storm) checkStatuses(i int) {
	t := s.t
	s.agents[i].heard(func(h *testbed.Heard) {
		for id, all := range h.Statuses {
			first := slices.IndexFunc(all, func(status mesos.TaskStatus) bool { return status.State.Terminal() })
			if first != len(all)-1 && (first >= 0 || !strings.HasPrefix(id, "capacity")) {
				t.Errorf("the first terminal status of %s is number %d of %d", id, first+1, len(all))
			}
		}
		wantEqual(t, fmt.Sprint("the deaths of executor ", i), len(h.Failures), len(s.killed[i]))
		for _, failure := range h.Failures {
			wantEqual(t, "the signal that ended it", failure.Status.Signal(), syscall.SIGKILL)
		}
	})
}

// checkUses also fails a storm that was too mild to prove anything.
func (s *storm) checkUses() {
	const uses, jobs = "uses of a card", "jobs of Slurm's own"
	for line := range strings.Lines(readFile(s.path("uses"))) {
		switch line {
		case "used\n":
			s.count(uses)
		case "job\n":
			s.count(jobs)
		default:
			s.t.Error(strings.TrimSpace(line))
		}
	}
	needed := []string{uses, "pulls", "executors killed", "tasks ended by exited", "tasks ended by " + string(mesos.ReasonExecutorTerminated)}
	if s.slurm != nil {
		needed = append(needed, jobs)
	}
	for _, what := range needed {
		if s.tally[what] == 0 {
			s.t.Errorf("there have been no %s: raise HOTBAY_SOAK_TIME", what)
		}
	}
}
