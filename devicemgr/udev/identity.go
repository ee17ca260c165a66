package udev

import (
	"errors"
	"slices"
	"strings"
)

// uniqueLength is that of a serial number which a chip has from its factory.
const uniqueLength = 12

// identity is the text that a card's id is made from, and as much of its make as
// it takes to tell it from other cards. That is no more than needed, because a board
// that enters its bootloader keeps its serial number and changes the rest.
func identity(sys *sysfs, card, name, serial string) (string, error) {
	var attrs []string
	switch {
	case isPlaceholder(serial):
		attrs = []string{"idVendor", "vendor", "idProduct", "device", "model"}
	case len(serial) < uniqueLength:
		attrs = []string{"idVendor", "vendor"}
	}
	parts := []string{name + "-" + serial}
	for _, attr := range attrs {
		value, err := sys.attr(card, attr)
		if slices.ContainsFunc(passingFaults, func(fault error) bool { return errors.Is(err, fault) }) {
			return "", err
		}
		if value != "" {
			parts = append(parts, attr+"="+value)
		}
	}
	return strings.Join(parts, "\x00"), nil
}

// isPlaceholder is true of what a maker leaves in every card, such as 0001,
// FFFFFFFF or 0123456789ABCDEF.
func isPlaceholder(serial string) bool {
	rest := strings.ToUpper(strings.TrimLeft(serial, "0"))
	counts := slices.ContainsFunc([]string{"123456789ABCDEF", "1234567890ABCDEF"}, func(count string) bool { return strings.HasPrefix(count, rest) })
	return counts || len(rest) <= 2 || strings.Trim(rest, rest[:1]) == ""
}
