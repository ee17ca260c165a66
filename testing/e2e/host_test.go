package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// host is a machine of a test's own: cards, a config and a run folder. When the
// test ends, it checks that the executors have left nothing behind.
type host struct {
	t         *testing.T
	mode      mode
	dir       string
	rack      testbed.Rack
	container container
}

var racks atomic.Int32

func newHost(t *testing.T, m mode) *host {
	t.Helper()
	h := &host{t: t, mode: m, dir: t.TempDir(), container: newContainer(t, m)}
	if m == unconfined {
		h.rack = testbed.NewStandInRack(h.path("cards"))
	} else {
		var err error
		h.rack, err = testbed.NewKernelRack(fmt.Sprintf("r%db", racks.Add(1)), true)
		must(t, err)
	}
	h.configure("")
	t.Cleanup(func() {
		must(t, h.rack.Close())
		if left := h.leftovers(); len(left) > 0 {
			t.Errorf("left behind: %q", left)
		}
	})
	return h
}

func (h *host) path(name string) string { return filepath.Join(h.dir, name) }

func (h *host) leftovers() []string {
	groups, _ := filepath.Glob(h.path("run/groups/*"))
	entries, _ := filepath.Glob(h.path("run/ledger/[0-9]*"))
	return append(append(groups, entries...), h.container.taskGroups()...)
}

// configure writes the config. extra follows the class "card", so it can add
// classes, if indented, or top-level keys.
func (h *host) configure(extra string) {
	h.t.Helper()
	h.writeConfig(fmt.Sprintf("classes:\n  card:\n    %s\n%s\n", h.rack.Class(), extra))
}

// noGPUs starts a list of plug-ins that leaves this machine's real GPUs alone.
const noGPUs = "plugins:\n  - {builtin: nvidia, enabled: false}\n"

func (h *host) writeConfig(text string) {
	h.t.Helper()
	head := fmt.Sprintf("run_dir: %q\nstate_dir: %q\n", h.path("run"), h.path("state"))
	if !strings.Contains(text, "plugins:") {
		head += noGPUs
	}
	if h.mode == unconfined {
		head += "isolation: none\n"
	}
	must(h.t, os.WriteFile(h.path("config.yaml"), []byte(head+text), 0o644))
}

// plug uses the bay whose number is the serial.
func (h *host) plug(serial byte) testbed.Card { return h.plugInto(int(serial), serial) }

func (h *host) plugInto(bay int, serial byte) testbed.Card {
	h.t.Helper()
	card, err := h.rack.Plug(bay, serial)
	must(h.t, err)
	return card
}

func (h *host) pull(card testbed.Card) {
	h.t.Helper()
	must(h.t, h.rack.Pull(card))
}

// start starts an agent whose executor reports the capacity.
func (h *host) start(options ...func(*fakeagent.Options)) *agent {
	h.t.Helper()
	a := h.startBare(options...)
	a.launchCapacity("capacity")
	return a
}

// startBare starts an agent that has no executor yet.
func (h *host) startBare(options ...func(*fakeagent.Options)) *agent {
	t := h.t
	t.Helper()
	opts := fakeagent.Options{
		WorkDir:               h.path("agent"),
		Command:               h.container.command(program("hotbay-executor")),
		Env:                   []string{"HOTBAY_CONFIG=" + h.path("config.yaml"), "GORACE=atexit_sleep_ms=0"},
		ShutdownGracePeriod:   patience,
		ReregistrationTimeout: patience,
	}
	for _, option := range options {
		option(&opts)
	}
	fake, err := fakeagent.Start(opts)
	must(t, err)
	a := &agent{Agent: fake, scheduler: newScheduler(t, fakeCluster{fake})}
	t.Cleanup(func() {
		must(t, fake.Close())
		logs, _ := filepath.Glob(opts.WorkDir + "/executors/*/runs/*/stderr")
		for _, path := range logs {
			if log := readFile(path); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic:") {
				t.Errorf("the executor is at fault:\n%s", log)
			} else if t.Failed() {
				t.Logf("the executor's log:\n%s", log)
			}
		}
	})
	return a
}

// agent is a fake agent with a scheduler.
type agent struct {
	*fakeagent.Agent
	*scheduler
}
