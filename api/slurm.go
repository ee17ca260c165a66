package api

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/sbatch"
)

// SlurmJob has a task submitted to Slurm, by an executor on the head node. What
// is zero is left to Slurm's defaults.
type SlurmJob struct {
	Partition string `json:"partition"`
	Nodes     int    `json:"nodes,omitzero"`
	// CPUs, Mem (in MiB) and GRES are for each node. If Options put several of
	// Slurm's tasks on a node, CPUs is for each of those.
	CPUs int `json:"cpus,omitzero"`
	Mem  int `json:"mem,omitzero"`
	// GRES are as for sbatch, such as "gpu:2" or "gpu:a100:1".
	GRES    []string `json:"gres,omitempty"`
	Time    Duration `json:"time,omitzero"`
	Account string   `json:"account,omitzero"`
	// Options are more of sbatch's, by their long names, such as "qos" or "ntasks-per-node".
	// A switch such as "exclusive" has the value "". They need [FeatureSlurmOptions].
	Options map[string]string `json:"options,omitempty"`
	// Key, if set, lets the job outlive its executor. A later task on that host with the
	// same key, user and framework name adopts the job, and submits none. So make it
	// random. It has the form of an id, and needs [FeatureSlurmAdoption].
	Key string `json:"key,omitzero"`
	// AdoptOnly has the task fail if there is no job to adopt. Set it on each
	// task that follows a lost one with that key, and the job cannot run twice.
	AdoptOnly bool `json:"adopt_only,omitzero"`
}

var (
	slurmName     = syntax(`^\w[\w.+-]{0,199}$`)
	gresSyntax    = syntax(`^\w[\w.+-]*(:[\w.+-]+){0,2}$`)
	shellVariable = syntax(`^[A-Za-z_]\w*$`)
)

func (j SlurmJob) check(env map[string]string) error {
	switch {
	case j.Partition == "":
		return errors.New("partition: missing")
	case !slurmName().MatchString(j.Partition):
		return fmt.Errorf("partition: %.80q is not the name of one partition", j.Partition)
	case j.Account != "" && !slurmName().MatchString(j.Account):
		return fmt.Errorf("account: %.80q is not the name of an account", j.Account)
	case j.Key != "" && !ValidID(j.Key):
		return fmt.Errorf("key: %.80q is not up to 200 of A-Za-z0-9._-", j.Key)
	case j.AdoptOnly && j.Key == "":
		return errors.New("adopt_only: it needs a key")
	case j.Time != 0 && time.Duration(j.Time) < time.Second:
		return fmt.Errorf("time: %s is too short", time.Duration(j.Time))
	}
	for name, n := range map[string]int{"nodes": j.Nodes, "cpus": j.CPUs, "mem": j.Mem} {
		if n < 0 || n > 1<<30 {
			return fmt.Errorf("%s: %d is out of range", name, n)
		}
	}
	for _, gres := range j.GRES {
		if !gresSyntax().MatchString(gres) {
			return fmt.Errorf("gres: %.80q is not one GRES such as gpu:2 or gpu:a100:1", gres)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(j.Options)) {
		if err := sbatch.Check(name, j.Options[name]); err != nil {
			return fmt.Errorf("options: %w", err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if !shellVariable().MatchString(name) {
			return fmt.Errorf("the job's script cannot set the variable %.80q", name)
		}
	}
	return nil
}

// SlurmLoad is the section of a [Report] on what Slurm is doing.
type SlurmLoad struct {
	// Node is set on a compute node, and Partitions on a head node.
	Node       *SlurmNode       `json:"node,omitzero"`
	Partitions []SlurmPartition `json:"partitions,omitempty"`
}

// SlurmNode is what Slurm has on this host. Take Held and Reserved off its offers.
type SlurmNode struct {
	Name string `json:"name"`
	// State is Slurm's own, in lower case, or "unknown" if Slurm does not answer.
	State string `json:"state"`
	// Closed, if set, is why no task can start here now.
	Closed string `json:"closed,omitzero"`
	// Held is what its jobs have. That leaves out the placeholders of Mesos' tasks.
	Held SlurmShare `json:"held"`
	// Reserved is kept for the system, for a reservation, or for pending jobs.
	Reserved SlurmShare `json:"reserved"`
	// Running and Pending count the jobs in the node's partitions.
	Running int `json:"running"`
	Pending int `json:"pending"`
	// CountsStale is true while no task wants the node, so that the queue is not being
	// read. Running and Pending are then from the last time that it was.
	CountsStale bool `json:"counts_stale,omitzero"`
	// Loan is set if best-effort tasks run here with no placeholder.
	Loan *SlurmLoan `json:"loan,omitzero"`
}

// SlurmLoan is what Slurm lends, until a job needs it.
type SlurmLoan struct {
	// Idle is what neither a job nor a placeholder has. Borrowers are not taken off.
	Idle    SlurmShare `json:"idle"`
	MaxWait Duration   `json:"max_wait"`
	// Closed replaces the node's Closed for borrowers, which keep no job waiting.
	Closed string `json:"closed,omitzero"`
}

// SlurmShare is an amount of a node or of a partition.
type SlurmShare struct {
	CPUs int64 `json:"cpus"`
	// Mem is in MiB.
	Mem int64 `json:"mem"`
	// GRES is by name, and again by name and type, as in "gpu" and "gpu:a100".
	GRES map[string]int64 `json:"gres,omitempty"`
}

// SlurmPartition is one to which the executor submits jobs.
type SlurmPartition struct {
	Name string `json:"name"`
	// State is Slurm's own, such as "up", or "unknown" if Slurm does not answer.
	State string `json:"state"`
	// Closed, if set, is why it takes no job now.
	Closed string `json:"closed,omitzero"`
	// Free is summed over the nodes that could start a job now.
	Free SlurmShare `json:"free"`
	// Largest is what is free on LargestNode, which has the most free CPUs.
	Largest     SlurmShare `json:"largest"`
	LargestNode string     `json:"largest_node,omitzero"`
	Running     int        `json:"running"`
	Pending     int        `json:"pending"`
	// MaxPending, if set, is how many pending jobs make it full.
	MaxPending int `json:"max_pending,omitzero"`
}
