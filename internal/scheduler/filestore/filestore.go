// Package filestore keeps the files that users send with their jobs, until those have ended.
//
//	files/USER/manifests/ID   one JSON line for each file, folder and link
//	files/USER/content/SUM    each content once, named by its SHA-256
//	files/drafts/             what is being written
//
// Users share nothing, so none can find out what another has stored.
package filestore

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/archive"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

const (
	// keepUnused is how long an upload that no job needs is kept for the next, if there is room.
	keepUnused = 24 * time.Hour
	sweepEvery = time.Hour
	// parallelSyncs lets the disk take many small files in one commit.
	parallelSyncs = 16
	// userPrefix keeps any user's name from meaning something else.
	userPrefix = "user-"
)

// The errors that are messages for the user.
type (
	// InvalidError means that what was sent is wrong.
	InvalidError struct{ error }
	// FullError means that the user's quota, or the disk, has no room.
	FullError struct{ error }
)

// ErrMissing means that an upload is not stored whole, and has to be sent again.
var ErrMissing = errors.New("the job's files are not stored, or no longer: send them again")

// Options are all required.
type Options struct {
	Dir string
	// Quota returns how many bytes one user may store.
	Quota func() int64
	// InUse returns the uploads that a user's jobs still need.
	InUse func(user string) map[jobs.Sum]bool
	Log   *slog.Logger
}

// Store is safe for concurrent use. One user's requests may wait for each other, but for nobody else's.
type Store struct {
	opts Options
	// incoming is the cost of all users' drafts. reserving is held from a look at the disk until that is raised.
	incoming  atomic.Int64
	reserving sync.Mutex

	mu    sync.Mutex
	users map[string]*userStore
}

// Open clears up after a scheduler that has died. It makes nothing until there is an upload.
func Open(opts Options) (*Store, error) {
	s := &Store{opts: opts, users: map[string]*userStore{}}
	return s, os.RemoveAll(s.drafts())
}

func (s *Store) drafts() string { return filepath.Join(s.opts.Dir, "drafts") }

func (s *Store) storeOf(user string) *userStore {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users[user] == nil {
		s.users[user] = &userStore{store: s, user: user, dir: filepath.Join(s.opts.Dir, userPrefix+url.PathEscape(user))}
	}
	return s.users[user]
}

// Announce stores a manifest, and says what content is missing. It fails if there is no room for that.
func (s *Store) Announce(user string, manifest io.Reader) (jobs.Upload, error) {
	own := s.storeOf(user)
	own.mu.Lock()
	defer own.mu.Unlock()
	files, err := readManifest(manifest)
	if err != nil {
		return jobs.Upload{}, InvalidError{fmt.Errorf("invalid manifest: %w", err)}
	}
	var text bytes.Buffer
	for _, file := range files {
		_ = json.NewEncoder(&text).Encode(file) // plain data always encodes
	}
	hash := sha256.New()
	hash.Write(text.Bytes())
	upload := jobs.Upload{ID: jobs.SumOf(hash)}
	var size int64
	upload.Missing, size = own.missing(files)
	if err := own.makeRoom(size+own.costOfManifest(upload.ID, text.Len()), upload.ID, files); err != nil {
		return jobs.Upload{}, err
	}
	return upload, own.writeManifest(upload.ID, text.Bytes())
}

func readManifest(from io.Reader) (files []jobs.File, _ error) {
	err := scanManifest(from, func(file jobs.File) error {
		files = append(files, file)
		return nil
	})
	return files, err
}

func scanManifest(from io.Reader, visit func(jobs.File) error) error {
	var total archive.Total
	decoder := json.NewDecoder(from)
	decoder.DisallowUnknownFields()
	for {
		var file jobs.File
		if err := decoder.Decode(&file); errors.Is(err, io.EOF) {
			return nil
		} else if err := cmp.Or(err, file.Check(), total.Add(file.Entry)); err != nil {
			return err
		} else if err := visit(file); err != nil {
			return err
		}
	}
}

// Receive takes a tar of content, in which each file is named by its sum. It returns
// when that is on the disk. What has come whole before an error is kept.
func (s *Store) Receive(user string, content io.Reader) error {
	own := s.storeOf(user)
	var syncing errgroup.Group
	syncing.SetLimit(parallelSyncs)
	reader, buffer := tar.NewReader(content), make([]byte, archive.BufferSize)
	var err error
	for err == nil {
		var d *draft
		if d, err = own.receive(reader, buffer); err == nil {
			syncing.Go(d.commit)
		}
	}
	if failed := syncing.Wait(); failed != nil || !errors.Is(err, io.EOF) {
		return cmp.Or(failed, err)
	}
	return nil
}

// Use calls accept if the upload is stored whole. Nothing of it is removed meanwhile, so
// accept can make it one that is in use.
func (s *Store) Use(user string, id jobs.Sum, accept func() error) error {
	own := s.storeOf(user)
	own.mu.Lock()
	defer own.mu.Unlock()
	files, err := own.readManifest(id)
	if missing, _ := own.missing(files); errors.Is(err, fs.ErrNotExist) || len(missing) > 0 {
		return ErrMissing
	} else if err != nil {
		return err
	}
	// The files are on the disk, and these are their names.
	for _, dir := range []string{own.content(""), own.manifest(""), own.dir} {
		err = cmp.Or(err, plainfile.SyncDir(dir))
	}
	if err := cmp.Or(err, plainfile.SyncDirAndParent(s.opts.Dir)); err != nil {
		return err
	}
	return accept()
}

// Source returns the files of an upload that is in use. It reads the manifest as it
// goes, since many jobs may start at once with a long one.
func (s *Store) Source(user string, id jobs.Sum) archive.Source {
	own := s.storeOf(user)
	return func(visit func(archive.Item) error) error {
		manifest, err := os.Open(own.manifest(id))
		if err != nil {
			return err
		}
		defer manifest.Close()
		return scanManifest(manifest, func(file jobs.File) error { return visit(archive.Stored(file.Entry, own.content(file.Sum))) })
	}
}

// Sweep removes what has long been unused, now and then, until ctx ends.
func (s *Store) Sweep(ctx context.Context) {
	for {
		entries, _ := os.ReadDir(s.opts.Dir) // there may never have been an upload
		for _, entry := range entries {
			escaped, isUser := strings.CutPrefix(entry.Name(), userPrefix)
			if user, err := url.PathUnescape(escaped); isUser && err == nil {
				s.storeOf(user).sweepOld()
			}
		}
		if !wake.Sleep(ctx, sweepEvery) {
			return
		}
	}
}
