package archive

import (
	"archive/tar"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// Extractor unpacks an archive that a stranger may have made. It writes only below
// Root and never through a link, and each file appears whole or not at all.
type Extractor struct {
	Root *os.Root
	// Accept, if set, must hold for every name in the archive.
	Accept func(Path) bool
	// Place, if set, may give a file or a link another name in the same folder, or "" to leave it out.
	Place func(Path) Path

	// Total is what has been read so far.
	Total Total

	// checked is the latest folder that was found to be no link, nor below one.
	checked Path
	// opened are the folders that get their modes at the end.
	opened []Entry
	buffer []byte
}

// Extract goes on past an entry that cannot be written, and then returns its error.
// An existing file is replaced, and an existing folder keeps its mode.
func (x *Extractor) Extract(archive io.Reader) error {
	var failures Failures
	x.buffer = make([]byte, BufferSize)
	err := x.extractAll(tar.NewReader(archive), &failures)
	for _, folder := range slices.Backward(x.opened) {
		failures.Add(x.Root.Chmod(filepath.FromSlash(string(folder.Name)), folder.Mode))
	}
	return cmp.Or(err, failures.Err())
}

func (x *Extractor) extractAll(archive *tar.Reader, failures *Failures) error {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		e := entryOf(header)
		if err := cmp.Or(e.Check(), x.Total.Add(e)); err != nil {
			return err
		} else if x.Accept != nil && !x.Accept(e.Name) {
			return fmt.Errorf("%.200q was sent, and not asked for", e.Name)
		}
		if err := x.extract(e, archive); err != nil {
			failures.Add(fmt.Errorf("%.200q: %w", e.Name, err))
		}
	}
}

func (x *Extractor) extract(e Entry, content io.Reader) error {
	if name := filepath.FromSlash(string(e.Name)); !filepath.IsLocal(name) || filepath.ToSlash(name) != string(e.Name) {
		return errors.New("this system does not allow that name")
	}
	parent := Path(path.Dir(string(e.Name)))
	if err := x.makeParents(parent); err != nil {
		return err
	}
	if e.Kind == Folder {
		made, err := x.makeFolder(e.Name, writable)
		if made {
			x.opened = append(x.opened, e)
		}
		return err
	}

	if x.Place != nil {
		if e.Name = x.Place(e.Name); e.Name == "" {
			return nil
		}
	}
	draft := filepath.Join(filepath.FromSlash(string(parent)), ".hotbay-"+rand.Text())
	err := x.write(draft, e, content)
	if err == nil {
		err = x.Root.Rename(draft, filepath.FromSlash(string(e.Name)))
	}
	if err != nil {
		_ = x.Root.Remove(draft) // it may never have been made
	}
	return cmp.Or(errors.Unwrap(err), err) // without the draft's name
}

// makeParents can trust its last check, since no entry replaces a folder.
func (x *Extractor) makeParents(folder Path) error {
	if folder == "." || folder == x.checked {
		return nil
	} else if err := x.makeParents(Path(path.Dir(string(folder)))); err != nil {
		return err
	} else if _, err := x.makeFolder(folder, 0o777); err != nil {
		return err
	}
	x.checked = folder
	return nil
}

const writable = 0o700

// makeFolder makes one that is there already writable until the end.
func (x *Extractor) makeFolder(folder Path, mode fs.FileMode) (made bool, _ error) {
	name := filepath.FromSlash(string(folder))
	if err := x.Root.Mkdir(name, mode); !errors.Is(err, fs.ErrExist) {
		return err == nil, err
	}
	switch info, err := x.Root.Lstat(name); {
	case err != nil:
		return false, err
	case !info.IsDir():
		return false, fmt.Errorf("%.200q is a file or a link here, and not a folder", folder)
	case info.Mode()&writable != writable && x.Root.Chmod(name, info.Mode()|writable) == nil:
		x.opened = append(x.opened, Entry{Name: folder, Mode: info.Mode()})
	}
	return false, nil
}

func (x *Extractor) write(name string, e Entry, content io.Reader) error {
	if e.Kind == Link {
		return x.Root.Symlink(filepath.FromSlash(string(e.Target)), name)
	}
	file, err := x.Root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// The wrapper hides ReadFrom, which would make a buffer for each file.
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, x.buffer)
	if err := cmp.Or(err, file.Chmod(e.Mode), file.Close()); err != nil {
		return err
	}
	return x.Root.Chtimes(name, time.Time{}, time.Unix(0, e.ModTime))
}
