package reservationstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

const (
	// maxEntries is for all that is in the folder, whatever its name.
	maxEntries = 10_000
	// maxFiles and maxTotal, in bytes, are for the reservations, and again for the reclaims.
	maxFiles = 2000
	maxTotal = 4 << 20

	// Unknown is the id in [View.Unreadable] that stands for any number of reservations.
	Unknown = "unknown"
)

var errDamaged = errors.New("it is damaged")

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
	names, err := f.list()
	if err != nil {
		view.Unreadable[Unknown] = err
	}
	var reservations, reclaims quota
	for _, name := range names {
		path := filepath.Join(string(f), name)
		if id, ok := strings.CutSuffix(name, reclaimSuffix); ok {
			reclaims.add(path)
			if reclaims.check() == nil {
				view.readReclaim(path, id)
			}
		} else if id, ok := strings.CutSuffix(name, reservationSuffix); ok && api.ValidID(id) {
			reservations.add(path)
			if reservations.check() == nil {
				view.readReservation(path, id)
			}
		}
	}
	if err := reservations.check(); err != nil {
		view.Unreadable[Unknown] = fmt.Errorf("%s: %w", f, err)
	}
	return view
}

// list returns the names in the folder, sorted.
func (f Folder) list() ([]string, error) {
	dir, err := os.Open(string(f) + "/") // the slash refuses a pipe
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(maxEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(names) > maxEntries {
		return nil, fmt.Errorf("%s has too many entries: the limit is %d", f, maxEntries)
	}
	slices.Sort(names)
	return names, nil
}

func (v *View) readReclaim(path, id string) {
	doc, _ := read(path)
	if doc.Reclaim != nil && doc.Reclaim.ID == id && doc.Reclaim.Check() == nil {
		v.Reclaims = append(v.Reclaims, *doc.Reclaim)
	}
}

func (v *View) readReservation(path, id string) {
	doc, err := read(path)
	if err == nil && (doc.Reservation == nil || doc.Reservation.ID != id || doc.Reservation.Check() != nil) {
		err = errDamaged
	}
	if err == nil {
		v.Reservations = append(v.Reservations, *doc.Reservation)
	} else if !errors.Is(err, fs.ErrNotExist) {
		v.Unreadable[id] = fmt.Errorf("%s: %w", path, err)
	}
}

func read(path string) (doc document, err error) {
	data, err := plainfile.Read(path, maxSize)
	if err != nil {
		return doc, err
	}
	switch err := json.NewDecoder(bytes.NewReader(data)).Decode(&doc); {
	case doc.Version > version:
		return document{}, fmt.Errorf("it has version %d, and this release reads only %d", doc.Version, version)
	case err != nil || doc.Version != version || !survivesReport(doc):
		return document{}, errDamaged
	default:
		return doc, nil
	}
}

// survivesReport reports whether a document can be sent on, and read again.
// encoding/json reads more than it writes, such as a time in the zone +24:00.
func survivesReport(doc document) bool {
	data, err := json.Marshal(doc)
	return err == nil && json.Unmarshal(data, new(document)) == nil
}

// quota counts the files of one kind.
type quota struct{ files, bytes int64 }

// add leaves out the size of a file that is too large, since that is not read.
func (q *quota) add(path string) {
	q.files++
	if info, err := os.Lstat(path); err == nil && info.Size() <= maxSize {
		q.bytes += info.Size()
	}
}

func (q quota) check() error {
	if q.files > maxFiles || q.bytes > maxTotal {
		return fmt.Errorf("the folder is too full: the limit is %d reservations of %d MiB in all, and the same for reclaims", maxFiles, maxTotal>>20)
	}
	return nil
}
