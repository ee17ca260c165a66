package e2e

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

func (s *service) usage(flags string) (usage jobs.Usage) {
	s.t.Helper()
	must(s.t, json.Unmarshal([]byte(today().ask(s, "usage --json "+flags)), &usage))
	return usage
}

// wantUsageOf compares the scheduler's sums with those jobs' attempts, which must be all that have run.
func (s *service) wantUsageOf(ended ...jobs.Job) {
	s.t.Helper()
	var deviceHours, cpuHours float64
	for _, job := range ended {
		for _, attempt := range job.Attempts {
			hours := attempt.Ended.Sub(attempt.Started).Hours()
			deviceHours += hours * float64(len(attempt.Devices))
			cpuHours += hours * job.CPUs
		}
	}
	rows := s.usage("--by user").Rows
	if len(rows) != 1 || math.Abs(rows[0].DeviceHours-deviceHours) > 1e-9 || math.Abs(rows[0].CPUHours-cpuHours) > 1e-9 {
		s.t.Errorf("got %+v, want %g device-hours and %g CPU-hours", rows, deviceHours, cpuHours)
	}
}

func TestUsageAgreesWithWhatRanAcrossCrashes(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	n := l.plainNode("only")
	n.plug(1)
	n.plug(2)
	s := l.schedule("lab", l.policy("projects: {'007': {members: [ME]}}")...)
	long := s.reaches(s.submit("--project 007 --device card:2 --cpus 2", l.gated("long")), jobs.Running)
	if rows := s.usage("--class card").Rows; len(rows) != 1 || rows[0].Project != "007" || rows[0].DeviceHours <= 0 {
		t.Errorf("while it runs: %+v", rows)
	}
	l.open("long")
	all := []jobs.Job{long}
	for range 3 {
		all = append(all, s.submit("--device card", "true"), s.submit("--cpus 0.5", "true"))
		s.crash()
		s.start()
	}
	for i, job := range all {
		all[i] = s.reaches(job, jobs.Finished)
	}
	s.wantUsageOf(all...)
	s.crash()
	s.start()
	s.wantUsageOf(all...)

	wantIn(t, today().ask(s, "usage"), "USER", "DEVICE-HOURS", "007", "card")
	table, err := csv.NewReader(strings.NewReader(today().ask(s, "usage --by project,class --csv"))).ReadAll()
	must(t, err)
	wantEqual(t, "the heading", fmt.Sprint(table[0]), "[project class device_hours cpu_hours]")
	wantEqual(t, "the last row", fmt.Sprint(table[len(table)-1][:2]), "['007 card]")
	_, refusal := output(t, s.hotbay("usage", "--by", "week"), 1)
	wantIn(t, refusal, `--by: "week" is not user`)
}

func TestADamagedQueueIsRefusedSalvagedAndRestored(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	l.plainNode("only").plug(1)
	s := l.schedule("lab")
	dir, backup := filepath.Join(l.dir, "lab"), filepath.Join(l.dir, "backup.db")
	running := s.reaches(s.submit("--retries 0 --device card", l.gated("running")), jobs.Running)
	waiting := s.waits(s.submit("--device card", l.noted("waiting")), "held by")
	array := s.reaches(s.submit("--array 1-3%1 --cpus 0.1", forever), jobs.Running)
	wantIn(t, today().ask(s, "backup "+backup), "has 4 jobs")
	doomed := s.waits(s.submit("--device card", "echo precious"), "held by")
	for args, want := range map[string]string{"salvage --state-dir " + dir: "stop it first", "backup " + dir + "/queue.db": "is in use"} {
		_, refusal := output(t, s.hotbay(strings.Fields(args)...), 1)
		wantIn(t, refusal, want)
	}

	s.crash()
	data := []byte(readFile(dir + "/queue.db"))
	must(t, os.WriteFile(dir+"/queue.db", bytes.ReplaceAll(data, []byte("precious"), []byte("pracious")), 0o600))
	_, refusal := output(t, s.hotbay(s.flags...), 1)
	wantIn(t, refusal, "job 7 is damaged", "hotbay salvage")
	said, _ := output(t, s.hotbay("salvage", "--dry-run", "--state-dir", dir), 1)
	wantIn(t, said, "Lost: 1 job (7)", "nothing was changed")
	wantIn(t, today().ask(s, "salvage --state-dir "+dir), "Lost: 1 job (7)", "has 4 jobs")
	s.start()
	s.waits(waiting, "held by")
	later := s.reaches(s.submit("", "true"), jobs.Finished)

	s.crash()
	wantIn(t, today().ask(s, "restore "+backup+" --kill-waiting --state-dir "+dir), "has 4 jobs", "will kill 3 waiting jobs")
	s.start()
	s.reaches(waiting, jobs.Killed)
	s.until(array, "has lost its waiting points", func(j jobs.Job) bool { return j.Progress == jobs.Progress{Total: 3, Running: 1, Killed: 2} })
	l.open("running")
	s.reaches(running, jobs.Finished)
	if last := s.submit("", "true"); later.ID <= doomed.ID || last.ID <= later.ID {
		t.Errorf("the ids were %d, %d and %d", doomed.ID, later.ID, last.ID)
	}
	wantEqual(t, "the starts", strings.Join(l.journal(), " "), "running")
}

func TestJobsAreKilledOnAFullDisk(t *testing.T) {
	const diskSize = 6 << 20
	l := fakeLab(t, fakemaster.Options{})
	dir := filepath.Join(l.dir, "lab")
	must(t, os.Mkdir(dir, 0o700))
	if err := unix.Mount("none", dir, "tmpfs", 0, fmt.Sprint("size=", diskSize)); err != nil {
		t.Skip("needs to mount a tmpfs:", err)
	}
	defer unix.Unmount(dir, unix.MNT_DETACH) //nolint:errcheck // else the lab cannot remove its folder, and says so
	l.plainNode("only").plug(1)
	s := l.schedule("lab")
	running := s.reaches(s.submit("--device card", forever), jobs.Running)
	next := s.waits(s.submit("--device card", "true"), "held by")
	if err := os.WriteFile(dir+"/filler", make([]byte, diskSize), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatal("the disk is not full:", err)
	}
	var large []jobs.Job
	for {
		request := jobs.Request{Command: []string{"echo", strings.Repeat("x", 100_000)}, Devices: running.Devices, CPUs: 1, Mem: 1}
		job, err := s.Submit(context.Background(), request)
		if err != nil {
			wantEqual(t, "the status", jobs.StatusOf(err), 507)
			wantIn(t, err.Error(), "the scheduler's disk is full")
			break
		}
		large = append(large, job)
	}

	s.crash()
	s.start()
	s.kill(running)
	s.waits(next, "disk is full")
	for _, job := range large {
		s.kill(job)
	}
	today().ask(s, "backup "+l.dir+"/backup.db")
	must(t, os.Remove(dir+"/filler"))
	must(t, unix.Mount("", dir, "", unix.MS_REMOUNT, "size=32m"))
	s.reaches(next, jobs.Finished)
	s.reaches(s.submit("", "true"), jobs.Finished)
}
