// Package records is the file in the state folder with what a host remembers of each device
// that has a name, a check, a limit on failures or a power switch. Every registry on the
// host shares it.
package records

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

const (
	version = 1
	maxSize = 16 << 20
)

// Record is what is remembered of one device.
type Record struct {
	Sighting
	Check    Check     `json:"check,omitzero"`
	Failures []Failure `json:"failures,omitempty"`
	Power    Power     `json:"power,omitzero"`
}

// Sighting is a device as it was when it was last plugged in.
type Sighting struct {
	Class      string            `json:"class,omitzero"`
	Attributes map[string]string `json:"attributes,omitempty"`
	Seen       time.Time         `json:"seen,omitzero"`
}

// Check is the state of a device's check.
type Check struct {
	// Due is true from a task's failure until the next check.
	Due  bool      `json:"due,omitzero"`
	Last time.Time `json:"last,omitzero"`
	// Failure is set while the check fails, which it has done since FailingSince.
	Failure      string    `json:"failure,omitzero"`
	FailingSince time.Time `json:"failing_since,omitzero"`
}

// Failure counts how often one kind of work has failed on a device since its last success.
type Failure struct {
	Work  string `json:"work"`
	Count int    `json:"count"`
	// Witness is a sibling on which that work has succeeded meanwhile, and not failed since.
	Witness string `json:"witness,omitzero"`
}

// Power is how a device was last switched.
type Power struct {
	Off  bool      `json:"off,omitzero"`
	Time time.Time `json:"time,omitzero"`
	User string    `json:"user,omitzero"`
	// Task is set if the device's holder has switched it.
	Task string `json:"task,omitzero"`
}

// Table has the records by device id.
type Table map[string]Record

// Edit changes one record, which need not exist yet.
func (t Table) Edit(id string, change func(*Record)) {
	record := t[id]
	change(&record)
	t[id] = record
}

type document struct {
	Version int   `json:"version"`
	Devices Table `json:"devices"`
}

// View is the file at one moment. It is never modified.
type View struct {
	Table Table
	// Err is why the file cannot be read.
	Err  error
	data []byte
}

// Path is where a state folder has its records.
func Path(stateDir string) string { return filepath.Join(stateDir, "devices.json") }

// Read returns last again if the file has not changed.
func Read(stateDir string, last View) View {
	data, err := plainfile.Read(Path(stateDir), maxSize)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return View{Table: Table{}}
	case err != nil:
		return View{Err: fmt.Errorf("read %s: %w", Path(stateDir), err)}
	case last.data != nil && bytes.Equal(data, last.data):
		return last
	}
	var file document
	if json.Unmarshal(data, &file) != nil || file.Version != version || file.Devices == nil {
		return View{Err: fmt.Errorf("%s is damaged, or from a later release: remove it to forget the devices' checks and power", Path(stateDir))}
	}
	return View{Table: file.Devices, data: data}
}

// Update changes the file under a lock, and writes nothing if that changes nothing.
func Update(ctx context.Context, stateDir string, change func(Table) error) error {
	if err := os.MkdirAll(stateDir, 0o755); err != nil {
		return err
	}
	lock, err := flock.Acquire(ctx, filepath.Join(stateDir, "devices.lock"))
	if err != nil {
		return err
	}
	defer flock.Release(lock) //nolint:errcheck // closing unlocks too
	view := Read(stateDir, View{})
	if view.Err != nil {
		return view.Err
	} else if err := change(view.Table); err != nil {
		return err
	}
	data, _ := json.Marshal(document{version, view.Table}) // plain data always encodes
	if len(data) > maxSize {
		return fmt.Errorf("%s: %w", Path(stateDir), plainfile.TooLarge(maxSize))
	} else if bytes.Equal(data, view.data) {
		return nil
	}
	return plainfile.Replace(Path(stateDir), data)
}
