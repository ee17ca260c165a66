package jobcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/spelling"
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/internal/show"
)

const (
	maxEach = 200
	// outTimeout is how long a job of --each waits for a device that has gone out of service.
	outTimeout = 30 * time.Second
)

// each is "hotbay run --each".
type each struct {
	cmd     *cobra.Command
	client  *jobs.Client
	files   *jobFiles
	stop    *signals
	asJSON  bool
	targets []*target
	// mu guards the targets' results, and keeps lines of output whole.
	mu sync.Mutex
}

func (e *each) run(ctx context.Context, request jobs.Request, detach bool) error {
	cluster, err := e.client.Cluster(ctx)
	if err != nil {
		return err
	}
	for _, a := range cluster.Agents {
		if a.Unavailable != "" {
			cmdutil.Remark(e.cmd, fmt.Sprintf("%s takes no job now, and may have devices that are left out: %s", a.Hostname, a.Unavailable))
		}
	}
	switch e.targets = findTargets(cluster, request); {
	case len(e.targets) == 0:
		return fmt.Errorf("no device fits; %ssee hotbay devices", spelling.Suggest(request.Devices[0].Class, otherClasses(cluster, request.Devices[0].Class)))
	case len(e.targets) > maxEach:
		return fmt.Errorf("%d devices fit, and the limit of --each is %d", len(e.targets), maxEach)
	}
	if _, err := runUntilAborted(e.stop, "some jobs may be queued", func() (jobs.Job, error) { return jobs.Job{}, e.submit(ctx, request) }); err != nil {
		e.killAll(ctx)
		return err
	} else if detach {
		return e.printIDs()
	}
	if _, err := runUntilAborted(e.stop, "some jobs may still be running", func() (jobs.Job, error) { return jobs.Job{}, e.attend(ctx) }); err != nil {
		return err
	}
	return e.sumUp()
}

// submit queues a job for each target that is in service. The first sends the files.
func (e *each) submit(ctx context.Context, request jobs.Request) error {
	for _, t := range e.targets {
		if t.Result != "" {
			continue
		} else if e.stop.signal() != 0 {
			return context.Canceled
		}
		there, err := api.ParseConstraint("id=" + t.agentID)
		if err != nil {
			return err
		}
		own := request
		own.Where, own.Devices = append(slices.Clip(request.Where), there), slices.Clone(request.Devices)
		own.Devices[0].IDs = []string{t.ID}
		var job jobs.Job
		if own.Files == "" {
			job, err = submitWithFiles(ctx, e.cmd, e.client, own, e.files)
		} else {
			job, err = submit(ctx, e.cmd, e.client, own)
		}
		if err != nil {
			return err
		}
		request.Files = job.Files
		e.mu.Lock()
		t.Job = &job
		e.mu.Unlock()
	}
	return nil
}

// open returns the targets whose jobs have not ended.
func (e *each) open() map[*target]jobs.ID {
	e.mu.Lock()
	defer e.mu.Unlock()
	ids := map[*target]jobs.ID{}
	for _, t := range e.targets {
		if t.Job != nil && t.Result == "" {
			ids[t] = t.Job.ID
		}
	}
	return ids
}

func (e *each) killAll(ctx context.Context) {
	for _, id := range e.open() {
		if _, err := e.client.Kill(ctx, id, jobs.KillRequest{Interrupt: e.stop.signal() == syscall.SIGINT}); err != nil {
			cmdutil.Remark(e.cmd, fmt.Sprintf("cannot kill job %d: %v", id, err))
		}
	}
}

// attend returns when every job has ended. A signal, or output that cannot be written, kills them.
func (e *each) attend(ctx context.Context) error {
	watching, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go e.watchDevices(watching)
	go func() {
		select {
		case <-e.stop.asked:
			e.killAll(ctx)
		case <-watching.Done():
		}
	}()
	var following sync.WaitGroup
	for t := range e.open() {
		following.Go(func() {
			if err := e.follow(ctx, t); errors.As(err, new(writeError)) {
				stop(err)
			}
		})
	}
	context.AfterFunc(watching, func() { e.killAll(ctx) })
	following.Wait()
	return context.Cause(watching)
}

func (e *each) follow(ctx context.Context, t *target) error {
	job, err := labelled{e.cmd, e.client, e.files, e.asJSON, &e.mu}.follow(ctx, t.label, *t.Job)
	e.mu.Lock()
	defer e.mu.Unlock()
	t.Job = &job
	switch {
	case t.Result != "":
	case err != nil:
		t.Result, t.Detail = string(jobs.Failed), err.Error()
	default:
		t.Result, t.Detail = string(job.State), job.Reason
	}
	return err
}

// watchDevices takes a job out of the queue when its device has been out of service for a while.
func (e *each) watchDevices(ctx context.Context) {
	outSince := map[*target]time.Time{}
	for wake.Sleep(ctx, time.Second) {
		cluster, err := e.client.Cluster(ctx)
		if err != nil {
			continue
		}
		for t, id := range e.open() {
			d := api.Device{State: api.Missing, Reason: "it is not plugged in"}
			if i := slices.IndexFunc(cluster.Agents, func(a jobs.Agent) bool { return a.ID == t.agentID }); i < 0 {
				d.Reason = "its agent has gone"
			} else if found, has := (api.Report{Devices: cluster.Agents[i].Devices, Missing: cluster.Agents[i].Missing}).Find(t.ID); has {
				d = found
			}
			if !isOut(d) {
				delete(outSince, t)
			} else if outSince[t] = cmp.Or(outSince[t], time.Now()); time.Since(outSince[t]) >= outTimeout {
				e.giveUp(ctx, t, id, d)
			}
		}
	}
}

func (e *each) giveUp(ctx context.Context, t *target, id jobs.ID, d api.Device) {
	if job, err := e.client.Job(ctx, id); err != nil || job.State != jobs.Waiting {
		return
	}
	if _, err := e.client.Kill(ctx, id, jobs.KillRequest{}); err == nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		t.Result, t.Detail = string(d.State), d.Reason
	}
}

func (e *each) printIDs() error {
	for _, t := range e.targets {
		if t.Job == nil {
			cmdutil.Remark(e.cmd, fmt.Sprintf("%s is %s: %s", t.label, t.Result, t.Detail))
		} else if t.Result = string(t.Job.State); !e.asJSON {
			fmt.Fprintln(e.cmd.OutOrStdout(), t.Job.ID)
		}
	}
	if e.asJSON {
		return e.printJSON()
	}
	return nil
}

func (e *each) printJSON() error {
	return cmdutil.PrintJSON(e.cmd, struct {
		Devices []*target `json:"devices"`
	}{e.targets})
}

// sumUp fails unless the job has finished on every device that is not cordoned, and on one at least.
func (e *each) sumUp() (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	rows := [][]string{{"DEVICE", "AGENT", "RESULT", "JOB", "DETAIL"}}
	counts := map[string]int{}
	for _, t := range e.targets {
		row := []string{t.label, t.Agent, t.Result, "", t.Detail}
		if t.Job != nil {
			row[3] = fmt.Sprint(t.Job.ID)
		}
		rows = append(rows, row)
		counts[t.Result]++
	}
	if e.asJSON {
		err = e.printJSON()
	} else {
		err = show.Table(e.cmd.OutOrStdout(), rows)
	}
	finished, due := counts[string(jobs.Finished)], len(e.targets)-counts[string(api.Cordoned)]
	switch {
	case err != nil:
		return err
	case e.stop.signal() != 0:
		return cmdutil.ExitStatus{Code: statusSignalled + int(e.stop.signal())}
	case finished < max(due, 1):
		return cmdutil.ExitStatus{Code: 1, Err: fmt.Errorf("the job has succeeded on %d of %d devices", finished, len(e.targets))}
	default:
		return nil
	}
}
