package uevent

import (
	"strings"
	"testing"
)

func FuzzEvent(f *testing.F) {
	f.Add("add@/devices/x\x00ACTION=add\x00SUBSYSTEM=tty\x00", "SUBSYSTEM")
	f.Fuzz(func(t *testing.T, event, key string) {
		if value := Event(event).Get(key); value != "" && !strings.Contains(event+"\x00", "\x00"+key+"="+value+"\x00") {
			t.Errorf("got %q, which is not a whole field", value)
		}
	})
}

// A pattern is checked against "", so no other value may find a fault in it.
func FuzzMatch(f *testing.F) {
	f.Add("ttyACM*|ttyUSB[!1]", "ttyUSB0")
	f.Add("a/?[0-9]", "a/b1")
	f.Fuzz(func(t *testing.T, pattern, value string) {
		_, checked := Match(pattern, "")
		if _, err := Match(pattern, value); checked == nil && err != nil {
			t.Error(err)
		}
	})
}
