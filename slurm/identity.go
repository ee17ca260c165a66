package slurm

import (
	"context"
	"fmt"
	"slices"

	"github.com/hotbay/hotbay/slurm/internal/ask"
)

// identity tells one of a site's jobs from all others. Its name will not do, since
// that can be changed. Nor will its id, which a controller that has lost its
// state uses again.
type identity struct {
	Name string `json:"name"`
	ID   int64  `json:"id"`
	UID  int64  `json:"uid"`
	// Submitted is 0 until Slurm has shown the job.
	Submitted int64 `json:"submitted"`
}

func (who identity) is(job ask.Job) bool {
	return job.ID == who.ID && job.UID == who.UID && (job.Name == who.Name || job.Submitted == who.Submitted)
}

// find returns the zero job if Slurm no longer has it. That the poll lacks it is
// no proof: it may be newer than that, or have another name or partition.
func (s *Site) find(ctx context.Context, now state, who identity) (ask.Job, error) {
	if i := slices.IndexFunc(now.Snapshot.Named, who.is); i >= 0 {
		return now.Snapshot.Named[i], nil
	}
	job, err := s.slurm.Job(ctx, who.ID)
	if err != nil || !who.is(job) {
		return ask.Job{}, err
	}
	return job, nil
}

// scancel spares a job of another name that has come by the id since it was seen.
func scancel(job ask.Job) ask.Command {
	return ask.Command{Args: []string{"scancel", "--quiet", "--name=" + job.Name, fmt.Sprint(job.ID)}}
}
