package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
)

// failsOnBert is the script of a job for which bert is broken.
const failsOnBert = "test $HOTBAY_DEVICE_NAMES != bert"

// selftest notes each run, and fails with what is in the file of the device's name.
func (b *bench) selftest() {
	b.node.script("selftest", `cd `+b.dir+`; echo $HOTBAY_DEVICE_NAMES >>checks
		test -c $HOTBAY_DEVICE_NODES && ! cat $HOTBAY_DEVICE_NAMES 2>/dev/null`)
}

// outcome runs a job, and says where and how that has ended.
func (b *bench) outcome(script string) string {
	b.t.Helper()
	job := b.until(b.submit("--device card", script), "has ended", func(j jobs.Job) bool { return j.State.Ended() })
	return job.Last().NamedDevices() + ":" + string(job.State)
}

func TestABoardThatFailsItsCheckGetsNoJobUntilItPasses(t *testing.T) { quarantine(t, inPlainLab(t)) }

func TestMesosABoardThatFailsItsCheckGetsNoJobUntilItPasses(t *testing.T) { quarantine(t, realLab(t)) }

func quarantine(t *testing.T, l *lab) {
	b := newBench(l, "check: [DIR/selftest]")
	b.selftest()
	wantEqual(t, "a good job", b.outcome("true"), "bert:finished")
	b.ready(1, 2)
	wantEqual(t, "the checks after a success", readFile(b.dir+"/checks"), "")
	wantEqual(t, "a bad job", b.outcome("false"), "bert:failed")
	eventually(t, "its board is checked", func() bool { return readFile(b.dir+"/checks") == "bert\n" })
	b.ready(1, 2)

	must(t, os.WriteFile(b.dir+"/bert", []byte("no answer\non the UART"), 0o644))
	var queued []jobs.Job
	for range 8 {
		queued = append(queued, b.submit("--device card", failsOnBert))
	}
	var failures int
	for _, job := range queued {
		if b.until(job, "has ended", func(j jobs.Job) bool { return j.State.Ended() }).State == jobs.Failed {
			failures++
		}
	}
	wantEqual(t, "the jobs that it has failed", failures, 1)
	b.shows("bert", api.Unhealthy, "its check failed: no answer on the UART")
	wantIn(t, b.saysOnHost("devices"), "no answer on the UART")
	must(t, os.Remove(b.dir+"/bert"))
	b.shows("bert", api.Free, "")
}

func TestAnIdleBoardIsCheckedOnItsInterval(t *testing.T) {
	l := inPlainLab(t)
	b := newBench(l, "")
	b.selftest()
	must(t, os.WriteFile(b.dir+"/ernie", []byte("too hot"), 0o644))
	b.node.configure("    check: [" + b.node.path("selftest") + "]\n    check_interval: 200ms\ndevices: {" + b.ernie.ID + ": {name: ernie}}")
	b.shows("ernie", api.Unhealthy, "too hot")

	b.saysOnHost("reserve", "--device", "ernie", "--user", "nobody")
	must(t, os.Remove(b.dir+"/ernie"))
	b.shows("ernie", api.Reserved, "")
}

func TestACheckThatHangsFails(t *testing.T) {
	b := newBench(inPlainLab(t), "check: [/bin/sleep, 600]\ncheck_timeout: 100ms")
	b.outcome("false")
	b.shows("bert", api.Unhealthy, "time limit of 100ms")
}

func TestAnIdleExecutorFinishesTheCheckThatFollowsAFailure(t *testing.T) {
	h := inBest(t)
	h.configure("    check: [/bin/sh, -c, 'sleep 2; echo broken; false']\nidle_timeout: 1s")
	card := h.plug(1)
	a := h.startBare()
	a.launch(task("job", "false", the(card)))
	a.ends("job", mesos.TaskFailed, api.CauseExited)
	a.exitsCleanly()
	out, _ := output(t, h.hotbay("devices"), 0)
	wantIn(t, out, "its check failed: broken")
}

func TestABoardThatFailsWhatItsSiblingPassesIsTakenOut(t *testing.T) {
	b := newBench(inPlainLab(t), "max_failures: 2")
	outcomes := func(n int, script string) (states []string) {
		for range n {
			before := b.ready(1, 2).Agents[0].Devices
			states = append(states, b.outcome(script))
			eventually(t, "the scheduler has heard of that use", func() bool {
				cluster, err := b.Cluster(t.Context())
				return err == nil && !slices.EqualFunc(before, cluster.Agents[0].Devices, func(a, b api.Device) bool { return a.LastUsed.Equal(b.LastUsed) })
			})
		}
		return states
	}
	wantEqual(t, "a job that fails everywhere", strings.Join(outcomes(6, "false"), " "), strings.Repeat(" bert:failed ernie:failed", 3)[1:])
	wantEqual(t, "one that fails on bert", strings.Join(outcomes(3, failsOnBert), " "), "bert:failed ernie:finished bert:failed")
	b.shows("bert", api.Cordoned, "2 tasks in a row failed on it, while the same succeeded on ernie")
	b.saysOnHost("uncordon", "bert")
	b.ready(1, 2)
}
