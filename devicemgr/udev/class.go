// Package udev finds cards in sysfs by udev-style rules, and watches the
// kernel's uevents for more. It needs neither udevd nor libudev.
//
// Matching devices are grouped into cards. A card is the USB device that they
// are on. Failing that, it is the nearest device at or above them that has a
// serial number, or is a SCSI device or a PCI function. It gets the nodes of
// the matching devices and of all below them, such as a disk's partitions.
//
// That is a [Class]. [Kits] go by USB port instead, whatever is plugged in there.
package udev

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/internal/uevent"
)

// Class is a [devicemgr.Source]. Its patterns are udev's: *, ?, [a-z], [!a-z],
// and | between alternatives.
type Class struct {
	// Name starts each id, as in "card-A50285BI" or "card-port-1-2".
	Name string
	// Subsystem is a class or bus in sysfs, such as "tty" or "pci".
	Subsystem string
	// Kernel, if set, is a pattern for the device's name, such as "ttyUSB*".
	Kernel string
	// Attrs are patterns for attributes. As in udev, all must match on one
	// device: this one or a parent. USB's and PCI's hexadecimal ids match in
	// either letter case, with or without 0x.
	Attrs map[string]string
	// Serial is the attribute that identifies a card. The default is "serial".
	Serial string
	// Parts may be nil.
	Parts Parts
}

// Check says what is wrong with the rules, if anything.
func (c Class) Check() error {
	if c.Subsystem == "" {
		return errors.New("subsystem is missing: name one, such as tty, block, usb or pci")
	}
	if !fs.ValidPath(c.Subsystem) || strings.ContainsAny(c.Subsystem, "/*?[| ") {
		return fmt.Errorf("subsystem %q must be one name from /sys/class or /sys/bus", c.Subsystem)
	}
	if c.Serial != "" && !fs.ValidPath(c.Serial) {
		return fmt.Errorf("serial %q cannot name an attribute", c.Serial)
	}
	if _, err := uevent.Match(c.Kernel, ""); err != nil {
		return fmt.Errorf("kernel %q: %w", c.Kernel, err)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Attrs)) {
		if !fs.ValidPath(name) {
			return fmt.Errorf("attrs: %q cannot name an attribute", name)
		}
		if _, err := uevent.Match(c.Attrs[name], ""); err != nil {
			return fmt.Errorf("attrs.%s %q: %w", name, c.Attrs[name], err)
		}
		if err := checkNumber(name, c.Attrs[name]); err != nil {
			return fmt.Errorf("attrs.%s: %w", name, err)
		}
	}
	return c.Parts.Check()
}

// Scan implements [devicemgr.Source].
func (c Class) Scan(ctx context.Context) (devicemgr.Findings, error) { return c.Track().Scan(ctx) }

func (c Class) matches(sys *sysfs, dir string) bool {
	if ok, _ := uevent.Match(c.Kernel, path.Base(dir)); !ok && c.Kernel != "" {
		return false
	}
	return slices.ContainsFunc(slices.Collect(lineage(dir)), func(dir string) bool {
		for name, pattern := range c.Attrs {
			value, err := sys.attr(dir, name)
			sys.needed(err)
			if err != nil || !attrMatches(name, pattern, value) {
				return false
			}
		}
		return true
	})
}

// Watch implements [devicemgr.Source].
func (c Class) Watch(ctx context.Context, hint func()) error {
	return uevent.Watch(ctx, c.concerns, hint)
}

// concerns reports whether an event could change a scan. A card's nodes may be
// in any subsystem, and a parent gains attributes when it is bound.
func (c Class) concerns(event uevent.Event) bool {
	return event.Get("SUBSYSTEM") == c.Subsystem || event.Get("MAJOR") != "" ||
		slices.Contains([]string{"bind", "unbind", "move"}, event.Get("ACTION"))
}
