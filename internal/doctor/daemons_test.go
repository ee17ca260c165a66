package doctor

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hotbay/hotbay/api"
)

func TestPcscdIsNamedUnlessUdevKeepsItOff(t *testing.T) {
	report := api.Report{Devices: []api.Device{{ID: "kit", Attributes: map[string]string{"port": "1-2"}}}}
	root := fstest.MapFS{
		"proc/1/comm": {Data: []byte("systemd\n")},
		"sys/bus/usb/devices/1-2.1:1.0/bInterfaceClass": {Data: []byte("0b\n")},
		"sys/bus/usb/devices/1-2.1/dev":                 {Data: []byte("189:4\n")},
	}
	if got := Daemons(root, report); got != nil {
		t.Errorf("with no daemon: %v", got)
	}
	root["run/pcscd/pcscd.comm"] = &fstest.MapFile{}
	if got := Daemons(root, report); len(got) != 1 || got[0].Level != Warning || !strings.HasSuffix(got[0].Text, "every task: kit") {
		t.Errorf("with its socket: %v", got)
	}
	root["run/udev/data/c189:4"] = &fstest.MapFile{Data: []byte("I:1\nE:PCSCLITE_IGNORE=1\n")}
	if got := Daemons(root, report); len(got) != 1 || got[0].Level != OK {
		t.Errorf("with the rule: %v", got)
	}
}
