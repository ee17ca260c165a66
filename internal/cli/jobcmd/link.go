package jobcmd

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// link is a verb's way to one job.
type link struct {
	cmd    *cobra.Command
	client *jobs.Client
	id     jobs.ID
}

// linkTo looks up the job that an argument names.
func linkTo(cmd *cobra.Command, connect cmdutil.Connector, arg string) (link, jobs.Job, error) {
	id, err := jobs.ParseID(arg)
	if err != nil {
		return link{}, jobs.Job{}, err
	}
	client, err := connect()
	if err != nil {
		return link{}, jobs.Job{}, err
	}
	job, err := client.Job(cmd.Context(), id)
	return link{cmd, client, id}, job, err
}

var errOldScheduler = errors.New("the scheduler is too old for input, files and sessions")

// open returns a stream to the latest attempt, which lasts until ctx ends. It waits for the job to start.
func (l link) open(ctx context.Context, kind api.StreamKind) (io.ReadWriteCloser, error) {
	for said := ""; ; {
		stream, err := l.client.Open(ctx, l.id, 0, kind)
		switch status := jobs.StatusOf(err); {
		case err == nil:
			context.AfterFunc(ctx, func() { _ = stream.Close() })
			return stream, nil
		case status == http.StatusNotFound && kind != api.StreamInput:
			return nil, errOldScheduler // the job is there, so it is the route that is not
		case status != http.StatusConflict:
			return nil, err
		case err.Error() != said && kind != api.StreamInput: // a follower says that
			said = err.Error()
			cmdutil.Remark(l.cmd, said)
		}
	}
}

// kill keeps trying for a while, in case the scheduler is restarting.
func (l link) kill(ctx context.Context, interrupt bool) {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(cmdutil.PollInterval) {
		if _, err := l.client.Kill(ctx, l.id, jobs.KillRequest{Interrupt: interrupt}); err == nil || isRefusal(err) {
			return
		}
	}
}

// mayPass reports whether a stream that could not be opened may be so later.
func mayPass(err error) bool {
	status := jobs.StatusOf(err)
	return status == 0 && !errors.Is(err, errOldScheduler) || status == http.StatusTooManyRequests ||
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented
}

// keepAlive sends heartbeats until ctx ends, if the job needs them. Several may be lost in a row.
func (l link) keepAlive(ctx context.Context, job jobs.Job) {
	interval := min(time.Duration(job.ClientTimeout)/5, time.Minute)
	for interval > 0 && ctx.Err() == nil {
		next := time.Now().Add(interval)
		beat, cancel := context.WithTimeout(ctx, 2*interval)
		_ = l.client.Heartbeat(beat, l.id) // the next may get through
		cancel()
		wake.Sleep(ctx, time.Until(next))
	}
}
