package mesos

import (
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0ns": 0, "250ms": 250 * time.Millisecond, "1.5mins": 90 * time.Second, "1weeks": 168 * time.Hour, "1e+06weeks": 1<<63 - 1,
	} {
		if got, err := parseDuration(text); got != want || err != nil {
			t.Errorf("%s: got %v and %v, want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "5", "secs", "5s", "-1secs", "NaNsecs"} {
		if got, err := parseDuration(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}
