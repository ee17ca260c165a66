package slurm

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/load"
)

// Policy says how Mesos' tasks stand to the jobs in Slurm's queue.
type Policy string

// The policies.
const (
	// Yield starts no task while a job waits for room. It is the default.
	Yield Policy = "yield"
	// Jump gives a task whatever is free, ahead of the queue.
	Jump Policy = "jump"
	// HoldBack is Jump, less what the waiting jobs would need.
	HoldBack Policy = "hold-back"
	// Watch keeps tasks off what Slurm holds, but takes no placeholders. So
	// nothing keeps Slurm off what tasks hold.
	Watch Policy = "watch"
)

// Registry is told what each poll means. A [*devicemgr.Registry] is one.
type Registry interface {
	// SetSlurm gets the state of a device for a new task, and for a task that has borrowed it.
	SetSlurm(load api.SlurmLoad, forNew, forBorrower api.StateFunc)
	SetProblem(source string, err error)
	// Released fails while any process on the host has a claim on one of the
	// devices, which lasts until its release steps have succeeded.
	Released(ctx context.Context, ids []string) error
}

// Options configure a site.
type Options struct {
	Config
	// Registry may be nil. The site then leaves alone any placeholder with devices.
	Registry Registry
	// All sites on a host must use the same RunDir and StateDir.
	RunDir, StateDir string
	// Ref says where this process's tasks run. If the process dies, another site
	// passes it to its own Reap, which succeeds only if none of them is left.
	// A site with no Reap is read-only: it writes nothing and needs no privileges.
	Ref  string
	Reap func(ctx context.Context, ref string) error
	// HasBorrowers reports whether any task on the host runs on what Slurm lends. If it
	// is nil, a site that lends always polls as if one did.
	HasBorrowers func() bool
	// Log may be nil.
	Log *slog.Logger
}

// Config describes a host's place in a Slurm cluster. It needs Node, Partitions
// or both. All else that is zero has a default.
type Config struct {
	// Node is Slurm's name for this host, if it is a compute node.
	Node   string
	Policy Policy
	// Placeholder adds to what each one asks for.
	Placeholder Placeholder
	// Lend runs best-effort tasks on what Slurm is not using, with no placeholder.
	// MaxWait, which may be zero, is how long they have to go when a job needs that.
	Lend    bool
	MaxWait time.Duration

	// Partitions are those to which tasks may be submitted.
	Partitions []string
	// MaxPending is how many pending jobs make one full.
	MaxPending int
	// WorkDir is where jobs start and write their output, on a file system that
	// their nodes share with this host. The default is the user's home.
	WorkDir string
	// AdoptWithin is how long a job with a key waits for adoption, from when a site has
	// found that its process is dead. It defaults to 15 minutes.
	AdoptWithin time.Duration

	// Interval is between polls. The default is 2 seconds, and up to 15 on a compute
	// node that no task wants.
	Interval time.Duration
	// Timeout is for each command, and defaults to 5 seconds.
	Timeout time.Duration
	// Path has folders in which to look for the commands first.
	Path []string
	// Conf is slurm.conf. The default is $SLURM_CONF, else Slurm's own.
	Conf string

	// relaxed is true if polls may be fewer and lighter while nothing is wanted.
	relaxed bool
}

// Placeholder has options of salloc. Partition defaults to the node's first,
// and the others to Slurm's defaults.
type Placeholder struct {
	Partition, Account, QOS string
	// Time is the most that a task with no time limit gets. The default is all that Slurm allows.
	Time time.Duration
	// AsUser makes each placeholder as its task's user, and not as root.
	AsUser bool
}

func (c Config) withDefaults() (Config, error) {
	c.Policy = cmp.Or(c.Policy, Yield)
	c.Conf = cmp.Or(c.Conf, os.Getenv("SLURM_CONF"))
	c.relaxed = c.Interval == 0 && len(c.Partitions) == 0
	c.Interval = cmp.Or(c.Interval, 2*time.Second)
	c.Timeout = cmp.Or(c.Timeout, 5*time.Second)
	c.AdoptWithin = cmp.Or(c.AdoptWithin, 15*time.Minute)
	switch {
	case c.Node == "" && len(c.Partitions) == 0:
		return c, errors.New("slurm: the config needs a node or partitions")
	case c.Lend && c.Node == "":
		return c, errors.New("slurm: only a node can lend")
	case c.Policy != Yield && c.Policy != Jump && c.Policy != HoldBack && c.Policy != Watch:
		return c, errors.New("slurm: there is no policy " + string(c.Policy))
	default:
		return c, nil
	}
}

func (c Config) scope() load.Scope {
	return load.Scope{Node: c.Node, Partitions: c.Partitions, Fenced: c.Node != "" && c.Policy != Watch, FencePartition: c.Placeholder.Partition}
}
