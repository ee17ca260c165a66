package slurmcli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Queue lists the jobs that have not ended, in those partitions or else in all.
func (c Client) Queue(ctx context.Context, partitions []string) ([]Job, error) {
	if len(partitions) == 0 {
		return c.squeue(ctx, "-a")
	}
	return c.squeue(ctx, "-p", strings.Join(partitions, ","))
}

// JobsOn lists the jobs that have a node. The controller still sends all the others.
func (c Client) JobsOn(ctx context.Context, node string) ([]Job, error) {
	return c.squeue(ctx, "-a", "-w", node)
}

// JobsOf lists a user's jobs of one name.
func (c Client) JobsOf(ctx context.Context, uid int64, name string) ([]Job, error) {
	return c.squeue(ctx, "-a", "-u", fmt.Sprint(uid), "-n", name)
}

// Job returns one job, which the controller remembers for some minutes after its
// end. After that it returns the zero Job.
func (c Client) Job(ctx context.Context, id int64) (Job, error) {
	jobs, err := c.squeue(ctx, "-a", "-t", "all", "-j", fmt.Sprint(id))
	if i := slices.IndexFunc(jobs, func(job Job) bool { return job.ID == id }); i >= 0 {
		return jobs[i], nil
	} else if isUnknownJob(err) {
		return Job{}, nil
	}
	return Job{}, err
}

// squeue ends each field with a random delimiter, since a job's name may hold any
// other text. The format is in the environment, where ps does not show it.
func (c Client) squeue(ctx context.Context, args ...string) ([]Job, error) {
	delimiter := "~" + rand.Text()[:12] + "~"
	out, stderr, err := c(ctx, Command{
		Args: append([]string{"squeue", "-h", "-r"}, args...),
		Env:  []string{"SQUEUE_FORMAT2=" + strings.Join(QueueFields, ":"+delimiter+",") + ":" + delimiter, "SLURM_TIME_FORMAT=%s"},
	})
	if err != nil {
		return nil, err
	}
	if column := missingColumn(stderr); column != "" {
		return nil, c.lacksColumn(ctx, "squeue", column)
	}
	jobs, err := parseQueue(strings.Split(out, delimiter))
	if strings.Contains(stderr, "ExcNodes") {
		for i := range jobs {
			jobs[i].Where.MayExclude = true
		}
	}
	return jobs, err
}

// Allocation returns what a job from the queue has on a node. It is zero for a job
// that the controller has forgotten.
func (c Client) Allocation(ctx context.Context, job Job, node string) (Allocation, error) {
	out, _, err := c(ctx, Command{Args: []string{"scontrol", "-a", "-d", "show", "job", cmp.Or(job.Part, fmt.Sprint(job.ID))}})
	if isUnknownJob(err) {
		return Allocation{}, nil
	} else if err != nil {
		return Allocation{}, err
	}
	return parseAllocation(out, job, node)
}

// Exclusions has the nodes that pending jobs in those partitions exclude, by job.
func (c Client) Exclusions(ctx context.Context, partitions []string) (map[int64]string, error) {
	out, _, err := c(ctx, Command{Args: []string{"squeue", "-h", "-a", "-t", "PD", "-p", strings.Join(partitions, ","), "-o", "%A %x"}})
	excluded := map[int64]string{}
	for line := range strings.Lines(out) {
		text, nodes, _ := strings.Cut(strings.TrimSpace(line), " ")
		if id, err := strconv.ParseInt(text, 10, 64); err == nil {
			excluded[id] = orNothing(nodes)
		}
	}
	return excluded, err
}

// PutFirst gives a pending job the priority that salloc calls TOP.
func (c Client) PutFirst(ctx context.Context, id int64) error {
	_, _, err := c(ctx, Command{Args: []string{"scontrol", "update", fmt.Sprint("JobId=", id), "Priority=4294967293"}})
	return err
}

// Cancel cancels a job, unless one of another name has got its id since it was seen. as may be nil.
func (c Client) Cancel(ctx context.Context, job Job, as *syscall.Credential) error {
	_, _, err := c(ctx, Command{Args: []string{"scancel", "--quiet", "--name=" + job.Name, fmt.Sprint(job.ID)}, As: as})
	return err
}

// CancelByName is safe even if the controller has lost its state, and uses ids again.
func (c Client) CancelByName(ctx context.Context, name string) error {
	_, _, err := c(ctx, Command{Args: []string{"scancel", "--quiet", "--name=" + name}})
	return err
}
