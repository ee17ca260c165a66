package udev

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/bubble"
)

const (
	rootHub = "/devices/pci0000:00/0000:00:02.0/usb1"
	hub     = "[" + rootHub + "/1-2]\nsubsystem -> usb\nbDeviceClass=09\nuevent: DEVTYPE=usb_device\nuevent: MAJOR=189\nuevent: MINOR=9\nuevent: DEVNAME=bus/usb/001/010\n"
)

// behindHub moves a recording to a port of the hub on 1-2.
func behindHub(t *testing.T, name, port string, replacements ...string) string {
	t.Helper()
	text := recorded(t, name, replacements...)
	own := strings.Split(text[strings.Index(text, rootHub+"/")+len(rootHub)+1:], "/")[0]
	own = strings.Split(own, "]")[0]
	return strings.NewReplacer("usb1/"+own, "usb1/1-2/1-2."+port, own+":", "1-2."+port+":").Replace(text)
}

func nodesOf(findings devicemgr.Findings) string {
	var text []string
	for _, d := range findings.Devices {
		text = append(text, d.ID+":")
		for _, n := range d.Nodes {
			text = append(text, n.Name+"="+strings.TrimPrefix(n.Path, "/dev/"))
		}
	}
	return strings.Join(append(text, findings.Problems...), " ")
}

func TestAKitHasAllThatIsOnItsPort(t *testing.T) {
	first, second := behindHub(t, "usb-serial", "1"), behindHub(t, "usb-serial", "3", "ttyUSB0", "ttyUSB5", "001/002", "001/004")
	console := Parts{"console": {Subsystem: "tty"}}
	for name, c := range map[string]struct {
		parts Parts
		sys   []string
		want  string
	}{
		"an empty port":  {nil, nil, ""},
		"a board":        {console, []string{recorded(t, "usb-serial")}, "k-port-1-1: usb0=bus/usb/001/002 console=ttyUSB0"},
		"its bootloader": {console, []string{recorded(t, "usb-serial", "subsystem -> tty", "", "0403", "0483")}, "k-port-1-1: usb0=bus/usb/001/002"},
		"a hub": {
			nil, []string{hub, first, second},
			"k-port-1-2: usb0=bus/usb/001/010 port1-usb0=bus/usb/001/002 port1-ttyUSB0=ttyUSB0 port3-usb0=bus/usb/001/004 port3-ttyUSB0=ttyUSB5",
		},
		"no name depends on the other ports": {nil, []string{hub, second}, "k-port-1-2: usb0=bus/usb/001/010 port3-usb0=bus/usb/001/004 port3-ttyUSB0=ttyUSB5"},
		"a part by its port": {
			Parts{"console": {Subsystem: "tty", Port: "3"}}, []string{hub, first, second},
			"k-port-1-2: usb0=bus/usb/001/010 port1-usb0=bus/usb/001/002 port1-ttyUSB0=ttyUSB0 port3-usb0=bus/usb/001/004 console=ttyUSB5",
		},
		"a part that could be either": {
			console, []string{hub, first, second},
			"k-port-1-2: usb0=bus/usb/001/010 port1-usb0=bus/usb/001/002 console=ttyUSB0 port3-usb0=bus/usb/001/004 port3-ttyUSB0=ttyUSB5 " +
				"the part console matches on ports 1 and 3 of k-port-1-2: give it a port or attrs",
		},
		"a part with a node's name": {Parts{"usb0": {Subsystem: "tty"}}, []string{recorded(t, "usb-serial")}, "k-port-1-1: usb0-=bus/usb/001/002 usb0=ttyUSB0"},
	} {
		t.Run(name, func(t *testing.T) {
			found, err := Kits{Name: "k", Ports: []string{"1-1", "1-2"}, Parts: c.parts}.trackIn(sysfsOf(c.sys...)).Scan(t.Context())
			if got := nodesOf(found); err != nil || got != c.want {
				t.Errorf("got %q, %v\nwant %q", got, err, c.want)
			}
		})
	}
}

func TestAKitIsOnEitherBusOfAUSB3Socket(t *testing.T) {
	sys := sysfsOf(recorded(t, "usb-serial", "usb1", "usb2", "1-1", "2-5"), "["+rootHub+"/1-0:1.0]\nsubsystem -> usb\n")
	sys[rootHub[1:]+"/1-0:1.0/usb1-port1/peer"] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte("../../../usb2/2-0:1.0/usb2-port5")}
	found, err := Kits{Name: "k", Ports: []string{"1-1"}}.trackIn(sys).Scan(t.Context())
	if got := nodesOf(found); err != nil || got != "k-port-1-1: usb0=bus/usb/001/002 ttyUSB0=ttyUSB0" || fmt.Sprint(found.Devices[0].KitPorts) != "[1-1 2-5]" {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestAKitIsWithheldWhileItsNodesArrive(t *testing.T) {
	bare, whole := recorded(t, "usb-serial", "subsystem -> tty", ""), recorded(t, "usb-serial")
	bubble.Test(t, func(t *testing.T) {
		tracker := Kits{Name: "k", Ports: []string{"1-1"}, Parts: Parts{"console": {Subsystem: "tty"}}}.trackIn(nil)
		for i, step := range []struct {
			pause    time.Duration
			sys      string
			arriving bool
		}{{0, bare, false}, {0, whole, false}, {0, bare, true}, {time.Second, bare, true}, {time.Second, bare, false}} {
			time.Sleep(step.pause)
			tracker.root = sysfsOf(step.sys)
			if found, err := tracker.Scan(t.Context()); err != nil || found.Devices[0].Arriving != step.arriving {
				t.Errorf("step %d: got %+v, %v", i, found, err)
			}
		}
	})
}

func TestANodesKindHasNoNumberOfTheKernels(t *testing.T) {
	for subsystem, kinds := range map[string]map[string]string{
		"tty":         {"ttyUSB12": "ttyUSB", "ttyCH343USB0": "ttyCH343USB"},
		"sound":       {"pcmC1D0p": "pcmCDp", "pcmC12D3c": "pcmCDc", "midiC2D0": "midiCD", "controlC3": "controlC"},
		"dvb":         {"dvb1.frontend0": "dvb.frontend"},
		"mtd":         {"mtd100ro": "mtdro"},
		"xdma":        {"xdma1_c2h_0": "xdma_c2h"},
		"i2c-dev":     {"i2c-7": "i2c"},
		"video4linux": {"v4l-subdev2": "v4l-subdev"},
		"others":      {"ng3n1": "ngn", "iio:device4": "iio_device", "spidev1.0": "spidev", "6:0:0:0": ""},
	} {
		for name, want := range kinds {
			if got := kindOf(name, subsystem); got != want {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
	}
}
