package uevent

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestDrain(t *testing.T) {
	const (
		tty     = "add@/devices/x\x00ACTION=add\x00SUBSYSTEM=tty\x00"
		oddNode = "change@/card1\x00ACTION=change\x00SUBSYSTEM=drm\x00MAJOR=226\x00"
		other   = "add@/devices/y\x00ACTION=add\x00SUBSYSTEM=ttyish\x00"
		// overflow stands for ENOBUFS.
		overflow = ""
	)
	// Each r is an event read, and each h a hint.
	for want, events := range map[string][]string{"rhrrhr": {tty, other, oddNode, other}, "rhrrh": {overflow, other, other}} {
		var got string
		err := drain(func() ([]byte, error) {
			if len(events) == 0 {
				return nil, unix.EAGAIN
			}
			event := events[0]
			if events, got = events[1:], got+"r"; event == overflow {
				return nil, unix.ENOBUFS
			}
			return []byte(event), nil
		}, func(e Event) bool { return e.Get("SUBSYSTEM") == "tty" || e.Get("MAJOR") == "226" }, func() { got += "h" })
		if err != nil || got != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}
