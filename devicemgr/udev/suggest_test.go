package udev

import (
	"fmt"
	"path"
	"strings"
	"testing"
)

func TestASuggestedClassFindsItsCard(t *testing.T) {
	const virtual = "[/devices/virtual/cards/card12]\nsubsystem -> cards\nuevent: MAJOR=240\nuevent: MINOR=12\n"
	for name, c := range map[string]struct{ sys, want string }{
		"a serial adapter":    {recorded(t, "usb-serial"), "tty  map[idProduct:6001 idVendor:0403]"},
		"one with odd text":   {recorded(t, "usb-serial", "idProduct=6001", `idProduct=[!a]|*\`), `tty  map[idProduct:\[\!a]?\*\\ idVendor:0403]`},
		"a card of no driver": {recorded(t, "usb-ccid"), "usb  map[idProduct:4433 idVendor:08e6]"},
		"a disk":              {recorded(t, "usb-storage"), "block  map[idProduct:0001 idVendor:46f4]"},
		"a virtual card":      {virtual, "cards card[0-9]* map[]"},
	} {
		t.Run(name, func(t *testing.T) {
			sys := sysfsOf(c.sys)
			dirs := []string{"devices/virtual/gone/gone0"} // the hub arrives too
			for file, content := range sys {
				if strings.Contains(string(content.Data), "MAJOR=") {
					dirs = append(dirs, path.Dir(file))
				}
			}
			classes := suggest(sys, dirs)
			if len(classes) != 1 || fmt.Sprint(classes[0].Subsystem, " ", classes[0].Kernel, " ", classes[0].Attrs) != c.want {
				t.Fatalf("got %+v, want %s", classes, c.want)
			}
			if found, err := (&tracker{class: classes[0], root: sys}).Scan(t.Context()); err != nil || len(found.Devices) != 1 {
				t.Errorf("it finds %+v, %v", found, err)
			}
		})
	}
}
