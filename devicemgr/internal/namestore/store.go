// Package namestore is what the state folder remembers of device ids, so that each
// card has the same id after a reboot, when the ledger is empty.
//
//	keepers.json     a copy of the ledger's keepers
//	twins/ID.json    where the twin is that a cordon or a reservation calls ID
//
// Without them, a cordon or a reservation holds for every card that it could mean,
// but for a twin that arrives after another has taken the plain id.
package namestore

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

const (
	version           = 1
	suffix, badSuffix = ".json", ".bad"
	maxSize           = 16 << 20
)

// Folder is the path of a state folder.
type Folder string

// Twin is one of several cards that only their ports tell apart.
type Twin struct {
	// Name is the id that they have in common, and Keeper the port of the one that
	// keeps it, or "".
	Name   string `json:"name"`
	Keeper string `json:"keeper"`
	// Port is this one's, or "" if it could be any of them.
	Port string `json:"port"`
	// Others are the ports at which the others have been seen beside it.
	Others []string `json:"others,omitempty"`
}

type document struct {
	Version int            `json:"version"`
	Keepers ledger.Keepers `json:"keepers,omitempty"`
	Twin    *Twin          `json:"twin,omitzero"`
}

// TwinsDir holds the records of twins.
func (f Folder) TwinsDir() string { return filepath.Join(string(f), "twins") }

func (f Folder) keepersPath() string       { return filepath.Join(string(f), "keepers"+suffix) }
func (f Folder) twinPath(id string) string { return filepath.Join(f.TwinsDir(), id+suffix) }

// Keepers returns none if the file cannot be read. WriteKeepers then sets it aside.
func (f Folder) Keepers() ledger.Keepers {
	doc, _ := read(f.keepersPath())
	return doc.Keepers
}

// WriteKeepers leaves the file alone if it has the same.
func (f Folder) WriteKeepers(keepers ledger.Keepers) error {
	if maps.Equal(f.Keepers(), keepers) {
		return nil
	}
	return write(f.keepersPath(), document{Keepers: keepers})
}

// Twins returns them by id, and what the operator should know of either kind of file.
func (f Folder) Twins() (twins map[string]Twin, problems []error) {
	if _, err := os.Lstat(f.keepersPath() + badSuffix); err == nil {
		problems = append(problems, ledger.SetAside(f.keepersPath()+badSuffix))
	}
	twins = map[string]Twin{}
	entries, _ := os.ReadDir(f.TwinsDir()) // a write says what is wrong
	for _, entry := range entries {
		path := filepath.Join(f.TwinsDir(), entry.Name())
		if strings.HasSuffix(path, badSuffix) {
			problems = append(problems, ledger.SetAside(path))
		} else if id, ok := strings.CutSuffix(entry.Name(), suffix); ok && api.ValidID(id) {
			if doc, _ := read(path); doc.Twin != nil {
				twins[id] = *doc.Twin
			}
		}
	}
	return twins, problems
}

// WriteTwin replaces the record of the twin with that id.
func (f Folder) WriteTwin(id string, twin Twin) error {
	return write(f.twinPath(id), document{Twin: &twin})
}

// RemoveTwin succeeds if there is no record.
func (f Folder) RemoveTwin(id string) error {
	if err := os.Remove(f.twinPath(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// read takes a missing file for an empty one.
func read(path string) (doc document, err error) {
	data, err := plainfile.Read(path, maxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return document{}, nil
	} else if err != nil {
		return document{}, err
	}
	if json.Unmarshal(data, &doc) != nil || doc.Version != version {
		return document{}, fmt.Errorf("%s is damaged, or of another version", path)
	}
	return doc, nil
}

// write sets a file that cannot be read aside.
func write(path string, doc document) error {
	if _, err := read(path); err != nil {
		if err := os.Rename(path, path+badSuffix); err != nil {
			return err
		}
	}
	doc.Version = version
	data, _ := json.Marshal(doc) // plain data always encodes
	return plainfile.Replace(path, append(data, '\n'))
}
