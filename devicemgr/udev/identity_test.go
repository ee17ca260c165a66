package udev

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
)

// bench is a class on a sysfs that a test replaces.
type bench struct {
	*testing.T
	sys      atomic.Pointer[fs.FS]
	hints    chan struct{}
	registry *devicemgr.Registry
}

func (b *bench) Scan(context.Context) (devicemgr.Findings, error) {
	findings, err := Class{Name: "card", Subsystem: "tty"}.scan(*b.sys.Load())
	for i, d := range findings.Devices {
		findings.Devices[i].Instance = d.Port + d.Nodes[0].Path // a recording has no inodes
	}
	return findings, err
}

func (b *bench) Watch(ctx context.Context, hint func()) error {
	for {
		hint()
		select {
		case <-b.hints:
		case <-ctx.Done():
			return nil
		}
	}
}

func newBench(t *testing.T) *bench {
	b := &bench{T: t, hints: make(chan struct{})}
	b.sys.Store(new(fs.FS(sysfsOf())))
	var err error
	if b.registry, err = devicemgr.Open(devicemgr.Options{RunDir: t.TempDir(), Reap: func(context.Context, string) error { return nil }}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.registry.Close() })
	b.registry.SetChain(t.Context(), devicemgr.Chain{Classes: map[string]devicemgr.Class{"card": {Source: b}}})
	return b
}

// has plugs in just those cards, by the digit of their port, and returns them once they are seen.
func (b *bench) has(cards map[string][]string) map[string]api.Device {
	b.Helper()
	var recordings []string
	for n, replacements := range cards {
		recordings = append(recordings, recorded(b.T, "usb-serial", append([]string{"1-1", "1-" + n, "ttyUSB0", "ttyUSB" + n, "MINOR=0", "MINOR=" + n}, replacements...)...))
	}
	b.sys.Store(new(fs.FS(sysfsOf(recordings...))))
	b.hints <- struct{}{}
	for timeout := time.After(time.Minute); ; {
		report, changed := b.registry.Snapshot()
		found := map[string]api.Device{}
		for _, d := range report.Devices {
			if n := strings.TrimPrefix(d.Attributes["port"], "1-"); cards[n] != nil {
				found[n] = d
			}
		}
		if len(found) == len(cards) {
			return found
		}
		select {
		case <-changed:
		case <-timeout:
			b.Fatalf("got %+v", report)
		}
	}
}

// replaces has a task wait for the first card, and reports whether it is given the second.
func (b *bench) replaces(first, second []string) (given bool, was, is api.Device) {
	b.Helper()
	was = b.has(map[string][]string{"1": first})["1"]
	claims, err := b.registry.Claim(b.Context(), devicemgr.Want{Requests: []api.Request{{Class: "card", ReplugWait: api.Duration(time.Hour)}}})
	if err != nil {
		b.Fatal(err)
	}
	is = b.has(map[string][]string{"2": second})["2"]
	grants, err := claims[0].Sync(b.Context(), func([]devicemgr.Grant) error { return nil })
	if err != nil {
		b.Fatal(err)
	}
	return !grants[0].Away, was, is
}

func TestLookalikesAreDifferentCards(t *testing.T) {
	var serials [][2]string
	data, err := os.ReadFile("testdata/lookalikes.json")
	if err != nil || json.Unmarshal(data, &serials) != nil || len(serials) == 0 {
		t.Fatal("no serials: ", err)
	}
	long := strings.Repeat("L", 250)
	pairs := [][2][]string{
		{{"CARD-A", "0001"}, {"CARD-A", "0001", "idVendor=0403", "idVendor=10c4"}},
		{{"CARD-A", "0001"}, {"CARD-A", "0001", "idProduct=6001", "idProduct=6015"}},
		{{"CARD-A", "A50285BI"}, {"CARD-A", "A50285BI", "idVendor=0403", "idVendor=10c4"}},
		{{"CARD-A", "0123456789ABCDEF"}, {"CARD-A", "0123456789ABCDEF", "idVendor=0403", "idVendor=10c4"}},
	}
	for _, pair := range append(serials, [2]string{long + "1", long + "2"}, [2]string{"A_B", "A B"}) {
		pairs = append(pairs, [2][]string{{"CARD-A", pair[0]}, {"CARD-A", pair[1]}})
	}
	for _, pair := range pairs {
		b := newBench(t)
		given, first, second := b.replaces(pair[0], pair[1])
		if given || second.ID == first.ID || second.State != api.Free || first.ID != api.CleanID("card-"+pair[0][1]) {
			t.Errorf("%.40q: given: %t; %s and then %s, which is %s", pair, given, first.ID, second.ID, second.State)
		}
		for _, ports := range [][2]string{{"3", "4"}, {"6", "5"}} {
			both := b.has(map[string][]string{ports[0]: pair[0], ports[1]: pair[1]})
			if a, b := both[ports[0]].ID, both[ports[1]].ID; a != first.ID || b != second.ID {
				t.Errorf("%.40q: together they are %s and %s", pair, a, b)
			}
		}
	}
}

func TestABoardInItsBootloaderIsTheSameCard(t *testing.T) {
	for serial, change := range map[string][]string{
		"A50285BI":         {"idProduct=6001", "idProduct=df11", "QEMU USB SERIAL", "DFU"},
		"E660583883654B2F": {"idVendor=0403", "idVendor=2e8a", "idProduct=6001", "idProduct=0003"},
	} {
		board := []string{"CARD-A", serial}
		if given, was, is := newBench(t).replaces(board, append(change, board...)); !given || is.ID != was.ID {
			t.Errorf("given: %t; %s and then %s", given, was.ID, is.ID)
		}
	}
}

// A change to these would give every card on a host another id.
func TestIdentitiesStayAsTheyAre(t *testing.T) {
	class := Class{Name: "c", Subsystem: "tty"}
	for serial, want := range map[string]string{
		"0001": "c-0001\x00idVendor=0403\x00idProduct=6001", "BENCH+5": "c-BENCH+5\x00idVendor=0403", "E660583883654B2F": "c-E660583883654B2F",
	} {
		if got, err := class.scan(sysfsOf(recorded(t, "usb-serial", "CARD-A", serial))); err != nil || got.Devices[0].Identity != want {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	got, err := class.scan(failing{sysfsOf(recorded(t, "usb-serial")), "idVendor", syscall.EIO})
	if err != nil || got.Devices[0].Identity != "" || got.Devices[0].Unhealthy == "" {
		t.Errorf("an unreadable make: got %+v, %v", got, err)
	}
}
