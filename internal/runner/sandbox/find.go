package sandbox

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/cgroup"
)

// Found is a task's folder, as others than the task's own goroutine may use it.
type Found struct {
	// Path is absolute, and has no links.
	Path    string
	User    cgroup.User
	Printed *Printed
	// InUse is false once the task has ended.
	InUse bool
}

// Find returns the folder of a task that runs or has ended. The error is [fs.ErrNotExist]
// if there is none, or while it is being made or removed.
func (s *Sandbox) Find(id string) (*Found, error) {
	s.mu.Lock()
	found, busy := s.inUse[id], s.busy[id] != nil
	s.mu.Unlock()
	switch {
	case found != nil:
		return found, nil
	case busy:
		return nil, fs.ErrNotExist
	default:
		return FindIn(s.dir, id)
	}
}

// FindIn returns the folder of a task that has ended, in the sandbox of any executor.
func FindIn(sandbox, id string) (*Found, error) {
	if !filepath.IsLocal(id) || id == "." || id != filepath.Base(id) {
		return nil, fs.ErrNotExist
	}
	sandbox, err := realPath(sandbox)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(sandbox, tasksFolder, id)
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return nil, err
	} else if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return nil, fs.ErrNotExist
	}
	printed := &Printed{dir: filepath.Join(sandbox, OutputFolder, id), complete: true}
	return &Found{Path: path, User: cgroup.User{UID: int(stat.Uid), GID: int(stat.Gid)}, Printed: printed}, nil
}

func realPath(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// Printed is a task's "stdout" and "stderr", for any number of readers. They read the
// files, so a slow one holds up nobody.
type Printed struct {
	dir string

	mu sync.Mutex
	// grown is nil while nobody watches.
	grown    chan struct{}
	complete bool
}

// Watch returns a channel that is closed when there may be more to read. complete is
// true if there will be no more.
func (p *Printed) Watch() (grown <-chan struct{}, complete bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.grown == nil {
		p.grown = make(chan struct{})
	}
	return p.grown, p.complete
}

func (p *Printed) notify(complete bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.complete = p.complete || complete
	if p.grown != nil {
		close(p.grown)
		p.grown = nil
	}
}

// Size is that of one of the two files.
func (p *Printed) Size(name string) (int64, error) {
	info, err := os.Lstat(filepath.Join(p.dir, name))
	if err != nil {
		return 0, err
	} else if !info.Mode().IsRegular() {
		return 0, errors.New(name + " is no longer a file")
	}
	return info.Size(), nil
}

// ReadAt has the file open only for the call, and reads less at its end.
func (p *Printed) ReadAt(name string, buffer []byte, offset int64) (int, error) {
	file, err := os.OpenFile(filepath.Join(p.dir, name), os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_NOCTTY, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	n, err := file.ReadAt(buffer, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}
