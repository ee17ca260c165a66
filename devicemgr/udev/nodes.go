package udev

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
)

// node is one that has yet to be named.
type node struct {
	devicemgr.Node
	dir, subsystem string
	// port is that of a kit's hub which it is behind, such as "3" or "3.1", or else "".
	port string
}

// nodesBelow lists those at and below the roots, in the card's own order. It looks at a
// device, and below that, only if belongs says so.
func nodesBelow(sys *sysfs, roots []string, belongs func(dir string) bool) (found []node) {
	dirs := slices.Clone(roots)
	for i := 0; i < len(dirs); i++ {
		for _, child := range sys.children(dirs[i]) {
			if belongs(child) && !slices.Contains(dirs, child) {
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
	for _, dir := range dirs {
		major, err1 := strconv.ParseUint(sys.property(dir, "MAJOR"), 10, 32)
		minor, err2 := strconv.ParseUint(sys.property(dir, "MINOR"), 10, 32)
		if err1 != nil || err2 != nil {
			continue
		}
		// Without its subsystem, a device that is going could pass for the
		// character device of the same number.
		if subsystem := sys.subsystem(dir); subsystem != "." {
			found = append(found, node{dir: dir, subsystem: subsystem, Node: devicemgr.Node{
				Path:  path.Join("/dev", cmp.Or(sys.property(dir, "DEVNAME"), path.Base(dir))),
				Block: subsystem == "block",
				Major: uint32(major), Minor: uint32(minor),
			}})
		}
	}
	return found
}

// namer numbers a card's nodes from 0 within each kind, so that its first serial port is
// ttyUSB0 whatever the host calls it today. Each port of a kit's hub counts by itself, so
// that no name depends on what else is plugged in.
type namer map[string][]string

func (n namer) name(sys *sysfs, of node) string {
	var prefix string
	if of.port != "" {
		prefix = "port" + of.port + "-"
	}
	switch partition := sys.property(of.dir, "PARTN"); {
	case partition != "":
		return n.number(prefix+"disk", path.Dir(of.dir)) + "p" + partition
	case of.subsystem == "block":
		return n.number(prefix+"disk", of.dir)
	case of.subsystem == "usb":
		return n.number(prefix+"usb", of.dir)
	default:
		return n.number(prefix+kindOf(path.Base(of.dir), of.subsystem), of.dir)
	}
}

func (n namer) number(kind, dir string) string {
	if !slices.Contains(n[kind], dir) {
		n[kind] = append(n[kind], dir)
	}
	return kind + strconv.Itoa(slices.Index(n[kind], dir))
}

// wordOrNumber finds digits, or a word such as i2c and v4l that has one in it.
var wordOrNumber = regexp.MustCompile(`(^|[._-])[a-z][0-9][a-z]|[0-9]+`)

// kindOf is a kernel name without the numbers that change from plug to plug. Most are at
// its end, but not those of pcmC1D0p or dvb1.frontend0. Digits inside a tty's name, as in
// ttyCH343USB0, are its chip's.
func kindOf(name, subsystem string) string {
	kind := strings.TrimRight(api.CleanID(name), "0123456789._-")
	if subsystem == "tty" {
		return kind
	}
	return wordOrNumber.ReplaceAllStringFunc(kind, func(match string) string { return strings.Trim(match, "0123456789") })
}
