package pathwatch

import (
	"sync"

	"github.com/fsnotify/fsnotify"

	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// Folder hints at changes to the entries of one folder. It is silent where inotify
// cannot be had, so its user also polls.
type Folder struct {
	path    string
	watcher *fsnotify.Watcher
	changed chan struct{}
	reader  sync.WaitGroup
}

// NewFolder returns a Folder that is not watched yet. ignore, if not nil, picks the
// paths whose changes do not matter.
func NewFolder(path string, ignore func(path string) bool) *Folder {
	f := &Folder{path: path, changed: make(chan struct{}, 1)}
	if watcher, err := fsnotify.NewWatcher(); err == nil {
		f.watcher = watcher
		f.reader.Go(func() { f.read(ignore) })
	}
	return f
}

// Watch starts the watch, or renews it after the folder was made anew. It reports
// whether the folder is watched.
func (f *Folder) Watch() bool { return f.watcher != nil && f.watcher.Add(f.path) == nil }

// Changed has one value for all the changes since it was last read.
func (f *Folder) Changed() <-chan struct{} { return f.changed }

// Close ends the watch.
func (f *Folder) Close() {
	if f.watcher != nil {
		_ = f.watcher.Close()
	}
	f.reader.Wait()
}

func (f *Folder) read(ignore func(string) bool) {
	for open := true; open; {
		var event fsnotify.Event
		select {
		case event, open = <-f.watcher.Events:
			if open && ignore != nil && ignore(event.Name) {
				continue
			}
		case _, open = <-f.watcher.Errors: // an overflow has lost some changes
		}
		wake.Signal(f.changed)
	}
}
