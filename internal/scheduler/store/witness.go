package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

const (
	witnessName = "queue.seen"
	// witnessSize is one sector, which a disk writes whole or not at all.
	witnessSize = 512
	// idBlock is how many ids are set aside at a time. Only that waits for the disk.
	idBlock = 1000
)

// witness is what queue.db cannot say of itself once it is lost, or has gone back in time.
type witness struct {
	// Generation has been written to queue.db. After a power cut, later ones may have been too.
	Generation uint64 `json:"generation"`
	// MaxID is on disk before any id up to it is given out.
	MaxID jobs.ID `json:"max_id"`
}

// readWitness returns a zero one if the file is missing or damaged. The next write mends that.
func readWitness(dir string) (w witness, _ error) {
	data, err := os.ReadFile(filepath.Join(dir, witnessName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return w, err
	}
	if f := frameAt(data); f != nil {
		return w, json.Unmarshal(f.json(), &w)
	}
	return w, nil
}

func (w witness) check(h header) error {
	if h.Generation < w.Generation {
		return DamageError{fmt.Errorf("it is an older copy, or the disk has dropped writes: it lacks the last %d of them", w.Generation-h.Generation)}
	}
	return nil
}

// witnessFile is written in place, which needs no room on the disk.
type witnessFile struct {
	file *os.File
	witness
}

func openWitness(dir string, w witness) (*witnessFile, error) {
	file, err := os.OpenFile(filepath.Join(dir, witnessName), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	f := &witnessFile{file: file}
	if err := errors.Join(f.store(w), plainfile.SyncDir(dir)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return f, nil
}

func (f *witnessFile) store(w witness) error {
	framed, err := newFrame(slot{}, w.Generation, &w)
	if err != nil {
		return err
	}
	sector := make([]byte, witnessSize)
	copy(sector, framed)
	if _, err := f.file.WriteAt(sector, 0); err != nil {
		return err
	}
	if w.MaxID != f.MaxID {
		if err := f.file.Sync(); err != nil {
			return err
		}
	}
	f.witness = w
	return nil
}

// allow comes before a write that has ids up to that one.
func (f *witnessFile) allow(id jobs.ID) error {
	if id <= f.MaxID {
		return nil
	}
	return f.store(witness{f.Generation, (id/idBlock + 1) * idBlock})
}

// saw comes after a write.
func (f *witnessFile) saw(generation uint64) {
	_ = f.store(witness{generation, f.MaxID}) // it may lag
}
