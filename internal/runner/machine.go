package runner

import (
	"context"
	"syscall"

	"github.com/hotbay/hotbay/cgroup"
)

// Machine is all that a task's life asks of the host, devices aside. [Cgroups] is the
// real one, and the simulation has its own.
type Machine interface {
	Enforces() cgroup.Enforcement
	// Expect says that a group will soon be wanted.
	Expect()
	NewGroup(cgroup.User, cgroup.Limits) (Group, error)
}

// Group is a [*cgroup.Group].
type Group interface {
	SetDevices([]cgroup.Device) error
	RestoreDevices() error
	DevicePath(name string) string
	Start(context.Context, cgroup.Command) (Process, error)
	OutOfMemory() <-chan struct{}
	Usage() cgroup.Usage
	Signal(syscall.Signal) error
	Wait(context.Context) error
	Destroy(context.Context) error
}

// Process is a [*cgroup.Process].
type Process interface {
	Done() <-chan struct{}
	Status() syscall.WaitStatus
	Kill()
}

// Cgroups is the [Machine] that starts real processes.
type Cgroups struct{ *cgroup.Host }

// NewGroup implements [Machine].
func (c Cgroups) NewGroup(user cgroup.User, limits cgroup.Limits) (Group, error) {
	g, err := c.Host.NewGroup(user, limits)
	return realGroup{g}, err
}

type realGroup struct{ *cgroup.Group }

func (g realGroup) Start(ctx context.Context, command cgroup.Command) (Process, error) {
	return g.Group.Start(ctx, command)
}
