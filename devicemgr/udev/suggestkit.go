package udev

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

const hubClass = "09"

// KitSuggestion is a kit, with no name, for what no rule would follow.
type KitSuggestion struct {
	Kits
	// Why says what was seen, as a clause.
	Why string
}

// suggestKits takes the USB devices that have come or gone, with each make that they had.
func suggestKits(sys *sysfs, makes map[string][]string) (found []KitSuggestion) {
	for _, dir := range slices.Sorted(maps.Keys(makes)) {
		port := path.Base(dir)
		isInside := func(outer KitSuggestion) bool { return strings.HasPrefix(port, outer.Ports[0]+".") }
		if !usbPort.MatchString(port) || !sys.isDevice(dir) || slices.ContainsFunc(found, isInside) {
			continue
		}
		nodes := nodesBelow(sys, []string{dir}, func(string) bool { return true })
		kit := KitSuggestion{Kits: Kits{Ports: []string{port}, Parts: suggestParts(sys, port, nodes)}}
		if class, _ := sys.attr(dir, "bDeviceClass"); class == hubClass && len(nodes) > 1 {
			kit.Why = fmt.Sprintf("a hub has arrived on port %s, with devices behind it", port)
		} else if len(makes[dir]) > 1 {
			kit.Why = fmt.Sprintf("port %s has had %s, as when a board enters or leaves its bootloader", port, strings.Join(makes[dir], " and then "))
		} else {
			continue
		}
		found = append(found, kit)
	}
	return found
}

// suggestParts names the first serial port and the first disk.
func suggestParts(sys *sysfs, port string, nodes []node) Parts {
	parts := Parts{}
	for name, subsystem := range map[string]string{"console": "tty", "disk": "block"} {
		var ports []string
		for _, n := range nodes {
			if n.subsystem == subsystem {
				ports = append(ports, portBehind(sys, port, n))
			}
		}
		if ports = slices.Compact(ports); len(ports) > 1 {
			parts[name] = Part{Subsystem: subsystem, Port: ports[0]}
		} else if len(ports) == 1 {
			parts[name] = Part{Subsystem: subsystem}
		}
	}
	return parts
}

// makeOf turns a uevent's PRODUCT, such as 403/6001/600, into what lsusb shows.
func makeOf(product string) string {
	vendor, rest, _ := strings.Cut(product, "/")
	model, _, _ := strings.Cut(rest, "/")
	return fmt.Sprintf("%04s:%04s", vendor, cmp.Or(model, "0"))
}
