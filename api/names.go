package api

import (
	"regexp"
	"strings"
	"sync"
)

const maxIDLength = 200

// ValidID reports whether s may name a device or a class: 1 to 200 characters
// of A-Za-z0-9._- that are not all dots. Such a name is safe as a file name, in
// a comma-separated list and in a Mesos set resource.
func ValidID(s string) bool {
	return len(s) <= maxIDLength && strings.Trim(s, ".") != "" && !strings.ContainsFunc(s, forbiddenInID)
}

// CleanID turns text from a device, such as a serial number, into a valid id.
// Different texts may give the same id.
func CleanID(s string) string {
	id := strings.Map(func(r rune) rune {
		if forbiddenInID(r) {
			return '_'
		}
		return r
	}, s)
	id = id[:min(len(id), maxIDLength)]
	if !ValidID(id) {
		return "_"
	}
	return id
}

func forbiddenInID(r rune) bool {
	switch {
	case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9':
		return false
	default:
		return r != '.' && r != '_' && r != '-'
	}
}

// syntax compiles a pattern at its first use, so that a task's shim, which is
// this program started anew, does not wait for it.
func syntax(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// validAttribute reports whether s may name an attribute or a resource.
func validAttribute(s string) bool {
	return s != "" && len(s) <= maxIDLength && !strings.ContainsFunc(s, func(r rune) bool { return r != '/' && forbiddenInID(r) })
}
