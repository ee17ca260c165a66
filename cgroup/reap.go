package cgroup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/cgroup/internal/engine"
)

const refVersion = 1

// NoGroups is the ref of a process that reaps others, and runs no task itself.
const NoGroups = "none"

// ref is stored, and read by other releases.
type ref struct {
	Version int    `json:"version"`
	Boot    string `json:"boot"`
	// Prefix starts the name of each group, in Parents and under RunDir.
	Prefix string `json:"prefix"`
	RunDir string `json:"run_dir"`
	// Parents is empty for an unconfined host. The first has the device rules.
	Parents []string `json:"parents,omitempty"`
	// Anchor is the root of the cgroup mount, or else the pid namespace. Only a
	// process that finds the same file there sees what the host saw, and may
	// take a missing group for an ended one.
	Anchor   string `json:"anchor"`
	AnchorID string `json:"anchor_id"`
	// Engine is nil for a host that makes no containers.
	Engine *engine.Engine `json:"engine,omitzero"`
}

// Ref returns text with which [Reap] finds every group that this host makes,
// now or later.
func (h *Host) Ref() string {
	r := ref{Version: refVersion, Boot: bootID(), Prefix: h.prefix, RunDir: h.runDir, Anchor: "/proc/self/ns/pid"}
	if h.tree != nil {
		main := h.tree.dir(devices)
		r.Anchor = h.tree.places[devices].mount
		r.Parents = append([]string{main}, slices.DeleteFunc(h.tree.dirs(), func(dir string) bool { return dir == main })...)
	}
	if h.images != nil {
		r.Engine = &h.images.engine
	}
	r.AnchorID = fileID(r.Anchor)
	text, _ := json.Marshal(r) // strings always encode
	return string(text)
}

// Reap destroys the groups of a host whose process has died. It succeeds only
// when it is certain that none of their processes is left. It then removes their
// containers. One that will not go has no process, and is left for a later try.
func Reap(ctx context.Context, hostRef string) error {
	if hostRef == NoGroups {
		return nil
	}
	var r ref
	if err := json.Unmarshal([]byte(hostRef), &r); err != nil || r.Version != refVersion || !strings.HasPrefix(r.Prefix, "hotbay-") {
		return errors.New("the record of its cgroups is damaged, or from a later release")
	}
	// A run folder that is not in memory keeps records from before a reboot.
	if boot := bootID(); r.Boot == boot || r.Boot == "" || boot == "" {
		if err := r.destroyGroups(ctx); err != nil {
			return err
		}
	}
	if r.Engine != nil && len(r.Engine.Command) > 0 {
		sweeping, cancel := context.WithTimeout(ctx, sweepTimeout)
		defer cancel()
		_ = r.Engine.Sweep(sweeping) // the next group with an image tries again, and logs it
	}
	names, err := r.groupsIn(groupsDir(r.RunDir))
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(filepath.Join(groupsDir(r.RunDir), name)))
	}
	return err
}

func (r ref) destroyGroups(ctx context.Context) error {
	if id := fileID(r.Anchor); id == "" || id != r.AnchorID {
		return fmt.Errorf("its processes cannot be seen from here, because it had another %s", r.Anchor)
	}
	if len(r.Parents) == 0 {
		return destroy(ctx, markedMembers{mark: markVariable + r.Prefix})
	}
	names, err := r.groupsIn(r.Parents...)
	for _, name := range names {
		var dirs []string
		for _, parent := range r.Parents {
			dirs = append(dirs, filepath.Join(parent, name))
		}
		err = errors.Join(err, destroy(ctx, cgroupMembers{dirs[0], dirs}))
	}
	return err
}

func (r ref) groupsIn(parents ...string) ([]string, error) {
	names := map[string]bool{}
	for _, parent := range parents {
		entries, err := os.ReadDir(parent)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), r.Prefix) {
				names[entry.Name()] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names)), nil
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id))
}

func fileID(path string) string {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return ""
	}
	return fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}
