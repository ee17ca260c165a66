package api

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// mesosText is what Mesos allows in a text value. A leading - or . would
// more likely be a mistyped number.
var mesosText = regexp.MustCompile(`^[\w/][\w./-]*$`)

// applyMesosText sets the names in text such as "fpga:{a,b};cpus:7;rack:r1",
// and keeps the rest of the inventory.
func applyMesosText(text string, inv Inventory) (Inventory, error) {
	seen := map[string]bool{}
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' || r == '\n' || r == '\r' }) {
		name, value, _ := strings.Cut(entry, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		ids, isSet := listIn(value, "{", "}")
		_, isResource := inv.Resources[name]
		switch {
		case strings.TrimSpace(entry) == "":
			continue
		case strings.Contains(name, "("):
			return Inventory{}, fmt.Errorf("%.80q: a plug-in cannot reserve resources for a role", entry)
		case !attributeName.MatchString(name) || value == "":
			return Inventory{}, fmt.Errorf("%.80q is neither JSON nor name:value, as in fpga:{a,b};cpus:7", entry)
		case seen[name]:
			return Inventory{}, fmt.Errorf("%s: given twice", name)
		case isSet:
			inv.Devices = setClass(inv.Devices, name, ids)
		case mesosText.MatchString(value) && !numberSyntax.MatchString(value) && !isResource:
			inv.Attributes[name] = value
		default:
			amount, err := parseAmount(value)
			if err != nil {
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
	devices = slices.DeleteFunc(devices, func(d Item) bool { return d.Class == class && !slices.Contains(ids, d.ID) })
	for _, id := range ids {
		if !slices.ContainsFunc(devices, func(d Item) bool { return d.Class == class && d.ID == id }) {
			devices = append(devices, Item{ID: id, Class: class})
		}
	}
	return devices
}
