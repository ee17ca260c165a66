package clustercmd

import (
	"strings"
	"testing"

	"github.com/hotbay/hotbay/internal/jobs"
)

func TestNamesStayTextInASpreadsheet(t *testing.T) {
	for name, want := range map[string]string{
		"alice": "alice", "émile": "émile", "": "", "mark2": "mark2", "a,b": `"a,b"`,
		"=1+1": "'=1+1", "+a": "'+a", "-a": "'-a", "@a": "'@a", "\t=a": "'\t=a", "007": "'007", "1e5": "'1e5", "True": "'True", "SEPT2": "'SEPT2",
	} {
		var out strings.Builder
		err := writeUsageCSV(&out, jobs.Usage{
			By:   []jobs.Dimension{jobs.ByDay, jobs.ByProject},
			Rows: []jobs.UsageRow{{Period: "2026-12-31", Project: name, DeviceHours: 1.5, CPUHours: 1.0 / 3600}},
		})
		if want := "day,project,device_hours,cpu_hours\n2026-12-31," + want + ",1.500000,0.000278\n"; err != nil || out.String() != want {
			t.Errorf("got %q and %v, want %q", &out, err, want)
		}
	}
}
