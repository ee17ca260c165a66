package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

func TestTwoExecutorsRacingForOneCardNeverBothGetIt(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		card := h.plug(1)
		agents := []*agent{h.start(), h.start()}
		for round := range 40 {
			id := fmt.Sprint("job", round)
			for i := range agents {
				agents[(i+round)%2].launch(task(id, forever, anyCard))
			}
			var winners []*agent
			for _, a := range agents {
				if status, _ := a.follower.AwaitTask(a.context(), id, mesos.TaskRunning); status.State == mesos.TaskRunning {
					winners = append(winners, a)
				} else {
					a.ends(id, mesos.TaskDropped, api.CauseDeviceUnavailable)
				}
			}
			if len(winners) != 1 {
				t.Fatalf("round %d has %d winners", round, len(winners))
			}
			if round == 0 {
				for _, a := range agents {
					wantEqual(t, "the holder", a.sees(card.ID, api.Claimed).Holders[0].Task, id)
				}
			}
			winners[0].kill(id)
		}
	})
}

// clingy is a task whose child outlives it and its executor, with the card open.
const clingy = `setsid sh -c 'exec 3<"$HOTBAY_DEVICE_NODES"; echo $$; ` + forever + `' & wait`

func TestADeadExecutorsCardIsFreedOnceItsTaskIsGone(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		card := h.plug(1)
		victim, heir := h.start(), h.start()
		victim.run(task("job", clingy, the(card)))
		victim.prints("job", "\n")
		heir.sees(card.ID, api.Claimed)

		must(t, victim.Process().Kill())
		wantEqual(t, "the reason", victim.await("job", mesos.TaskFailed).Reason, mesos.ReasonExecutorTerminated)
		heir.sees(card.ID, api.Free)
		wantEqual(t, "the orphan is running", isRunning(victim.stdout("job")), false)
		heir.finish(task("next", "true", the(card)))
	})
}

func TestTheExecutorIsKilledAtEachStepOfAClaim(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		card := h.plug(1)
		claimed := func() bool {
			files, _ := filepath.Glob(h.path("run/ledger/*.json"))
			return slices.ContainsFunc(files, func(file string) bool { return strings.Contains(readFile(file), card.ID) })
		}
		var victim *agent
		running := func() bool { return victim.stdout("job") != "" }
		for _, step := range []struct {
			name    string
			reached func() bool
		}{
			{"launched", func() bool { return true }},
			{"claim recorded", claimed},
			{"group made", func() bool { return exists(h.path("run/groups/*")) }},
			{"node granted", func() bool { return exists(h.path("run/groups/*/view/devices/*")) }},
			{"folder made", func() bool { return exists(victim.file("job", "stderr")) }},
			{"running", running},
			{"releasing", func() bool { return running() && victim.Kill("job", nil) == nil }},
		} {
			victim = h.start()
			victim.launch(task("job", clingy, the(card)))
			for giveUp := time.Now().Add(patience); !step.reached(); { // a pause would overshoot
				if time.Now().After(giveUp) {
					t.Fatalf("the step %q was not reached", step.name)
				}
			}
			must(t, victim.Process().Kill())
			victim.exits()

			heir := h.start()
			heir.sees(card.ID, api.Free)
			heir.run(task("next", forever, the(card)))
			if orphan := victim.stdout("job"); orphan != "" && isRunning(orphan) {
				t.Errorf("killed at %q: the card has two holders", step.name)
			}
			heir.Drain()
			heir.exitsCleanly()
			if left := h.leftovers(); len(left) > 0 {
				t.Fatalf("killed at %q: left behind %q", step.name, left)
			}
		}
	})
}

func TestClaimsSurviveTheRemovalOfTheRunFolder(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		card := h.plug(1)
		holder := h.start()
		holder.run(task("job", forever, the(card)))
		holder.frozen(func() { must(t, os.RemoveAll(h.path("run"))) })
		eventually(t, "the claim is back", func() bool { return exists(h.path("run/ledger/*.json")) })
		h.start().sees(card.ID, api.Claimed)
		holder.finish(task("next", "true"))
	})
}

func TestUnreadableClaimsOfADeadExecutorAreSetAside(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		card := h.plug(1)
		victim := h.start()
		victim.run(task("job", clingy, the(card)))
		victim.prints("job", "\n")
		must(t, victim.Process().Kill())
		victim.exits()
		claims, _ := filepath.Glob(h.path("run/ledger/*.json"))
		must(t, os.Truncate(claims[0], 20))
		wantEqual(t, "the orphan is running", isRunning(victim.stdout("job")), true)

		heir := h.start()
		heir.sees(card.ID, api.Free)
		wantEqual(t, "the orphan is running", isRunning(victim.stdout("job")), false)
		heir.seesProblem("ledger", claims[0]+".bad")
		must(t, os.Remove(claims[0]+".bad"))
		heir.seesProblem("ledger", "")
	})
}

func TestAProcessThatCannotBeKilledKeepsItsCardUnhealthy(t *testing.T) {
	inEach(t, onlyV1, func(t *testing.T, h *host) {
		card := h.plug(1)
		a := h.start()
		a.run(task("job", clingy, the(card)))
		a.prints("job", "\n")

		freezer := h.freezer()
		must(t, os.WriteFile(freezer.dir+"/cgroup.procs", []byte(a.stdout("job")), 0))
		eventually(t, "it is frozen", func() bool { return readFile(freezer.dir+"/freezer.state") == "FROZEN\n" })

		must(t, a.Kill("job", grace(0)))
		a.ends("job", mesos.TaskKilled, api.CauseKilled, "cannot be killed")
		wantIn(t, a.sees(card.ID, api.Unhealthy).Reason, "cannot be killed")
		a.launch(task("next", "true", the(card)))
		a.ends("next", mesos.TaskDropped, api.CauseDeviceUnavailable)

		freezer.thaw()
		a.sees(card.ID, api.Free)
	})
}
