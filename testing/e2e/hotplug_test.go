package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
)

// frozen does things while the executor cannot see them.
func (a *agent) frozen(do func()) {
	a.t.Helper()
	must(a.t, a.Process().Signal(syscall.SIGSTOP))
	defer func() { must(a.t, a.Process().Signal(syscall.SIGCONT)) }()
	eventually(a.t, "the executor has stopped", func() bool {
		return strings.Contains(readFile(fmt.Sprintf("/proc/%d/status", a.Process().Pid)), "T (stopped)")
	})
	do()
}

// takeNumber plugs in cards until one has the device number that another left.
func (h *host) takeNumber(number uint64) testbed.Card {
	h.t.Helper()
	for serial := byte(100); serial < 200; serial++ {
		if card := h.plug(serial); stat(h.t, card.Node).Rdev == number {
			return card
		}
	}
	h.t.Fatal("the kernel did not reuse the device number")
	return testbed.Card{}
}

func TestPullingOneOfTwoClaimedCardsEndsOnlyItsTask(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		a := h.start()
		pulled, kept := h.plug(1), h.plug(2)
		a.run(task("loser", `exec 3<"$HOTBAY_DEVICE_NODES"; echo open; `+forever, the(pulled)))
		a.run(task("bystander", obedient, the(kept)))
		a.prints("loser", "open")

		h.pull(pulled)
		a.ends("loser", mesos.TaskFailed, api.CauseDeviceRemoved, pulled.ID, "unplugged")
		a.sees(pulled.ID, absent)
		a.opens("bystander", "$HOTBAY_DEVICE_NODES")
		a.wentThrough("bystander", mesos.TaskRunning)
		wantEqual(t, "the holder", a.sees(kept.ID, api.Claimed).Holders[0].Task, "bystander")
	})
}

func TestATaskThatNoticesTheUnplugFirstStillSaysWhy(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		card := h.plug(1)
		a := h.start()
		for _, status := range []string{"0", "1"} {
			id := "exit-" + status
			a.run(task(id, "echo $$; until test -e go; do sleep 0.01; done; exit "+status, the(card)))
			a.prints(id, "\n")
			a.frozen(func() {
				h.pull(card)
				must(t, os.WriteFile(a.file(id, "go"), nil, 0o644))
				eventually(t, "it has exited", func() bool {
					return strings.Contains(readFile("/proc/"+strings.TrimSpace(a.stdout(id))+"/status"), "zombie")
				})
			})
			a.ends(id, mesos.TaskFailed, api.CauseDeviceRemoved)
			card = h.plug(1)
		}
	})
}

func TestACardReturnsUnderANewNumberWhileAnotherTakesItsOld(t *testing.T) {
	aloneInEach(t, func(t *testing.T, h *host) {
		card := h.plugInto(1, 7)
		oldNumber := stat(t, card.Node).Rdev
		a := h.start()
		a.run(task("job", obedient, waiting(the(card), patience)))
		path := a.ask("job", "echo $HOTBAY_DEVICE_NODES")

		h.pull(card)
		usurper := h.takeNumber(oldNumber)
		a.sees(usurper.ID, api.Free)
		a.isDenied("job", usurper.Node)
		wantEqual(t, "its node while the card is away", a.ask("job", fmt.Sprintf("test -e %q || echo gone", path)), "gone")

		back := h.plugInto(2, 7)
		wantEqual(t, "its id on another port", back.ID, card.ID)
		wantEqual(t, "its node", a.sees(card.ID, api.Claimed).Nodes[0], back.Node)
		eventually(t, "the task has its node again", func() bool {
			return a.ask("job", fmt.Sprintf("stat -c %%T %q", path)) == fmt.Sprintf("%x", unix.Minor(stat(t, back.Node).Rdev))
		})
		a.opens("job", path)
		a.isDenied("job", usurper.Node)
		a.wentThrough("job", mesos.TaskRunning)
	})
}

func TestTheGrantIsRevokedBeforeTheGracePeriodEnds(t *testing.T) {
	aloneInEach(t, func(t *testing.T, h *host) {
		card := h.plug(1)
		number := stat(t, card.Node).Rdev
		a := h.start()
		stubborn := task("stubborn", "trap '' TERM; "+obedient, the(card))
		stubborn.KillPolicy = grace(time.Hour)
		a.run(stubborn)
		a.opens("stubborn", card.Node)

		h.pull(card)
		next := h.takeNumber(number)
		a.sees(next.ID, api.Free)
		a.isDenied("stubborn", next.Node)

		must(t, a.Kill("stubborn", grace(0)))
		a.ends("stubborn", mesos.TaskFailed, api.CauseDeviceRemoved)
	})
}

func TestAReplugBetweenTwoScansIsNoticed(t *testing.T) {
	aloneInEach(t, func(_ *testing.T, h *host) {
		card := h.plug(1)
		a := h.start()
		a.run(task("job", forever, the(card)))
		a.frozen(func() {
			h.pull(card)
			h.plug(1)
		})
		a.ends("job", mesos.TaskFailed, api.CauseDeviceRemoved)
		a.sees(card.ID, api.Free)
	})
}

// If it did, an unplug would send SIGHUP to a task that had asked to wait.
func TestASerialCardDoesNotBecomeItsTasksTerminal(t *testing.T) {
	t.Parallel()
	h := newHost(t, unconfined)
	h.plug(1)
	stat := h.start().finish(task("job", `exec 3<>"$HOTBAY_DEVICE_NODES"; cat /proc/$$/stat`, anyCard))
	wantEqual(t, "its terminal's number", strings.Fields(stat)[6], "0")
}

func TestTheWaitForAReplugEnds(t *testing.T) {
	inEach(t, allModes, func(_ *testing.T, h *host) {
		card := h.plug(1)
		a := h.start()
		a.run(task("job", forever, waiting(anyCard, 200*time.Millisecond)))
		h.pull(card)
		h.plug(2) // another card is no substitute
		a.ends("job", mesos.TaskFailed, api.CauseDeviceRemoved, card.ID, "200ms")
	})
}

func TestAClaimedCardKeepsItsIDWhenItsTwinArrives(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		first := h.plugInto(5, 9)
		a := h.start()
		a.run(task("job", obedient, the(first)))

		twin := h.plugInto(1, 9)
		twin.ID += "-" + twin.Port
		wantEqual(t, "the twin's node", a.sees(twin.ID, api.Free).Nodes[0], twin.Node)
		wantEqual(t, "the first one's node", a.sees(first.ID, api.Claimed).Nodes[0], first.Node)
		a.isDenied("job", twin.Node)

		late := h.start()
		wantEqual(t, "the twin's node for a later executor", late.sees(twin.ID, api.Free).Nodes[0], twin.Node)

		h.pull(first)
		a.ends("job", mesos.TaskFailed, api.CauseDeviceRemoved)
		a.sees(first.ID, absent)
		a.sees(twin.ID, api.Free)
	})
}

// ueventDrops is how many events the kernel has dropped on a process's sockets.
func ueventDrops(t *testing.T, pid int) (drops int) {
	t.Helper()
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for line := range strings.Lines(readFile("/proc/net/netlink")) {
		fields := strings.Fields(line)
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); target == "socket:["+fields[9]+"]" {
				n, err := strconv.Atoi(fields[8])
				must(t, err)
				drops += n
			}
		}
	}
	return drops
}

func TestARemovalLostToAnOverflowIsHealed(t *testing.T) {
	aloneInEach(t, func(t *testing.T, h *host) {
		card, other := h.plug(1), h.plug(2)
		a := h.start()
		a.run(task("job", forever, the(card)))
		pid := a.Process().Pid

		a.frozen(func() {
			// These events are of no interest, so only the overflow can cause a scan.
			eventually(t, "the socket has overflowed", func() bool {
				for range 500 {
					must(t, os.WriteFile("/sys/class/net/"+other.Port+"/uevent", []byte("change"), 0))
				}
				return ueventDrops(t, pid) > 0
			})
			before := ueventDrops(t, pid)
			h.pull(card)
			if ueventDrops(t, pid) == before {
				t.Error("the removal was not lost")
			}
		})
		a.ends("job", mesos.TaskFailed, api.CauseDeviceRemoved)
		a.sees(card.ID, absent)

		ticks := func() string {
			return strings.Join(strings.Fields(readFile(fmt.Sprintf("/proc/%d/stat", pid)))[13:15], " ")
		}
		eventually(t, "the executor is idle", func() bool {
			before := ticks()
			time.Sleep(300 * time.Millisecond)
			return ticks() == before
		})
	})
}

func TestDeviceRulesChange200Times(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		steady, cards := h.plug(1), []testbed.Card{h.plug(2), h.plug(3)}
		point := func(card testbed.Card) {
			must(t, os.Symlink(card.Node, h.path("new")))
			must(t, os.Rename(h.path("new"), h.path("moving")))
		}
		point(cards[0])
		h.configure(fmt.Sprintf("  link:\n    glob: %q", h.path("moving")))
		a := h.start()
		hammer := fmt.Sprintf("while :; do true <%s || echo refused; done 2>&1 >hammer & ", steady.Node)
		a.run(withResources(task("job", hammer+obedient, the(steady), waiting(api.Request{Class: "link"}, patience)), 0.2, 64))
		nodes, _ := filepath.Glob(h.path("run/groups/*/view/devices/moving/moving"))

		for i := 1; i <= 100; i++ { // each is a revocation and a grant
			point(cards[i%2])
			want := stat(t, cards[i%2].Node).Rdev
			eventually(t, "the task has the new node", func() bool {
				var s unix.Stat_t
				return unix.Stat(nodes[0], &s) == nil && s.Rdev == want
			})
		}
		a.opens("job", h.path("run/devices/moving/moving"))
		a.isDenied("job", cards[1].Node)
		wantEqual(t, "refusals of the card that stayed", readFile(a.file("job", "hammer")), "")

		if h.mode == v2 {
			group, err := os.Open(h.container.taskGroups()[0])
			must(t, err)
			defer group.Close()
			attached, err := link.QueryPrograms(link.QueryOptions{Target: int(group.Fd()), Attach: ebpf.AttachCGroupDevice})
			must(t, err)
			wantEqual(t, "eBPF programs", len(attached.Programs), 1)
		}
	})
}
