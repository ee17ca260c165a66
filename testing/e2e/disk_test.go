package e2e

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// diskFault is a way in which a file system stops taking writes.
type diskFault struct {
	name  string
	errno unix.Errno
	// begin is tried until it returns true.
	begin func(dir string) bool
	end   func(dir string) error
}

var (
	fullDisk = diskFault{"full", unix.ENOSPC,
		func(dir string) bool {
			return errors.Is(os.WriteFile(dir+"/filler", make([]byte, 2<<20), 0o600), unix.ENOSPC)
		},
		func(dir string) error { return os.Remove(dir + "/filler") },
	}
	noInodes = diskFault{"no-inodes", unix.ENOSPC,
		func(dir string) bool {
			var fs unix.Statfs_t
			return unix.Statfs(dir, &fs) == nil && remount(dir, 0, fmt.Sprint("nr_inodes=", fs.Files-fs.Ffree)) == nil
		},
		func(dir string) error { return remount(dir, 0, "nr_inodes=1000") },
	}
	readOnly = diskFault{"read-only", unix.EROFS,
		func(dir string) bool { return remount(dir, unix.MS_RDONLY, "") == nil },
		func(dir string) error { return remount(dir, 0, "") },
	}
)

var diskFaults = []diskFault{fullDisk, noInodes, readOnly}

func remount(dir string, flags uintptr, options string) error {
	return unix.Mount("", dir, "", unix.MS_REMOUNT|flags, options)
}

// disk is a small file system of a test's own.
type disk struct {
	diskFault
	t   *testing.T
	dir string
}

// mountDisk must come before the executors start.
func (h *host) mountDisk(name string, fault diskFault) disk {
	t, dir := h.t, h.path(name)
	t.Helper()
	must(t, os.Mkdir(dir, 0o755))
	must(t, unix.Mount("none", dir, "tmpfs", 0, "size=1m,nr_inodes=1000,mode=755"))
	t.Cleanup(func() {
		if left := h.leftovers(); len(left) > 0 {
			t.Errorf("left behind: %q", left)
		}
		must(t, unix.Unmount(dir, unix.MNT_DETACH))
	})
	return disk{fault, t, dir}
}

func (d disk) fail() {
	d.t.Helper()
	eventually(d.t, d.dir+" is "+d.name, func() bool { return d.begin(d.dir) })
}

func (d disk) heal() {
	d.t.Helper()
	must(d.t, d.end(d.dir))
}

// refuses checks that a task never starts, and that its status names the place and the cause.
func (d disk) refuses(a *agent, info mesos.TaskInfo) {
	d.t.Helper()
	a.launch(info)
	a.ends(info.TaskID.Value, mesos.TaskFailed, api.CauseHostFault, d.dir, d.errno.Error())
	a.wentThrough(info.TaskID.Value, mesos.TaskFailed)
}

// withFaultyRunDir runs a test once for each fault, which has yet to begin.
func withFaultyRunDir(t *testing.T, faults []diskFault, test func(*testing.T, *host, disk)) {
	t.Helper()
	t.Parallel()
	for _, fault := range faults {
		t.Run(fault.name, func(t *testing.T) {
			inEach(t, confinedModes, func(t *testing.T, h *host) { test(t, h, h.mountDisk("run", fault)) })
		})
	}
}

func TestAnUnwritableRunDirGrantsNothingAndHeals(t *testing.T) {
	withFaultyRunDir(t, diskFaults, func(t *testing.T, h *host, d disk) {
		held, spare := h.plug(1), h.plug(2)
		a := h.start()
		a.run(task("bystander", obedient, the(held)))

		d.fail()
		d.refuses(a, task("first", "true", the(spare)))
		a.seesProblem("ledger", d.errno.Error())
		wantIn(t, a.sees(spare.ID, api.Unknown).Reason, "the ledger cannot be written")
		d.refuses(a, task("second", "true", the(spare)))
		a.opens("bystander", held.Node)
		a.isDenied("bystander", spare.Node)

		d.heal()
		a.sees(spare.ID, api.Free)
		a.seesProblem("ledger", "")
		a.finish(task("later", "true", the(spare)))
		a.wentThrough("bystander", mesos.TaskRunning)
	})
}

func TestTasksEndAsUsualWhileTheRunDirIsUnwritable(t *testing.T) {
	withFaultyRunDir(t, diskFaults, func(t *testing.T, h *host, d disk) {
		kept, pulled := h.plug(1), h.plug(2)
		a, peer := h.start(), h.start()
		a.run(task("finisher", "until test -e go; do sleep 0.02; done", the(kept)))
		a.run(task("loser", forever, the(pulled)))
		peer.sees(kept.ID, api.Claimed)

		d.fail()
		// A task with no device needs only a folder, which takes no space.
		if d.name == fullDisk.name {
			a.finish(task("plain", "true"))
		} else {
			d.refuses(a, task("plain", "true"))
		}
		must(t, os.WriteFile(a.file("finisher", "go"), nil, 0o644))
		wantEqual(t, "its message", a.ends("finisher", mesos.TaskFinished, api.CauseExited).Message, "the command exited with status 0")
		h.pull(pulled)
		a.ends("loser", mesos.TaskFailed, api.CauseDeviceRemoved)
		wantEqual(t, "the cgroups that are left", len(h.container.taskGroups()), 0)

		d.heal()
		peer.sees(kept.ID, api.Free)
		peer.finish(task("next", "true", the(kept)))
		eventually(t, "their folders are gone", func() bool { return !exists(h.path("run/groups/*")) })
	})
}

func TestAnExecutorThatCannotJoinTheLedgerSaysWhy(t *testing.T) {
	withFaultyRunDir(t, diskFaults, func(t *testing.T, h *host, d disk) {
		card := h.plug(1)
		d.fail()
		a := h.startBare()
		d.refuses(a, task("job", "true", the(card)))
		if message := a.await("job", mesos.TaskFailed).Message; strings.Contains(message, "isolation: none") {
			t.Errorf("it gives advice that cannot help: %s", message)
		}
		wantEqual(t, "its exit status", a.exits().ExitStatus(), 1)
		wantEqual(t, "it has left a draft", exists(h.path("run/ledger/*.draft")), false)

		d.heal()
		a.finish(task("later", "true", the(card)))
	})
}

func TestACardIsRevokedWhileTheRunDirIsUnwritable(t *testing.T) {
	// The card's node would free an inode.
	withFaultyRunDir(t, []diskFault{fullDisk, readOnly}, func(t *testing.T, h *host, d disk) {
		card := h.plug(1)
		a := h.start()
		a.run(task("job", obedient, waiting(the(card), patience)))

		d.fail()
		h.pull(card)
		a.seesProblem("ledger", d.errno.Error())
		back := h.plug(1)
		a.sees(back.ID, api.Claimed)
		a.isDenied("job", back.Node)

		d.heal()
		eventually(t, "the task has its card again", func() bool {
			return a.ask("job", `test -c "$HOTBAY_DEVICE_NODES" && true <"$HOTBAY_DEVICE_NODES" && echo opened`) == "opened"
		})
		a.opens("job", back.Node)
		a.wentThrough("job", mesos.TaskRunning)
	})
}

func TestTwinsAreWithheldUntilTheyCanBeRecorded(t *testing.T) {
	withFaultyRunDir(t, diskFaults, func(t *testing.T, h *host, d disk) {
		first := h.plugInto(5, 9)
		a := h.start()
		a.run(task("job", obedient, the(first)))

		d.fail()
		twin := h.plugInto(1, 9)
		a.seesProblem("ids", first.ID)
		a.isDenied("job", twin.Node)

		d.heal()
		wantEqual(t, "the twin's node", a.sees(twin.ID+"-"+twin.Port, api.Free).Nodes[0], twin.Node)
		a.opens("job", first.Node)
	})
}

func TestADeadExecutorsTasksAreKilledWhileTheRunDirIsUnwritable(t *testing.T) {
	withFaultyRunDir(t, diskFaults, func(t *testing.T, h *host, d disk) {
		card := h.plug(1)
		victim, heir := h.start(), h.start()
		victim.run(task("job", clingy, the(card)))
		victim.prints("job", "\n")
		heir.sees(card.ID, api.Claimed)

		d.fail()
		must(t, victim.Process().Kill())
		eventually(t, "the orphan is gone", func() bool { return !isRunning(victim.stdout("job")) })
		d.heal()
		heir.sees(card.ID, api.Free)
		heir.finish(task("next", "true", the(card)))
	})
}

func TestAFullSandboxKeepsNoCard(t *testing.T) {
	inEach(t, confinedModes, func(_ *testing.T, h *host) {
		d, card := h.mountDisk("agent", noInodes), h.plug(1)
		a := h.start()
		d.fail()
		d.refuses(a, task("job", "true", the(card)))
		d.heal()
		// Its output is more than the disk holds.
		a.launch(task("talker", "head -c 3000000 /dev/zero", the(card)))
		a.ends("talker", mesos.TaskFailed, api.CauseOutputLimit, "disk")
		a.sees(card.ID, api.Free)
	})
}

func TestAnUnwritableDiskLeavesNoPlaceholder(t *testing.T) {
	for _, name := range []string{"run", "state"} {
		t.Run(name, func(t *testing.T) {
			s := besideSlurm(t, "node: node1", slurmSetup{})
			d := s.mountDisk(name, fullDisk)
			a := s.start()
			a.run(task("before", forever, s.slurms(1)))

			d.fail()
			d.refuses(a, task("job", "true", s.slurms(1)))
			if name == "run" {
				// Or else the cards could seem healed by a report from before the fault.
				wantIn(t, a.sees(s.private.ID, api.Unknown).Reason, "the ledger cannot be written")
			}
			a.kill("before")
			s.hasNoneOfOurs()

			d.heal()
			for _, card := range s.cards {
				a.sees(card.ID, api.Free)
			}
			a.finish(task("later", "true", s.slurms(4)))
		})
	}
}
