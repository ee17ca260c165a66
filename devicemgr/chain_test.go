package devicemgr

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
)

// script is a plug-in that a test can break, and that notes its steps.
type script struct {
	edit func(inv *api.Inventory)
	// gate, while locked, makes it hang.
	gate    sync.RWMutex
	failing atomic.Bool
	runs    atomic.Int32

	added        api.Preparation
	releaseFails atomic.Bool
	steps        chan string
}

func (s *site) plug(name string, edit func(*api.Inventory)) *script {
	p := &script{edit: edit, steps: make(chan string, 100)}
	s.steps = append(s.steps, Step{Name: name, Plugin: p, Interval: time.Hour, Timeout: time.Hour})
	return p
}

func (p *script) Discover(_ context.Context, inv api.Inventory) (api.Inventory, error) {
	p.gate.RLock()
	defer p.gate.RUnlock()
	if p.runs.Add(1); p.failing.Load() {
		panic("broken")
	}
	p.edit(&inv)
	return inv, nil
}

func (p *script) Prepare(_ context.Context, use api.Use) (api.Preparation, error) {
	p.steps <- fmt.Sprint("prepare ", use.Device.Nodes, strings.Repeat(" +1", len(use.Device.Holders)))
	return p.added, nil
}

func (p *script) Release(_ context.Context, use api.Use) error {
	if p.releaseFails.Load() {
		return errors.New("cannot wipe")
	}
	p.steps <- fmt.Sprint("release ", use.Device.Nodes, " after ", use.Holder.Task, strings.Repeat(" +1", len(use.Device.Holders)))
	return nil
}

func (p *script) did(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for len(p.steps) > 0 {
		got = append(got, <-p.steps)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the steps %q, want %q", got, want)
	}
}

func (m member) rerun(name string) {
	m.chain.Rescan(m.t.Context(), time.Minute, func(o *device.Origin, _ bool) bool { return o.Name == "plug-in "+name })
}

func TestEachStepSeesWhatTheLastLeft(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2))
	first := s.plug("first", func(inv *api.Inventory) {
		inv.Resources["cpus"], inv.Attributes["rack"] = api.Amount{Value: 7}, "r1"
		inv.Devices = append(inv.Devices[:1], api.Item{ID: "f", Class: "fpga"})
	})
	second := s.plug("second", func(inv *api.Inventory) {
		inv.Resources["cpus"] = api.Amount{Value: inv.Resources["cpus"].Value - 1}
		delete(inv.Resources, "mem")
		for i := range inv.Devices {
			inv.Devices[i].Attributes["rack"], inv.Devices[i].Topology.Group = inv.Attributes["rack"], "ring"
		}
	})
	r := s.open("")
	r.shows("a=free f=free")
	report, _ := r.Snapshot()
	if got := fmt.Sprint(report.Resources, report.Devices[0].Attributes, report.Devices[1].Topology.Group); got != "map[cpus:6] map[rack:r1]ring" {
		t.Error(got)
	}
	var trace string
	for _, stage := range r.Trace() {
		trace += fmt.Sprint(stage.Step, ":", len(stage.Inventory.Devices), " ")
	}
	if trace != "host:0 class card:2 plug-in first:2 plug-in second:2 " {
		t.Error(trace)
	}
	// Neither a claim nor the same chain again is a reason to run them.
	before := first.runs.Load() + second.runs.Load()
	r.claim(api.Request{Class: "fpga"})
	r.SetChain(t.Context(), Chain{Classes: map[string]Class{"card": {Source: s.bus}}, Steps: s.steps})
	if after := first.runs.Load() + second.runs.Load(); after != before {
		t.Errorf("they have run %d times, and then %d", before, after)
	}
}

func TestHotplugDoesNotWaitForAHungOrBrokenPlugin(t *testing.T) {
	a, b, c := cardAt("a", "1", 1), cardAt("b", "2", 2), cardAt("c", "3", 3)
	s := newSite(t, a)
	p := s.plug("p", func(inv *api.Inventory) {
		inv.Devices = append(inv.Devices, api.Item{ID: "f", Class: "fpga"}, api.Item{ID: "g", Class: "fpga"})
	})
	r := s.open("")
	r.shows("a=free f=free g=free")
	claim := r.claim(api.Request{Class: "fpga"})

	p.gate.Lock()
	s.set(nil, b)
	r.scan()
	r.shows("b=free f=claimed g=free")
	must(t, r.claim(named("b")).Release())
	p.failing.Store(true)
	p.gate.Unlock()
	r.shows("b=free f=claimed g=unknown", "it panicked: broken")
	s.set(nil, b, c)
	r.scan()
	r.shows("b=free c=free f=claimed g=unknown", "broken")
	syncs(t, claim, "[]")

	p.failing.Store(false)
	r.shows("b=free c=free f=claimed g=free")
}

func TestADeviceWaitsForAPluginThatDecidesAboutItsClass(t *testing.T) {
	a, spare := cardAt("a", "1", 1), cardAt("spare1", "2", 2)
	s := newSite(t, a, spare)
	var dropAll atomic.Bool
	p := s.plug("filter", func(inv *api.Inventory) {
		inv.Devices = slices.DeleteFunc(inv.Devices, func(d api.Item) bool { return dropAll.Load() || strings.HasPrefix(d.ID, "spare") })
	})
	r := s.open("")
	r.shows("a=free")

	p.gate.Lock()
	s.set(nil, a, spare, cardAt("b", "3", 3), cardAt("spare2", "4", 4))
	r.scan()
	r.shows("a=free b=unknown spare2=unknown")
	p.gate.Unlock()
	r.shows("a=free b=free")

	// Removing a card that is still plugged in ends no task.
	claim := r.claim(named("a"))
	dropAll.Store(true)
	r.rerun("filter")
	r.shows("a=claimed")
	syncs(t, claim, "[1]")
}

func TestAPluginsNodeIsRevokedEvenWhileItHangs(t *testing.T) {
	s := newSite(t)
	path := s.dir + "/node"
	p := s.plug("p", func(inv *api.Inventory) { inv.Devices = []api.Item{{ID: "f", Class: "card", Nodes: []string{path}}} })
	r := s.open("")
	r.shows("f=unhealthy")
	must(t, os.Symlink("/dev/tty", path))
	r.shows("f=free")
	claim := r.claim(named("f"))

	p.gate.Lock()
	defer p.gate.Unlock()
	must(t, os.Remove(path))
	<-claim.Changed()
	syncs(t, claim, "[]away")
}

// ptyAt puts a node that no other test has at a path.
func ptyAt(t *testing.T, path string) (minor uint32) {
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { _ = master.Close() })
	minor, err = unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	must(t, errors.Join(err, os.Symlink(fmt.Sprint("/dev/pts/", minor), path+".new"), os.Rename(path+".new", path)))
	return minor
}

func TestACardThatTakesAnothersPathIsNotMistakenForIt(t *testing.T) {
	s := newSite(t)
	path := s.dir + "/node"
	ptyAt(t, path)
	var swapped atomic.Bool
	p := s.plug("p", func(inv *api.Inventory) {
		inv.Devices = []api.Item{{ID: "a", Class: "card", Nodes: []string{path}, Release: true}}
		if swapped.Load() {
			inv.Devices[0].ID = "b"
		}
	})
	r := s.open("")
	r.shows("a=free")
	claim := r.claim(patient("a"))

	p.gate.Lock()
	swapped.Store(true)
	ptyAt(t, path)
	<-claim.Changed()
	syncs(t, claim, "[]away")
	must(t, claim.Release())
	p.gate.Unlock()
	r.shows("b=free")
	p.did(t)
}

func TestNodesFromALaterStepStayUntilTheyAreUnplugged(t *testing.T) {
	s := newSite(t)
	path := s.dir + "/node"
	granted := fmt.Sprint([]uint32{ptyAt(t, path)})
	s.plug("ids", func(inv *api.Inventory) { inv.Devices = []api.Item{{ID: "f", Class: "card"}} })
	s.plug("nodes", func(inv *api.Inventory) {
		for i := range inv.Devices {
			inv.Devices[i].Nodes = []string{path}
		}
	})
	r := s.open("")
	r.shows("f=free")
	claim := r.claim(named("f"))

	s.steps[0].Settings = "new"
	for _, steps := range [][]Step{s.steps, s.steps[:1], nil} {
		r.SetChain(t.Context(), Chain{Steps: steps})
		syncs(t, claim, granted)
	}
	ptyAt(t, path)
	for away := false; !away; {
		<-claim.Changed()
		grants, err := claim.Sync(t.Context(), func([]Grant) error { return nil })
		must(t, err)
		away = grants[0].Away
	}
	syncs(t, claim, "[]away")
}

func TestInsertingAStepUnplugsNothingThatALaterOneDerives(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1))
	s.plug("derive", func(inv *api.Inventory) {
		for _, d := range inv.Devices {
			inv.Devices = append(inv.Devices, api.Item{ID: d.ID + "-0", Class: "card"})
		}
	})
	r := s.open("")
	r.shows("a=free a-0=free")
	claim := r.claim(named("a-0"))

	slow := s.plug("slow", func(*api.Inventory) {})
	slow.gate.Lock()
	defer slow.gate.Unlock()
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	r.SetChain(impatient, Chain{Classes: map[string]Class{"card": {Source: s.bus}}, Steps: []Step{s.steps[1], s.steps[0]}})
	r.rerun("derive")
	syncs(t, claim, "[]")
}

func TestChangingAStepKeepsItsDevicesAndTheirTasks(t *testing.T) {
	s := newSite(t)
	s.plug("p", func(inv *api.Inventory) { inv.Devices = []api.Item{{ID: "f", Class: "card"}, {ID: "g", Class: "card"}} })
	r := s.open("")
	r.shows("f=free g=free")
	claim := r.claim(named("f"))
	s.steps[0].Settings = "new"
	r.SetChain(t.Context(), Chain{Steps: s.steps})
	r.shows("f=claimed g=free")
	r.SetChain(t.Context(), Chain{})
	r.shows("f=claimed")
	syncs(t, claim, "[]")
}

func TestAClassIsNotUnknownWhileAPluginHasNeverAnswered(t *testing.T) {
	s := newSite(t)
	s.plug("p", nil).failing.Store(true)
	if _, err := s.open("").try(api.Request{Class: "fpga"}); !errors.Is(err, api.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}
