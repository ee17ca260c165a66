package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
)

// seesLookalike waits for a device with another id than the plain one to be free.
func (a *agent) seesLookalike(plain string) (id string) {
	a.t.Helper()
	a.until("a lookalike is free", func(h *testbed.Heard) bool {
		for _, d := range h.Capacity.Devices {
			if d.ID != plain && d.State == api.Free {
				id = d.ID
			}
		}
		return id != ""
	})
	return id
}

func TestAFileWithALookalikeNameIsAnotherDevice(t *testing.T) {
	h := inBest(t)
	first, second := h.plug(1), h.plug(2)
	must(t, os.Mkdir(h.path("links"), 0o755))
	must(t, os.Symlink(first.Node, h.path("links/BENCH+5")))
	h.writeConfig(fmt.Sprintf("classes: {card: {glob: %q}}", h.path("links/*")))
	a := h.start()
	a.run(task("job", obedient, waiting(anyCard, patience)))

	must(t, os.Remove(h.path("links/BENCH+5")))
	must(t, os.Symlink(second.Node, h.path("links/BENCH#5")))
	id := a.seesLookalike("BENCH_5")
	a.run(task("other", obedient, api.Request{Class: "card", IDs: []string{id}}))
	a.opens("other", second.Node)

	must(t, os.Symlink(first.Node, h.path("links/BENCH+5")))
	a.sees("BENCH_5", api.Claimed)
	a.wentThrough("job", mesos.TaskRunning)
}

func TestTheReleaseAndTodayNeverBothHoldALookalike(t *testing.T) {
	bothWays(t, func(t *testing.T, first, second programs) {
		h := inBest(t)
		left, right := h.plug(1), h.plug(2)
		must(t, os.Mkdir(h.path("links"), 0o755))
		must(t, os.Symlink(left.Node, h.path("links/BENCH+5")))
		h.writeConfig(fmt.Sprintf("classes: {card: {glob: %q}}", h.path("links/*")))
		holder, rival := first.start(h, "first"), second.start(h, "second")
		holder.finish(task("left", "true", anyCard))
		rival.finish(task("left", "true", anyCard))

		// The two have different ids for the next card.
		must(t, os.Remove(h.path("links/BENCH+5")))
		must(t, os.Symlink(right.Node, h.path("links/BENCH#5")))
		for _, a := range []*agent{holder, rival} {
			a.until("the next card is there", func(heard *testbed.Heard) bool {
				d := heard.Capacity.Devices
				return len(d) == 1 && d[0].Nodes[0] == h.path("links/BENCH#5")
			})
		}
		holder.run(task("right", obedient, anyCard))
		rival.launch(task("right", "true", anyCard))
		rival.ends("right", mesos.TaskDropped, api.CauseDeviceUnavailable, "held by task right")
		holder.kill("right")
		rival.finish(task("next", "true", anyCard))
	})
}

func TestACDIDeviceWithALookalikeNameIsAnotherDevice(t *testing.T) {
	h := inBest(t)
	first, second := h.plug(1), h.plug(2)
	specify := func(dir, name string, card testbed.Card) {
		must(t, os.MkdirAll(h.path(dir), 0o755))
		spec := fmt.Sprintf(`{"cdiVersion":"0.5.0","kind":"v.com/fpga","devices":[{"name":%q,"containerEdits":{"deviceNodes":[{"path":%q}]}}]}`, name, card.Node)
		must(t, os.WriteFile(h.path(dir+"/fpga.json"), []byte(spec), 0o644))
	}
	specify("etc", "a:1", first)
	h.writeConfig(noGPUs + fmt.Sprintf("  - {builtin: cdi, dirs: [%q, %q]}\n", h.path("etc"), h.path("var")))
	a := h.start()
	const plain = "v.com_fpga-a_1"
	a.run(task("job", obedient, api.Request{Class: "v.com_fpga", IDs: []string{plain}}))

	// A later folder overrides only a device of the very same name.
	specify("var", "a_1", second)
	wantEqual(t, "the lookalike's node", a.sees(a.seesLookalike(plain), api.Free).Nodes[0], second.Node)
	wantEqual(t, "the first one's node", a.sees(plain, api.Claimed).Nodes[0], first.Node)
	a.wentThrough("job", mesos.TaskRunning)
}
