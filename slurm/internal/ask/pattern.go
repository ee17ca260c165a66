package ask

import (
	"regexp"
	"sync"
)

// pattern is compiled at its first use, and not at the start of each task's shim.
func pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}
