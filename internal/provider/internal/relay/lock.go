package relay

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// lookEvery is the pause while waiting for something that gives no sign.
const lookEvery = 20 * time.Millisecond

// Lock waits for a file's lock, which lasts until the file is closed.
func Lock(ctx context.Context, path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	err = await(ctx, func() (bool, error) {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if errors.Is(err, unix.EWOULDBLOCK) {
			return false, nil
		}
		return true, os.NewSyscallError("flock "+path, err)
	})
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// await asks until done says yes or fails, or ctx ends.
func await(ctx context.Context, done func() (bool, error)) error {
	for pause := lookEvery; ; pause = min(pause+lookEvery/4, time.Second) {
		if yes, err := done(); yes || err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
