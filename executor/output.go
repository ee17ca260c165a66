package executor

import (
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
type output struct {
	readers []*os.File
	copying sync.WaitGroup
}

// pipeTo takes the file over, and returns the task's end, which the caller closes.
func (o *output) pipeTo(file *os.File, user cgroup.User) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	o.readers = append(o.readers, r)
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

// drain returns when all is in the files. The task's processes must be gone.
func (o *output) drain() {
	for _, r := range o.readers {
		_ = r.SetReadDeadline(time.Now().Add(drainPatience)) // it may be closed already
	}
	o.copying.Wait()
}
