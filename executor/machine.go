package executor

import (
	"context"
	"syscall"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/executor/internal/sandbox"
)

// machine is all that the life of a task asks of the host, devices aside. The
// simulation has one of its own.
type machine interface {
	Enforces() cgroup.Enforcement
	Expect()
	newGroup(cgroup.User, cgroup.Limits) (group, error)
	MakeFolder(ctx context.Context, id string, user cgroup.User, tooMuch func(error)) (*sandbox.Folder, error)
}

// group is a [*cgroup.Group].
type group interface {
	SetDevices([]cgroup.Device) error
	RestoreDevices() error
	DevicePath(name string) string
	start(context.Context, cgroup.Command) (process, error)
	OutOfMemory() <-chan struct{}
	Signal(syscall.Signal) error
	Wait(context.Context) error
	Destroy(context.Context) error
}

// imageGroup is a group of a machine that enforces images.
type imageGroup interface {
	UseImage(context.Context, cgroup.Image) (cgroup.ImageConfig, error)
}

// process is a [*cgroup.Process].
type process interface {
	Done() <-chan struct{}
	Status() syscall.WaitStatus
	Kill()
}

type realMachine struct {
	*cgroup.Host
	*sandbox.Sandbox
}

func (m realMachine) newGroup(user cgroup.User, limits cgroup.Limits) (group, error) {
	g, err := m.NewGroup(user, limits)
	return realGroup{g}, err
}

type realGroup struct{ *cgroup.Group }

func (g realGroup) start(ctx context.Context, command cgroup.Command) (process, error) {
	return g.Start(ctx, command)
}
