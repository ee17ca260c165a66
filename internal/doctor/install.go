package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/incontainer"
	"github.com/hotbay/hotbay/internal/node"
)

// Config takes the results of [config.Open].
func Config(live *config.Live, err error) []Finding {
	if err != nil {
		return []Finding{fail(err.Error(), "Mend that, and run the doctor again: the other checks need the config.")}
	}
	if problem := live.Problem(); problem != nil {
		return []Finding{warn(problem.Error(), "Correct $HOTBAY_CONFIG, or run hotbay init to write the file.")}
	} else if _, err := os.Stat(live.Path()); err != nil {
		return []Finding{ok("there is no %s, so the defaults apply", live.Path())}
	}
	return []Finding{ok("%s is valid", live.Path())}
}

// Owners names those in the config whom this host does not know.
func Owners(ctx context.Context, c config.Config) (findings []Finding) {
	_, _, unknown := node.LookupOwners(ctx, c.Owners)
	for _, err := range unknown {
		findings = append(findings, warn("owners: "+err.Error(), "Correct that name, or take it out of owners."))
	}
	return findings
}

// Executor takes the result of a search for the program.
func Executor(path string, err error) []Finding {
	if err != nil {
		return []Finding{warn("hotbay-executor is neither beside hotbay nor in $PATH",
			"Install both programs together, unless agents fetch the executor or run it from an image.")}
	}
	return []Finding{ok("%s", path)}
}

// Folders checks that the executor could write its own.
func Folders(c config.Config) []Finding {
	if c.Isolation && os.Geteuid() != 0 {
		return []Finding{skip("needs root")}
	}
	var findings []Finding
	for _, folder := range []struct{ key, path string }{{"run_dir", c.RunDir}, {"state_dir", c.StateDir}} {
		if err := writable(folder.path); err != nil {
			findings = append(findings, fail(fmt.Sprintf("%s cannot be written: %v", folder.path, err),
				fmt.Sprintf("Set %s to a folder that the executor's user can write.", folder.key)))
		}
	}
	if findings == nil {
		return []Finding{ok("%s and %s can be written", c.RunDir, c.StateDir)}
	}
	return findings
}

// writable goes by the nearest parent, for a folder that has yet to be made.
func writable(dir string) error {
	var space unix.Statfs_t
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist) && dir != "/":
		return writable(filepath.Dir(dir))
	case err != nil:
		return err
	case !info.IsDir():
		return syscall.ENOTDIR
	case unix.Statfs(dir, &space) == nil && space.Blocks > 0 && space.Bfree == 0:
		return syscall.ENOSPC
	default:
		return unix.Access(dir, unix.W_OK|unix.X_OK)
	}
}

// Containers checks the container that the caller is in, if any, and the runtime for tasks' images.
func Containers(c config.Config) (findings []Finding) {
	for _, err := range incontainer.Check(incontainer.Needs{RunDir: c.RunDir, StateDir: c.StateDir, Isolation: c.Isolation}) {
		findings = append(findings, warn(err.Error(), "Start this container again with that flag."))
	}
	if c.Containers == nil {
		return append(findings, skip("the config has no containers section, so tasks cannot have images"))
	}
	program := c.Containers.Runtime
	if len(c.Containers.Command) > 0 {
		program = c.Containers.Command[0]
	}
	path, err := exec.LookPath(program)
	if err != nil {
		return append(findings, fail(err.Error(), "Install "+c.Containers.Runtime+", or give its path in containers.command."))
	}
	return append(findings, ok("%s", path))
}
