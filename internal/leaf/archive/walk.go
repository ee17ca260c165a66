package archive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
)

// Item is an entry, and the file on this host that has its content.
type Item struct {
	Entry
	disk disk
	path string
	// listed is true if it is sent without its content.
	listed bool
}

// disk is an [*os.Root], or the whole host.
type disk interface {
	Lstat(name string) (fs.FileInfo, error)
	Readlink(name string) (string, error)
	OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error)
}

type host struct{}

func (host) Lstat(name string) (fs.FileInfo, error) { return os.Lstat(name) }
func (host) Readlink(name string) (string, error)   { return os.Readlink(name) }
func (host) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(name, flag, perm)
}

// Stored returns an item whose content is in that file, whatever the file's own mode and time.
func Stored(e Entry, file string) Item { return Item{Entry: e, disk: host{}, path: file} }

// Local describes one local file under that name, and follows no link. The item has no
// kind if the file cannot be sent.
func Local(file string, name Path) (Item, error) { return itemAt(host{}, file, name) }

func itemAt(d disk, file string, name Path) (Item, error) {
	info, err := d.Lstat(file)
	if err != nil {
		return Item{}, err
	}
	item := Item{Entry: describe(name, info), disk: d, path: file}
	if item.Kind == Link {
		var target string
		target, err = d.Readlink(file)
		item.Target = Path(filepath.ToSlash(target))
	}
	return item, err
}

// Open opens a file's content, and returns its size now.
func (i Item) Open() (*os.File, int64, error) {
	file, err := i.open()
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%q is no longer a file", i.Name)
	}
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

// open does not wait for a pipe that has taken the item's place.
func (i Item) open() (*os.File, error) {
	return i.disk.OpenFile(i.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// WalkLocal visits a local file, or a folder and all that is in it, under that name. With
// the name "." it visits only what is in the folder. It follows a link only if file is one.
func WalkLocal(file string, name Path, visit func(Item) error) error {
	file, err := filepath.EvalSymlinks(file)
	if err != nil {
		return err
	}
	top, err := Local(file, name)
	if err != nil {
		return err
	} else if top.Kind == "" {
		return fmt.Errorf("%s is neither a file nor a folder", file)
	}
	w := walker{visit: visit, enter: func(Path) bool { return true }, fail: func(err error) error { return err }}
	return w.walk(top)
}

// walker visits each folder before what is in it. Its memory does not grow with the
// size of a folder, and unlike fs.WalkDir it takes names that are not UTF-8.
type walker struct {
	visit func(Item) error
	enter func(folder Path) bool
	// fail is told of what cannot be read. The walk goes on if it returns nil.
	fail func(error) error
}

func (w walker) walk(item Item) error {
	if item.Kind != "" && item.Name != "." {
		if err := w.visit(item); err != nil {
			return err
		}
	}
	if item.Kind != Folder || !w.enter(item.Name) {
		return nil
	} else if len(item.Name) > maxPath {
		return w.fail(fmt.Errorf("%.200q is nested too deeply", item.Name))
	}
	folder, err := item.open()
	if err != nil {
		return w.fail(err)
	}
	defer folder.Close()
	for {
		names, err := folder.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return w.fail(err)
		}
		for _, name := range names {
			if err := w.walkChild(item, name); err != nil {
				return err
			}
		}
	}
}

func (w walker) walkChild(parent Item, name string) error {
	child, err := itemAt(parent.disk, filepath.Join(parent.path, name), Path(path.Join(string(parent.Name), name)))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil // it has just been removed
	case err != nil:
		return w.fail(err)
	default:
		return w.walk(child)
	}
}
