package udev

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
)

// recorded returns a file from testdata, each of which is the sysfs attributes
// of one of QEMU's devices and of its parents, with pairs of text replaced.
func recorded(t *testing.T, name string, replacements ...string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	return strings.NewReplacer(replacements...).Replace(string(text))
}

func sysfsOf(recordings ...string) fstest.MapFS {
	sys := fstest.MapFS{"devices": {Mode: fs.ModeDir}}
	for _, recording := range recordings {
		var dir, uevent string
		for line := range strings.SplitSeq(recording, "\n") {
			name, value, isAttr := strings.Cut(line, "=")
			if subsystem, ok := strings.CutPrefix(line, "subsystem -> "); ok {
				list := "class/" + subsystem
				if subsystem == "usb" || subsystem == "pci" {
					list = "bus/" + subsystem + "/devices"
				}
				up := strings.Repeat("../", strings.Count(list, "/")+1)
				sys[list+"/"+path.Base(dir)] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(up + dir)}
				sys[dir+"/subsystem"] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte("../" + subsystem)}
			} else if property, ok := strings.CutPrefix(line, "uevent: "); ok {
				uevent += property + "\n"
				sys[dir+"/uevent"] = &fstest.MapFile{Data: []byte(uevent)}
			} else if strings.HasPrefix(line, "[") {
				dir, uevent = strings.Trim(line, "[/]"), ""
				sys[dir+"/uevent"] = &fstest.MapFile{}
			} else if isAttr {
				sys[dir+"/"+name] = &fstest.MapFile{Data: []byte(value + "\n")}
			}
		}
	}
	return sys
}

func TestScan(t *testing.T) {
	serial := func(replacements ...string) string { return recorded(t, "usb-serial", replacements...) }
	ftdi := map[string]string{"idVendor": "0403"}
	for name, c := range map[string]struct {
		class Class
		sys   []string
		want  []string
	}{
		"attrs match a parent": {
			Class{Subsystem: "tty", Attrs: ftdi}, []string{serial(), recorded(t, "usb-ccid")},
			[]string{"c-CARD-A at 1-1: ttyUSB0=/dev/ttyUSB0=188:0"},
		},
		"attrs must match on one device": {
			Class{Subsystem: "tty", Attrs: map[string]string{"idVendor": "0403", "bInterfaceClass": "ff"}}, []string{serial()}, nil,
		},
		"patterns": {
			Class{Subsystem: "tty", Kernel: "ttyACM*|ttyUSB[!1]", Attrs: map[string]string{"product": "*USB SERIAL"}}, []string{serial()},
			[]string{"c-CARD-A at 1-1: ttyUSB0=/dev/ttyUSB0=188:0"},
		},
		"another port and number, the same id and name": {
			Class{Subsystem: "tty", Attrs: ftdi}, []string{serial("1-1", "1-3", "ttyUSB0", "ttyUSB7", "MINOR=0", "MINOR=7")},
			[]string{"c-CARD-A at 1-3: ttyUSB0=/dev/ttyUSB7=188:7"},
		},
		"one card with several nodes": {
			Class{Subsystem: "tty", Attrs: ftdi},
			[]string{serial("ttyUSB0", "ttyUSB9", "MINOR=0", "MINOR=9"), serial("ttyUSB0", "ttyUSB10", "MINOR=0", "MINOR=10")},
			[]string{"c-CARD-A at 1-1: ttyUSB0=/dev/ttyUSB9=188:9 ttyUSB1=/dev/ttyUSB10=188:10"},
		},
		"two cards without a serial do not take their hub's": {
			Class{Subsystem: "tty", Attrs: ftdi},
			[]string{serial("serial=CARD-A", ""), serial("serial=CARD-A", "", "1-1", "1-2", "ttyUSB0", "ttyUSB1", "MINOR=0", "MINOR=1")},
			[]string{"c-port-1-1 at 1-1: ttyUSB0=/dev/ttyUSB0=188:0", "c-port-1-2 at 1-2: ttyUSB0=/dev/ttyUSB1=188:1"},
		},
		"a serial stays text": {
			Class{Subsystem: "tty"}, []string{serial("CARD-A", "../a,b")},
			[]string{"c-.._a_b at 1-1: ttyUSB0=/dev/ttyUSB0=188:0"},
		},
		"a USB device has the nodes below it, but a hub not those of other cards": {
			Class{Subsystem: "usb"}, []string{serial(), recorded(t, "usb-ccid")},
			[]string{
				"c-0000_00_02.0 at usb1: usb0=/dev/bus/usb/001/001=189:0",
				"c-CARD-A at 1-1: usb0=/dev/bus/usb/001/002=189:1 ttyUSB0=/dev/ttyUSB0=188:0",
				"c-READER-01 at 1-2: usb0=/dev/bus/usb/001/005=189:4",
			},
		},
		"a USB disk with a partition": {
			Class{Subsystem: "block", Attrs: map[string]string{"model": "QEMU HARDDISK"}},
			[]string{recorded(t, "usb-storage"), recorded(t, "usb-storage", "block/sda", "block/sda/sda2", "DEVNAME=sda", "DEVNAME=sda2", "MINOR=0", "MINOR=2", "DISKSEQ=113", "PARTN=2")},
			[]string{"c-DISK-0001 at 2-2: disk0=/dev/sda=b8:0 disk0p2=/dev/sda2=b8:2"},
		},
		"a PCI function has no node of its own": {
			Class{Subsystem: "pci", Attrs: map[string]string{"class": "0x03*"}},
			[]string{recorded(t, "pci-gpu"), recorded(t, "pci-gpu", "renderD129", "card1", "MINOR=129", "MINOR=1"), serial()},
			[]string{"c-port-0000_00_06.0 at 0000:00:06.0: card0=/dev/dri/card1=226:1 renderD0=/dev/dri/renderD129=226:129"},
		},
		"a disk with a serial of its own": {
			Class{Subsystem: "block"}, []string{recorded(t, "pci-blk")}, []string{"c-PCI-0001 at vda: disk0=/dev/vda=b254:0"},
		},
		"a card whose driver is not bound yet": {Class{Subsystem: "pci"}, []string{serial()}, nil},
		"a driver that is not loaded yet":      {Class{Subsystem: "tty"}, nil, nil},
	} {
		c.class.Name = "c"
		findings, err := c.class.scan(sysfsOf(c.sys...))
		var got []string
		for _, d := range findings.Devices {
			text := d.ID + " at " + d.Port + ":" + d.Unhealthy
			for _, n := range d.Nodes {
				text += fmt.Sprintf(" %s=%s=%s%d:%d", n.Name, n.Path, map[bool]string{true: "b"}[n.Block], n.Major, n.Minor)
			}
			got = append(got, text)
		}
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: %v\n got %q\nwant %q", name, err, got, c.want)
		}
	}
}

func TestAttributes(t *testing.T) {
	findings, err := Class{Subsystem: "tty"}.scan(sysfsOf(recorded(t, "usb-serial")))
	want := map[string]string{"port": "1-1", "serial": "CARD-A", "idVendor": "0403", "idProduct": "6001", "manufacturer": "QEMU", "product": "QEMU USB SERIAL"}
	if err != nil || !maps.Equal(findings.Devices[0].Attributes, want) {
		t.Errorf("got %+v, %v", findings, err)
	}
}

// failing cannot read the files of one name.
type failing struct {
	fstest.MapFS
	name string
	err  error
}

func (f failing) ReadFile(name string) ([]byte, error) {
	if path.Base(name) == f.name {
		return nil, f.err
	}
	return f.MapFS.ReadFile(name)
}

func TestWhatCannotBeReadIsNotTakenForGone(t *testing.T) {
	class, sys := Class{Subsystem: "tty", Attrs: map[string]string{"idVendor": "0403"}}, sysfsOf(recorded(t, "usb-serial"))
	for _, broken := range []failing{{sys, "idVendor", syscall.EMFILE}, {sys, "idVendor", syscall.EIO}, {sys, "uevent", syscall.EIO}} {
		if got, err := class.scan(broken); err == nil {
			t.Errorf("%v on %s: got %+v", broken.err, broken.name, got)
		}
	}
	if got, err := class.scan(failing{sys, "serial", syscall.EIO}); err != nil || got.Devices[0].Unhealthy == "" {
		t.Errorf("an unreadable serial: got %+v, %v", got, err)
	}
	if got, err := class.scan(fstest.MapFS{}); err == nil {
		t.Errorf("no sysfs: got %+v", got)
	}
}

func TestWhichEventsCauseAScan(t *testing.T) {
	for event, want := range map[string]bool{
		"add@/devices/x ACTION=add SUBSYSTEM=tty ":              true,
		"change@/card1 ACTION=change SUBSYSTEM=drm MAJOR=226 ":  true,
		"bind@/devices/y ACTION=bind SUBSYSTEM=usb ":            true,
		"add@/devices/z ACTION=add SUBSYSTEM=ttyish X_MAJOR=1 ": false,
	} {
		if got := (Class{Subsystem: "tty"}).concerns([]byte(strings.ReplaceAll(event, " ", "\x00"))); got != want {
			t.Errorf("%s: got %t", event, got)
		}
	}
}
