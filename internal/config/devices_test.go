package config

import (
	"strings"
	"testing"
)

func TestMistakesAboutBoardsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`classes: {b: {usb_ports: 1-2}}`:                                                "expected a list",
		`classes: {b: {usb_ports: []}}`:                                                 "there is no port",
		`classes: {b: {usb_ports: ["1-2:1.0"]}}`:                                        "is not a port",
		`classes: {b: {usb_ports: [1-2, 1-2]}}`:                                         "listed twice",
		`classes: {b: {usb_ports: [1-2.3, 1-2]}}`:                                       "is behind the other",
		`classes: {b: {usb_ports: [1-2], glob: /a}}`:                                    "needs either",
		`classes: {b: {usb_ports: [1-2], parts: {Console: {subsystem: tty}}}}`:          "cannot name a part",
		`classes: {b: {usb_ports: [1-2], parts: {console: {}}}}`:                        "subsystem is missing",
		`classes: {b: {glob: /a, parts: {console: {subsystem: tty}}}}`:                  "parts need udev or usb_ports",
		`classes: {b: {udev: {subsystem: tty}, parts: {a: {subsystem: tty, port: 1}}}}`: "only a kit's parts",
		`classes: {b: {check: [selftest]}}`:                                             "an absolute path",
		`classes: {b: {power: []}}`:                                                     "needs a program",
		`classes: {b: {check_interval: 1m}}`:                                            "need a check",
		`devices: {a: {name: x}, b: {name: x}}`:                                         "x already stands for a",
		`devices: {a: {name: b}, b: {}}`:                                                "b already stands for b",
		`devices: {a: {name: two words}}`:                                               "expected a name",
		`devices: {a: {attributes: {name: x}}}`:                                         "name goes beside attributes",
		`devices: {a: {attributes: {"x y": z}}}`:                                        "cannot name an attribute",
	} {
		if _, err := Parse("c.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAReservationMayUseANameFromFurtherDown(t *testing.T) {
	c, err := Parse("c.yaml", []byte("reservations: [{devices: [bert, other], users: [alice]}]\ndevices: {b-1: {name: bert}}"))
	if err != nil || strings.Join(c.Reservations[0].Devices, " ") != "b-1 other" {
		t.Errorf("got %+v, %v", c.Reservations, err)
	}
}
