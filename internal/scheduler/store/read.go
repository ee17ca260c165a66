package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/scheduler/accounting"
	"github.com/hotbay/hotbay/internal/scheduler/store/boltfile"
)

// DamageError means that the file is not as the scheduler left it.
type DamageError struct{ error }

// contents is what the tree of a snapshot leads to. It points into the file's data.
type contents struct {
	// version is "" if the file names none.
	version string
	// values has all else, in order.
	values []value
	// fault is the first in the file's structure.
	fault error
}

type value struct {
	slot
	data []byte
}

func contentsOf(snapshot boltfile.Snapshot) (c contents) {
	c.fault = snapshot.Walk(func(e boltfile.Entry) {
		if at := (slot{bucketsByName[e.Bucket], string(e.Key)}); at == versionSlot {
			c.version = string(e.Value)
		} else {
			c.values = append(c.values, value{at, e.Value})
		}
	})
	return c
}

// frame is nil unless the value is one intact frame, and in its own slot.
func (v value) frame() frame {
	if f := frameAt(v.data); f != nil && len(f) == len(v.data) && f.slot() == v.slot {
		return f
	}
	return nil
}

// verify returns the contents of a file in which nothing is amiss. Those of a file to which
// nothing has been written have no version. Version 1 has no checksums, so only its structure counts.
func verify(data []byte) (contents, error) {
	current, other := boltfile.Snapshots(data)
	switch {
	case len(data) == 0:
		return contents{}, DamageError{errors.New("it is empty")}
	case !current.Valid:
		return contents{}, DamageError{errors.New("it is damaged, or not a Hotbay queue: both its meta pages are invalid")}
	case !other.Valid:
		return contents{}, DamageError{errors.New("it is damaged: one of its meta pages is invalid, so its last write may be hidden")}
	}
	c := contentsOf(current)
	switch {
	case c.fault != nil:
		return c, DamageError{fmt.Errorf("it is damaged: %w", c.fault)}
	case c.version == version1, current.Transaction <= 1:
		return c, nil
	case c.version != version && !c.hasFrames():
		return c, c.foreign()
	case c.version != version:
		return c, DamageError{errors.New("it is damaged: its version is not that of its entries")}
	}
	if err := c.checkFrames(); err != nil {
		return c, DamageError{err}
	}
	return c, nil
}

func (c contents) hasFrames() bool {
	for _, v := range c.values {
		if v.frame() != nil {
			return true
		}
	}
	return false
}

// foreign is the error for a file that is in none of this release's formats.
func (c contents) foreign() error {
	if c.version == "" {
		return errors.New("it is not a Hotbay queue")
	}
	return fmt.Errorf("its format is version %.20s, and this release reads only %s and %s", c.version, version1, version)
}

func (c contents) checkFrames() error {
	var found tally
	for _, v := range c.values {
		f := v.frame()
		if f == nil {
			return fmt.Errorf("%s is damaged: its checksum is wrong", v.slot)
		}
		found.add(v.bucket, f, 1)
	}
	h, err := c.header()
	if err == nil && found != h.Tally {
		err = fmt.Errorf("it is damaged: its %d jobs and %d rows of usage are not the %d and %d that were last written",
			found.Jobs, found.UsageRows, h.Tally.Jobs, h.Tally.UsageRows)
	}
	return err
}

// json takes a value that has been verified.
func (c contents) json(v value) []byte {
	if c.version == version1 {
		return v.data
	}
	return frame(v.data).json()
}

func (c contents) header() (h header, _ error) {
	for _, v := range c.values {
		if v.slot != headerSlot {
			continue
		}
		if err := json.Unmarshal(c.json(v), &h); err != nil {
			return h, fmt.Errorf("its header is damaged: %w", err)
		}
		return h, nil
	}
	return h, errors.New("it is damaged: it has no header")
}

// queueFile is a whole file, decoded.
type queueFile struct {
	version string
	header  header
	records []*Record
	usage   map[accounting.Key]accounting.Amount
}

func (q *queueFile) add(at slot, data []byte) error {
	switch at.bucket {
	case jobsBucket:
		r, err := decodeRecord(at, data)
		if err != nil {
			return err
		}
		q.records = append(q.records, &r)
	case usageBucket:
		var row usageRow
		if err := json.Unmarshal(data, &row); err != nil {
			return fmt.Errorf("%s is damaged: %w", at, err)
		}
		q.usage[row.Key] = row.Amount
	case metaBucket:
	default:
		return errors.New("it is damaged: it has an unknown bucket")
	}
	return nil
}

func newQueueFile(version string) *queueFile {
	return &queueFile{version: version, usage: map[accounting.Key]accounting.Amount{}}
}

// decode verifies a file's data, and shares nothing with it.
func decode(data []byte) (*queueFile, error) {
	c, err := verify(data)
	q := newQueueFile(c.version)
	if err != nil || c.version == "" {
		return q, err
	}
	q.header, err = c.header()
	for _, v := range c.values {
		err = cmp.Or(err, q.add(v.slot, c.json(v)))
		if v.job() > q.header.LastID {
			err = cmp.Or(err, fmt.Errorf("it is damaged: it has %s, and its last id is %d", v.slot, q.header.LastID))
		}
	}
	if err != nil {
		return nil, DamageError{err}
	}
	return q, nil
}

// read maps the file, since much of it is free pages that need not be read.
func read(file *os.File) (q *queueFile, err error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	} else if info.Size() == 0 {
		return decode(nil)
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	defer unix.Munmap(data) //nolint:errcheck // it was mapped
	err = guarded(func() (err error) {
		q, err = decode(data)
		return err
	})
	return q, err
}

// guarded turns a fault in a mapped file, such as a bad sector, into an error.
func guarded(do func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = DamageError{fmt.Errorf("it is damaged: %v", fault)}
		}
	}()
	return do()
}
