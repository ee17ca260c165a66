package executor

import (
	"go/parser"
	"go/token"
	"os"
	"strings"
	"testing"
)

// plantedBug turns right into wrong in one file. The simulation must then fail
// with a message that matches finding.
type plantedBug struct{ name, file, right, wrong, finding string }

var plantedBugs = []plantedBug{
	{
		"a pulled card's number is granted before it is revoked", "../devicemgr/internal/claims/holds.go",
		"x.rival(c.Needs(), c.ID, nil); taken", "x.rival(c.Needs(), c.ID, nil); taken && false", "rule 1: .* may both open",
	},
	{
		"a card is released under a process that cannot be killed", "../internal/runner/lifecycle.go",
		"return e.quarantine(ctx, result, err)", "_ = e.Allocation.Release(); return e.quarantine(ctx, result, err)", "rule [13]: ",
	},
	{
		"an offer does not shrink with a launch", "../framework/offer.go",
		"p.spare[o.role] = rest, rest", "p.spare[o.role] = o.resources, rest", "takes what was not offered",
	},
	{
		"the executor is not told which cards the fleet has counted", "../framework/place.go",
		"r.preferring(c.devices).info", "r.info", "raced against itself",
	},
}

// source returns the bug's file with the bug in it.
func (bug plantedBug) source(t *testing.T) string {
	t.Helper()
	source, err := os.ReadFile(bug.file)
	if err != nil || strings.Count(string(source), bug.right) != 1 {
		t.Fatalf("%s does not have %q exactly once: %v", bug.file, bug.right, err)
	}
	return strings.Replace(string(source), bug.right, bug.wrong, 1)
}

// The search for them takes minutes, and runs only under the soak tag.
func TestPlantedBugsStillApply(t *testing.T) {
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			if _, err := parser.ParseFile(token.NewFileSet(), bug.file, bug.source(t), 0); err != nil {
				t.Error(err)
			}
		})
	}
}
