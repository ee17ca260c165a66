package slurm

import (
	"cmp"
	"errors"
	"os"
	"time"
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

	// Interval is between polls, and defaults to 2 seconds.
	Interval time.Duration
	// Timeout is for each command, and defaults to 5 seconds.
	Timeout time.Duration
	// Path has folders in which to look for the commands first.
	Path []string
	// Conf is slurm.conf. The default is $SLURM_CONF, else Slurm's own.
	Conf string
}

// Placeholder has options of salloc. Partition defaults to the node's first,
// and the others to Slurm's defaults.
type Placeholder struct {
	Partition, Account, QOS string
	Time                    time.Duration
}

func (c Config) withDefaults() (Config, error) {
	c.Policy, c.Conf = cmp.Or(c.Policy, Yield), cmp.Or(c.Conf, os.Getenv("SLURM_CONF"))
	c.Interval, c.Timeout = cmp.Or(c.Interval, 2*time.Second), cmp.Or(c.Timeout, 5*time.Second)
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
