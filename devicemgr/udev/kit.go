package udev

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/internal/uevent"
)

const (
	maxKits = 1000
	// arrivalTime is how long a kit's nodes must stay as they are before it is free, unless it
	// has all its parts. The kernel waits a second before it looks at a USB disk.
	arrivalTime = 2 * time.Second
)

// Kits is a [devicemgr.Source] for which each USB port, with all that is below it, is one
// device. That may be a hub with a probe, a serial adapter and a disk, or a board that turns
// into its bootloader. A kit is listed while anything is on its port.
type Kits struct {
	// Name starts each id, as in "board-port-1-2".
	Name string
	// Ports are as the kernel calls them, such as "1-2" or "1-2.3". A USB 3 socket has
	// two names, and either stands for both.
	Ports []string
	Parts Parts
}

var usbPort = regexp.MustCompile(`^[1-9][0-9]*-[1-9][0-9]*(\.[1-9][0-9]*)*$`)

// Check says what is wrong with the ports or the parts, if anything.
func (k Kits) Check() error {
	if len(k.Ports) == 0 {
		return errors.New("there is no port: name one, such as 1-2")
	} else if len(k.Ports) > maxKits {
		return fmt.Errorf("there are %d ports, and the limit is %d", len(k.Ports), maxKits)
	}
	for i, port := range k.Ports {
		if !usbPort.MatchString(port) || !api.ValidID(k.ID(port)) {
			return fmt.Errorf("%.40q is not a port as /sys/bus/usb/devices has them, such as 1-2 or 1-2.3", port)
		}
		for _, earlier := range k.Ports[:i] {
			if port == earlier {
				return fmt.Errorf("%s is listed twice", port)
			} else if strings.HasPrefix(port, earlier+".") || strings.HasPrefix(earlier, port+".") {
				return fmt.Errorf("one of %s and %s is behind the other, and so a part of that kit", earlier, port)
			}
		}
	}
	return k.Parts.Check()
}

// ID is that of the kit on a port.
func (k Kits) ID(port string) string { return k.Name + "-port-" + port }

// Scan implements [devicemgr.Source].
func (k Kits) Scan(ctx context.Context) (devicemgr.Findings, error) { return k.Track().Scan(ctx) }

// Watch implements [devicemgr.Source].
func (k Kits) Watch(ctx context.Context, hint func()) error {
	return uevent.Watch(ctx, func(event uevent.Event) bool { return strings.Contains(event.Get("DEVPATH"), "/usb") }, hint)
}

// Track implements [devicemgr.Trackable].
func (k Kits) Track() devicemgr.Tracker { return k.trackIn(hostSysfs()) }

func (k Kits) trackIn(root fs.FS) *kitTracker {
	return &kitTracker{kits: k, root: root, arrived: time.NewTimer(arrivalTime)}
}

// describe returns a device with no node if the port is empty.
func (k Kits) describe(sys *sysfs, port string) (d devicemgr.Device, problems []string) {
	d = devicemgr.Device{ID: k.ID(port), Port: port, KitPorts: withPeer(sys, port), Parts: k.Parts.names(), Attributes: map[string]string{"port": port}}
	var found []node
	for _, name := range d.KitPorts {
		top := sys.listed("bus/usb/devices", name)
		if top == "" {
			continue
		} else if d.Instance == "" {
			d.Instance = sys.instance(top)
			addAttributes(sys, top, &d)
			if serial, _ := sys.attr(top, "serial"); serial != "" {
				d.Attributes["serial"] = serial
			}
		}
		for _, n := range nodesBelow(sys, []string{top}, func(string) bool { return true }) {
			n.port = portBehind(sys, name, n)
			n.Instance = sys.instance(n.dir)
			found = append(found, n)
		}
	}
	d.Nodes = k.Parts.nameNodes(sys, found)
	return d, k.Parts.ambiguities(sys, d.ID, found)
}

// portBehind is "3" for a node of the device 1-2.3 in the kit on 1-2, and "" for one of 1-2 itself.
func portBehind(sys *sysfs, kitPort string, n node) string {
	return strings.TrimPrefix(strings.TrimPrefix(path.Base(Class{}.cardOf(sys, n.dir)), kitPort), ".")
}

// withPeer adds the name that the same socket has on the bus of the other speed, if any.
// Port 1-2 is the folder usb1-port2 of its hub, and 1-2.3 is 1-2-port3.
func withPeer(sys *sysfs, port string) []string {
	cut := strings.LastIndexAny(port, "-.")
	hub, hubInterface := port[:cut], port[:cut]+":1.0"
	if port[cut] == '-' {
		hub, hubInterface = "usb"+hub, hub+"-0:1.0"
	}
	peer := sys.listed(sys.listed("bus/usb/devices", hubInterface)+"/"+hub+"-port"+port[cut+1:], "peer")
	peerHub, number, paired := strings.Cut(path.Base(peer), "-port")
	if bus, isRoot := strings.CutPrefix(peerHub, "usb"); paired && isRoot {
		return []string{port, bus + "-" + number}
	} else if paired {
		return []string{port, peerHub + "." + number}
	}
	return []string{port}
}

// kitTracker withholds a kit whose nodes have just changed, since they come one by one.
type kitTracker struct {
	kits Kits
	root fs.FS
	// changes are by port. The map is nil before the first scan, whose kits count as whole.
	changes map[string]change
	// arrived fires when a kit that is withheld no longer has to be.
	arrived *time.Timer
}

// change is when a kit got the nodes that it has.
type change struct {
	nodes []devicemgr.Node
	at    time.Time
}

func (t *kitTracker) Watch(ctx context.Context, hint func()) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for {
			select {
			case <-t.arrived.C:
				hint()
			case <-ctx.Done():
				return
			}
		}
	}()
	return t.kits.Watch(ctx, hint)
}

func (t *kitTracker) Refresh(ctx context.Context) (devicemgr.Findings, error) { return t.Scan(ctx) }

func (t *kitTracker) Scan(context.Context) (findings devicemgr.Findings, _ error) {
	if err := t.kits.Check(); err != nil {
		return findings, err
	} else if _, err := fs.Stat(t.root, "devices"); err != nil {
		return findings, fmt.Errorf("sysfs is not mounted: %w", err)
	}
	sys, changes := newSysfs(t.root), map[string]change{}
	var waits []time.Duration
	for _, port := range t.kits.Ports {
		d, problems := t.kits.describe(sys, port)
		if len(d.Nodes) == 0 {
			continue
		}
		changes[port] = t.changeOf(d)
		if wait := arrivalTime - time.Since(changes[port].at); wait > 0 && !hasAllParts(d) {
			d.Arriving = true
			waits = append(waits, wait)
		}
		findings.Devices = append(findings.Devices, d)
		findings.Problems = append(findings.Problems, problems...)
	}
	if sys.err != nil {
		return devicemgr.Findings{}, fmt.Errorf("read sysfs: %w", sys.err)
	}
	t.changes = changes
	if waits != nil {
		t.arrived.Reset(slices.Min(waits))
	}
	return findings, nil
}

func (t *kitTracker) changeOf(d devicemgr.Device) change {
	switch last := t.changes[d.Port]; {
	case t.changes == nil:
		return change{nodes: d.Nodes}
	case slices.Equal(last.nodes, d.Nodes):
		return last
	default:
		return change{d.Nodes, time.Now()}
	}
}

// hasAllParts is false where no parts say what a whole kit is.
func hasAllParts(d devicemgr.Device) bool {
	lacks := func(part string) bool {
		return !slices.ContainsFunc(d.Nodes, func(n devicemgr.Node) bool { return n.Name == part })
	}
	return len(d.Parts) > 0 && !slices.ContainsFunc(d.Parts, lacks)
}
