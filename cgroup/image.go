package cgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/cgroup/internal/engine"
	"github.com/hotbay/hotbay/cgroup/internal/shim"
)

const (
	// sweepTimeout bounds how long leftovers hold up a launch, a release or a reaper.
	sweepTimeout = 10 * time.Second
	// removeTimeout is for a container with a large writable layer.
	removeTimeout = 5 * time.Minute
)

// Containers says where a host gets its images.
type Containers struct {
	// Runtime is "podman" or "docker".
	Runtime string
	// Command is its program, with any flags that come before a verb. The
	// default is the runtime's name.
	Command []string
	// Pull lets it fetch an image that it lacks.
	Pull bool
	// Dir keeps a record of each container. It must outlive a reboot, as they do.
	Dir string
	// Log is told of containers that could not be removed. It may be nil.
	Log *slog.Logger
}

// imageSource makes and removes a host's containers.
type imageSource struct {
	engine engine.Engine
	pull   bool
	log    *slog.Logger
}

// UseContainers lets the host's groups have images. Call it before any other method.
func (h *Host) UseContainers(c Containers) error {
	if h.tree == nil {
		return errors.New("images need isolation")
	} else if c.Runtime != "podman" && c.Runtime != "docker" {
		return fmt.Errorf("the runtime %q is neither podman nor docker", c.Runtime)
	}
	command := slices.Clone(c.Command)
	if len(command) == 0 {
		command = []string{c.Runtime}
	}
	var err error
	if command[0], err = exec.LookPath(command[0]); err != nil {
		return fmt.Errorf("no task can have an image until %s is installed: %w", c.Runtime, err)
	}
	h.images = &imageSource{
		engine: engine.Engine{Command: command, Docker: c.Runtime == "docker", Dir: filepath.Join(c.Dir, c.Runtime)},
		pull:   c.Pull, log: cmp.Or(c.Log, slog.Default()),
	}
	return nil
}

// Image is a container image, and what is added to it.
type Image struct {
	// Name goes to the runtime as it is. Check one from a user, since Podman
	// takes the likes of oci-archive:PATH for a file on the host.
	Name   string
	Mounts []Mount
	Hooks  []Hook
	// NodePaths has, by a device's HostPath, another path at which it is found.
	NodePaths map[string]string
	// Passwd is a line for the image's /etc/passwd, if that lacks the group's user.
	Passwd string
}

// Mount shows a file or folder of the host in an image, without what is mounted below it.
type Mount struct {
	Source, Target string
	Writable       bool
}

// Hook is a program of the host that adapts an image once all is mounted, like a
// createContainer hook of an OCI runtime. It runs as root, in the group.
type Hook struct {
	Path string
	// Args start with argv[0].
	Args, Env []string
	// Timeout is a minute by default.
	Timeout time.Duration
}

// ImageConfig is how an image expects to be run.
type ImageConfig struct {
	Entrypoint, Cmd, Env []string
	WorkingDir           string
}

// ErrNoImage means that the runtime lacks an image, and has not pulled it.
var ErrNoImage = engine.ErrNoImage

// groupImage is the container whose files a group sees.
type groupImage struct {
	root      shim.Root
	nodePaths map[string]string
	// remove starts to remove the container, once. Its result is closed after that.
	remove func() <-chan struct{}
}

// create makes a container of that name, whose root the shim puts together in dir.
// It may return one even with an error, and the caller must then drop it.
func (s *imageSource) create(ctx context.Context, image Image, name, dir string) (*groupImage, ImageConfig, error) {
	s.sweep(ctx)
	found, err := s.engine.Find(ctx, image.Name, s.pull)
	if err != nil {
		return nil, ImageConfig{}, err
	}
	container, err := s.engine.Record(name)
	if err != nil {
		return nil, ImageConfig{}, fmt.Errorf("record the container: %w", err)
	}
	root := shim.Root{Bundle: dir, Passwd: image.Passwd}
	for _, m := range image.Mounts {
		root.Mounts = append(root.Mounts, shim.Mount(m))
	}
	for _, h := range image.Hooks {
		root.Hooks = append(root.Hooks, shim.Hook(h))
	}
	root.Files, err = container.Create(ctx, found)
	remove := sync.OnceValue(func() <-chan struct{} { return s.remove(container) })
	return &groupImage{root, image.NodePaths, remove}, ImageConfig(found.Config), err
}

func (s *imageSource) sweep(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	if err := s.engine.Sweep(ctx); err != nil {
		s.log.Warn("could not remove the containers of earlier tasks", "error", err)
	}
}

func (s *imageSource) remove(container *engine.Container) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
		defer cancel()
		if err := container.Remove(ctx); err != nil {
			s.log.Warn("left a container for a later try", "error", err)
		}
	}()
	return done
}

// drop removes the container, after the last process has gone. Only files are left
// by then, so it does not wait long: a runtime that hangs keeps no device from anyone.
func (i *groupImage) drop(ctx context.Context) {
	select {
	case <-i.remove():
	case <-time.After(sweepTimeout):
	case <-ctx.Done():
	}
}
