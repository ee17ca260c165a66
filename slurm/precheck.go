package slurm

import (
	"context"
	"slices"

	"github.com/hotbay/hotbay/slurm/internal/load"
)

// emptyScript is that of a job which is only a question.
const emptyScript = "#!/bin/sh\n:\n"

// precheck fails if sbatch would refuse the job's options. Slurm skips that check
// for a job that is submitted with --hold.
//
// sbatch --test-only settles the usual case. But it also fails for nodes that are
// only down, drained or reserved, and in the same words. A probe then decides: an empty
// job with the same options, which is not held, is not due for an hour, and is cancelled at once.
func (s *submitter) precheck(ctx context.Context, job Job, options []string) error {
	options = append(slices.Clip(options), "--output=/dev/null")
	if _, err := s.runSbatch(ctx, job.User, emptyScript, append(options, "--test-only")); err == nil || ctx.Err() != nil {
		return err
	}
	name, err := s.journal.intend(load.BatchPrefix, job.Task)
	if err != nil {
		return err
	}
	defer s.journal.abandon(name)
	if _, err := s.runSbatch(ctx, job.User, emptyScript, append(options, "--job-name="+name, "--begin=now+1hour", "--mail-type=NONE")); err != nil {
		return err
	}
	_ = s.client.CancelByName(ctx, name) // else a sweep does
	return nil
}
