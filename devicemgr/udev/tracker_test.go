package udev

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"pgregory.net/rapid"

	"github.com/hotbay/hotbay/devicemgr"
)

func (c Class) scan(root fs.FS) (devicemgr.Findings, error) {
	return (&tracker{class: c, root: root}).Scan(context.Background())
}

func TestARefreshFindsWhatAScanWould(t *testing.T) {
	parts := []string{
		recorded(t, "usb-serial"),
		recorded(t, "usb-serial", "ttyUSB0", "ttyUSB1", "MINOR=0", "MINOR=1"),
		recorded(t, "usb-serial", "1-1", "1-3", "ttyUSB0", "ttyUSB7", "MINOR=0", "MINOR=7"),
		recorded(t, "usb-ccid"),
		recorded(t, "usb-storage"),
		recorded(t, "usb-storage", "block/sda", "block/sda/sda2", "DEVNAME=sda", "DEVNAME=sda2", "MINOR=0", "MINOR=2", "DISKSEQ=113", "PARTN=2"),
		recorded(t, "pci-gpu"),
	}
	rapid.Check(t, func(t *rapid.T) {
		sys := sysfsOf()
		class := Class{Name: "c", Subsystem: rapid.SampledFrom([]string{"tty", "usb", "block", "pci"}).Draw(t, "subsystem")}
		tracked := &tracker{class: class, root: sys}
		for range 5 {
			next := sysfsOf(slices.DeleteFunc(slices.Clone(parts), func(string) bool { return rapid.Bool().Draw(t, "absent") })...)
			lost := rapid.IntRange(0, 5).Draw(t, "overflow") == 0
			for _, dir := range changedDevices(sys, next) {
				if lost {
					tracked.lose()
				} else {
					tracked.note(fmt.Appendf(nil, "change@\x00DEVPATH=/%s\x00", dir))
				}
			}
			clear(sys)
			maps.Copy(sys, next)
			got, err := tracked.Refresh(t.Context())
			if want, _ := class.scan(sys); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%v\n got %+v\nwant %+v", err, got, want)
			}
		}
	})
}

// changedDevices are those with a file that differs.
func changedDevices(before, after fstest.MapFS) (dirs []string) {
	for _, side := range []fstest.MapFS{before, after} {
		for file := range side {
			if strings.HasPrefix(file, "devices/") && !reflect.DeepEqual(before[file], after[file]) {
				dirs = append(dirs, path.Dir(file))
			}
		}
	}
	return dirs
}

func TestAClassIsUnchangedUntilAnyUeventOrANewAttribute(t *testing.T) {
	sys := sysfsOf(recorded(t, "usb-serial"))
	tracked := &tracker{class: Class{Name: "c", Subsystem: "tty"}, root: sys}
	count := func(n string) { sys[eventCount] = &fstest.MapFile{Data: []byte(n)} }
	scan := func() { _, _ = tracked.Scan(t.Context()) }
	rename := func() {
		for card := range tracked.cards {
			sys[card+"/serial"] = &fstest.MapFile{Data: []byte("another")}
		}
	}
	var got []bool
	for _, step := range []func(){scan, func() { count("7") }, scan, func() { count("8") }, scan, rename, scan} {
		step()
		got = append(got, tracked.Unchanged())
	}
	if want := []bool{false, false, true, false, true, false, true}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestACardIsConfirmedOnlyWhileItIsAsItWasFound(t *testing.T) {
	for name, change := range map[string]func(sys fstest.MapFS, card string){
		"pulled":  func(sys fstest.MapFS, _ string) { clear(sys) },
		"renamed": func(sys fstest.MapFS, card string) { sys[card+"/serial"] = &fstest.MapFile{Data: []byte("another")} },
		"unbound": func(sys fstest.MapFS, _ string) {
			maps.DeleteFunc(sys, func(file string, _ *fstest.MapFile) bool { return strings.Contains(file, "ttyUSB0") })
		},
	} {
		sys := sysfsOf(recorded(t, "usb-serial"))
		tracked := &tracker{class: Class{Name: "c", Subsystem: "tty"}, root: sys}
		found, err := tracked.Scan(t.Context())
		if err != nil || !tracked.Confirms(found.Devices[0].Instance) || tracked.Confirms("another") {
			t.Fatalf("%s: got %+v, %v, and wrong confirmations", name, found, err)
		}
		change(sys, tracked.order[0].card)
		if tracked.Confirms(found.Devices[0].Instance) {
			t.Errorf("a card that has been %s is confirmed", name)
		}
	}
}
