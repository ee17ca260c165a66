//go:build soak

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
)

// knob reads a variable of the environment.
func knob[T any](t *testing.T, name, fallback string, parse func(string) (T, error)) T {
	t.Helper()
	value, err := parse(cmp.Or(os.Getenv(name), fallback))
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}

// keepCapacity launches a capacity task whenever the last has ended, as a framework
// would, until stop is called or the test ends.
func (a *agent) keepCapacity() (stop func()) {
	ctx, cancel := context.WithCancel(a.t.Context())
	var keeper sync.WaitGroup
	keeper.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			id := fmt.Sprint("capacity", n)
			err := a.Launch(withResources(mesos.TaskInfo{TaskID: mesos.ID{Value: id}, Data: []byte(api.CapacitySpec)}, 0.01, 1))
			if err == nil {
				err = a.follower.Await(ctx, func(h *testbed.Heard) bool { return h.Last(id).State.Terminal() })
			}
			if err != nil && ctx.Err() == nil {
				a.t.Errorf("%s: %v", id, err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		keeper.Wait()
	}
	a.t.Cleanup(stop)
	return stop
}

// outcome waits for a task's terminal status. Any goroutine may call it.
func (a *agent) outcome(id string) (status mesos.TaskStatus, err error) {
	ctx, cancel := context.WithTimeout(a.t.Context(), patience)
	defer cancel()
	if err := a.follower.Await(ctx, func(h *testbed.Heard) bool {
		status = h.Last(id)
		return status.State.Terminal()
	}); err != nil {
		return status, fmt.Errorf("%s has no terminal status, and was last in %q: %w", id, status.State, err)
	}
	return status, nil
}

// settles waits until look finds nothing amiss, and else fails with what it found last.
func settles(t *testing.T, what string, look func() []string) {
	t.Helper()
	for giveUp := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if amiss := look(); len(amiss) == 0 {
			return
		} else if time.Now().After(giveUp) {
			t.Fatalf("%s: %q", what, amiss)
		}
	}
}

// seesOnly waits until the capacity is these cards, all free, and no problem.
func (a *agent) seesOnly(cards []testbed.Card) {
	a.t.Helper()
	var want []string
	for _, card := range cards {
		want = append(want, fmt.Sprintf("%s [%s] free", card.ID, card.Node))
	}
	slices.Sort(want)
	settles(a.t, fmt.Sprintf("the capacity should be %q", want), func() (got []string) {
		a.heard(func(h *testbed.Heard) {
			for _, d := range h.Capacity.Devices {
				got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s %s %s", d.ID, d.Nodes, d.State, d.Reason)))
			}
			for _, p := range h.Capacity.Problems {
				if p.Source != "cgroups" { // a hybrid host has no limits on v2
					got = append(got, p.Message)
				}
			}
		})
		if slices.Sort(got); slices.Equal(got, want) {
			return nil
		}
		return append([]string{"it is"}, got...)
	})
}

func glob(pattern string) []string {
	paths, _ := filepath.Glob(pattern)
	return paths
}

// descriptors lists what a process has open.
func descriptors(pid int) (targets []string) {
	for _, path := range glob(fmt.Sprintf("/proc/%d/fd/*", pid)) {
		if target, err := os.Readlink(path); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}

// restingDescriptors is the fewest that the executor has in a second, since a poll opens some.
// It counts those of the waiting shim, which comes a moment after a task has started.
func (a *agent) restingDescriptors() int {
	a.waitingShim()
	pid := a.Process().Pid
	fewest := len(descriptors(pid))
	for range 50 {
		time.Sleep(20 * time.Millisecond)
		fewest = min(fewest, len(descriptors(pid)))
	}
	return fewest
}

func hasAtMostDescriptors(t *testing.T, pid, most int) {
	t.Helper()
	settles(t, fmt.Sprintf("the executor had %d descriptors at first, and now has", most), func() []string {
		if open := descriptors(pid); len(open) > most {
			return open
		}
		return nil
	})
}

// debris is whatever of tasks and of dead executors is still on a host on which
// only those executors should be, with no task.
func (h *host) debris(executors ...int) (found []string) {
	found = slices.Concat(glob(h.path("run/groups/*")), h.container.taskGroups())
	for _, path := range glob(h.path("run/ledger/*-*")) {
		prefix, _, _ := strings.Cut(filepath.Base(path), "-")
		if pid, _ := strconv.Atoi(prefix); !slices.Contains(executors, pid) || strings.Contains(readFile(path), `"claims"`) {
			found = append(found, path)
		}
	}
	found = append(found, glob(h.path("run/ledger/*.bad"))...)

	// A process counts if it is in the container, has been started for a task, or awaits an executor's wait.
	var members []string
	for _, group := range cgroupsBelow(h.container.dirs[0]) {
		members = append(members, strings.Fields(readFile(group+"/cgroup.procs"))...)
	}
	for _, pid := range executors {
		for _, path := range glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) {
			members = append(members, strings.Fields(readFile(path))...)
		}
	}
	// Each executor may keep one shim waiting.
	expected := slices.Clone(executors)
	for _, pid := range executors {
		if shims := shimsOf(pid); len(shims) == 1 {
			expected = append(expected, shims[0])
		}
	}
	for _, dir := range glob("/proc/[0-9]*") {
		cwd, _ := os.Readlink(dir + "/cwd")
		pid, _ := strconv.Atoi(filepath.Base(dir))
		if (slices.Contains(members, filepath.Base(dir)) || strings.HasPrefix(cwd, h.dir)) && !slices.Contains(expected, pid) {
			found = append(found, fmt.Sprintf("process %d: %s", pid, readFile(dir+"/cmdline")))
		}
	}

	for _, pid := range append([]int{os.Getpid()}, executors...) {
		for mount := range strings.Lines(readFile(fmt.Sprintf("/proc/%d/mountinfo", pid))) {
			if strings.Contains(mount, h.dir) {
				found = append(found, "mount "+mount)
			}
		}
	}
	return found
}
