package sbatch

import (
	"strings"
	"testing"
)

func TestAShellsScriptComesAfterItsOptions(t *testing.T) {
	for command, want := range map[string]string{
		"./x.sh -o a":                       "./x.sh",
		"bash x.sh -c a":                    "x.sh",
		"bash -eo pipefail x.sh":            "x.sh",
		"bash -oe pipefail x.sh":            "x.sh",
		"bash -O extglob x.sh":              "x.sh",
		"bash +x x.sh":                      "x.sh",
		"bash +o posix -oO nounset a x.sh":  "x.sh",
		"/bin/bash --rcfile rc --norc x.sh": "x.sh",
		"sh -e -- -x.sh":                    "-x.sh",
		"sh - x.sh":                         "x.sh",
		"zsh -onoclobber -O x.sh":           "x.sh",
		"ksh -eo pipefail x.sh":             "x.sh",
		"bash -o pipefail -c x.sh":          "bash",
		"bash -es x.sh":                     "bash",
		"bash -o":                           "bash",
		"bash --":                           "bash",
	} {
		if got, inPath := ScriptOf(strings.Fields(command)); got != want || inPath != (want == "bash") {
			t.Errorf("%s: got %q and %t, want %q", command, got, inPath, want)
		}
	}
}
