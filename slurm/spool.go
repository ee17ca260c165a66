package slurm

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const maxSpoolPause = 500 * time.Millisecond

// spool copies a job's output from the folder that it shares with this host. It
// touches the files only with the job's user's rights: that user can replace
// them, and root may have no rights at all on NFS.
type spool struct {
	names [2]string
	// inode is that of the folder in which the files were made.
	inode uint64
	// Closing last requests a last copy, and copied is closed after that. Closing
	// unwanted then has the files removed, and done is closed after that.
	last, copied, unwanted, done chan struct{}
	timeout                      time.Duration
	flushOnce                    sync.Once
	// opened is true once either file has been found.
	opened atomic.Bool
	// keep leaves the files for another process, and removed says that they are gone.
	keep, removed atomic.Bool
}

// startSpool makes the files, for the user alone. Their names cannot be guessed,
// or else another user of the folder could make them first.
func startSpool(ctx context.Context, job Job, dir, name string, config Config) (*spool, error) {
	hidden := func(suffix string) string { return "." + name + "-" + rand.Text()[:12] + suffix }
	s := newSpool([2]string{hidden(".out"), hidden(".err")}, config)
	made := make(chan error, 1)
	go func() {
		err := job.User.withFileAccess(func() error {
			s.inode, _ = inodeOf(dir) // create says what is wrong
			return cmp.Or(create(filepath.Join(dir, s.names[0])), create(filepath.Join(dir, s.names[1])))
		})
		made <- err
		if err != nil { // there is nothing to copy, and a folder that is missing is not worth another try
			_ = removeSpool(job.User, dir, s.inode, name, s.names)
			s.removed.Store(true)
			close(s.copied)
			close(s.done)
			return
		}
		s.run(job, dir, name, config)
	}()
	select {
	case err := <-made:
		if err != nil {
			return s, refused("%s cannot write the job's output: %v; see slurm.work_dir in the config", job.User.Name, err)
		}
		return s, nil
	case <-time.After(config.Timeout):
		return s, busy("%s does not answer", dir)
	case <-ctx.Done():
		return s, context.Cause(ctx)
	}
}

// resumeSpool copies the files of an adopted job, from their start.
func resumeSpool(job Job, name string, record batchRecord, config Config) *spool {
	s := newSpool(record.Spool, config)
	s.inode = record.Inode
	go s.run(job, record.Dir, name, config)
	return s
}

// hasSpool reports whether either of a job's files is there. A folder that does not answer in time has none.
func hasSpool(record batchRecord, timeout time.Duration) bool {
	found := make(chan bool, 1)
	go func() {
		found <- record.User.withFileAccess(func() (err error) {
			if _, err = os.Lstat(filepath.Join(record.Dir, record.Spool[0])); err != nil {
				_, err = os.Lstat(filepath.Join(record.Dir, record.Spool[1]))
			}
			return err
		}) == nil
	}()
	select {
	case has := <-found:
		return has
	case <-time.After(timeout):
		return false
	}
}

func inodeOf(path string) (uint64, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return stat.Ino, err
}

func newSpool(names [2]string, config Config) *spool {
	return &spool{
		names: names, timeout: 6 * config.Timeout,
		last: make(chan struct{}), copied: make(chan struct{}), unwanted: make(chan struct{}), done: make(chan struct{}),
	}
}

// run copies until flush is called, and removes the files when finish is.
func (s *spool) run(job Job, dir, name string, config Config) {
	defer close(s.done)
	s.copy(job, [2]string{filepath.Join(dir, s.names[0]), filepath.Join(dir, s.names[1])}, min(config.Interval, maxSpoolPause))
	close(s.copied)
	<-s.unwanted
	if !s.keep.Load() {
		s.removed.Store(removeSpool(job.User, dir, s.inode, name, s.names) == nil)
	}
}

// removeSpool removes the files of the job with that name. If they are not on record, it
// looks for them. It fails only if another try could help. inode is dir's, or 0 if not known.
func removeSpool(user User, dir string, inode uint64, name string, names [2]string) error {
	return user.withFileAccess(func() error {
		now, err := inodeOf(dir)
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return err // its file system may not be mounted yet
		}
		mayBeUnmounted := err == nil && inode != 0 && now != inode
		files := names[:]
		if names[0] == "" {
			files = nil
			entries, _ := os.ReadDir(dir) // the user may not list it
			for _, entry := range entries {
				if strings.HasPrefix(entry.Name(), "."+name+"-") {
					files = append(files, entry.Name())
				}
			}
		}
		for _, file := range files {
			// The user may have removed it, or put something else there.
			err := unix.Unlink(filepath.Join(dir, file))
			if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, unix.EISDIR) {
				return err
			}
			mayBeUnmounted = mayBeUnmounted && err != nil
		}
		if mayBeUnmounted {
			return fmt.Errorf("%s is not the folder that had the job's output", dir)
		}
		return nil
	})
}

func create(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// copy opens the files anew each time, since only that makes NFS look again.
func (s *spool) copy(job Job, paths [2]string, pause time.Duration) {
	var offsets [2]int64
	for over := false; !over; {
		select {
		case <-s.last:
			over = true
		case <-time.After(pause):
		}
		for i, to := range []io.Writer{job.Stdout, job.Stderr} {
			var file *os.File
			if job.User.withFileAccess(func() (err error) {
				file, err = os.OpenFile(paths[i], os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
				return err
			}) != nil {
				continue
			}
			s.opened.Store(true)
			if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
				if info.Size() < offsets[i] { // "echo >/dev/stdout" has emptied it
					offsets[i] = 0
				}
				n, _ := io.Copy(to, io.NewSectionReader(file, offsets[i], info.Size()-offsets[i])) // the next round tries again
				offsets[i] += n
			}
			_ = file.Close()
		}
	}
}

// flush makes the last copy, and leaves the files. It does not wait for ever, since a file server may hang.
func (s *spool) flush() {
	s.flushOnce.Do(func() {
		close(s.last)
		select {
		case <-s.copied:
		case <-time.After(s.timeout):
		}
	})
}

// finish flushes, and removes the files unless they are to be kept.
func (s *spool) finish() {
	s.flush()
	close(s.unwanted)
	select {
	case <-s.copied:
	default:
		return // the file server has had its time
	}
	select {
	case <-s.done:
	case <-time.After(s.timeout):
	}
}

// User is who submits a job.
type User struct {
	Name   string `json:"name"`
	Home   string `json:"home"`
	UID    int    `json:"uid"`
	GID    int    `json:"gid"`
	Groups []int  `json:"groups,omitempty"`
}

func (u User) credential() *syscall.Credential {
	if os.Geteuid() != 0 {
		return nil
	}
	c := &syscall.Credential{Uid: uint32(u.UID), Gid: uint32(u.GID)}
	for _, group := range u.Groups {
		c.Groups = append(c.Groups, uint32(group))
	}
	return c
}

// withFileAccess calls f on a thread that has only the user's rights to files.
func (u User) withFileAccess(f func() error) error {
	if os.Geteuid() != 0 {
		return f()
	}
	result := make(chan error, 1)
	go func() {
		// The thread is put right and not left to end, which would kill any command
		// that it has started: their death signal follows the thread.
		runtime.LockOSThread()
		groups, err := unix.Getgroups()
		if err = errors.Join(err, unix.Setgroups(u.Groups)); err != nil {
			result <- fmt.Errorf("take the groups of %s: %w", u.Name, err)
			return
		}
		gid, _ := unix.SetfsgidRetGid(u.GID)
		uid, _ := unix.SetfsuidRetUid(u.UID)
		if now, _ := unix.SetfsuidRetUid(u.UID); now != u.UID {
			result <- fmt.Errorf("cannot become %s", u.Name)
		} else {
			result <- f()
		}
		if errors.Join(unix.Setfsuid(uid), unix.Setfsgid(gid), unix.Setgroups(groups)) == nil {
			runtime.UnlockOSThread()
		}
	}()
	return <-result
}
