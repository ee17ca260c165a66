package show

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/hotbay/hotbay/api"
)

func TestTheTableOfDevicesFits100Columns(t *testing.T) {
	const gpu, task = "GPU-5fd4a1c2-0000-1111-2222-333344445555", "an-app.instance-0b5cbe8e-8f4b-11ef-a1b2-0242ac110002._app.1"
	long := strings.Repeat("é", 200)
	reason := "its check failed: " + strings.Repeat("no answer ", 20) + long
	for name, d := range map[string]api.Device{
		"a GPU of Marathon's": {ID: gpu, Class: "gpu", State: api.Claimed, Since: time.Now(), Holders: []api.Holder{{Task: task, User: "alice"}}},
		"all is long":         {ID: long, Name: long, Class: long, State: api.Unhealthy, Reason: reason, Since: time.Unix(1, 0), Holders: []api.Holder{{Task: long, User: long}}},
	} {
		var narrow, wide strings.Builder
		rows := Rows("node17.lab.example", []api.Device{d}, nil)
		if Devices(&narrow, rows, true, false) != nil || Devices(&wide, rows, true, true) != nil {
			t.Fatal("cannot write")
		}
		for line := range strings.SplitSeq(narrow.String(), "\n") {
			if n := utf8.RuneCountInString(line); n > 100 {
				t.Errorf("%s: %q has %d columns", name, line, n)
			}
		}
		letters := func(s string) string { return strings.Join(strings.Fields(s), "") }
		if !strings.Contains(letters(narrow.String()), letters(d.Reason)) || d.ID == gpu && !strings.Contains(narrow.String(), gpu) {
			t.Errorf("%s: something is lost:\n%s", name, &narrow)
		} else if !strings.Contains(wide.String(), d.Holders[0].Task) {
			t.Errorf("%s: the wide table lacks the task:\n%s", name, &wide)
		}
	}
}
