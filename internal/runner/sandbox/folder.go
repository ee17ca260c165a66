package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
)

// recordTimeout is how long a stalled disk may hold up a terminal status.
const recordTimeout = 2 * time.Second

// Folder is one task's. Only one goroutine may use it. The zero value stores nothing.
type Folder struct {
	Output
	// Path is absolute, and has no links.
	Path string

	sandbox *Sandbox
	id      string
	// public is the task's folder in [OutputFolder].
	public string
	// result is the latest that was recorded, and recording is its write.
	result    []byte
	recording *sync.WaitGroup
	// ended is when the first was known.
	ended time.Time
}

// MakeFolder always makes a new one. If the id has been used before, the old
// folder moves to earlier/: its owner may have left links in it for root to
// write through. tooMuch is called if the task has to end for its output.
// The caller must call Drain and then Close.
func (s *Sandbox) MakeFolder(ctx context.Context, id string, user cgroup.User, tooMuch func(error)) (*Folder, error) {
	for held := s.tryLock(id); held != nil; held = s.tryLock(id) {
		select {
		case <-held:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	f := &Folder{sandbox: s, id: id}
	f.quota = &quota{sandbox: s, limit: s.limits().MaxOutput, tooMuch: tooMuch}
	if err := f.make(user); err != nil {
		f.Drain(ctx)
		f.Close()
		return nil, fmt.Errorf("make the task's folder: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.inUse) == 0 {
		s.wakeSweeper() // which may be in its long pause
	}
	s.inUse[id] = &Found{Path: f.Path, User: user, Printed: &f.printed, InUse: true}
	return f, nil
}

func (f *Folder) make(user cgroup.User) error {
	sandbox, err := realPath(f.sandbox.dir)
	if err != nil {
		return err
	}
	f.Path, f.public = filepath.Join(sandbox, tasksFolder, f.id), filepath.Join(sandbox, OutputFolder, f.id)
	if err := os.MkdirAll(filepath.Dir(f.Path), 0o755); err != nil {
		return err
	}
	if _, err := os.Lstat(f.Path); !errors.Is(err, fs.ErrNotExist) {
		if err := f.shelve(filepath.Join(sandbox, earlierFolder, f.id)); err != nil {
			return err
		}
	}
	if err := os.Mkdir(f.Path, 0o700); err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(f.public), os.MkdirAll(f.public, 0o700)); err != nil {
		return err
	}
	if f.Stdout, f.stdout, err = f.makeStream("stdout", user); err != nil {
		return err
	}
	if f.Stderr, _, err = f.makeStream("stderr", user); err != nil {
		return err
	}
	f.printed.dir = f.public
	return handOver(f.Path, user)
}

// shelve moves an earlier task's folder out of the way.
func (f *Folder) shelve(shelf string) error {
	f.sandbox.shelving.Lock()
	defer f.sandbox.shelving.Unlock()
	if err := os.MkdirAll(shelf, 0o755); err != nil {
		return err
	}
	return os.Rename(f.Path, filepath.Join(shelf, time.Now().UTC().Format("20060102T150405.000000")))
}

// makeStream gives the file a second name, which the task cannot point at another's
// output. The agent reads it there, as root and following links, and so it is written.
func (f *Folder) makeStream(name string, user cgroup.User) (*os.File, *streamFile, error) {
	own, public := filepath.Join(f.Path, name), filepath.Join(f.public, name)
	if err := os.WriteFile(public, nil, 0o600); err != nil {
		return nil, nil, err
	}
	var stat unix.Stat_t
	if err := errors.Join(os.Link(public, own), handOver(public, user), unix.Lstat(public, &stat)); err != nil {
		return nil, nil, err
	}
	file := &streamFile{path: public, inode: stat.Ino}
	end, err := f.pipeTo(file, user)
	return end, file, err
}

func handOver(path string, user cgroup.User) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Lchown(path, user.UID, user.GID)
}

// TakeFetched moves in what the agent has fetched into the sandbox, except for
// the executor itself, which the task's user must not own.
func (f *Folder) TakeFetched(user cgroup.User) error {
	sandbox := filepath.Dir(filepath.Dir(f.Path))
	entries, err := os.ReadDir(sandbox)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		from, to := filepath.Join(sandbox, entry.Name()), filepath.Join(f.Path, entry.Name())
		if slices.Contains([]string{tasksFolder, earlierFolder, OutputFolder, "stdout", "stderr"}, entry.Name()) ||
			strings.HasPrefix(entry.Name(), ".") || strings.HasPrefix(self+"/", from+"/") {
			continue
		}
		// Each folder is handed over after its contents, so that the user cannot
		// swap anything for a link meanwhile.
		var paths []string
		err := filepath.WalkDir(from, func(path string, _ fs.DirEntry, err error) error {
			paths = append(paths, path)
			return err
		})
		for _, path := range slices.Backward(paths) {
			err = cmp.Or(err, handOver(path, user))
		}
		if err = cmp.Or(err, os.Rename(from, to)); err != nil {
			return err
		}
	}
	return nil
}

// Record stores the task's result in place of any earlier one. It does not wait for
// the disk. If that fails, a framework knows only what the status updates tell it.
func (f *Folder) Record(result api.Result) {
	data, _ := json.Marshal(result) // plain data always encodes
	if f.sandbox == nil || slices.Equal(data, f.result) {
		return
	}
	previous := cmp.Or(f.recording, new(sync.WaitGroup))
	f.result, f.recording = data, new(sync.WaitGroup)
	f.recording.Go(func() {
		previous.Wait()
		_ = plainfile.Publish(filepath.Join(f.public, api.ResultFile), data, 0o600)
	})
}

// Close starts the time for which the folder is kept.
func (f *Folder) Close() {
	if f.sandbox == nil {
		return
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		if f.recording != nil {
			f.recording.Wait()
		}
		_ = os.Chtimes(f.Path, time.Time{}, time.Now()) // it may never have been made
		f.sandbox.unlock(f.id)
		f.sandbox.wakeSweeper()
	}()
	select {
	case <-closed:
	case <-time.After(recordTimeout):
	}
}
