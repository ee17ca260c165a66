package nodes

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

const (
	drainsVersion = 1
	maxDrains     = 10_000
	// MaxReason is in bytes.
	MaxReason = 1000
)

// The errors of a change that is refused.
var (
	ErrNotDrained = errors.New("it is not drained")
	ErrTooMany    = fmt.Errorf("too many nodes are drained: the limit is %d", maxDrains)
)

type drainsFile struct {
	Version int                   `json:"version"`
	Drains  map[string]jobs.Drain `json:"drains"`
}

// Drains are the hosts that get no new job. They go by hostname, since an agent that
// starts afresh gets a new id. Reading never waits for the disk.
type Drains struct {
	path    string
	writing sync.Mutex
	current atomic.Pointer[map[string]jobs.Drain]
}

func openDrains(path string) (*Drains, error) {
	var stored drainsFile
	switch data, err := os.ReadFile(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case json.Unmarshal(data, &stored) != nil || stored.Version != drainsVersion:
		return nil, fmt.Errorf("%s is damaged, or from a later release: restore it, or move it away to undrain every node", path)
	}
	d := &Drains{path: path}
	d.current.Store(&stored.Drains)
	return d, nil
}

// all must not be modified.
func (d *Drains) all() map[string]jobs.Drain { return *d.current.Load() }

// Reason is for [framework.Config.Drained].
func (d *Drains) Reason(hostname string) string {
	switch drain, drained := d.all()[hostname]; {
	case !drained:
		return ""
	case drain.Reason == "":
		return drain.By + " has drained it"
	default:
		return drain.By + " has drained it: " + drain.Reason
	}
}

// Add returns once the drain is on disk. It replaces an earlier one, whose reason stays if it has none.
func (d *Drains) Add(hostname string, drain jobs.Drain) error {
	return d.change(func(drains map[string]jobs.Drain) error {
		if drain.Reason == "" {
			drain.Reason = drains[hostname].Reason
		}
		drains[hostname] = drain
		if len(drains) > maxDrains {
			return ErrTooMany
		}
		return nil
	})
}

// Remove returns once that is on disk.
func (d *Drains) Remove(hostname string) error {
	return d.change(func(drains map[string]jobs.Drain) error {
		if _, drained := drains[hostname]; !drained {
			return ErrNotDrained
		}
		delete(drains, hostname)
		return nil
	})
}

func (d *Drains) change(edit func(map[string]jobs.Drain) error) error {
	d.writing.Lock()
	defer d.writing.Unlock()
	drains := map[string]jobs.Drain{}
	maps.Copy(drains, d.all())
	if err := edit(drains); err != nil {
		return err
	}
	data, _ := json.Marshal(drainsFile{drainsVersion, drains}) // plain data always encodes
	if err := plainfile.PublishSynced(d.path, data, 0o600); err != nil {
		return err
	}
	d.current.Store(&drains)
	return plainfile.SyncDir(filepath.Dir(d.path))
}
