package executor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/cgroup"
)

// The executor's own folders in its sandbox.
const (
	tasksFolder   = "tasks"
	earlierFolder = "earlier"
	outputFolder  = "output"
)

// folder is tasks/ID in the executor's sandbox.
type folder struct {
	path string
	// These are the task's ends of its pipes, which its [output] owns.
	stdout, stderr *os.File
}

// makeFolder always makes a new one. If the id has been used before, the old
// folder moves to earlier/: its owner may have left links in it for root to
// write through.
func makeFolder(sandbox, id string, user cgroup.User, out *output) (*folder, error) {
	f := new(folder)
	if err := f.make(sandbox, id, user, out); err != nil {
		return nil, fmt.Errorf("make the task's folder: %w", err)
	}
	return f, nil
}

func (f *folder) make(sandbox, id string, user cgroup.User, out *output) error {
	sandbox, err := filepath.Abs(sandbox)
	if err == nil {
		sandbox, err = filepath.EvalSymlinks(sandbox)
	}
	if err != nil {
		return err
	}
	f.path = filepath.Join(sandbox, tasksFolder, id)
	if err := os.MkdirAll(filepath.Dir(f.path), 0o755); err != nil {
		return err
	}
	if _, err := os.Lstat(f.path); !errors.Is(err, fs.ErrNotExist) {
		earlier := filepath.Join(sandbox, earlierFolder, id)
		if err := os.MkdirAll(earlier, 0o755); err != nil {
			return err
		}
		if err := os.Rename(f.path, filepath.Join(earlier, time.Now().UTC().Format("20060102T150405.000000"))); err != nil {
			return err
		}
	}
	if err := os.Mkdir(f.path, 0o700); err != nil {
		return err
	}
	// The agent reads files as root, and follows links. So each stream has a
	// second name, which the task cannot point at another's output.
	links := filepath.Join(sandbox, outputFolder, id)
	if err := errors.Join(os.RemoveAll(links), os.MkdirAll(links, 0o700)); err != nil {
		return err
	}
	create := func(name string) (*os.File, error) {
		file, err := os.OpenFile(filepath.Join(f.path, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
		if err != nil {
			return nil, err
		}
		if err = os.Link(file.Name(), filepath.Join(links, name)); os.Geteuid() == 0 {
			err = errors.Join(err, file.Chown(user.UID, user.GID))
		}
		pipe, noPipe := out.pipeTo(file, user)
		return pipe, errors.Join(err, noPipe)
	}
	if f.stdout, err = create("stdout"); err != nil {
		return err
	}
	if f.stderr, err = create("stderr"); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(f.path, user.UID, user.GID)
}

// takeFetched moves in what the agent has fetched into the sandbox, except for
// the executor itself, which the task's user must not own.
func (f *folder) takeFetched(user cgroup.User) error {
	sandbox := filepath.Dir(filepath.Dir(f.path))
	entries, err := os.ReadDir(sandbox)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		from, to := filepath.Join(sandbox, entry.Name()), filepath.Join(f.path, entry.Name())
		if slices.Contains([]string{tasksFolder, earlierFolder, outputFolder, "stdout", "stderr"}, entry.Name()) ||
			strings.HasPrefix(entry.Name(), ".") || strings.HasPrefix(self+"/", from+"/") {
			continue
		}
		// Each folder is handed over after its contents, so that the user cannot
		// swap anything for a link meanwhile.
		var paths []string
		err := filepath.WalkDir(from, func(path string, _ fs.DirEntry, err error) error {
			paths = append(paths, path)
			return err
		})
		for _, path := range slices.Backward(paths) {
			if os.Geteuid() == 0 {
				err = cmp.Or(err, os.Lchown(path, user.UID, user.GID))
			}
		}
		if err = cmp.Or(err, os.Rename(from, to)); err != nil {
			return err
		}
	}
	return nil
}

// openSandbox lets another user pass through the sandbox to their folder. A
// confined task needs no such thing: its mount namespace sees to that.
func openSandbox(sandbox string, user cgroup.User) error {
	info, err := os.Stat(sandbox)
	if err != nil || user.UID == os.Geteuid() {
		return err
	}
	return os.Chmod(sandbox, info.Mode()|0o011)
}
