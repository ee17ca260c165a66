package ownercmd

import (
	"strings"
	"testing"
)

func TestTheACLIsMentionedOnlyWithTheFlags(t *testing.T) {
	if text := ownerAdvice("--acls=x", nil); !strings.Contains(text, "\n  --acls=x\n") || !strings.Contains(text, principalsNote) {
		t.Errorf("with flags: %s", text)
	}
	if text := ownerAdvice("", errNoRole); !strings.HasSuffix(text, "hotbay reserve flags --role ROLE\n") || strings.Contains(text, "ACL") || strings.Contains(text, "cannot") {
		t.Errorf("with none: %s", text)
	}
}
