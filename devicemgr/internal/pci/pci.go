// Package pci reads what sysfs knows of a PCI function.
package pci

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Address writes an address as sysfs does: in lower case, and with a domain of
// four digits unless it needs more.
func Address(text string) string {
	text = strings.ToLower(text)
	for strings.Index(text, ":") > 4 && text[0] == '0' {
		text = text[1:]
	}
	return text
}

func path(sys, address, file string) string {
	return filepath.Join(sys, "bus/pci/devices", address, file)
}

// Attribute returns "" for one that cannot be read.
func Attribute(sys, address, name string) string {
	text, _ := os.ReadFile(path(sys, address, name))
	return strings.TrimSpace(string(text))
}

// NUMANode returns nil if it is not known.
func NUMANode(sys, address string) *int {
	if node, err := strconv.Atoi(Attribute(sys, address, "numa_node")); err == nil && node >= 0 {
		return &node
	}
	return nil
}

// Unreachable reports whether the function has stopped answering, so that the
// bus gives all ones for its revision and class.
func Unreachable(sys, address string) bool {
	config, err := os.Open(path(sys, address, "config"))
	if err != nil {
		return false
	}
	defer config.Close()
	header := make([]byte, 12)
	_, err = io.ReadFull(config, header)
	return err == nil && string(header[8:]) == "\xff\xff\xff\xff"
}
