package streams

import (
	"io"
	"os"
	"path/filepath"

	"github.com/hotbay/hotbay/internal/leaf/archive"
	"github.com/hotbay/hotbay/internal/streamproto"
)

// Put copies local files and folders into a task, each under its last name, and closes
// the stream. A relative dir is within the task's folder.
func Put(stream io.ReadWriteCloser, dir string, paths ...string) error {
	source := func(visit func(archive.Item) error) error {
		for _, path := range paths {
			if err := archive.WalkLocal(path, archive.Path(filepath.Base(path)), visit); err != nil {
				return err
			}
		}
		return nil
	}
	return streamproto.Put(stream, archive.Path(dir), source, nil)
}

// Get copies what matches the patterns from a task's folder into a local one, and closes
// the stream. It returns how many files, folders and links it has got. Whatever the task
// sends, Get writes only names that match, and never through a link.
func Get(stream io.ReadWriteCloser, into string, patterns ...string) (int, error) {
	root, err := os.OpenRoot(into)
	if err != nil {
		_ = stream.Close()
		return 0, err
	}
	defer root.Close()
	var selection archive.Selection
	for _, pattern := range patterns {
		selection.Patterns = append(selection.Patterns, archive.Path(pattern))
	}
	extractor := &archive.Extractor{Root: root}
	err = streamproto.Get(stream, selection, extractor, nil)
	return extractor.Total.Entries, err
}
