package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// removeTree is os.RemoveAll for files that a task has written. That would take a
// descriptor for each level of a tree of any depth, and could not be stopped.
// This moves what lies too deep into top, the folder with which it has begun.
func removeTree(ctx context.Context, top, parent int, name string, depth int) error {
	const deepest, batch = 32, 1024
	if err := unix.Unlinkat(parent, name, 0); errors.Is(err, unix.ENOENT) {
		return nil
	} else if !errors.Is(err, unix.EISDIR) {
		return err
	} else if depth > deepest {
		return unix.Renameat(parent, name, top, rand.Text())
	}
	for ctx.Err() == nil {
		fd, err := unix.Openat(parent, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		dir := os.NewFile(uintptr(fd), name)
		names, err := dir.Readdirnames(batch)
		for i := 0; err == nil && i < len(names); i++ {
			err = removeTree(ctx, top, fd, names[i], depth+1)
		}
		_ = dir.Close() // it was only read
		if errors.Is(err, io.EOF) {
			return unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}
