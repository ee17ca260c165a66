package devicemgr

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
	"github.com/hotbay/hotbay/devicemgr/internal/deeds"
	"github.com/hotbay/hotbay/devicemgr/internal/names"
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
	// maxReason is in bytes. A reason is part of every report that has the device.
	maxReason = 1000
)

func cordonDir(stateDir string) string { return filepath.Join(stateDir, "cordons") }

func cordonPath(stateDir, id string) (string, error) {
	if !api.ValidID(id) {
		return "", fmt.Errorf("%.80q is not a device id", id)
	}
	return filepath.Join(cordonDir(stateDir), id+cordonSuffix), nil
}

// Cordon takes a device out of service for every registry with that state
// folder, and across reboots. A task that holds it runs on. With no reason, an
// earlier one stays.
func Cordon(stateDir, id, reason string) error {
	path, err := cordonPath(stateDir, id)
	if err != nil {
		return err
	} else if len(reason) > maxReason {
		return fmt.Errorf("the reason has %d bytes, and the limit is %d", len(reason), maxReason)
	}
	data, _ := json.Marshal(cordonFile{1, cmp.Or(reason, readReason(path))}) // plain data always encodes
	if err := plainfile.Replace(path, append(data, '\n')); err != nil {
		return err
	}
	return plainfile.SyncDir(stateDir)
}

// Cordon is [Cordon] for the registry's state folder. It also records which card is
// meant if that has a twin, which otherwise takes an executor that is running.
func (r *Registry) Cordon(id, reason string) error {
	if r.state.dir == "" {
		return errors.New("devicemgr: cordons need a state folder")
	}
	if err := Cordon(r.state.dir, id, reason); err != nil {
		return err
	}
	return r.storeTwinsNow([]string{id})
}

// Uncordon puts a device back into service.
func Uncordon(stateDir, id string) error {
	path, err := cordonPath(stateDir, id)
	if err != nil {
		return err
	}
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is not cordoned", id)
	} else if err != nil {
		return err
	}
	err = plainfile.SyncDir(cordonDir(stateDir))
	if isReserved := (stateView{deeds: deeds.In(stateDir).Read()}).namedIDs(nil); isReserved(id) {
		return err
	}
	// If the config names it too, a registry records the twin again.
	return errors.Join(err, names.Folder(stateDir).RemoveTwin(id))
}

// cordons are the reasons by id, unless they cannot be listed.
type cordons struct {
	reasons map[string]string
	err     error
}

func readCordons(stateDir string) cordons {
	entries, err := os.ReadDir(cordonDir(stateDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return cordons{err: err}
	}
	c := cordons{reasons: map[string]string{}}
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), cordonSuffix); ok {
			c.reasons[id] = cmp.Or(readReason(filepath.Join(cordonDir(stateDir), entry.Name())), "taken out of service")
		}
	}
	return c
}

// readReason is "" for a cordon that has none, or cannot be read.
func readReason(path string) string {
	var file cordonFile
	data, _ := plainfile.Read(path, 1<<20)
	_ = json.Unmarshal(data, &file)
	return fmt.Sprintf("%.*s", maxReason, file.Reason)
}
