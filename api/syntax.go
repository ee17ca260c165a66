package api

import (
	"regexp"
	"strings"
	"sync"
)

// syntax compiles a pattern at its first use, so that a task's shim, which is
// this program started anew, does not wait for it.
func syntax(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// validAttribute reports whether s may name an attribute or a resource.
func validAttribute(s string) bool {
	return s != "" && len(s) <= maxIDLength && !strings.ContainsFunc(s, func(r rune) bool { return r != '/' && forbiddenInID(r) })
}
