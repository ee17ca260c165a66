package config

import (
	"log/slog"
	"syscall"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/slurm"
)

// Reaper is a look at the host that clears up after dead executors, and runs no task.
type Reaper struct {
	Registry *devicemgr.Registry
	// Slurm is nil on a host that has nothing to do with it.
	Slurm *slurm.Site
	stop  func()
}

// OpenReaper follows the config as Drive does, until the reaper is closed.
func (l *Live) OpenReaper(log *slog.Logger, edited func(problem error)) (*Reaper, error) {
	syscall.Umask(0o022) // anyone may read the ledger and the polls, and only we may write them
	c := l.Current()
	registry, err := devicemgr.Open(devicemgr.Options{RunDir: c.RunDir, StateDir: c.StateDir, Ref: cgroup.NoGroups, Reap: cgroup.Reap})
	if err != nil {
		return nil, err
	}
	r := &Reaper{Registry: registry, stop: l.Drive(registry, log, edited)}
	if r.Slurm, err = c.OpenSlurm(slurm.Options{Registry: registry, Ref: cgroup.NoGroups, Reap: cgroup.Reap, Log: log}); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close leaves what is still owed to the next.
func (r *Reaper) Close() {
	if r.Slurm != nil {
		r.Slurm.Close()
	}
	r.stop()
	_ = r.Registry.Close() // what it cannot remove from the ledger is reaped
}
