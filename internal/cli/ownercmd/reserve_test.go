package ownercmd

import (
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
)

func TestTheACLIsMentionedOnlyWithTheFlags(t *testing.T) {
	if text := ownerAdvice("--acls=x", nil); !strings.Contains(text, "\n  --acls=x\n") || !strings.Contains(text, principalsNote) {
		t.Errorf("with flags: %s", text)
	}
	if text := ownerAdvice("", errNoRole); !strings.HasSuffix(text, "hotbay reserve flags --role ROLE\n") || strings.Contains(text, "ACL") {
		t.Errorf("with none: %s", text)
	}
}

func TestMomentsFromNow(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		for text, want := range map[string]time.Duration{"+2h": 2 * time.Hour, "+2days": 48 * time.Hour, "2h": 0, "+-2h": 0, "+2": 0} {
			if got, err := parseMoment(text); (err != nil) != (want == 0) || err == nil && time.Until(got) != want {
				t.Errorf("%q: got %s, %v", text, got, err)
			}
		}
	})
}
