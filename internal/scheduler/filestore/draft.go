package filestore

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/archive"
)

// draft is content that is on its way to a user's store, where its cost has been reserved.
type draft struct {
	to   *userStore
	sum  jobs.Sum
	cost int64
	file *os.File
}

// receive writes the next file of an archive. It takes the lock only to reserve room.
func (s *userStore) receive(content *tar.Reader, buffer []byte) (*draft, error) {
	header, err := content.Next()
	switch {
	case errors.Is(err, io.EOF):
		return nil, err
	case err != nil:
		return nil, InvalidError{fmt.Errorf("invalid archive: %w", err)}
	case header.Typeflag != tar.TypeReg || !jobs.Sum(header.Name).IsValid() || header.Size > archive.MaxBytes:
		return nil, InvalidError{fmt.Errorf("%.80q is not a file that is named by its sha256", header.Name)}
	}
	d := &draft{to: s, sum: jobs.Sum(header.Name), cost: cost(header.Size)}
	if err := d.reserve(); err != nil {
		return nil, err
	} else if err := d.write(content, buffer); err != nil {
		return nil, d.finish(err)
	}
	return d, nil
}

func (d *draft) reserve() (err error) {
	s := d.to
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.count(); err != nil { // it may take long, so nobody else waits for it
		return err
	}
	s.store.reserving.Lock()
	defer s.store.reserving.Unlock()
	if err := s.checkRoom(d.cost); err != nil {
		return err
	}
	if d.file, err = os.CreateTemp(s.store.drafts(), ""); err == nil {
		s.incoming += d.cost
		s.store.incoming.Add(d.cost)
	}
	return err
}

func (d *draft) write(content io.Reader, buffer []byte) error {
	hash := sha256.New()
	_, err := io.CopyBuffer(io.MultiWriter(d.file, hash), content, buffer)
	switch {
	case errors.As(err, new(*fs.PathError)):
		return err
	case err != nil:
		return InvalidError{fmt.Errorf("invalid archive: %w", err)}
	case jobs.SumOf(hash) != d.sum:
		return InvalidError{errors.New("a file has changed while it was being sent")}
	default:
		return nil
	}
}

// commit names the content only once it is on the disk, so a stored name is always whole.
func (d *draft) commit() error { return d.finish(d.file.Sync()) }

// finish puts the draft in place, unless there has been a failure or another was faster.
func (d *draft) finish(failure error) error {
	s := d.to
	failure = cmp.Or(failure, d.file.Close())
	defer os.Remove(d.file.Name())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.incoming -= d.cost
	s.store.incoming.Add(-d.cost)
	if _, err := os.Stat(s.content(d.sum)); failure != nil || err == nil {
		return failure
	} else if err := os.Rename(d.file.Name(), s.content(d.sum)); err != nil {
		return err
	}
	s.stored += d.cost
	return nil
}
