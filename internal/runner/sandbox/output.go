package sandbox

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/internal/leaf/terminal"
)

// drainTimeout is for a pipe that has been passed to a process outside the task.
const drainTimeout = 2 * time.Second

const (
	// A stream gets the larger buffer while it has much to say.
	smallRead, largeRead = 512, 64 << 10
	// cacheWindow is how much of a file is written to the disk at a time.
	cacheWindow = 1 << 20
)

var largeBuffers = sync.Pool{New: func() any { return new([largeRead]byte) }}

// Output copies a task's streams to their files. The task gets pipes, because
// "echo >/dev/stderr" would empty a file.
//
// A process that waits in sendfile or splice, as BusyBox's cat does on a silent card,
// keeps the pipe locked. Reading or closing it then blocks, and no deadline or signal
// ends that. So neither may come between a task and its SIGKILL.
type Output struct {
	// Stdin, Stdout and Stderr are the task's ends, until Started or Drain. Stdin may be nil.
	Stdin, Stdout, Stderr *os.File
	// Input is the other end of Stdin, until Drain.
	Input *os.File

	quota   *quota
	printed Printed
	// stdout is the file of that name, and slave the task's side of its terminal, if it has one.
	stdout  *streamFile
	slave   *os.File
	readers []*os.File
	copying sync.WaitGroup
}

// pipeTo returns the task's end of a pipe that leads to the file.
func (o *Output) pipeTo(file *streamFile, user cgroup.User) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	o.startCopy(file, r)
	return w, handOverStream(w, user)
}

// handOverStream lets the task open /dev/stdout and the like.
func handOverStream(end *os.File, user cgroup.User) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return end.Chown(user.UID, user.GID)
}

// OpenInput gives the task a pipe to read.
func (o *Output) OpenInput(user cgroup.User) (err error) {
	if o.Stdin, o.Input, err = os.Pipe(); err != nil {
		return err
	}
	return handOverStream(o.Stdin, user)
}

// OpenTerminal puts a terminal in place of all the task's streams.
func (o *Output) OpenTerminal(window api.Window, user cgroup.User) (err error) {
	o.Started()
	if o.Input, o.slave, err = terminal.Open(window.Rows, window.Cols); err != nil {
		return err
	}
	o.Stdin, o.Stdout, o.Stderr = o.slave, o.slave, o.slave
	o.startCopy(o.stdout, o.Input)
	// Its group may write to a new terminal, and that is about to be the user's.
	return cmp.Or(o.slave.Chmod(0o600), handOverStream(o.slave, user))
}

func (o *Output) startCopy(file *streamFile, from *os.File) {
	o.readers = append(o.readers, from)
	o.copying.Go(func() { o.copy(file, from) })
}

func (o *Output) copy(file *streamFile, pipe *os.File) {
	defer pipe.Close()
	copyOnce := func(buffer []byte) (int, error) {
		n, err := pipe.Read(buffer)
		data := buffer[:n]
		if errors.Is(err, os.ErrDeadlineExceeded) {
			data = readRest(pipe) // a slow disk may have used up the time
		}
		if room := o.quota.take(len(data)); room > 0 {
			o.quota.lose(room - file.append(data[:room]))
			o.printed.notify(false)
		}
		return n, err
	}
	small := make([]byte, smallRead)
	for {
		n, err := copyOnce(small)
		if n == smallRead {
			large := largeBuffers.Get().(*[largeRead]byte)
			for err == nil && n >= smallRead {
				n, err = copyOnce(large[:])
			}
			largeBuffers.Put(large)
		}
		if err != nil {
			return
		}
	}
}

// readRest returns what is in a pipe now, whatever its deadline.
func readRest(pipe *os.File) (data []byte) {
	conn, err := pipe.SyscallConn()
	if err != nil {
		return nil
	}
	_ = conn.Control(func(fd uintptr) {
		size, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		data = make([]byte, size)
		n, _ := unix.Read(int(fd), data)
		data = data[:max(n, 0)]
	})
	return data
}

// Started closes the executor's copies of the task's ends. It does not wait for that.
// A terminal stays open, since the task may close it and then open /dev/tty.
func (o *Output) Started() {
	if o.slave == nil {
		o.closeLater(o.Stdin, o.Stdout, o.Stderr)
	}
	o.Stdin, o.Stdout, o.Stderr = nil, nil, nil
}

func (o *Output) closeLater(ends ...*os.File) {
	for _, end := range ends {
		if end != nil {
			o.copying.Go(func() { _ = end.Close() }) // a pipe has nothing to flush
		}
	}
}

// Drain returns when all is in the files, or when ctx ends. The task's processes
// must have been killed.
func (o *Output) Drain(ctx context.Context) {
	defer o.printed.notify(true)
	o.Started()
	o.closeLater(cmp.Or(o.slave, o.Input)) // a master is closed once it has been read
	for _, r := range o.readers {
		_ = r.SetReadDeadline(time.Now().Add(drainTimeout)) // it may be closed already
	}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		o.copying.Wait()
	}()
	select {
	case <-drained:
	case <-ctx.Done():
	}
}

// Outcome returns why the task had to end for its output, if it had to. Otherwise it
// returns how many bytes the disk had no room for.
func (o *Output) Outcome() (lost int64, tooMuch error) {
	if o.quota == nil {
		return 0, nil
	}
	return o.quota.outcome()
}

// streamFile is open only during a write, so that a quiet task costs no descriptor.
type streamFile struct {
	path string
	// inode is that of the file which was made. A task of uid 0 could put another there.
	inode uint64
	// cached is how much has been written since the cache was last dropped.
	cached int
}

// append returns how much it could write.
func (s *streamFile) append(data []byte) int {
	// The file's owner could otherwise hold this up with a lease.
	fd, err := unix.Open(s.path, unix.O_WRONLY|unix.O_APPEND|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Ino != s.inode || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return 0
	}
	n, err := unix.Write(fd, data)
	if err != nil {
		return 0
	}
	// The cache is charged to the executor, and pages that are dirty cannot be taken
	// from it. So wait for the last window, drop it, and start to write the next.
	if s.cached += n; s.cached >= cacheWindow {
		s.cached = 0
		_ = unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WAIT_BEFORE|unix.SYNC_FILE_RANGE_WRITE)
		_ = unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED)
	}
	return n
}
