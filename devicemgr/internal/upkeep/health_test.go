package upkeep

import (
	"strings"
	"testing"

	"github.com/hotbay/hotbay/devicemgr/internal/records"
)

// Each step is a device, + or - for how the task has ended, and its work.
func TestOnlyFailuresWithAWitnessTakeADeviceOut(t *testing.T) {
	for name, c := range map[string]struct{ steps, want string }{
		"a broken board":                     {"a-x b+x a-x a-x", "a"},
		"one that fails fast":                {"a-x a-x a-x a-x a-x b+x a-x", "a"},
		"two broken boards":                  {"a-x c-x b+x a-x c-x a-x c-x", "a c"},
		"not in a row":                       {"a-x b+x a-x a+y a-x", ""},
		"work that fails everywhere":         {"a-x b-x a-x b-x a-x b-x a-x", ""},
		"beside other work that succeeds":    {"a-x b+y a-x b+y a-x b+y a-x", ""},
		"that used to succeed":               {"b+x a-x a-x a-x a-x", ""},
		"that has been mended":               {"a-x b-x a-x b-x a-x b-x b+x a+x", ""},
		"and then fails once by chance":      {"a-x b-x a-x b-x a-x b-x b+x a-x", ""},
		"beside a failure of other work":     {"a-x a-x a-x b+x a-y", ""},
		"that breaks after a chance failure": {"a-x b+x a-x b-x a-x a-x", ""},
	} {
		t.Run(name, func(t *testing.T) {
			settings, table := Settings{Classes: map[string]Class{"board": {MaxFailures: 3}}}, records.Table{}
			var out []string
			for step := range strings.FieldsSeq(c.steps) {
				if settings.Note(table, Result{ID: step[:1], Class: "board", Failed: step[1] == '-', Work: step[2:]}) != "" {
					out = append(out, step[:1])
				}
			}
			if got := strings.Join(out, " "); got != c.want {
				t.Errorf("took out %q, want %q", got, c.want)
			}
		})
	}
}
