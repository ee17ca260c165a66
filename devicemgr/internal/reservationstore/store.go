// Package reservationstore is the folder that has a host's reservations and reclaims.
//
//	ID.reservation   one that was made with hotbay reserve
//	ID.reclaim       one that is under way, or was refused a moment ago
//
// Each is a file of its own that is put in place whole, so nobody needs a lock. The
// node's owners can write here, so nothing is taken for what it seems: a link or a
// pipe is not opened, all content is checked, and the folder as a whole has limits.
package reservationstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

const (
	version = 1
	maxSize = 1 << 20

	// The suffixes of the two kinds of file.
	reservationSuffix, reclaimSuffix = ".reservation", ".reclaim"
)

// Folder is the path of one.
type Folder string

// In returns that of a state folder.
func In(stateDir string) Folder { return Folder(filepath.Join(stateDir, "reservations")) }

type document struct {
	Version     int              `json:"version"`
	Reservation *api.Reservation `json:"reservation,omitzero"`
	Reclaim     *api.Reclaim     `json:"reclaim,omitzero"`
}

// AddReservation fails with [fs.ErrExist] if the id is taken.
func (f Folder) AddReservation(r api.Reservation) error {
	if err := f.add(r.ID+reservationSuffix, document{Reservation: &r}, f.link); err != nil {
		return err
	}
	return plainfile.SyncDirAndParent(string(f))
}

// AddReclaim does not wait for the disk, since none matters after a reboot.
func (f Folder) AddReclaim(r api.Reclaim) error {
	if err := r.Check(); err != nil {
		return fmt.Errorf("invalid reclaim: %w", err)
	}
	return f.add(r.ID+reclaimSuffix, document{Reclaim: &r}, f.link)
}

// ReplaceReclaim fails if it has been removed meanwhile.
func (f Folder) ReplaceReclaim(r api.Reclaim) error {
	return f.add(r.ID+reclaimSuffix, document{Reclaim: &r}, func(draft, path string) error {
		return unix.Renameat2(unix.AT_FDCWD, draft, unix.AT_FDCWD, path, unix.RENAME_EXCHANGE)
	})
}

func (f Folder) add(name string, doc document, place func(draft, path string) error) error {
	doc.Version = version
	data, err := json.Marshal(doc)
	if err != nil {
		return err
	}
	data = append(data, '\n')
	if len(data) > maxSize { // nobody could read it, and so it might cover anything
		return plainfile.TooLarge(maxSize)
	}
	path := filepath.Join(string(f), name)
	draft, err := plainfile.Draft(path, data, 0o644)
	if err != nil {
		return err
	}
	defer draft.Cleanup() //nolint:errcheck // a draft that is left does no harm
	if doc.Reservation != nil {
		err = draft.Sync()
	}
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return place(draft.Name(), path)
}

// link gives a draft its name, unless Read would then find the folder too full.
func (f Folder) link(draft, path string) error {
	names, err := f.list()
	if err != nil {
		return err
	}
	var used quota
	for _, name := range names {
		if filepath.Ext(name) == filepath.Ext(path) {
			used.add(filepath.Join(string(f), name))
		}
	}
	used.add(draft)
	if err := used.check(); err != nil {
		return err
	}
	return os.Link(draft, path)
}

// RemoveReservation fails with [fs.ErrNotExist] if there is none.
func (f Folder) RemoveReservation(id string) error {
	if err := os.Remove(filepath.Join(string(f), id+reservationSuffix)); err != nil {
		return err
	}
	return plainfile.SyncDirAndParent(string(f))
}

// RemoveReservations leaves one that it cannot remove to the next change.
func (f Folder) RemoveReservations(ids []string) {
	for _, id := range ids {
		_ = f.RemoveReservation(id)
	}
}

// RemoveReclaims leaves one that it cannot remove to run out.
func (f Folder) RemoveReclaims(ids []string) {
	for _, id := range ids {
		_ = os.Remove(filepath.Join(string(f), id+reclaimSuffix))
	}
}
