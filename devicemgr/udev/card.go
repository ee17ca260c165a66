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
	addAttributes(sys, card, &d)
	// What hangs off a hub or a bridge is another card.
	found := nodesBelow(sys, members, func(child string) bool { return !isUSB(sys, child) && !isPCI(sys, child) })
	d.Nodes, d.Parts = c.Parts.nameNodes(sys, found), c.Parts.names()
	return d
}

func addAttributes(sys *sysfs, card string, d *devicemgr.Device) {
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
}
