package nvidia

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/bubble"
)

func TestWhatDoesNotChangeIsAskedForOnce(t *testing.T) {
	tree, p := installed(t, four[:3]...)
	discover(t, p)
	discover(t, p)
	tree.Install(four...)
	discover(t, p)
	if want := "-q -x\n-L\ntopo -m\n-q -x\n-q -x\n-L\ntopo -m\n"; tree.Calls() != want {
		t.Errorf("got %q", tree.Calls())
	}
}

func TestLinksAreReadAgainOnceTheFabricIsReady(t *testing.T) {
	tree, p := installed(t, four[0].With("<fabric><state>In Progress</state></fabric>"), four[1])
	tree.Answer("topo -m", "\tGPU0\tGPU1\nGPU0\tX\tSYS\nGPU1\tSYS\tX\n")
	group := func(d api.Item) string { return d.Topology.Group }
	expect(t, p, group, "", "")
	tree.Install(four[:2]...)
	expect(t, p, group, "nvlink-0000:1a:00.0", "nvlink-0000:1a:00.0")
}

func TestAHostsProcessesShareOneReading(t *testing.T) {
	tree, settings := installed(t, four...)
	settings.Interval = time.Hour
	file := t.TempDir() + "/gpus/nvidia.json"
	discover(t, settings.Sharing(file, false))
	if _, err := os.Stat(file); err == nil {
		t.Error("a command has published its reading")
	}
	var executors sync.WaitGroup
	for range 4 {
		executors.Go(func() {
			if inv, err := settings.Sharing(file, true).Discover(t.Context(), api.Inventory{}); err != nil || len(inv.Devices) != 4 {
				t.Errorf("got %+v, %v", inv, err)
			}
		})
	}
	executors.Wait()
	describe := func(d api.Item) string { return d.Attributes["memory"] + d.Topology.Group }
	expect(t, settings.Sharing(file, false), describe, "40960MiBnvlink-0000:1a:00.0", "40960MiBnvlink-0000:1a:00.0", "81920MiB", "81920MiB")
	if want := strings.Repeat("-q -x\n-L\ntopo -m\n", 2); tree.Calls() != want {
		t.Errorf("got %q", tree.Calls())
	}

	// Neither a change in the driver nor a damaged file has to wait.
	tree.Write("sys/bus/pci/devices/0000:3b:00.0/config", strings.Repeat("\xff", 64))
	expect(t, settings.Sharing(file, true), health, "GPU-a", "GPU-b it has fallen off the bus", "GPU-c", "GPU-d")
	if err := os.WriteFile(file, []byte(`{"version":1,"gpus":[`), 0o644); err != nil {
		t.Fatal(err)
	}
	expect(t, settings.Sharing(file, true), health, "GPU-a", "GPU-b it has fallen off the bus", "GPU-c", "GPU-d")
}

func TestASlowNvidiaSMIGetsItsTimeAndThenRests(t *testing.T) {
	for _, failure := range []string{"", "it failed"} {
		bubble.Test(t, func(t *testing.T) {
			var s readings
			var busy time.Duration
			take := func(reading) reading {
				time.Sleep(30 * time.Second)
				busy += 30 * time.Second
				return reading{Failure: failure}
			}
			began := time.Now()
			for time.Since(began) < time.Hour {
				ctx, cancel := context.WithTimeout(t.Context(), Timeout)
				if _, err := s.get(ctx, "the same", time.Second, take); (err != nil) != (failure != "") {
					t.Fatal(err)
				}
				cancel()
				time.Sleep(time.Second)
			}
			if busy != 20*time.Minute {
				t.Errorf("it ran for %s of an hour", busy)
			}
		})
	}
}
