package slurm

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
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
	// Closing last requests a last copy, and done is closed after that.
	last, done chan struct{}
	timeout    time.Duration
}

// startSpool makes the files, for the user alone. Their names cannot be guessed,
// or else another user of the folder could make them first.
func startSpool(ctx context.Context, job Job, dir, name string, config Config) (*spool, error) {
	hidden := func(suffix string) string { return "." + name + "-" + rand.Text()[:12] + suffix }
	s := &spool{
		names: [2]string{hidden(".out"), hidden(".err")},
		last:  make(chan struct{}), done: make(chan struct{}), timeout: 6 * config.Timeout,
	}
	made := make(chan error, 1)
	go func() {
		defer close(s.done)
		paths := [2]string{filepath.Join(dir, s.names[0]), filepath.Join(dir, s.names[1])}
		err := job.User.withFileAccess(func() error { return cmp.Or(create(paths[0]), create(paths[1])) })
		made <- err
		if err == nil {
			s.copy(job, paths, min(config.Interval, maxSpoolPause))
		}
		_ = job.User.withFileAccess(func() error { return errors.Join(os.Remove(paths[0]), os.Remove(paths[1])) }) // the user may have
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

// finish does not wait for ever, since a file server may hang.
func (s *spool) finish() {
	close(s.last)
	select {
	case <-s.done:
	case <-time.After(s.timeout):
	}
}

// User is who submits a job.
type User struct {
	Name, Home string
	UID, GID   int
	Groups     []int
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
