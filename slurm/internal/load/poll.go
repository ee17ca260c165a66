// Package load turns Slurm's answers into what they mean for one host.
package load

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/ask"
)

// The names of Hotbay's own jobs start with these.
const (
	PlaceholderPrefix = "hotbay-hold-"
	BatchPrefix       = "hotbay-job-"
)

const (
	// reservationsLast is how long an answer on them is used. They seldom change.
	reservationsLast = 10 * time.Second
	// maxWaiters is more pending jobs than one node could be kept free for.
	maxWaiters = 256
)

// Scope is what is asked about.
type Scope struct {
	Node       string
	Partitions []string
	// Fenced is true if the node's tasks need placeholders. Those go to
	// FencePartition, or else to the node's first.
	Fenced         bool
	FencePartition string
}

// Snapshot is the result of a poll. It is small whatever the cluster's size.
type Snapshot struct {
	Node ask.Node `json:"node,omitzero"`
	// Here are the jobs on the node, and Waiters those that wait only for room.
	Here    []Tenant  `json:"here,omitempty"`
	Waiters []ask.Job `json:"waiters,omitempty"`
	Running int       `json:"running"`
	Pending int       `json:"pending"`
	// NoFence, if set, is why the placeholders' partition takes none.
	NoFence string `json:"no_fence,omitzero"`

	Partitions []api.SlurmPartition `json:"partitions,omitempty"`
	// Named are the jobs, anywhere, that have a name like Hotbay's.
	Named []ask.Job `json:"named,omitempty"`

	Reservations   []ask.Reservation `json:"reservations,omitempty"`
	ReservationsAt time.Time         `json:"reservations_at"`
}

// Tenant is a job with what it has on the node.
type Tenant struct {
	ask.Job
	Has ask.Allocation `json:"has"`
}

// IsPlaceholder cannot be fooled by a name, since only root's count.
func IsPlaceholder(job ask.Job) bool {
	return job.UID == 0 && strings.HasPrefix(job.Name, PlaceholderPrefix)
}

// Poll takes two calls on a compute node or a head node. Now and then it takes
// one more for reservations and one for the placeholders' partition, and it takes
// one for each job that is new on the node and not fully described by the queue.
// before is the last good snapshot, or zero.
func Poll(ctx context.Context, slurm ask.Slurm, scope Scope, before Snapshot) (Snapshot, error) {
	s, err := poll(ctx, slurm, scope, before)
	// A job may have ended between the calls.
	if err == nil && s.unexplained() && !before.unexplained() {
		return poll(ctx, slurm, scope, s)
	}
	return s, err
}

func poll(ctx context.Context, slurm ask.Slurm, scope Scope, before Snapshot) (s Snapshot, err error) {
	only := scope.Partitions
	if scope.Node != "" {
		only = nil // a job stays on a node that has left its partition
		if s.Node, err = slurm.Node(ctx, scope.Node); err != nil {
			return s, err
		} else if s.Node.Started == "" {
			s.Node.Started = before.Node.Started
		}
	}
	queue, err := slurm.Queue(ctx, only)
	if err != nil {
		return s, err
	}
	s.Reservations, s.ReservationsAt = before.Reservations, before.ReservationsAt
	old := time.Since(s.ReservationsAt).Abs() >= reservationsLast
	if old {
		if s.Reservations, err = slurm.Reservations(ctx); err != nil {
			return s, err
		}
		s.ReservationsAt = time.Now()
	}
	if scope.Fenced && (old || before.NoFence != "") {
		if s.NoFence, err = whyNoFence(ctx, slurm, s.Node, scope.FencePartition); err != nil {
			return s, err
		}
	}
	if len(scope.Partitions) > 0 {
		found, err := slurm.Partitions(ctx, scope.Partitions)
		if err != nil {
			return s, err
		}
		for _, name := range scope.Partitions {
			s.Partitions = append(s.Partitions, summarize(name, found[name], queue, s.Reservations))
		}
	}
	for _, job := range queue {
		if err := s.add(ctx, slurm, job, before); err != nil {
			return s, err
		}
	}
	slices.SortFunc(s.Here, func(a, b Tenant) int { return int(a.ID - b.ID) })
	return s, nil
}

func (s *Snapshot) add(ctx context.Context, slurm ask.Slurm, job ask.Job, before Snapshot) (err error) {
	tenant := Tenant{Job: job}
	if strings.HasPrefix(job.Name, PlaceholderPrefix) || strings.HasPrefix(job.Name, BatchPrefix) {
		s.Named = append(s.Named, job)
	} else {
		tenant.Name = "" // anyone on the host may read a snapshot
	}
	counts := !IsPlaceholder(job) && slices.ContainsFunc(job.Partitions, func(p string) bool { return slices.Contains(s.Node.Partitions, p) })
	if counts && job.State == ask.Running {
		s.Running++
	} else if counts && job.State == ask.Pending {
		if s.Pending++; waitsForRoom(job) && len(s.Waiters) < maxWaiters {
			s.Waiters = append(s.Waiters, tenant.Job)
		}
	}
	if s.Node.Name == "" || job.State == ask.Pending || !slices.Contains(ask.Members(job.NodeList), s.Node.Name) {
		return nil
	}

	// What was learnt while it ran is all that tells what a completing job has.
	known := slices.IndexFunc(before.Here, func(t Tenant) bool {
		return t.ID == job.ID && t.Restarts == job.Restarts && t.UID == job.UID && t.Submitted == job.Submitted
	})
	switch plain := job.Nodes == 1 && job.Mem > 0 && job.CPUs < s.Node.CPUs && job.NodeGRES == nil && job.OtherGRES == nil; {
	case known >= 0 && before.Here[known].CPUs == job.CPUs || known >= 0 && job.State == ask.Completing:
		tenant.Has = before.Here[known].Has
	case plain:
		tenant.Has = ask.Allocation{CPUs: job.CPUs, Mem: job.Mem}
	default:
		tenant.Has, err = slurm.Allocation(ctx, job, s.Node.Name)
	}
	s.Here = append(s.Here, tenant)
	return err
}

// waitsForRoom includes a job that Slurm has put behind another partition's.
func waitsForRoom(job ask.Job) bool {
	return slices.Contains([]string{"None", "Resources", "Priority"}, job.Reason) || strings.HasPrefix(job.Reason, "Nodes required for job are DOWN")
}

func (s Snapshot) unexplained() bool {
	_, doubts := s.indexes()
	return len(doubts) > 0
}
