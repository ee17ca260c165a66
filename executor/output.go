package executor

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/hotbay/hotbay/cgroup"
)

// drainPatience is for a pipe that has been passed to a process outside the task.
const drainPatience = 2 * time.Second

const largestRead = 16 << 10

// output copies a task's streams to their files. The task gets pipes, because
// "echo >/dev/stderr" would empty a file.
//
// A process that waits in sendfile or splice, as BusyBox's cat does on a silent card,
// keeps the pipe locked. Reading or closing it then blocks, and no deadline or signal
// ends that. So neither may come between a task and its SIGKILL.
type output struct {
	readers, writers []*os.File
	copying          sync.WaitGroup
}

// pipeTo takes the file over, and returns the task's end, which drain closes.
func (o *output) pipeTo(file *os.File, user cgroup.User) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	o.readers, o.writers = append(o.readers, r), append(o.writers, w)
	o.copying.Go(func() {
		defer file.Close()
		defer r.Close()
		buffer := make([]byte, 512) // most tasks say little
		for {
			n, err := r.Read(buffer)
			if err != nil {
				return
			}
			_, _ = file.Write(buffer[:n]) // a full disk must not stop the task
			if n == len(buffer) && n < largestRead {
				buffer = make([]byte, largestRead)
			}
		}
	})
	if os.Geteuid() == 0 {
		err = w.Chown(user.UID, user.GID) // or it could not open /dev/stdout
	}
	return w, err
}

// drain returns when all is in the files, or when ctx ends. The task's processes
// must have been killed.
func (o *output) drain(ctx context.Context) {
	for _, r := range o.readers {
		_ = r.SetReadDeadline(time.Now().Add(drainPatience)) // it may be closed already
	}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		for _, w := range o.writers {
			_ = w.Close() // a pipe has nothing to flush
		}
		o.copying.Wait()
	}()
	select {
	case <-drained:
	case <-ctx.Done():
	}
}
