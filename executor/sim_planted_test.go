//go:build soak

package executor

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Each bug is planted in a copy of one file, which the compiler is given in its place.
func TestSimulationFindsPlantedBugs(t *testing.T) {
	for _, bug := range []struct{ name, file, right, wrong, finding string }{
		{
			"a pulled card's number is granted before it is revoked", "../devicemgr/survey.go",
			"s.rivalOf(c); taken", "s.rivalOf(c); taken && false", "rule 1: .* may both open",
		},
		{
			"a card is released under a process that cannot be killed", "task.go",
			"t.quarantine(ctx, claim, group, err)", "_ = claim.Release(); t.quarantine(ctx, claim, group, err)", "rule [13]: ",
		},
		{
			"an offer does not shrink with a launch", "../framework/launch.go",
			"append(o.tasks, info), rest, rest", "append(o.tasks, info), o.resources, rest", "takes what was not offered",
		},
		{
			"the executor is not told which cards the fleet has counted", "../framework/place.go",
			"task.steered(c.devices).info", "task.info", "raced against itself",
		},
	} {
		t.Run(bug.name, func(t *testing.T) {
			source, err := os.ReadFile(bug.file)
			if err != nil || strings.Count(string(source), bug.right) != 1 {
				t.Fatalf("%s does not have %q exactly once: %v", bug.file, bug.right, err)
			}
			planted, overlay := filepath.Join(t.TempDir(), "planted.go"), filepath.Join(t.TempDir(), "overlay.json")
			replace, _ := json.Marshal(map[string]map[string]string{"Replace": {bug.file: planted}})
			for path, data := range map[string]string{planted: strings.Replace(string(source), bug.right, bug.wrong, 1), overlay: string(replace)} {
				if err := os.WriteFile(path, []byte(data), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			out, _ := exec.Command("go", "test", "-overlay="+overlay, "-run=^TestSimulation$", ".", "-sim.steps=200000").CombinedOutput() // it has to fail
			found := regexp.MustCompile(`FAIL: TestSimulation/(seed-\d+).*\n.*?: (.*` + bug.finding + ".*)").FindSubmatch(out)
			if found == nil {
				t.Fatalf("the simulation has not found it:\n%.2000s", out)
			}
			t.Logf("%s: %s", found[1], found[2])
		})
	}
}
