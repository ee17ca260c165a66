//go:build soak

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
)

const (
	// rounds is how often memory is measured.
	rounds = 40
	// changesEach and a card's arrival and departure make ten events for each task.
	changesEach = 8
	// mostGrowth, in kB, is between the medians of the second and the last quarter.
	mostGrowth = 1024
)

// TestSoakMemory gives one executor $HOTBAY_SOAK_TASKS tasks, and ten times as many
// uevents of its class. No task id or device id comes twice, so whatever is kept by
// either shows.
func TestSoakMemory(t *testing.T) {
	each := max(knob(t, "HOTBAY_SOAK_TASKS", "10000", strconv.Atoi)/rounds, 1)
	h := newHost(t, confinedModes(t)[0])
	must(t, h.rack.Close())
	var err error
	h.rack, err = testbed.NewKernelRack("port", false)
	must(t, err)
	h.configure("")
	steady := []testbed.Card{h.plug(1), h.plug(2), h.plug(3), h.plug(4)}
	a := h.startBare()
	a.keepCapacity()
	a.seesOnly(steady)
	a.finish(task("first", "true", anyCard))
	pid := a.Process().Pid
	resting := a.restingDescriptors()

	var resident []int
	for round := range rounds {
		var work sync.WaitGroup
		failures := make([]error, 1+len(steady))
		work.Go(func() { failures[0] = passCards(h.rack, 10+round*each, each) })
		for i, card := range steady {
			work.Go(func() {
				for n := i; n < each && failures[1+i] == nil; n += len(steady) {
					failures[1+i] = a.useCard(fmt.Sprint("task", round*each+n), card)
				}
			})
		}
		work.Wait()
		must(t, errors.Join(failures...))
		a.seesOnly(steady)
		resident = append(resident, counter(readFile(fmt.Sprintf("/proc/%d/status", pid)), "RssAnon:"))
	}

	var medians []int
	for quarter := range slices.Chunk(resident, rounds/4) {
		medians = append(medians, slices.Sorted(slices.Values(quarter))[len(quarter)/2])
	}
	status := readFile(fmt.Sprintf("/proc/%d/status", pid))
	t.Logf("%d tasks and %d events; anonymous memory in kB, by round: %v", rounds*each, rounds*each*(changesEach+2), resident)
	t.Logf("its median in each quarter: %v; all resident memory at its peak: %d kB; threads: %d; descriptors: %d at first, %d now",
		medians, counter(status, "VmHWM:"), counter(status, "Threads:"), resting, a.restingDescriptors())
	if growth := medians[3] - medians[1]; growth > mostGrowth {
		t.Errorf("memory has grown by %d kB", growth)
	}
	wantEqual(t, "the events that the kernel has dropped", ueventDrops(t, pid), 0)
	wantEqual(t, "the executor", a.Process().Pid, pid)
	hasAtMostDescriptors(t, pid, resting)
	settles(t, "left behind", func() []string { return h.debris(pid) })
}

// passCards plugs a card into each of count bays in turn, has it change, and pulls it.
func passCards(rack testbed.Rack, firstBay, count int) error {
	for bay := firstBay; bay < firstBay+count; bay++ {
		card, err := rack.Plug(bay, 100)
		if err != nil {
			return err
		}
		for range changesEach {
			err = errors.Join(err, os.WriteFile("/sys/class/macvtap/"+filepath.Base(card.Node)+"/uevent", []byte("change"), 0))
		}
		if err := errors.Join(err, rack.Pull(card)); err != nil {
			return err
		}
	}
	return nil
}

// useCard runs a task that opens the card, to a good end. Any goroutine may call it.
func (a *agent) useCard(id string, card testbed.Card) error {
	if err := a.Launch(withResources(task(id, `exec <"$HOTBAY_DEVICE_NODES"; echo opened`, the(card)), 1, 64)); err != nil {
		return err
	}
	status, err := a.outcome(id)
	if a.follower.Forget(id); err == nil && status.State != mesos.TaskFinished {
		err = fmt.Errorf("%s has ended with %s: %s", id, status.Labels.Get(api.CauseLabel), status.Message)
	}
	return err
}
