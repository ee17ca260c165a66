package jobcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/git-pkgs/gitignore"

	"github.com/hotbay/hotbay/internal/leaf/archive"
)

// fileSet is what is to be sent, with each name once.
type fileSet struct {
	items []archive.Item
	total archive.Total
	// byName has the folders that are only implied too.
	byName map[archive.Path]archive.Entry
}

// add takes the same file twice, and merges folders.
func (s *fileSet) add(item archive.Item) error {
	if s.byName == nil {
		s.byName = map[archive.Path]archive.Entry{}
	}
	earlier, taken := s.byName[item.Name]
	if taken && (earlier == item.Entry || earlier.Kind == archive.Folder && item.Kind == archive.Folder) {
		return nil
	} else if taken || s.isBlocked(item.Name) {
		return fmt.Errorf("two different things would be sent as %s", item.Name)
	}
	for dir := parentOf(item.Name); dir != "." && s.byName[dir].Kind == ""; dir = parentOf(dir) {
		s.byName[dir] = archive.Entry{Kind: archive.Folder}
	}
	s.byName[item.Name] = item.Entry
	s.items = append(s.items, item)
	return s.total.Add(item.Entry)
}

func parentOf(name archive.Path) archive.Path { return archive.Path(path.Dir(string(name))) }

// isBlocked reports whether the set has a file or a link under that name, or above it.
func (s *fileSet) isBlocked(name archive.Path) bool {
	for ; name != "."; name = parentOf(name) {
		if entry, found := s.byName[name]; found && entry.Kind != archive.Folder {
			return true
		}
	}
	return false
}

func (s *fileSet) addTree(file string, name archive.Path) error {
	return archive.WalkLocal(file, name, s.add)
}

// addHere adds the current folder, less what git would ignore.
func (s *fileSet) addHere() error {
	here, err := os.Getwd()
	if err == nil {
		here, err = filepath.EvalSymlinks(here)
	}
	if err != nil {
		return err
	}
	root := repositoryOf(here)
	start, _ := filepath.Rel(root, here) // both are absolute
	err = gitignore.WalkFrom(root, start, func(file string, _ fs.DirEntry) error {
		name, _ := filepath.Rel(start, file) // both are relative to root
		return s.addOne(name)
	})
	// Git does not ignore what it tracks. Without git or a repository, that is nothing.
	tracked, _ := exec.Command("git", "ls-files", "-z", "--cached", "--ignored", "--exclude-standard").Output()
	for name := range strings.SplitSeq(string(tracked), "\x00") {
		err = cmp.Or(err, s.addOne(name))
	}
	return err
}

// addOne passes over what is gone, or cannot be sent.
func (s *fileSet) addOne(file string) error {
	item, err := archive.Local(file, archive.Path(filepath.ToSlash(file)))
	if errors.Is(err, fs.ErrNotExist) || err == nil && (file == "." || item.Kind == "" || filepath.Base(file) == ".git") {
		return nil
	} else if err != nil {
		return err
	}
	return s.add(item)
}

// repositoryOf returns the top of the repository that dir is in, or else dir.
func repositoryOf(dir string) string {
	for above := dir; ; above = filepath.Dir(above) {
		if _, err := os.Lstat(filepath.Join(above, ".git")); err == nil {
			return above
		} else if above == filepath.Dir(above) {
			return dir
		}
	}
}
