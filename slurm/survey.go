package slurm

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/load"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// Survey has those of a site's settings that bear on a compute node's tasks.
type Survey struct {
	// Partition is that of the placeholders, or "" if none are made. Its times are 0 for none.
	Partition                       string
	MaxTime, DefaultTime, GraceTime time.Duration
	// Reservation, if set, is the next that has the node, and Starts is its start.
	Reservation string
	Starts      time.Time
	// Waiting counts the pending jobs that could use the node, and wait only for room.
	Waiting int

	// Configless nodes get their config from the controller. Dynamic ones are not named in it.
	Configless, Dynamic bool
	// CountsMemory is false where RealMemory is left at 1.
	CountsMemory bool
	// System is what Slurm keeps from all jobs.
	System api.SlurmShare
	// Fractions names the GRES that are parts of GPUs.
	Fractions []string
}

// Survey is as of the latest poll. It is false unless that has described a compute node.
func (s *Site) Survey() (Survey, bool) {
	now := s.poller.current()
	node, fence := now.Snapshot.Node, now.Snapshot.Fence
	_, uncached := os.Stat(slurmcli.CachedConf)
	survey := Survey{
		Partition: fence.Partition, MaxTime: fence.MaxTime, DefaultTime: fence.DefaultTime, GraceTime: fence.GraceTime, Waiting: len(now.Snapshot.Waiting),
		Configless: s.config.Conf == "" && uncached == nil, Dynamic: strings.Contains(node.State, "dynamic"),
		CountsMemory: node.CountsMemory(), System: api.SlurmShare{CPUs: node.SystemCPUs, Mem: node.SystemMem},
	}
	if planned := now.Snapshot.Planned; len(planned) > 0 {
		survey.Reservation, survey.Starts = planned[0].Name, time.Unix(planned[0].Starts, 0)
	}
	for _, g := range node.GRES {
		if slurmcli.IsFraction(g.Name) {
			survey.Fractions = append(survey.Fractions, g.Name)
		}
	}
	return survey, now.Failure == "" && node.Name != ""
}

// TryPlaceholder has Slurm grant root one CPU on the node, and gives it back. It fails as
// [Site.Hold] does. It works on a read-only site too, and so keeps no record: if this process
// dies meanwhile, the placeholder ends after a minute.
func (s *Site) TryPlaceholder(ctx context.Context) error {
	now, err := s.poller.refresh(ctx)
	if err != nil {
		return err
	} else if now.Load.Node == nil {
		return refused("this host is no compute node")
	} else if why := now.Load.Node.Closed; why != "" {
		return busy("%s", why)
	}
	trial := salloc{
		request: request{task: "trial", cpus: 1, ahead: true}, client: s.poller.client, config: s.config, node: now.Snapshot.Node,
		name: load.PlaceholderPrefix + "trial-" + strings.ToLower(rand.Text()[:10]), limit: time.Minute,
	}
	id, err := trial.run(ctx)
	if id == 0 {
		return trial.explain(err)
	}
	return errors.Join(err, trial.client.CancelByName(context.WithoutCancel(ctx), trial.name))
}
