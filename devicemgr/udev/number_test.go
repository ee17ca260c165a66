package udev

import (
	"strings"
	"testing"
)

func TestIDsInEverySpelling(t *testing.T) {
	for _, c := range []struct {
		name, value string
		same, other []string
	}{
		{"idVendor", "0403", []string{"0403", "0x0403", "0X403", "10c4 | 0x0403", "0x04*"}, []string{"0430", "0x4030", "1027"}},
		{"idProduct", "ea60", []string{"EA60", "0xEA60", "EA6?"}, []string{"EA61"}},
		{"bInterfaceClass", "0b", []string{"0B", "0xb"}, []string{"11"}},
		{"vendor", "0x10de", []string{"10de", "10DE", "0x10DE", "*x10de"}, []string{"1002"}},
		{"class", "0x030200", []string{"0x03*", "0302*"}, []string{"0x02*"}},
		{"vendor", "ACE", []string{"ACE"}, []string{"ace", "0xACE"}},
		{"serial", "0403", []string{"0403"}, []string{"403", "0x0403"}},
	} {
		for _, pattern := range c.same {
			if err := (Class{Subsystem: "usb", Attrs: map[string]string{c.name: pattern}}).Check(); err != nil || !attrMatches(c.name, pattern, c.value) {
				t.Errorf("%s %s does not match %s: %v", c.name, pattern, c.value, err)
			}
		}
		for _, pattern := range c.other {
			if attrMatches(c.name, pattern, c.value) {
				t.Errorf("%s %s matches %s", c.name, pattern, c.value)
			}
		}
	}
	scan := &tracker{class: Class{Name: "c", Subsystem: "tty", Attrs: map[string]string{"idVendor": "0x0403"}}, root: sysfsOf(recorded(t, "usb-serial"))}
	if found, err := scan.Scan(t.Context()); err != nil || len(found.Devices) != 1 {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestAnIDThatCouldMatchNothingIsRefused(t *testing.T) {
	for rule, want := range map[string]string{
		"idVendor=403": "four hexadecimal digits", "idVendor=0403:6001": "four hexadecimal digits", "idProduct=6001|0x10000": "four hexadecimal digits",
		"idvendor=0403": "did you mean idVendor?",
	} {
		name, pattern, _ := strings.Cut(rule, "=")
		if err := (Class{Subsystem: "usb", Attrs: map[string]string{name: pattern}}).Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rule, err, want)
		}
	}
}
