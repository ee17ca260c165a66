package jobcmd

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"sync"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/jobs"
)

// labelled follows several jobs at once. It puts a job's label before each line of its
// output, and its files in a folder of that name.
type labelled struct {
	cmd    *cobra.Command
	client *jobs.Client
	files  *jobFiles
	// quiet leaves the output out.
	quiet bool
	// mu keeps lines whole.
	mu *sync.Mutex
}

// follow returns the job when it has ended. It kills one whose output cannot be written.
func (l labelled) follow(ctx context.Context, label string, job jobs.Job) (jobs.Job, error) {
	stdout, stderr := newPrefixer(l.cmd.OutOrStdout(), label, l.mu), newPrefixer(l.cmd.ErrOrStderr(), label, l.mu)
	own := new(cobra.Command)
	own.SetOut(stdout)
	own.SetErr(stderr)
	f := follower{cmd: own, client: l.client, job: job, quiet: l.quiet}
	toJob := link{own, l.client, job.ID}
	alive, leave := context.WithCancel(ctx)
	defer leave()
	go toJob.keepAlive(alive, job)
	err := f.follow(ctx)
	if errors.As(err, new(writeError)) {
		_, _ = l.client.Kill(ctx, job.ID, jobs.KillRequest{}) // the error to report is the first
	} else if err == nil {
		files := *l.files
		files.into = filepath.FromSlash(label)
		err = files.bringBack(ctx, toJob, f.job)
	}
	return f.job, cmp.Or(err, stdout.flush(), stderr.flush())
}
