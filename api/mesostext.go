package api

import (
	"fmt"
	"slices"
	"strings"
)

var (
	// mesosText is what Mesos allows in a text value. A leading - or . would
	// more likely be a mistyped number.
	mesosText = syntax(`^[\w/][\w./-]*$`)
	// paddedNumber, such as 0403, is more likely an id than an amount.
	paddedNumber = syntax(`^0\d+$`)
)

// standardResources are those that Mesos knows by name. None is ever an attribute.
var standardResources = []string{"cpus", "mem", "disk", "ports", "gpus"}

// applyMesosText sets the names in text such as "fpga:{a,b};cpus:7;rack:r1",
// and keeps the rest of the inventory.
func applyMesosText(text string, inv Inventory) (Inventory, error) {
	seen := map[string]bool{}
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' || r == '\n' || r == '\r' }) {
		name, value, _ := strings.Cut(entry, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		_, isResource := inv.Resources[name]
		isResource = isResource || slices.Contains(standardResources, strings.ToLower(name))
		switch {
		case strings.TrimSpace(entry) == "":
			continue
		case strings.Contains(name, "("):
			return Inventory{}, fmt.Errorf("%.80q: a plug-in cannot reserve resources for a role", entry)
		case !validAttribute(name) || value == "":
			return Inventory{}, fmt.Errorf("%.80q is neither JSON nor name:value, as in fpga:{a,b};cpus:7", entry)
		case seen[name]:
			return Inventory{}, fmt.Errorf("%s: given twice", name)
		case len(seen) == maxNames:
			return Inventory{}, fmt.Errorf("it has too many entries: the limit is %d", maxNames)
		case strings.HasPrefix(value, "{") && strings.HasSuffix(value, "}"):
			if strings.Count(value, ",") < MaxDevices {
				ids, _ := listIn(value, "{", "}")
				inv.Devices = setClass(inv.Devices, name, ids)
			}
			// A later entry may take a class away, so Check has the last word.
			if strings.Count(value, ",") >= MaxDevices || len(inv.Devices) > 2*MaxDevices {
				return Inventory{}, fmt.Errorf("%s: too many devices: the limit is %d", name, MaxDevices)
			}
		case paddedNumber().MatchString(value) && !isResource:
			return Inventory{}, fmt.Errorf("%s: %.40s could be an amount or an attribute: drop its leading zero, or print JSON", name, value)
		case mesosText().MatchString(value) && !numberSyntax().MatchString(value) && !isResource:
			inv.Attributes[name] = value
		default:
			amount, err := parseAmount(value)
			if err != nil && isResource {
				return Inventory{}, fmt.Errorf("%s: %w", name, err)
			} else if err != nil {
				return Inventory{}, fmt.Errorf("%s: %w; for an attribute of more than A-Za-z0-9._/-, print JSON", name, err)
			}
			inv.Resources[name] = amount
		}
		seen[name] = true
	}
	return inv, nil
}

// setClass makes ids the devices of a class. One that is there already keeps
// its nodes and attributes.
func setClass(devices []Item, class string, ids []string) []Item {
	// present has every id that is wanted.
	present := make(map[string]bool, len(ids))
	for _, id := range ids {
		present[id] = false
	}
	devices = slices.DeleteFunc(devices, func(d Item) bool {
		if d.Class != class {
			return false
		}
		_, wanted := present[d.ID]
		if wanted {
			present[d.ID] = true
		}
		return !wanted
	})
	for _, id := range ids {
		if !present[id] {
			devices = append(devices, Item{ID: id, Class: class})
			present[id] = true
		}
	}
	return devices
}
