package archive

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const maxPatterns = 256

// Selection chooses among the files in a folder.
type Selection struct {
	// Dir is the folder. The default is the task's own.
	Dir Path `json:"dir,omitzero"`
	// Patterns are names, or globs with *, **, ?, [] and {}. A folder that matches
	// brings all that is in it.
	Patterns []Path `json:"patterns"`
	// Except are globs in lower case. They leave out what they match, in any case.
	Except []Path `json:"except,omitempty"`
	// Unchanged are the sorted fingerprints of entries that the receiver has.
	Unchanged []uint64 `json:"unchanged,omitempty"`
	// List asks only for the entries directly in Dir, with no content. Read them with [ReadList].
	List bool `json:"list,omitzero"`
}

// Check says what is wrong with the selection, if anything.
func (s Selection) Check() error {
	if len(s.Patterns)+len(s.Except) > maxPatterns || len(s.Unchanged) > MaxEntries {
		return fmt.Errorf("a transfer may have at most %d patterns and %d fingerprints", maxPatterns, MaxEntries)
	}
	for _, pattern := range s.Patterns {
		if !pattern.IsLocal() {
			return fmt.Errorf("%.200q is not a path within the job's folder", pattern)
		}
	}
	return nil
}

// Has reports whether the patterns choose that name.
func (s Selection) Has(name Path) bool {
	return !s.excepts(name) && covers(s.Patterns, name)
}

func (s Selection) excepts(name Path) bool {
	return len(s.Except) > 0 && covers(s.Except, Path(strings.ToLower(string(name))))
}

// covers reports whether a pattern matches the name, or a folder above it.
func covers(patterns []Path, name Path) bool {
	for n := string(name); n != "." && n != "/"; n = path.Dir(n) {
		if slices.ContainsFunc(patterns, func(pattern Path) bool { return matches(string(pattern), n) }) {
			return true
		}
	}
	return false
}

func matches(pattern, name string) bool {
	matched, _ := doublestar.Match(pattern, name) // a bad glob is still a name
	return matched || pattern == name
}

// mayMatchBelow spares a walk the folders in which a pattern can find nothing.
func mayMatchBelow(pattern, folder Path) bool {
	parts := strings.Split(string(pattern), "/")
	for i, name := range strings.Split(string(folder), "/") {
		switch {
		case i == len(parts):
			return false
		case parts[i] == "**" || strings.Contains(parts[i], "{"):
			return true
		case !matches(parts[i], name):
			return false
		}
	}
	return true
}

// Walk visits what is chosen in root, which stands for Dir, and follows no link. It goes
// on past what cannot be read, and adds that to skipped.
func (s Selection) Walk(root *os.Root, skipped *Failures, visit func(Item) error) error {
	w := walker{
		visit: func(item Item) error {
			if _, unchanged := slices.BinarySearch(s.Unchanged, item.Fingerprint()); unchanged || !s.Has(item.Name) {
				return nil
			}
			item.listed = s.List
			return visit(item)
		},
		enter: func(folder Path) bool {
			if s.List {
				return folder == "."
			}
			leadsOn := func(pattern Path) bool { return mayMatchBelow(pattern, folder) }
			return folder == "." || s.Has(folder) || !s.excepts(folder) && slices.ContainsFunc(s.Patterns, leadsOn)
		},
		fail: func(err error) error {
			skipped.Add(err)
			return nil
		},
	}
	return w.walk(Item{Entry: Entry{Name: ".", Kind: Folder}, disk: root, path: "."})
}
