// Package deeds is the folder that has a host's reservations and reclaims.
//
//	ID.reservation   one that was made with hotbay reserve
//	ID.reclaim       one that is under way, or was refused a moment ago
//
// Each is a file of its own that is put in place whole, so nobody needs a lock. The
// node's owners can write here, so nothing is taken for what it seems: a link or a
// pipe is not opened.
package deeds

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
)

const (
	version = 1
	maxSize = 1 << 20

	// The suffixes of the two kinds of file.
	reservationSuffix, reclaimSuffix = ".reservation", ".reclaim"
)

var errTooLarge = fmt.Errorf("it is too large: the limit is %d MiB", maxSize>>20)

// Folder is the path of one.
type Folder string

// In returns that of a state folder.
func In(stateDir string) Folder { return Folder(filepath.Join(stateDir, "reservations")) }

type document struct {
	Version     int              `json:"version"`
	Reservation *api.Reservation `json:"reservation,omitzero"`
	Reclaim     *api.Reclaim     `json:"reclaim,omitzero"`
}

// View is the folder at one moment.
type View struct {
	Reservations []api.Reservation
	Reclaims     []api.Reclaim
	// Unreadable says, by id, why a reservation is not among the others.
	Unreadable map[string]error
}

// Read skips a reclaim that cannot be read. It is asked for again.
func (f Folder) Read() (view View) {
	view.Unreadable = map[string]error{}
	entries, err := os.ReadDir(string(f))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		view.Unreadable["unknown"] = err
	}
	for _, entry := range entries {
		path := filepath.Join(string(f), entry.Name())
		if id, ok := strings.CutSuffix(entry.Name(), reclaimSuffix); ok {
			if doc, _ := read(path); doc.Reclaim != nil && doc.Reclaim.ID == id {
				view.Reclaims = append(view.Reclaims, *doc.Reclaim)
			}
		} else if id, ok := strings.CutSuffix(entry.Name(), reservationSuffix); ok && api.ValidID(id) {
			doc, err := read(path)
			if err == nil && (doc.Reservation == nil || doc.Reservation.ID != id || doc.Reservation.Check() != nil) {
				err = errors.New("it is damaged")
			}
			if err == nil {
				view.Reservations = append(view.Reservations, *doc.Reservation)
			} else if !errors.Is(err, fs.ErrNotExist) {
				view.Unreadable[id] = fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return view
}

func read(path string) (doc document, err error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return doc, errors.New("it is not a plain file")
	} else if err == nil && info.Size() > maxSize {
		return doc, errTooLarge
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return doc, err
	}
	defer file.Close()
	switch err := json.NewDecoder(io.LimitReader(file, maxSize)).Decode(&doc); {
	case doc.Version > version:
		return document{}, fmt.Errorf("it has version %d, and this release reads only %d", doc.Version, version)
	case err != nil || doc.Version != version:
		return document{}, errors.New("it is damaged")
	default:
		return doc, nil
	}
}

// AddReservation fails with [fs.ErrExist] if the id is taken.
func (f Folder) AddReservation(r api.Reservation) error {
	return errors.Join(f.add(r.ID+reservationSuffix, document{Reservation: &r}, os.Link), f.sync())
}

// AddReclaim does not wait for the disk, since none matters after a reboot.
func (f Folder) AddReclaim(r api.Reclaim) error {
	return f.add(r.ID+reclaimSuffix, document{Reclaim: &r}, os.Link)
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
	if data = append(data, '\n'); err != nil {
		return err
	} else if len(data) > maxSize { // nobody could read it, and so it might cover anything
		return errTooLarge
	} else if err := os.MkdirAll(string(f), 0o755); err != nil {
		return err
	}
	draft, err := os.CreateTemp(string(f), "draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if err = errors.Join(err, draft.Chmod(0o644)); doc.Reservation != nil {
		err = errors.Join(err, draft.Sync())
	}
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return place(draft.Name(), filepath.Join(string(f), name))
}

// RemoveReservation fails with [fs.ErrNotExist] if there is none.
func (f Folder) RemoveReservation(id string) error {
	if err := os.Remove(filepath.Join(string(f), id+reservationSuffix)); err != nil {
		return err
	}
	return f.sync()
}

// RemoveReclaim leaves one that it cannot remove to run out.
func (f Folder) RemoveReclaim(id string) { _ = os.Remove(filepath.Join(string(f), id+reclaimSuffix)) }

func (f Folder) sync() (err error) {
	for _, path := range []string{string(f), filepath.Dir(string(f))} {
		if dir, missing := os.Open(path); missing == nil {
			err = errors.Join(err, dir.Sync(), dir.Close())
		}
	}
	return err
}
