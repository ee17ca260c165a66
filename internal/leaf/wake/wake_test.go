package wake

import (
	"context"
	"testing"
	"time"
)

func TestSignalsMerge(t *testing.T) {
	c := make(chan struct{}, 1)
	Signal(c)
	Signal(c)
	if first, second := Take(c), Take(c); !first || second {
		t.Errorf("took %t and %t, want one signal", first, second)
	}
}

func TestSleepSaysWhetherToGoOn(t *testing.T) {
	if !Sleep(t.Context(), 0) {
		t.Error("got false before the end")
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, d := range []time.Duration{0, time.Hour} {
		if Sleep(ended, d) {
			t.Errorf("got true for %s after the end", d)
		}
	}
}
