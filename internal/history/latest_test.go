//go:build linux

package history

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"
	"time"
)

func TestLatestKeepsTheNewestEventsAndCountsTheRest(t *testing.T) {
	dir := t.TempDir()
	var lines bytes.Buffer
	// The newest was written first.
	for _, second := range []int64{10, 1, 2, 3, 4, 5, 6, 7, 8, 9} {
		if err := json.NewEncoder(&lines).Encode(Event{Version: version, Time: time.Unix(second, 0), Kind: Arrived, Device: "a"}); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Mkdir(string(folderIn(dir)), 0o755); err != nil {
		t.Fatal(err)
	} else if err := os.WriteFile(folderIn(dir).newer(), lines.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}
	events, omitted, _, err := Latest(dir, "a", 2)
	if err != nil || omitted != 8 || len(events) != 2 || events[0].Time.Unix() != 9 || events[1].Time.Unix() != 10 {
		t.Errorf("got %v, %d omitted and %v", events, omitted, err)
	}
}
