package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// deepest is how many levels of a tree are open at once.
const deepest = 16

// removeTree removes a folder that a task has filled. os.RemoveAll would take a
// descriptor for each level, and a task can make more levels than the executor has
// descriptors. So whatever lies too deep moves to the top, for the next pass.
func removeTree(ctx context.Context, dir string) error {
	_ = os.Chmod(dir, 0o700) // only an executor that is not root needs this
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	r := remover{root: root, again: true}
	for r.again && err == nil {
		r.again = false
		err = r.empty(ctx, ".", 0)
	}
	return cmp.Or(err, os.Remove(dir))
}

// remover follows no link, and its root keeps it inside the tree in any case.
type remover struct {
	root *os.Root
	// again is true if this pass has moved something to the top.
	again bool
}

// empty removes all that it can, and returns the first error.
func (r *remover) empty(ctx context.Context, dir string, depth int) error {
	folder, err := r.root.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	for entry := range readDir(folder) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err = cmp.Or(err, r.remove(ctx, filepath.Join(dir, entry.Name()), entry.IsDir(), depth+1))
	}
	return err
}

func (r *remover) remove(ctx context.Context, path string, isDir bool, depth int) error {
	if !isDir {
		return r.root.Remove(path)
	}
	_ = r.root.Chmod(path, 0o700) // as above
	if depth == deepest {
		r.again = true
		return r.root.Rename(path, rand.Text())
	}
	return cmp.Or(r.empty(ctx, path, depth), r.root.Remove(path))
}
