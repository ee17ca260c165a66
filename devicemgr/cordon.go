package devicemgr

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/deeds"
	"github.com/hotbay/hotbay/devicemgr/internal/pathwatch"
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
	if err := os.MkdirAll(cordonDir(stateDir), 0o755); err != nil {
		return err
	}
	reason = cmp.Or(reason, readCordons(stateDir).reasons[id])
	draft, err := os.CreateTemp(cordonDir(stateDir), ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(json.NewEncoder(draft).Encode(cordonFile{1, reason}), draft.Chmod(0o644), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	return errors.Join(syncDir(cordonDir(stateDir)), syncDir(stateDir), syncDir(filepath.Dir(stateDir)))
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
	return syncDir(cordonDir(stateDir))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// cordons are the reasons by id, unless they cannot be listed.
type cordons struct {
	reasons map[string]string
	err     error
}

func readCordons(stateDir string) cordons {
	if stateDir == "" {
		return cordons{}
	}
	entries, err := os.ReadDir(cordonDir(stateDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return cordons{err: err}
	}
	c := cordons{reasons: map[string]string{}}
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), cordonSuffix); ok {
			var file cordonFile
			data, _ := os.ReadFile(filepath.Join(cordonDir(stateDir), entry.Name()))
			_ = json.Unmarshal(data, &file)
			c.reasons[id] = cmp.Or(fmt.Sprintf("%.*s", maxReason, file.Reason), "taken out of service")
		}
	}
	return c
}

// watchState keeps reports and evictions prompt. Each claim reads the state folder
// itself, and so does each poll of the ledger.
func watchState(ctx context.Context, stateDir string, changed func()) {
	if dir, err := filepath.Abs(stateDir); err == nil && stateDir != "" {
		// An id may start with a dot, which * skips.
		cordons, folder := pathwatch.Literal(cordonDir(dir)), pathwatch.Literal(string(deeds.In(dir)))
		_ = pathwatch.WatchNames(ctx, []string{cordons + "/*", cordons + "/.*" + cordonSuffix, folder + "/*.*", folder + "/.*"}, changed)
	}
}
