//go:build soak

package executor

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// Each bug is planted in a copy of one file, which the compiler is given in its place.
func TestSimulationFindsPlantedBugs(t *testing.T) {
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			planted, overlay := filepath.Join(t.TempDir(), "planted.go"), filepath.Join(t.TempDir(), "overlay.json")
			replace, _ := json.Marshal(map[string]map[string]string{"Replace": {bug.file: planted}})
			for path, data := range map[string]string{planted: bug.source(t), overlay: string(replace)} {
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
