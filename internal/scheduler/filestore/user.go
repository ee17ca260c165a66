package filestore

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/archive"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

const (
	// blockSize is the least that a file counts for, since it takes a block and an inode.
	blockSize = 4096
	// diskReserve is kept free for the queue, without which the scheduler stops.
	diskReserve = 256 << 20
	// uploadTime is how long an upload is taken to be on its way to a job.
	uploadTime = 10 * time.Minute
)

func cost(size int64) int64 { return max(size, blockSize) }

// userStore is one user's part of the store. Its methods need the lock, unless they say otherwise.
type userStore struct {
	store     *Store
	user, dir string

	mu sync.Mutex
	// stored is the cost of what is in dir, once counted is true. incoming is that of the drafts.
	stored, incoming int64
	counted          bool
}

func (s *userStore) content(sum jobs.Sum) string { return filepath.Join(s.dir, "content", string(sum)) }
func (s *userStore) manifest(id jobs.Sum) string {
	return filepath.Join(s.dir, "manifests", string(id))
}

func (s *userStore) readManifest(id jobs.Sum) ([]jobs.File, error) {
	file, err := os.Open(s.manifest(id))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readManifest(file)
}

// costOfManifest is nothing for one that is stored already.
func (s *userStore) costOfManifest(id jobs.Sum, size int) int64 {
	if _, err := os.Stat(s.manifest(id)); err == nil {
		return 0
	}
	return cost(int64(size))
}

func (s *userStore) writeManifest(id jobs.Sum, text []byte) error {
	added := s.costOfManifest(id, len(text))
	if added == 0 {
		return os.Chtimes(s.manifest(id), time.Time{}, time.Now())
	} else if err := plainfile.PublishSynced(s.manifest(id), text, 0o600); err != nil {
		return err
	}
	s.stored += added
	return nil
}

// missing returns the content that is not stored, and its cost.
func (s *userStore) missing(files []jobs.File) (sums []jobs.Sum, size int64) {
	sums = []jobs.Sum{}
	listed := map[jobs.Sum]bool{}
	for _, file := range files {
		if file.Kind != archive.File || listed[file.Sum] {
			continue
		}
		if info, err := os.Stat(s.content(file.Sum)); err != nil || info.Size() != file.Size {
			listed[file.Sum] = true
			sums = append(sums, file.Sum)
			size += cost(file.Size)
		}
	}
	return sums, size
}

// makeRoom removes unused uploads if it has to, the recent ones last. It spares the upload that the room is for.
func (s *userStore) makeRoom(size int64, id jobs.Sum, files []jobs.File) error {
	err := s.checkRoom(size)
	for _, age := range []time.Duration{uploadTime, 0} {
		if errors.As(err, new(FullError)) {
			err = cmp.Or(s.sweep(age, id, files), s.checkRoom(size))
		}
	}
	return err
}

func (s *userStore) checkRoom(size int64) error {
	if err := s.count(); err != nil {
		return err
	}
	human := func(bytes int64) string { return units.BytesSize(float64(bytes)) }
	if quota, used := s.store.opts.Quota(), s.stored+s.incoming; size > 0 && used+size > quota {
		return FullError{fmt.Errorf("there is no room for %s more: %s has %s stored, and the limit is %s (max_stored in the scheduler's policy)",
			human(size), s.user, human(used), human(quota))}
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(s.dir, &disk); err != nil {
		return err
	} else if size > 0 && int64(disk.Bavail)*disk.Bsize-s.store.incoming.Load()-size < diskReserve {
		return FullError{fmt.Errorf("the scheduler's disk has no room for %s more", human(size))}
	}
	return nil
}

// count makes the folders, and finds out what is in them, unless it has done so.
func (s *userStore) count() error {
	if s.counted {
		return nil
	}
	s.stored = 0
	err := os.MkdirAll(s.store.drafts(), 0o700)
	for _, dir := range []string{s.content(""), s.manifest("")} {
		err = cmp.Or(err, os.MkdirAll(dir, 0o700), eachFile(dir, func(_ jobs.Sum, info fs.FileInfo) error {
			s.stored += cost(info.Size())
			return nil
		}))
	}
	s.counted = err == nil
	return err
}

// sweepOld takes the lock, or leaves a user who is busy for the next time.
func (s *userStore) sweepOld() {
	if !s.mu.TryLock() {
		return
	}
	defer s.mu.Unlock()
	if err := s.sweep(keepUnused, "", nil); err != nil {
		s.store.opts.Log.Warn("could not remove unused files", "user", s.user, "error", err)
	}
}

// sweep removes the unused manifests of at least that age, and then the content that
// none of the rest has. It spares one upload, whose manifest need not be stored yet.
func (s *userStore) sweep(age time.Duration, spared jobs.Sum, itsFiles []jobs.File) error {
	s.counted = false
	inUse, needed := s.store.opts.InUse(s.user), map[jobs.Sum]bool{}
	need := func(files []jobs.File) {
		for _, file := range files {
			needed[file.Sum] = true
		}
	}
	need(itsFiles)
	err := eachFile(s.manifest(""), func(id jobs.Sum, info fs.FileInfo) error {
		if !id.IsValid() || !inUse[id] && id != spared && time.Since(info.ModTime()) >= age {
			return os.Remove(s.manifest(id))
		}
		files, err := s.readManifest(id)
		need(files)
		return err
	})
	if err != nil {
		return err
	}
	return eachFile(s.content(""), func(sum jobs.Sum, _ fs.FileInfo) error {
		if needed[sum] {
			return nil
		}
		return os.Remove(s.content(sum))
	})
}

func eachFile(dir string, visit func(jobs.Sum, fs.FileInfo) error) error {
	entries, err := os.ReadDir(dir)
	for i := 0; err == nil && i < len(entries); i++ {
		var info fs.FileInfo
		if info, err = entries[i].Info(); err == nil {
			err = visit(jobs.Sum(info.Name()), info)
		}
	}
	return err
}
