// Package pathwatch expands shell patterns, and tells when what they match may
// have changed, through links and folders that do not exist yet.
package pathwatch

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

var literal = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// Literal returns the pattern that matches only that path.
func Literal(path string) string { return literal.Replace(path) }

// Expand lists what one part of a pattern may name in dir. Unlike
// [filepath.Glob], it does not pass off a folder that it cannot read as empty.
func Expand(dir, part string) ([]string, error) {
	if !strings.ContainsAny(part, `*?[\`) {
		return []string{filepath.Join(dir, part)}, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !Absent(err) {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		if matches(part, entry.Name()) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, nil
}

// negation turns a shell's [!a] into Go's [^a], and leaves escapes alone.
var negation = strings.NewReplacer(`\\`, `\\`, `\[`, `\[`, "[!", "[^")

func matches(part, name string) bool {
	ok, _ := path.Match(negation.Replace(part), name)
	return ok && (name[0] != '.' || part[0] == '.')
}

// Split returns the parts of a pattern.
func Split(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

// Absent reports whether err means only that a path leads nowhere.
func Absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}
