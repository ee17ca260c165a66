package udev

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
)

// reported are the attributes of a card that go into reports.
var reported = []string{"idVendor", "idProduct", "manufacturer", "product", "vendor", "device", "model"}

func (c Class) serialAttr() string { return cmp.Or(c.Serial, "serial") }

func isUSB(sys *sysfs, dir string) bool { return sys.property(dir, "DEVTYPE") == "usb_device" }
func isPCI(sys *sysfs, dir string) bool { return sys.property(dir, "PCI_SLOT_NAME") != "" }

// cardOf finds the thing that is plugged in, of which dir is a part.
func (c Class) cardOf(sys *sysfs, dir string) string {
	parents := slices.Collect(lineage(dir))
	if i := slices.IndexFunc(parents, func(dir string) bool { return isUSB(sys, dir) }); i >= 0 {
		return parents[i]
	}
	for _, parent := range parents {
		if serial, _ := sys.attr(parent, c.serialAttr()); serial != "" || isPCI(sys, parent) || sys.property(parent, "DEVTYPE") == "scsi_device" {
			return parent
		}
	}
	// devices/virtual/CLASS/NAME stands alone, with all that is below it.
	if parts := strings.Split(dir, "/"); len(parts) > 4 && parts[1] == "virtual" {
		return path.Join(parts[:4]...)
	}
	return dir
}

// describe reads the nodes last. The kernel removes them first, so a card that
// is pulled meanwhile is left out rather than misnamed.
func (c Class) describe(sys *sysfs, card string, members []string) devicemgr.Device {
	port := path.Base(card)
	d := devicemgr.Device{
		ID:         api.CleanID(c.Name + "-port-" + port),
		Port:       port,
		Instance:   sys.instance(card),
		Attributes: map[string]string{"port": port},
	}
	if whole := c.Name + "-port-" + port; len(whole) > len(d.ID) {
		d.Identity = whole
	}
	// Only the card's own serial counts: its hub has one too.
	if serial, err := sys.attr(card, c.serialAttr()); serial != "" {
		d.ID, d.Attributes["serial"] = api.CleanID(c.Name+"-"+serial), serial
		if d.Identity, err = identity(sys, card, c.Name, serial); err != nil {
			d.Unhealthy = fmt.Sprintf("its make cannot be read: %v", err)
		}
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		d.Unhealthy = fmt.Sprintf("its serial number cannot be read: %v", err)
	}
	for _, name := range reported {
		if value, _ := sys.attr(card, name); value != "" {
			d.Attributes[name] = value
		}
	}
	for dir := range lineage(card) {
		text, _ := sys.attr(dir, "numa_node")
		if numa, err := strconv.Atoi(text); err == nil && numa >= 0 {
			d.NUMANode = &numa
			break
		}
	}
	d.Nodes = nodes(sys, members)
	return d
}

// nodes lists those at and below the members, in the card's own order.
func nodes(sys *sysfs, members []string) []devicemgr.Node {
	dirs := slices.Clone(members)
	for i := 0; i < len(dirs); i++ {
		for _, child := range sys.children(dirs[i]) {
			// What hangs off a hub or a bridge is another card.
			if !isUSB(sys, child) && !isPCI(sys, child) && !slices.Contains(dirs, child) {
				dirs = append(dirs, child)
			}
		}
	}
	slices.SortFunc(dirs, func(a, b string) int {
		// Shorter names go first, so that ttyUSB9 precedes ttyUSB10.
		return slices.CompareFunc(strings.Split(a, "/"), strings.Split(b, "/"), func(a, b string) int {
			return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
		})
	})

	var found []devicemgr.Node
	names := namer{}
	for _, dir := range dirs {
		major, err1 := strconv.ParseUint(sys.property(dir, "MAJOR"), 10, 32)
		minor, err2 := strconv.ParseUint(sys.property(dir, "MINOR"), 10, 32)
		if err1 != nil || err2 != nil {
			continue
		}
		// Without its subsystem, a device that is going could pass for the
		// character device of the same number.
		if subsystem := sys.subsystem(dir); subsystem != "." {
			found = append(found, devicemgr.Node{
				Name:  names.name(sys, dir, subsystem),
				Path:  path.Join("/dev", cmp.Or(sys.property(dir, "DEVNAME"), path.Base(dir))),
				Block: subsystem == "block",
				Major: uint32(major), Minor: uint32(minor),
			})
		}
	}
	return found
}

// namer numbers a card's nodes from 0 within each kind, so that its first
// serial port is ttyUSB0 whatever the host calls it today.
type namer map[string][]string

func (n namer) name(sys *sysfs, dir, subsystem string) string {
	switch partition := sys.property(dir, "PARTN"); {
	case partition != "":
		return n.number("disk", path.Dir(dir)) + "p" + partition
	case subsystem == "block":
		return n.number("disk", dir)
	case subsystem == "usb":
		return n.number("usb", dir)
	default:
		return n.number(strings.TrimRight(api.CleanID(path.Base(dir)), "0123456789._-"), dir)
	}
}

func (n namer) number(kind, dir string) string {
	if !slices.Contains(n[kind], dir) {
		n[kind] = append(n[kind], dir)
	}
	return kind + strconv.Itoa(slices.Index(n[kind], dir))
}
