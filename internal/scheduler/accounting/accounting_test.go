package accounting

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
)

// midnight is between November and December.
var midnight = time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)

// ran takes hours from midnight.
func ran(request jobs.Request, from, to int) Run {
	at := func(hours int) time.Time { return midnight.Add(time.Duration(hours) * time.Hour) }
	return RunOf(&jobs.Job{Request: request, Submitted: at(-100)}, jobs.Attempt{Started: at(from), Ended: at(to)})
}

func report(t *testing.T, ledger Ledger, parameters string, running ...Run) string {
	t.Helper()
	values, _ := url.ParseQuery(parameters)
	query, err := jobs.ParseUsageQuery(values)
	if err != nil {
		return err.Error()
	}
	var rows []string
	for _, row := range ledger.Report(query, running, midnight.Add(30*time.Hour)).Rows {
		rows = append(rows, strings.Join(strings.Fields(strings.Trim(fmt.Sprint(row), "{}")), " "))
	}
	return strings.Join(rows, "; ")
}

func TestUsageIsSplitAndSelected(t *testing.T) {
	ledger, _ := Ledger{}.Charge([]Run{
		ran(jobs.Request{User: "alice", Project: "vision", CPUs: 4, Devices: []api.Request{{Class: "gpu", Count: new(2)}, {Class: "fpga"}, {Class: "gpu"}}}, -1, 2),
		ran(jobs.Request{User: "bob", CPUs: 0.5}, 24, 28),
	})
	for parameters, want := range map[string]string{
		"":                              "alice vision fpga 3 3; alice vision gpu 9 9; bob 0 2",
		"by=user":                       "alice 12 12; bob 0 2",
		"by=day":                        "2026-11-30 4 4; 2026-12-01 8 8; 2026-12-02 0 2",
		"by=month,project":              "2026-11 vision 4 4; 2026-12 0 2; 2026-12 vision 8 8",
		"by=day&class=gpu":              "2026-11-30 3 3; 2026-12-01 6 6",
		"by=user&user=bob":              "bob 0 2",
		"by=user&project=vision":        "alice 12 12",
		"by=user&from=2026-12-01":       "alice 8 8; bob 0 2",
		"by=user&to=2026-11-30":         "alice 4 4",
		"by=user&to=2026-12-30":         "alice 8 8; bob 0 2",
		"from=2030-01-01":               "",
		"from=2026-12-02&to=2026-12-01": "from: 2026-12-02 is after 2026-12-01",
		"to=yesterday":                  `to: "yesterday" is not a date such as 2026-12-31`,
		"by=week":                       `by: "week" is not user, project, class, day or month`,
		"by=day,month":                  "by: give day or month, not both",
	} {
		if got := report(t, ledger, parameters); got != want {
			t.Errorf("%s:\ngot  %s\nwant %s", parameters, got, want)
		}
	}
}

func TestSlurmsOptionsForGPUsCount(t *testing.T) {
	for want, options := range map[string]map[string]string{
		"0 2":       nil,
		"gpu 3 2":   {"gpus": "3"},
		"gpu 6 2":   {"gpus-per-node": "a100:2,v100:1"},
		"gpu 10 5":  {"gpus-per-task": "2", "ntasks": "5"},
		"gpu 4 2":   {"gpus-per-socket": "1", "sockets-per-node": "2"},
		"gpu 4 32":  {"gpus": "a100:4", "gpus-per-node": "2", "cpus-per-gpu": "8"},
		"gpu 12 24": {"gpus": "12", "ntasks-per-gpu": "2"},
	} {
		ledger, _ := Ledger{}.Charge([]Run{ran(jobs.Request{Slurm: &api.SlurmJob{Nodes: 2, Options: options}}, 0, 1)})
		if got := report(t, ledger, "by=class&from=1980-01-01"); got != want {
			t.Errorf("%v: got %q, want %q", options, got, want)
		}
	}
}

func TestWhatARunCountsFor(t *testing.T) {
	plain := jobs.Request{CPUs: 1}
	inSlurm := jobs.Request{CPUs: jobs.HeadCPUs, Slurm: &api.SlurmJob{
		Nodes: 2, CPUs: 3, GRES: []string{"gpu:a100:2", "fpga:u250"}, Options: map[string]string{"ntasks-per-node": "2"},
	}}
	for want, run := range map[string]Run{
		"fpga 2 4; gpu 4 8": ran(inSlurm, 0, 1),
		"":                  ran(plain, 2, 1),        // the host's clock has gone back
		"0 101":             ran(plain, -400_000, 1), // it had not been set
	} {
		ledger, _ := Ledger{}.Charge([]Run{run})
		if got := report(t, ledger, "by=class&from=1980-01-01"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	running := RunOf(&jobs.Job{Request: plain}, jobs.Attempt{Started: midnight})
	if got := report(t, Ledger{}, "by=day", running); got != "2026-12-01 0 24; 2026-12-02 0 6" {
		t.Errorf("got %s", got)
	}
}

func TestALedgerNeverChanges(t *testing.T) {
	run := ran(jobs.Request{CPUs: 1}, -1, 1)
	once, _ := Ledger{}.Charge([]Run{run})
	twice, _ := once.Charge([]Run{run})
	trimmed, forgotten := twice.Trim(1)
	late, _ := trimmed.Charge([]Run{run})
	for want, ledger := range map[string]Ledger{
		"2026-11-30 0 1; 2026-12-01 0 1": once, "2026-11-30 0 2; 2026-12-01 0 2": twice, "2026-12-01 0 2": trimmed, "2026-12-01 0 3": late,
	} {
		if got := report(t, ledger, "by=day"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if len(forgotten) != 1 || late.size != 1 {
		t.Errorf("%v are forgotten, and %d left", forgotten, late.size)
	}
}
