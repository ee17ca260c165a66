// Package load turns Slurm's answers into what they mean for one host.
package load

import (
	"context"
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
	// maxWaiting is more pending jobs than one node could be kept free for.
	maxWaiting = 256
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

// Snapshot is the result of a poll. It is small whatever the cluster's size.
type Snapshot struct {
	Node slurmcli.Node `json:"node,omitzero"`
	// OnNode are the jobs on the node, and Waiting those that wait only for room.
	OnNode  []NodeJob      `json:"here,omitempty"`
	Waiting []slurmcli.Job `json:"waiters,omitempty"`
	Running int            `json:"running"`
	Pending int            `json:"pending"`
	// NoFence, if set, is why the placeholders' partition takes none.
	NoFence string `json:"no_fence,omitzero"`

	Partitions []api.SlurmPartition `json:"partitions,omitempty"`
	// HotbayJobs are the jobs, anywhere, that have a name like Hotbay's.
	HotbayJobs []slurmcli.Job `json:"named,omitempty"`

	Reservations   []slurmcli.Reservation `json:"reservations,omitempty"`
	ReservationsAt time.Time              `json:"reservations_at"`
}

// NodeJob is a job with what it has on the node.
type NodeJob struct {
	slurmcli.Job
	Allocation slurmcli.Allocation `json:"has"`
}

// IsPlaceholder cannot be fooled by a name, since only root's count.
func IsPlaceholder(job slurmcli.Job) bool {
	return job.UID == 0 && strings.HasPrefix(job.Name, PlaceholderPrefix)
}

// Poll takes two calls on a compute node or a head node. Now and then it takes
// one more for reservations and one for the placeholders' partition, and it takes
// one for each job that is new on the node and not fully described by the queue.
// before is the last good snapshot, or zero.
func Poll(ctx context.Context, client slurmcli.Client, scope Scope, before Snapshot) (Snapshot, error) {
	s, err := poll(ctx, client, scope, before)
	// A job may have ended between the calls.
	if err == nil && s.hasUnknownHolders() && !before.hasUnknownHolders() {
		return poll(ctx, client, scope, s)
	}
	return s, err
}

func poll(ctx context.Context, client slurmcli.Client, scope Scope, before Snapshot) (s Snapshot, err error) {
	only := scope.Partitions
	if scope.Node != "" {
		only = nil // a job stays on a node that has left its partition
		if s.Node, err = client.Node(ctx, scope.Node); err != nil {
			return s, err
		} else if s.Node.Started == "" {
			s.Node.Started = before.Node.Started
		}
	}
	queue, err := client.Queue(ctx, only)
	if err != nil {
		return s, err
	}
	s.Reservations, s.ReservationsAt = before.Reservations, before.ReservationsAt
	old := time.Since(s.ReservationsAt).Abs() >= reservationsTTL
	if old {
		if s.Reservations, err = client.Reservations(ctx); err != nil {
			return s, err
		}
		s.ReservationsAt = time.Now()
	}
	if scope.Fenced && (old || before.NoFence != "") {
		if s.NoFence, err = whyNoFence(ctx, client, s.Node, scope.FencePartition); err != nil {
			return s, err
		}
	}
	if len(scope.Partitions) > 0 {
		found, err := client.Partitions(ctx, scope.Partitions)
		if err != nil {
			return s, err
		}
		for _, name := range scope.Partitions {
			s.Partitions = append(s.Partitions, summarize(name, found[name], queue, s.Reservations))
		}
	}
	for _, job := range queue {
		if err := s.add(ctx, client, job, before); err != nil {
			return s, err
		}
	}
	slices.SortFunc(s.OnNode, func(a, b NodeJob) int { return int(a.ID - b.ID) })
	return s, nil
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
		if waitsForRoom(job) && len(s.Waiting) < maxWaiting {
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

// waitsForRoom includes a job that Slurm has put behind another partition's.
func waitsForRoom(job slurmcli.Job) bool {
	return slices.Contains([]string{"None", "Resources", "Priority"}, job.Reason) || strings.HasPrefix(job.Reason, "Nodes required for job are DOWN")
}

func (s Snapshot) hasUnknownHolders() bool {
	_, unknown := s.holders()
	return len(unknown) > 0
}
