package servicecmd

import (
	"io/fs"
	"strings"
	"syscall"
	"testing"
)

func TestOnlyAClosedPathNamesItsFlag(t *testing.T) {
	for cause, named := range map[syscall.Errno]bool{syscall.EACCES: true, syscall.ENOSPC: false} {
		err := nameFlag(&fs.PathError{Op: "open", Path: "queue.db", Err: cause}, "--state-dir")
		if text := err.Error(); strings.Contains(text, "--state-dir") != named || !strings.Contains(text, cause.Error()) {
			t.Errorf("%v: %s", cause, text)
		}
	}
}

func TestSchedulersRoles(t *testing.T) {
	for name, refused := range map[string]bool{"*": false, "lab": false, "lab/optics": false, "": true, "-lab": true, "lab ops": true, "lab/": true, "lab/*": true} {
		if notRole(name) != refused {
			t.Errorf("%q: refused is %t", name, !refused)
		}
	}
}
