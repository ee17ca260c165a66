package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/cgroup/internal/shim"
	"github.com/hotbay/hotbay/internal/leaf/flock"
)

const (
	// requestedFile is in a record from before Docker is asked for the container, until
	// it has answered. Its daemon goes on with a request whose client is killed.
	requestedFile = "asked"
	// latestArrival is how long after that the container is still looked for.
	latestArrival = 10 * time.Minute
)

// Container is one that may exist. Its record is a folder, which is locked for
// as long as its owner lives and wants it.
type Container struct {
	engine Engine
	name   string
	record *os.File
}

// Record comes before Create, so that no container is ever without one.
func (e Engine) Record(name string) (*Container, error) {
	// Only root may enter, since a record may hold a copy of an image.
	if err := cmp.Or(os.MkdirAll(filepath.Dir(e.Dir), 0o755), os.MkdirAll(e.Dir, 0o700)); err != nil {
		return nil, err
	}
	// A sweep must not find the new record before it is locked.
	all, err := e.lockRecords(flock.Shared)
	if err != nil {
		return nil, err
	}
	defer all.Close()
	if err := os.Mkdir(filepath.Join(e.Dir, name), 0o700); err != nil {
		return nil, err
	}
	return e.own(name)
}

func (e Engine) own(name string) (*Container, error) {
	record, err := os.Open(filepath.Join(e.Dir, name))
	if err != nil {
		return nil, err
	}
	if err := flock.Try(record, flock.Exclusive); err != nil {
		return nil, errors.Join(err, record.Close())
	}
	return &Container{e, name, record}, nil
}

// lockRecords locks the folder of all records, which nobody does for long.
func (e Engine) lockRecords(mode flock.Mode) (*os.File, error) {
	dir, err := os.Open(e.Dir)
	if err != nil {
		return nil, err
	}
	if err := flock.Wait(context.Background(), dir, mode); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

func (c *Container) path(name string) string { return filepath.Join(c.record.Name(), name) }

// Create makes the container, and says where its files are.
func (c *Container) Create(ctx context.Context, image Image) (shim.Files, error) {
	e := c.engine
	// An engine wants a command, though none will run.
	args := []string{"create", "--name=" + c.name, "--pull=never", "--network=none", "--entrypoint=/never-started"}
	if !e.Docker {
		args = append(args, "--image-volume=ignore")
	} else if err := os.WriteFile(c.path(requestedFile), nil, 0o600); err != nil {
		return shim.Files{}, err
	}
	_, err := e.output(ctx, append(args, "--", image.ID)...)
	if err == nil || ctx.Err() == nil && !errors.Is(err, errNoAnswer) {
		_ = os.Remove(c.path(requestedFile)) // if it stays, the record only lasts longer
	}
	if err != nil {
		return shim.Files{}, err
	}
	if e.Docker {
		return c.dockerFiles(ctx)
	}
	dir, err := e.output(ctx, "mount", "--", c.name)
	if err == nil && !filepath.IsAbs(dir) {
		err = fmt.Errorf("podman mount printed %.200q", dir)
	}
	return shim.Files{Dir: dir}, err
}

// dockerFiles makes up for Docker's lack of a mount command. It takes the layers
// where Docker names them and they can be seen from here, and else a copy.
func (c *Container) dockerFiles(ctx context.Context) (shim.Files, error) {
	info, err := inspect[struct {
		GraphDriver struct {
			Name string
			Data struct{ LowerDir, UpperDir, WorkDir string }
		}
	}](ctx, c.engine, "container", c.name)
	if err != nil {
		return shim.Files{}, err
	}
	data := info.GraphDriver.Data
	layers := shim.Files{Lower: strings.Split(data.LowerDir, ":"), Upper: data.UpperDir, Work: data.WorkDir}
	if strings.HasPrefix(info.GraphDriver.Name, "overlay") && !slices.ContainsFunc(append(layers.Lower, layers.Upper, layers.Work), isMissing) {
		return layers, nil
	}
	dir := c.path("files")
	return shim.Files{Dir: dir}, c.export(ctx, dir)
}

func isMissing(path string) bool { return unix.Access(path, unix.F_OK) != nil }

// export can trust the archive's paths, because the engine makes it from a folder.
func (c *Container) export(ctx context.Context, dir string) error {
	if err := errors.Join(os.Mkdir(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
		return err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	exported := make(chan error)
	go func() {
		err := c.engine.run(ctx, w, "export", "--", c.name)
		exported <- errors.Join(err, w.Close())
	}()
	if err = run(ctx, []string{"tar", "--numeric-owner", "-xpf", "-", "-C", dir}, r, nil); err != nil {
		err = fmt.Errorf("tar: %w", err)
	}
	_ = r.Close() // it ends an export that nobody reads
	return errors.Join(<-exported, err)
}

// Remove removes the container, if there is one. If that fails, or if it may yet
// appear, its record is left for a sweep.
func (c *Container) Remove(ctx context.Context) error {
	defer c.record.Close()
	removed, err := c.engine.output(ctx, "rm", "--force", "--volumes", "--", c.name)
	if err != nil && !saysMissing(err) {
		return fmt.Errorf("remove container %s: %w", c.name, err)
	}
	if asked, err := os.Stat(c.path(requestedFile)); removed == "" && err == nil && time.Since(asked.ModTime()) < latestArrival {
		return nil
	}
	if err := removeTree(ctx, int(c.record.Fd()), unix.AT_FDCWD, c.record.Name(), 0); err != nil {
		return &fs.PathError{Op: "remove", Path: c.record.Name(), Err: err}
	}
	return nil
}

// Sweep removes the containers whose owner has died, or has failed to.
func (e Engine) Sweep(ctx context.Context) error {
	all, err := e.lockRecords(flock.Exclusive)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	names, err := all.Readdirnames(0)
	var orphans []*Container
	for _, name := range names {
		if c, inUse := e.own(name); inUse == nil {
			orphans = append(orphans, c)
		}
	}
	err = errors.Join(err, all.Close())
	for _, c := range orphans {
		err = errors.Join(err, c.Remove(ctx))
	}
	return err
}
