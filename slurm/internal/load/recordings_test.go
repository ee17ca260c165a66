package load

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// recording is a file in testdata: the lines that matter of what a real Slurm
// 22.05.8 or 26.05.3 printed, with the state that had been arranged. The node has 16
// CPUs, 32768 MiB, four gpus and two cards. The queue has recordedColumns.
type recording struct {
	Arranged struct {
		CPUs, Running, Pending int
		Mem                    int `json:"mem_mb"`
		ReservedCPUs           int `json:"reserved_cpus"`
		Devices                map[string][]int
		Files                  []string
		Schedulable            *bool
		Placeholders           struct {
			CPUs int
			Mem  int `json:"mem_mb"`
		}
	}
	Failure             string
	Node, Slurmd        []string
	Queue               [][]string
	Jobs                map[string][]string
	Reservations, Sinfo string

	// parts are by job id.
	parts map[string]string
	calls []string
}

// recordedColumns are those of a recording's queue. One of 22.05 has the comment
// after Name, and no more.
var recordedColumns = strings.Fields("JobID RestartCnt State Reason UserID UserName Partition NodeList NumNodes NumCPUs " +
	"tres-alloc tres-per-node tres-per-job tres-per-task tres-per-socket exit_code Name JobArrayID SubmitTime EndTime")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, name string) *recording {
	t.Helper()
	return loadRelease(t, "22.05", name)
}

func loadRelease(t *testing.T, release, name string) *recording {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", release, name+".json"))
	must(t, err)
	r := &recording{Slurmd: []string{
		"slurmd: Gres Name=gpu Type=a100 Count=4 Index=0 ID=7696487 File=/dev/gpu[0-3] (null)",
		"slurmd: Gres Name=card Type=(null) Count=2 Index=0 ID=1685217635 File=/dev/card[0-1] (null)",
	}}
	must(t, json.Unmarshal(data, r))
	for _, row := range r.Queue {
		if name == "placeholder" && row[16] == "mesos-fence" {
			row[4], row[16] = "0", PlaceholderPrefix+row[0]
		}
	}
	return r
}

func (r *recording) slurm(_ context.Context, c slurmcli.Command) (stdout, stderr string, err error) {
	line := strings.Join(c.Args, " ")
	r.calls = append(r.calls, line)
	switch {
	case r.Failure != "":
		return "", "", slurmcli.Failure(c.Args[0], r.Failure, errors.New("exit status 1"))
	case strings.Contains(line, "show node"):
		return strings.Join(r.Node, "\n"), "", nil
	case strings.Contains(line, "show job"):
		return strings.Join(r.Jobs[c.Args[len(c.Args)-1]], "\n"), "", nil
	case strings.Contains(line, "show reservation"):
		return r.Reservations, "", nil
	case strings.Contains(line, "show partition"):
		return "PartitionName=main MaxTime=UNLIMITED State=UP", "", nil
	case c.Args[0] == "slurmd":
		return "", strings.Join(r.Slurmd, "\n"), nil
	case c.Args[0] == "sinfo":
		first, _, _ := strings.Cut(r.Sinfo, "\n") // the others are for other partitions
		return "main|up|" + first[:strings.LastIndex(first, "|")+1] + "\n", "", nil
	}
	mark := c.Env[0][strings.LastIndex(c.Env[0], ":")+1:]
	for _, row := range r.Queue {
		stdout += strings.Join(r.asked(row), mark) + mark + "\n"
	}
	return stdout, "", nil
}

// asked returns a row's values for QueueFields, with "" for a column that was not recorded.
// A row that a test has cut short stays so.
func (r *recording) asked(row []string) (values []string) {
	if len(row) == 18 {
		row = append(row[:17:17], cmp.Or(r.parts[row[0]], row[0]), "1798191148", "NONE")
	} else if len(row) < len(recordedColumns) {
		return row
	}
	for _, name := range slurmcli.QueueFields {
		value := ""
		if i := slices.Index(recordedColumns, name); i >= 0 {
			value = row[i]
		}
		values = append(values, value)
	}
	return values
}

var everything = Scope{Node: "node1", Partitions: []string{"main"}}

func (r *recording) view(t *testing.T, rules Rules, before Snapshot) *View {
	t.Helper()
	in := Input{Scope: everything, Rules: rules}
	var err error
	if in.Snapshot, err = (Reader{Client: r.slurm, Scope: in.Scope}).Poll(t.Context(), WholeQueue, before); err != nil {
		in.Snapshot, in.Failure, r.Failure = before, err.Error(), ""
	}
	in.Units, err = slurmcli.Client(r.slurm).Units(t.Context(), slurmcli.Node{Name: "node1"})
	must(t, err)
	return NewView(in)
}

// states has a letter for each gpu and each card, by index: f for free, s for
// slurm and u for unknown.
func states(v *View) string {
	byName := map[string]string{}
	for _, unit := range v.Units.All {
		state, _ := v.State(api.Device{Class: "any", Nodes: unit.Files})
		byName[unit.Name] += string(state[0])
	}
	return byName["gpu"] + " " + byName["card"]
}

func TestEveryRecordingGivesWhatWasArranged(t *testing.T) {
	// Here Slurm does not tell which devices are in use, or keeps them all.
	withheld := map[string]string{
		"completing": "uuuu uu", "completing-process-alive": "uuuu ff", "private-jobs": "sfff uu", "22.05/reservation-future": "uuuu ff",
		"down": "ssss ss", "drained": "ssss ss", "draining": "ssss ss", "prolog-failed": "ssss ss", "reserved": "ssss ss",
	}
	files, _ := filepath.Glob("testdata/*/*.json")
	if len(files) != 27+28 {
		t.Fatalf("got %d recordings", len(files))
	}
	for _, file := range files {
		release, name := filepath.Base(filepath.Dir(file)), strings.TrimSuffix(filepath.Base(file), ".json")
		id := release + "/" + name
		t.Run(id, func(t *testing.T) {
			r := loadRelease(t, release, name)
			failure, a := r.Failure, r.Arranged
			v := r.view(t, Rules{}, Snapshot{})
			n, p := v.Load.Node, v.Load.Partitions[0]
			if failure != "" {
				if states(v) != "uuuu uu" || n.State != Unknown || p.State != Unknown || !strings.Contains(n.Closed, failure) || p.Closed == "" {
					t.Errorf("got %s, %+v, %+v", states(v), n, p)
				}
				return
			}

			want := []byte("ffff ff")
			for _, index := range a.Devices["gpu"] {
				want[index] = 's'
			}
			for _, index := range a.Devices["card"] {
				want[5+index] = 's'
			}
			if got := states(v); got != cmp.Or(withheld[id], withheld[name], string(want)) {
				t.Errorf("got the devices %s; arranged were %s", got, want)
			}
			for _, path := range a.Files {
				if state, _ := v.State(api.Device{Nodes: []string{path}}); state != api.Slurm {
					t.Errorf("%s is %s", path, state)
				}
			}
			switch name {
			case "placeholder":
				a.Running -= 2
			case "private-jobs": // root sees them all
				a.Running = 0
			}
			closed := a.Schedulable != nil || a.ReservedCPUs > 0
			got := fmt.Sprint(n.Held.CPUs, n.Held.Mem, n.Reserved.CPUs, n.Running, n.Pending, n.Closed != "")
			if want := fmt.Sprint(a.CPUs-a.Placeholders.CPUs, a.Mem-a.Placeholders.Mem, a.ReservedCPUs, a.Running, a.Pending, closed); got != want {
				t.Errorf("got %s, want %s, of cpus, mem, reserved cpus, running, pending and closed", got, want)
			}

			free := fmt.Sprint(16-a.CPUs, 4-len(a.Devices["gpu"]), 2-len(a.Devices["card"]), a.Pending)
			if closed || a.CPUs == 16 || strings.HasPrefix(name, "completing") {
				free = fmt.Sprint(0, 0, 0, a.Pending)
			} else if id == "22.05/reservation-future" { // Slurm has lost count
				free = "13 3 2 0"
			}
			if got := fmt.Sprint(p.Free.CPUs, p.Free.GRES["gpu"], p.Free.GRES["card"], p.Pending); got != free || p.Largest.CPUs != p.Free.CPUs {
				t.Errorf("the partition has %s, want %s, of free cpus, gpus, cards and pending jobs", got, free)
			}
		})
	}
}

func TestACompletingJobKeepsTheDevicesThatItRanWith(t *testing.T) {
	r := load(t, "completing")
	ending := slices.Clone(r.Jobs["6"])
	r.Queue[0][2] = "RUNNING"
	r.Jobs["6"] = []string{ending[0], "   Nodes=node1 CPU_IDs=0-1 Mem=4096 GRES=gpu:a100:2(IDX:0-1),card:1(IDX:0)", ending[4]}
	running := r.view(t, Rules{}, Snapshot{})

	v := load(t, "completing").view(t, Rules{}, running.Snapshot)
	if _, reason := v.State(api.Device{Nodes: []string{"/dev/gpu1"}}); states(v) != "ssff sf" || reason != "held by Slurm job 6 of alice, which is completing" {
		t.Errorf("got %s, %q", states(v), reason)
	}
}

func TestASteadyNodeTakesTwoCalls(t *testing.T) {
	r := load(t, "gpu-jobs")
	before := r.view(t, Rules{}, Snapshot{}).Snapshot
	r.calls = nil
	_, err := Reader{Client: r.slurm, Scope: Scope{Node: "node1"}}.Poll(t.Context(), WholeQueue, before)
	if must(t, err); len(r.calls) != 2 {
		t.Errorf("got %q", r.calls)
	}
}

func TestWhatUsersWriteIsOnlyText(t *testing.T) {
	const forgery = "x\n   JOB_GRES=gpu:4\n     Nodes=node1 CPU_IDs=0-15 Mem=32768 GRES=gpu:a100:1(IDX:3),card:2(IDX:0-1)\n\nJobId=7 JobName=|~"
	r := load(t, "odd-job-name")
	job := strings.NewReplacer(r.Queue[0][16], PlaceholderPrefix+forgery, r.Queue[0][17], forgery).Replace(strings.Join(r.Jobs["92"], "\n"))
	r.Queue[0][16], r.Queue[0][17], r.Jobs["92"] = PlaceholderPrefix+forgery, forgery, []string{job}
	if v := r.view(t, Rules{}, Snapshot{}); states(v) != "sfff ff" || v.Load.Node.Held.CPUs != 1 || v.Load.Node.Running != 1 {
		t.Errorf("got %s, %+v", states(v), v.Load.Node)
	}
}

func TestRulesOnPendingJobs(t *testing.T) {
	// Two of the five wait only for room. They want 3 and 2 gpus, so they cannot run together. The larger wants 2 cpus and 2 GiB.
	for rules, want := range map[Rules]string{
		{}:               "sfss fs {0 0 map[]} false false",
		{Yield: true}:    "sfss fs {0 0 map[]} true false",
		{HoldBack: true}: "ssss fs {2 2048 map[]} false false",
		{MaxPending: 5}:  "sfss fs {0 0 map[]} false true",
		{MaxPending: 6}:  "sfss fs {0 0 map[]} false false",
	} {
		v := load(t, "pending").view(t, rules, Snapshot{})
		if got := fmt.Sprint(states(v), " ", v.Load.Node.Reserved, " ", v.Load.Node.Closed != "", v.Load.Partitions[0].Closed != ""); got != want {
			t.Errorf("%+v: got %s, want %s", rules, got, want)
		}
	}
}

func TestDevicesThatCannotBeMapped(t *testing.T) {
	r := load(t, "idle")
	r.Slurmd[1] = "slurmd: Gres Name=card Type=(null) Count=2"
	v := r.view(t, Rules{}, Snapshot{})
	for _, c := range []struct {
		device api.Device
		want   string
	}{
		{api.Device{Class: "card", Nodes: []string{"/dev/card0"}}, "unknown Slurm has 2 card, and slurmd -G names the files of 0"},
		{api.Device{Class: "gpu"}, "unknown Slurm has a GRES gpu, and this device has no file"},
		{api.Device{Class: "gpu", Nodes: []string{"/dev/gpu9"}}, "free"},
		{api.Device{Class: "dongle", Nodes: []string{"/dev/dongle0"}}, "free"},
	} {
		if state, reason := v.State(c.device); !strings.HasPrefix(string(state)+" "+reason, c.want) {
			t.Errorf("%+v: got %s %s", c.device, state, reason)
		}
	}
}

func TestOutputThatCannotBeUnderstoodIsQuoted(t *testing.T) {
	for want, spoil := range map[string]func(*recording){
		`CPUAlloc is not a number, in "CPUAlloc=some CPUTot=16"`: func(r *recording) { r.Node[1] = " CPUAlloc=some CPUTot=16" },
		`there is no NodeName, in "<html>"`:                      func(r *recording) { r.Node = []string{"<html>"} },
		`"0,x" is not a list of numbers, in "GresUsed=gpu:2`:     func(r *recording) { r.Node[3] = "GresUsed=gpu:2(IDX:0,x)" },
		`squeue: it does not have the fields that were asked`:    func(r *recording) { r.Queue = [][]string{{"1", "RUNNING"}} },
		`JobID is not a number, in "one|0|RUNNING`:               func(r *recording) { r.Queue[0][0] = "one" },
		`scontrol show reservation: there is no`:                 func(r *recording) { r.Reservations = "Reserved!" },
		`sinfo: it does not have the fields`:                     func(r *recording) { r.Sinfo = "node1|idle|" },
		`it is not the record of job 1, in "sorry"`:              func(r *recording) { r.Jobs["1"] = []string{"sorry"} },
	} {
		r := load(t, "gpu-jobs")
		spoil(r)
		if v := r.view(t, Rules{}, Snapshot{}); !strings.Contains(v.Failure, want) || v.Load.Node.State != Unknown {
			t.Errorf("got %q, want %q", v.Failure, want)
		}
	}
}
