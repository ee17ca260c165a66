// Package load turns Slurm's answers into what they mean for one host.
package load

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// The names of Hotbay's own jobs start with these.
const (
	PlaceholderPrefix = "hotbay-hold-"
	BatchPrefix       = "hotbay-job-"
)

const (
	// reservationsTTL is how long an answer on them is used. They seldom change.
	reservationsTTL = 10 * time.Second
	// quietTTL is how long that and the node's jobs are, while only the node's record is
	// read and it stays the same. One job may have taken the place of another like it.
	quietTTL = 5 * time.Minute
)

// Scope is what a poll covers. Its Go syntax is hashed into the names of shared files.
type Scope struct {
	Node       string
	Partitions []string
	// Fenced is true if the node's tasks need placeholders. Those go to
	// FencePartition, or else to the node's first.
	Fenced         bool
	FencePartition string
}

// Depth is how much of the queue a poll reads.
type Depth int

// The depths, from the most to the least.
const (
	// WholeQueue is zero, since releases that know no other share their polls too.
	WholeQueue Depth = iota
	// NodeJobs reads only the jobs that are on the node.
	NodeJobs
	// NodeRecord reads those only if the node's record, or a placeholder, has changed.
	NodeRecord
)

// Snapshot is the result of a poll. It is small whatever the cluster's size.
type Snapshot struct {
	Depth Depth         `json:"depth,omitzero"`
	Node  slurmcli.Node `json:"node,omitzero"`
	// OnNode are the jobs on the node, as of JobsAt.
	OnNode []NodeJob `json:"here,omitempty"`
	JobsAt time.Time `json:"jobs_at,omitzero"`
	// Waiting are the jobs that could use the node, and wait only for room. It is empty
	// unless the whole queue was read. Running and Pending are from the last time that it was.
	Waiting []slurmcli.Job `json:"waiters,omitempty"`
	Running int            `json:"running"`
	Pending int            `json:"pending"`
	// Fence is the placeholders' partition. NoFence, if set, is why it takes none.
	Fence   slurmcli.Terms `json:"fence,omitzero"`
	NoFence string         `json:"no_fence,omitzero"`

	Partitions []api.SlurmPartition `json:"partitions,omitempty"`
	// HotbayJobs are those of the jobs that were read that have a name like Hotbay's.
	HotbayJobs []slurmcli.Job `json:"named,omitempty"`

	// Reservations are active. Planned are the node's that have yet to start, the earliest first.
	Reservations   []slurmcli.Reservation `json:"reservations,omitempty"`
	Planned        []slurmcli.Reservation `json:"planned,omitempty"`
	ReservationsAt time.Time              `json:"reservations_at"`
}

// NodeJob is a job with what it has on the node.
type NodeJob struct {
	slurmcli.Job
	Allocation slurmcli.Allocation `json:"has"`
}

// IsPlaceholder cannot be fooled by a name, since only root's count, and those that are on record.
func IsPlaceholder(job slurmcli.Job) bool {
	return job.Placeholder || job.UID == 0 && strings.HasPrefix(job.Name, PlaceholderPrefix)
}

// HasPlaceholders includes those that are not on record yet.
func (s Snapshot) HasPlaceholders() bool {
	return slices.ContainsFunc(s.OnNode, NodeJob.mayBePlaceholder)
}

func (j NodeJob) mayBePlaceholder() bool {
	return j.Placeholder || strings.HasPrefix(j.Name, PlaceholderPrefix)
}

// IsPartial is true of a compute node's snapshot from a release that read no time limits.
func (s Snapshot) IsPartial() bool { return s.Node.Name != "" && s.JobsAt.IsZero() }

// HasQueue reports whether it has all that a launch may need.
func (s Snapshot) HasQueue() bool { return s.Depth == WholeQueue && !s.IsPartial() }

// Reader polls Slurm.
type Reader struct {
	Client slurmcli.Client
	Scope
	// OnRecord knows the host's placeholders, whoever owns them and whatever they are called.
	OnRecord func(slurmcli.Job) bool
}

// Poll reads at least to the given depth, which on a head node must be the whole queue.
// before is the last good snapshot, or zero.
//
// It takes two calls, or one for a node's record alone. Now and then it takes one more
// for reservations and one for the placeholders' partition, and it takes one for each
// job that is new on the node and not fully described by the queue.
func (r Reader) Poll(ctx context.Context, depth Depth, before Snapshot) (Snapshot, error) {
	s, err := r.poll(ctx, depth, before)
	// A job may have ended between the calls.
	if err == nil && s.hasUnknownHolders() && !before.hasUnknownHolders() {
		return r.poll(ctx, min(depth, NodeJobs), s)
	}
	return s, err
}

func (r Reader) poll(ctx context.Context, depth Depth, before Snapshot) (s Snapshot, err error) {
	if r.Node != "" {
		if s.Node, err = r.Client.Node(ctx, r.Node); err != nil {
			return s, err
		}
		s.Node.Started = cmp.Or(s.Node.Started, before.Node.Started)
	}
	if depth == NodeRecord && before.stillDescribes(s.Node) {
		if own, same := r.checkPlaceholders(ctx, before); same {
			s = before
			s.Depth, s.Waiting, s.HotbayJobs = NodeRecord, nil, own
			return s, r.readTerms(ctx, &s, before, quietTTL)
		}
	}
	s.Depth, s.JobsAt = min(depth, NodeJobs), time.Now()
	queue, err := r.readJobs(ctx, s.Depth)
	if err != nil {
		return s, err
	} else if err := r.readTerms(ctx, &s, before, reservationsTTL); err != nil {
		return s, err
	}
	if len(r.Partitions) > 0 {
		found, err := r.Client.Partitions(ctx, r.Partitions)
		if err != nil {
			return s, err
		}
		for _, name := range r.Partitions {
			s.Partitions = append(s.Partitions, summarize(name, found[name], queue, s.Reservations))
		}
	}
	for _, job := range queue {
		// One of a user's may have had steps, so while it is completing it counts as any job.
		job.Placeholder = r.OnRecord != nil && job.NodeList == r.Node && job.State.Runs() && r.OnRecord(job)
		if err := s.add(ctx, r.Client, job, before); err != nil {
			return s, err
		}
	}
	if err := s.trimWaiting(ctx, r.Client); err != nil {
		return s, err
	}
	if s.Depth != WholeQueue {
		s.Running, s.Pending = before.Running, before.Pending
	}
	slices.SortFunc(s.OnNode, func(a, b NodeJob) int { return int(a.ID - b.ID) })
	return s, nil
}

// stillDescribes reports whether the jobs on the node need not be read again. They must
// add up to the record, which they do not if one began or ended between the two calls.
func (s Snapshot) stillDescribes(node slurmcli.Node) bool {
	var cpus int64
	for _, job := range s.OnNode {
		if job.State != slurmcli.Suspended {
			cpus += job.Allocation.CPUs
		}
	}
	return reflect.DeepEqual(s.Node, node) && cpus == node.UsedCPUs && !node.Completing() && !s.IsPartial() &&
		(len(s.OnNode) == 0 || time.Since(s.JobsAt).Abs() < quietTTL)
}

// checkPlaceholders asks about each placeholder alone, if there are few. That costs the
// controller the same, however long its queue. same is true if they all still run.
func (r Reader) checkPlaceholders(ctx context.Context, before Snapshot) (jobs []slurmcli.Job, same bool) {
	const few = 4
	known := slices.DeleteFunc(slices.Clone(before.OnNode), func(job NodeJob) bool { return !job.mayBePlaceholder() })
	if len(known) > few {
		return nil, false
	}
	for _, was := range known {
		job, err := r.Client.Job(ctx, was.ID)
		if err != nil || job.State != slurmcli.Running || job.Name != was.Name || job.Submitted != was.Submitted || !IsPlaceholder(was.Job) {
			return nil, false
		}
		jobs = append(jobs, job)
	}
	return jobs, true
}

func (r Reader) readJobs(ctx context.Context, depth Depth) ([]slurmcli.Job, error) {
	switch {
	case depth != WholeQueue:
		return r.Client.JobsOn(ctx, r.Node)
	case r.Node != "":
		return r.Client.Queue(ctx, nil) // a job stays on a node that has left its partition
	default:
		return r.Client.Queue(ctx, r.Partitions)
	}
}

// readTerms fills in the reservations and the placeholders' partition. It asks again if
// the last answers are older than ttl.
func (r Reader) readTerms(ctx context.Context, s *Snapshot, before Snapshot, ttl time.Duration) error {
	s.Reservations, s.Planned, s.ReservationsAt, s.Fence = before.Reservations, before.Planned, before.ReservationsAt, before.Fence
	old := time.Since(s.ReservationsAt).Abs() >= ttl || before.IsPartial()
	if old {
		all, err := r.Client.Reservations(ctx)
		if err != nil {
			return err
		}
		s.Reservations, s.Planned, s.ReservationsAt = nil, nil, time.Now()
		for _, reservation := range all {
			if reservation.Starts == 0 {
				s.Reservations = append(s.Reservations, reservation)
			} else if reservation.Has(r.Node) {
				s.Planned = append(s.Planned, reservation)
			}
		}
		slices.SortFunc(s.Planned, func(a, b slurmcli.Reservation) int { return cmp.Compare(a.Starts, b.Starts) })
	}
	if !r.Fenced {
		return nil
	}
	partition := cmp.Or(r.FencePartition, cmp.Or(s.Node.Partitions...))
	if partition == "" {
		s.NoFence = "Slurm has the node in no partition"
		return nil
	}
	if old || s.Fence.State != "up" || s.Fence.Partition != partition {
		var err error
		if s.Fence, err = r.Client.Terms(ctx, partition); err != nil {
			return err
		}
	}
	s.NoFence = whyClosed(partition, slurmcli.Partition{State: s.Fence.State})
	if s.NoFence == "" && !slices.Contains(s.Node.Partitions, partition) {
		s.NoFence = "Slurm's partition " + partition + " does not have this node"
	}
	return nil
}

func (s *Snapshot) add(ctx context.Context, client slurmcli.Client, job slurmcli.Job, before Snapshot) (err error) {
	local := NodeJob{Job: job}
	if strings.HasPrefix(job.Name, PlaceholderPrefix) || strings.HasPrefix(job.Name, BatchPrefix) {
		s.HotbayJobs = append(s.HotbayJobs, job)
	} else {
		local.Name = "" // anyone on the host may read a snapshot
	}
	counts := !IsPlaceholder(job) && slices.ContainsFunc(job.Partitions, func(p string) bool { return slices.Contains(s.Node.Partitions, p) })
	if counts && job.State == slurmcli.Running {
		s.Running++
	} else if counts && job.State == slurmcli.Pending {
		s.Pending++
		if waitsForRoom(job) && s.couldRun(job) {
			s.Waiting = append(s.Waiting, local.Job)
		}
	}
	if s.Node.Name == "" || job.State == slurmcli.Pending || !slices.Contains(slurmcli.Hostnames(job.NodeList), s.Node.Name) {
		return nil
	}

	// What was learnt while it ran is all that tells what a completing job has.
	known := slices.IndexFunc(before.OnNode, func(t NodeJob) bool {
		return t.ID == job.ID && t.Restarts == job.Restarts && t.UID == job.UID && t.Submitted == job.Submitted
	})
	switch plain := job.Nodes == 1 && job.Mem > 0 && job.CPUs < s.Node.CPUs && job.NodeGRES == nil && job.OtherGRES == nil; {
	case known >= 0 && before.OnNode[known].CPUs == job.CPUs || known >= 0 && job.State == slurmcli.Completing:
		local.Allocation = before.OnNode[known].Allocation
	case plain:
		local.Allocation = slurmcli.Allocation{CPUs: job.CPUs, Mem: job.Mem}
	default:
		local.Allocation, err = client.Allocation(ctx, job, s.Node.Name)
	}
	s.OnNode = append(s.OnNode, local)
	return err
}

func (s Snapshot) hasUnknownHolders() bool {
	_, unknown := s.holders()
	return len(unknown) > 0
}
