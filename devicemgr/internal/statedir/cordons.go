package statedir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

// A cordon is a file of its own, so two never need a lock between them. That
// the file exists is the cordon: a damaged one loses only its reason.
type cordonFile struct {
	Version int    `json:"version"`
	Reason  string `json:"reason"`
}

const (
	cordonSuffix = ".json"
	// MaxReason is in bytes. A cordon's reason is part of every report that has the device.
	MaxReason = 1000
)

// Cordons are the reasons by id, unless they cannot be listed. No reason is "".
type Cordons struct {
	Reasons map[string]string
	Err     error
}

// CordonDir is where a state folder has its cordons.
func CordonDir(stateDir string) string { return filepath.Join(stateDir, "cordons") }

func cordonPath(stateDir, id string) (string, error) {
	if !api.ValidID(id) {
		return "", fmt.Errorf("%.80q is not a device id", id)
	}
	return filepath.Join(CordonDir(stateDir), id+cordonSuffix), nil
}

// WriteCordon keeps an earlier reason if there is no new one.
func WriteCordon(stateDir, id, reason string) error {
	path, err := cordonPath(stateDir, id)
	if err != nil {
		return err
	} else if len(reason) > MaxReason {
		return fmt.Errorf("the reason has %d bytes, and the limit is %d", len(reason), MaxReason)
	}
	data, _ := json.Marshal(cordonFile{1, cmp.Or(reason, readReason(path))}) // plain data always encodes
	if err := plainfile.Replace(path, append(data, '\n')); err != nil {
		return err
	}
	return plainfile.SyncDirAndParent(stateDir)
}

// RemoveCordon fails if there is none. The caller syncs [CordonDir].
func RemoveCordon(stateDir, id string) error {
	path, err := cordonPath(stateDir, id)
	if err == nil {
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is not cordoned", id)
	}
	return err
}

func readCordons(stateDir string) Cordons {
	entries, err := os.ReadDir(CordonDir(stateDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Cordons{Err: err}
	}
	c := Cordons{Reasons: map[string]string{}}
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), cordonSuffix); ok {
			c.Reasons[id] = cmp.Or(readReason(filepath.Join(CordonDir(stateDir), entry.Name())), "taken out of service")
		}
	}
	return c
}

// readReason is "" for a cordon that has none, or cannot be read.
func readReason(path string) string {
	var file cordonFile
	data, _ := plainfile.Read(path, 1<<20)
	_ = json.Unmarshal(data, &file)
	return fmt.Sprintf("%.*s", MaxReason, file.Reason)
}
