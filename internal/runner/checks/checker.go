package checks

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/plugin"
	"github.com/hotbay/hotbay/internal/leaf/size"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/runner/nvidia"
	"github.com/hotbay/hotbay/internal/runner/power"
)

const (
	// Checks share half of the executor's own memory. There is one at a time for each
	// memoryPerSlot of that, up to maxSlots.
	memoryPerSlot = 64 * size.MiB
	maxSlots      = 8
	maxPids       = 256
	// retryPause follows a check that could not get its device, or record its result.
	retryPause = 5 * time.Second
	// idlePause is how soon an edit of the config counts, if it changes no report.
	idlePause = 30 * time.Second
	// reasonSize is how much of the end of a check's output is kept.
	reasonSize = 400
)

// Checker runs each check as a task on its device, as the executor's own user.
type Checker struct {
	// Runner is the checker's alone.
	Runner *runner.Runner
	// Holder has no task.
	Holder api.Holder
	// Memory is the executor's own, in bytes. 0 is no limit.
	Memory int64
	// Awaited counts the running checks that follow a task's failure.
	Awaited *atomic.Int32
}

// Run returns when ctx has ended, and its checks with it. Those are due again.
func (c Checker) Run(ctx context.Context) {
	defer c.Runner.Wait()
	launching, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	running, ended := map[string]*check{}, make(chan *check)
	paused := map[string]time.Time{}
	for ctx.Err() == nil {
		_, changed := c.Runner.Registry.Snapshot()
		due, next := c.Runner.Registry.Upkeep().DueChecks()
		wait := min(time.Until(cmp.Or(next, time.Now().Add(idlePause))), idlePause)
		for _, d := range due {
			if left := time.Until(paused[d.Device.ID]); left > 0 {
				wait = min(wait, left)
			} else if running[d.Device.ID] == nil && len(running) < c.slots() {
				delete(paused, d.Device.ID)
				running[d.Device.ID] = c.launch(launching, d, ended)
			}
		}
		select {
		case k := <-ended:
			delete(running, k.device)
			if k.afterFailure {
				c.Awaited.Add(-1)
			}
			if !k.recorded {
				paused[k.device] = time.Now().Add(retryPause)
			}
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	for _, k := range running {
		k.task.Stop(runner.Killed.For(api.CauseShutdown, "the executor is exiting"), 0)
	}
	for range running {
		<-ended
	}
}

func (c Checker) slots() int {
	if c.Memory == 0 {
		return maxSlots
	}
	return int(min(max(c.Memory/2/memoryPerSlot, 1), maxSlots))
}

func (c Checker) launch(ctx context.Context, due devicemgr.DueCheck, ended chan<- *check) *check {
	k := &check{registry: c.Runner.Registry, device: due.Device.ID, afterFailure: due.AfterFailure, ended: ended}
	if k.afterFailure {
		c.Awaited.Add(1)
	}
	limits := cgroup.Limits{Memory: c.Memory / 2 / int64(c.slots()), Pids: maxPids}
	spec := runner.Spec{
		ID: "check-" + due.Device.NameOrID(), User: strconv.Itoa(os.Geteuid()), Limits: limits, TimeLimit: &due.Timeout,
		Command: runner.Program{Path: due.Command[0], Args: due.Command},
		Hooks:   []runner.Hook{k, nvidia.Hook{Confined: c.Runner.Machine.Enforces().Devices}, &power.Hook{Upkeep: c.Runner.Registry.Upkeep()}},
		Want: devicemgr.Want{
			Holder: c.Holder, ForCheck: true, Mem: float64(limits.Memory) / size.MiB,
			Requests: []api.Request{{Class: due.Device.Class, IDs: []string{due.Device.ID}}},
		},
	}
	spec.Want.Holder.Task = spec.ID
	k.task = runner.NewTask(spec, k)
	c.Runner.Launch(ctx, []*runner.Task{k.task})
	return k
}

// check is one run. It is its task's hook and listener.
type check struct {
	runner.NopHook
	registry     *devicemgr.Registry
	device       string
	afterFailure bool
	task         *runner.Task
	ended        chan<- *check

	// output is nil until the command is about to start. It then delivers the end of that.
	output   chan string
	reader   *os.File
	recorded bool
}

func (k *check) Notify(runner.Update) <-chan struct{} { return nil }

// Ended deals with a check that has been refused. Where Slurm cannot hand out that one
// device, no check ever runs, so the device is not kept waiting for one.
func (k *check) Ended(result runner.Result) {
	if result.State == runner.Invalid && !k.recorded {
		k.registry.SetProblem("checks", fmt.Errorf("%s cannot be checked: %w", k.device, result))
		k.recorded = result.Cause == api.CauseSlurmRefused && k.registry.Upkeep().NoteCheck(context.Background(), k.device, "") == nil
	}
	k.ended <- k
}

func (k *check) Prestart(e *runner.Execution) (err error) {
	if err := plugin.Trusted(e.Command.Path); err != nil {
		return err
	} else if k.reader, e.Stdout, err = os.Pipe(); err != nil {
		return err
	}
	e.Stderr = e.Stdout
	k.output = make(chan string, 1)
	go func() {
		var end tail
		_, _ = io.Copy(&end, k.reader) // what has come is all there is
		k.output <- strings.Join(strings.Fields(strings.ToValidUTF8(string(end), "")), " ")
	}()
	return nil
}

// Destroyed records the result before the device is released.
func (k *check) Destroyed(ctx context.Context, e *runner.Execution, result runner.Result) runner.Result {
	var output string
	if k.output != nil {
		_ = e.Stdout.Close()
		_ = k.reader.SetReadDeadline(time.Now().Add(time.Second)) // a process may have escaped
		output = <-k.output
		_ = k.reader.Close()
	}
	var failure string
	switch {
	case result.State == runner.Killed, result.State == runner.Dropped:
		return result
	case result.State == runner.Finished:
	case result.Cause == api.CauseExited:
		failure = cmp.Or(output, result.Message)
	default:
		failure = strings.TrimSuffix(result.Message+": "+output, ": ")
	}
	err := k.registry.Upkeep().NoteCheck(ctx, k.device, failure)
	k.registry.SetProblem("checks", err)
	k.recorded = err == nil
	return result
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(len(*t)-reasonSize, 0):]
	return len(p), nil
}
