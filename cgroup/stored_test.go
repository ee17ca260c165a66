package cgroup

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestVersion1OfARefIsReadWholeAndMayGainFields(t *testing.T) {
	golden, err := os.ReadFile("testdata/ref-v1.json")
	must(t, err)
	var r ref
	must(t, json.Unmarshal(golden, &r))
	if again, _ := json.Marshal(r); string(again) != strings.TrimSpace(string(golden)) {
		t.Errorf("it became %s", again)
	}

	// A later release may add a field.
	dir := t.TempDir()
	text := strings.NewReplacer("/run/hotbay", dir, "/sys/fs", dir, `{"`, `{"added":1,"`).Replace(string(golden))
	must(t, os.MkdirAll(filepath.Join(groupsDir(dir), r.Prefix+"1"), 0o755))
	must(t, os.MkdirAll(filepath.Join(groupsDir(dir), "hotbay-another"), 0o755))
	must(t, Reap(t.Context(), text))
	if left, _ := os.ReadDir(groupsDir(dir)); len(left) != 1 || left[0].Name() != "hotbay-another" {
		t.Errorf("%v are left", left)
	}
}
