//go:build bench

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// quietSpell is longer than the executor's pause after a report.
const quietSpell = 120 * time.Millisecond

// fullHost has that many cards, in racks besides its own.
func fullHost(t *testing.T, cards int) *host {
	t.Helper()
	const perRack = 250
	h := newHost(t, confinedModes(t)[0])
	h.writeConfig("classes:\n  card:\n    udev: {subsystem: macvtap, serial: address}\n")
	for ; cards > 0; cards -= perRack {
		rack, err := testbed.NewKernelRack(fmt.Sprintf("r%db", racks.Add(1)), true)
		must(t, err)
		t.Cleanup(func() { must(t, rack.Close()) })
		for i := range min(cards, perRack) {
			_, err := rack.Plug(i, byte(i))
			must(t, err)
		}
	}
	return h
}

// arrival is an UPDATE, and when the agent had it.
type arrival struct {
	at   time.Time
	data []byte
}

// startTimed starts an executor with its capacity task, and returns the updates after its first.
func (h *host) startTimed(executor string) <-chan arrival {
	h.t.Helper()
	fake, err := fakeagent.Start(fakeagent.Options{
		WorkDir: h.path("agent"), Command: h.container.command(executor), Env: []string{"HOTBAY_CONFIG=" + h.path("config.yaml")},
	})
	must(h.t, err)
	h.t.Cleanup(func() { must(h.t, fake.Close()) })
	arrivals := make(chan arrival, 10_000)
	go func() {
		for event := range fake.Events(h.t.Context()) {
			if event.Update != nil {
				arrivals <- arrival{time.Now(), event.Update.Data}
			}
		}
	}()
	capacity := task("capacity", "")
	capacity.Data = []byte(api.CapacitySpec)
	must(h.t, fake.Launch(withResources(capacity, 0.01, 1)))
	nextArrival(h.t, arrivals)
	return arrivals
}

func nextArrival(t *testing.T, arrivals <-chan arrival) (a arrival) {
	t.Helper()
	select {
	case a = <-arrivals:
	case <-time.After(patience):
		t.Fatal("no update has come")
	}
	return a
}

// shows reports whether the update has the card as free, or else as removed.
func (a arrival) shows(t *testing.T, card testbed.Card, plugged bool) bool {
	t.Helper()
	report, err := api.ParseReport(a.data)
	if must(t, err); !plugged {
		return slices.Contains(report.Removed, card.ID)
	}
	return slices.ContainsFunc(report.Devices, func(d api.Device) bool { return d.ID == card.ID && d.State == api.Free })
}

type hotplugTimes struct{ plug, pull samples }

// timeHotplug counts from the request to the kernel.
func timeHotplug(t *testing.T, name, executor string, cards int) (times hotplugTimes) {
	t.Helper()
	ran := t.Run(name, func(t *testing.T) {
		h := fullHost(t, cards)
		arrivals := h.startTimed(executor)
		var card testbed.Card
		for i := range 200 {
			time.Sleep(quietSpell)
			began, plugging, into := time.Now(), i%2 == 0, &times.pull
			if plugging {
				card, into = h.plug(1), &times.plug
			} else {
				h.pull(card)
			}
			a := nextArrival(t, arrivals)
			for a.data != nil && !a.shows(t, card, plugging) {
				a = nextArrival(t, arrivals)
			}
			into.addTime(a.at.Sub(began))
		}
	})
	if !ran || times.plug == nil {
		t.SkipNow()
	}
	return times
}

func benchHotplug(t *testing.T, table *results) {
	must(t, goTool(false, "build", "-o", binDir+"/", "../internal/barereader"))
	bare := timeHotplug(t, "bare", program("barereader"), 10)
	few := timeHotplug(t, "10", program("hotbay-executor"), 10)
	many := timeHotplug(t, "1000", program("hotbay-executor"), 1000)
	table.add(row{what: "Plug to UPDATE", unit: "ms", ours: few.plug, baseline: "a bare netlink reader", theirs: bare.plug, ratio: 2})
	table.add(row{what: "Pull to UPDATE", unit: "ms", ours: few.pull, baseline: "a bare netlink reader", theirs: bare.pull, ratio: 2})
	table.add(row{what: "Plug, with 1,000 devices", unit: "ms", ours: many.plug, baseline: "with 10", theirs: few.plug, ratio: 1.5})
	table.add(row{what: "Pull, with 1,000 devices", unit: "ms", ours: many.pull, baseline: "with 10", theirs: few.pull, ratio: 1.5})
}

// benchBurst has the kernel send 10,000 events for the class. Every hundredth is
// a plug or a pull, and the last is the plug of a new card.
func benchBurst(t *testing.T, table *results) {
	h := fullHost(t, 63)
	noisy := filepath.Join("/sys/class/macvtap", filepath.Base(h.plug(1).Node), "uevent")
	arrivals := h.startTimed(program("hotbay-executor"))
	var rates, lags samples
	for burst := range byte(10) {
		time.Sleep(time.Second)
		var flapping testbed.Card
		for i := 1; i < 10_000; i++ {
			switch i % 200 {
			case 50:
				flapping = h.plug(2)
			case 150:
				h.pull(flapping)
			default:
				must(t, os.WriteFile(noisy, []byte("change"), 0))
			}
		}
		ended, last := time.Now(), h.plug(3+burst)
		var times []time.Time
		var busiest int
		for done := false; !done; {
			a := nextArrival(t, arrivals)
			times = slices.DeleteFunc(append(times, a.at), func(at time.Time) bool { return a.at.Sub(at) >= time.Second })
			busiest, done = max(busiest, len(times)), a.shows(t, last, true)
		}
		rates = append(rates, float64(busiest))
		lags.addTime(times[len(times)-1].Sub(ended))
	}
	table.add(row{what: "10,000 events: updates in the busiest second", ours: rates, most: 25})
	table.add(row{what: "From the last event to its UPDATE", unit: "ms", ours: lags, most: 250})
}
